# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
#
# Debian's packages, unpacked and never installed. They come from the host's own release
# until use_release names another. The caller provides $cache, say and die.

# shellcheck source=/dev/null
host_release=$(. /etc/os-release && echo "${ID:-}/${VERSION_CODENAME:-}")
host_lists=/var/lib/apt/lists
# shellcheck disable=SC2154
apt_state=$cache/apt
apt_options=(-o APT::Sandbox::User="$(id -un)")
apt_suite=()

is_supported_debian() { [[ $host_release == debian/@(bookworm|trixie) ]]; }

# use_release ARCHITECTURE SUITE...: read these from the host's mirror, with lists of our own,
# which are renewed when the host's are. Where several have a package, the last is asked.
use_release() {
	local architecture=$1 mirror suite lock

	shift
	apt_state=$cache/apt/${*: -1}-$architecture
	apt_suite=(-t "${*: -1}")
	apt_options+=(-o Dir::Etc::SourceList="$apt_state/sources.list" -o Dir::Etc::SourceParts=-
		-o Dir::Etc::Preferences=- -o Dir::Etc::PreferencesParts=/dev/null
		-o Dir::State="$apt_state" -o Dir::State::status=/dev/null -o Dir::Cache="$apt_state"
		-o APT::Architecture="$architecture" -o APT::Architectures="$architecture")
	mkdir -p "$apt_state/lists/partial"
	exec {lock}>"$apt_state/lock"
	flock "$lock"
	if [[ ! $apt_state/updated -nt $host_lists ]]; then
		# shellcheck disable=SC2016  # apt's notation
		mirror=$(apt-get indextargets --format '$(REPO_URI)' "Label: Debian" \
			"Codename: ${host_release#*/}" | sed -n 1p)
		[[ $mirror ]] || die "apt's lists name no mirror of Debian: run 'apt-get update'"
		for suite; do
			echo "deb $mirror $suite main"
		done >"$apt_state/sources.list"
		say "reading the list of $* for $architecture"
		# The host's hooks are for the host's lists.
		apt-get -qq "${apt_options[@]}" --error-on=any \
			-c <(echo '#clear APT::Update;') update >&2 || die "cannot read $* from $mirror"
		touch "$apt_state/updated"
	fi
	exec {lock}>&-
}

# field PACKAGE NAME: one field of the version that apt would install.
# apt takes a second to answer, so the answer is kept until its lists change.
field() {
	local answer=$apt_state/$1 text

	if [[ ! $answer -nt $host_lists ]]; then
		text=$(apt-cache "${apt_options[@]}" "${apt_suite[@]}" show --no-all-versions "$1" \
			2>/dev/null | grep .) || die "apt does not know $1: run 'apt-get update'"
		mkdir -p "${answer%/*}"
		echo "$text" >"$answer.$$"
		mv "$answer.$$" "$answer"
	fi
	sed -n "s/^$2: //p" "$answer"
}

# fetch DIR APT_ARGUMENT...: unpack in DIR what apt-get downloads
fetch() {
	local dir=$1 deb

	shift
	mkdir -p "$dir/debs"
	(cd "$dir/debs" && apt-get -qq "${apt_options[@]}" "$@" >&2) ||
		die "the download failed; if apt's lists are old, run 'apt-get update'"
	for deb in "$dir"/debs/*.deb; do
		dpkg -x "$deb" "$dir"
	done
	rm -r "$dir/debs"
}

# unpack DIR PACKAGE...
unpack() {
	say "downloading ${*:2}"
	fetch "$1" download "${@:2}"
}

# unpack_with_dependencies DIR PACKAGE...: only after use_release
unpack_with_dependencies() {
	say "downloading ${*:2}, and what they need"
	fetch "$1" install --download-only --no-install-recommends -y -o Debug::NoLocking=1 \
		-o Dir::Cache::Archives="$1/debs" "${@:2}"
}

# use_libraries ROOT PATH...: point the programs under each PATH at the libraries that are
# unpacked in ROOT. Those of a later release do not run with the host's C library.
use_libraries() {
	local libraries=$1/usr/lib/x86_64-linux-gnu program

	while read -r program; do
		patchelf --print-interpreter "$program" &>/dev/null || continue
		patchelf --set-interpreter "$libraries/ld-linux-x86-64.so.2" "$program"
		patchelf --force-rpath --set-rpath "$libraries" "$program"
	done < <(find "${@:2}" -type f -executable)
}
