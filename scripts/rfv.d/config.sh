# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash

config_help() {
	cat <<-EOF
		rfv config apply [FILE]
		    Add the links, connect the disks and serve the subsystems that FILE
		    (/etc/refverbs.conf) lists and that are missing. A line is a "link add",
		    "link export", "nvme connect" or "nvme serve" command, without the word "rfv".
		    The systemd unit refverbs.service does this at boot.
	EOF
}

# config_read FILE: sets the caller's commands, by line number. One bad line refuses them all.
config_read() {
	local LC_ALL=C number=0 text line words

	[[ -f $1 && -r $1 ]] || exit_status=2 die "cannot read $1"
	if IFS= read -rd '' -n 65537 text <"$1"; then
		exit_status=2 die "$1 must be UTF-8 text of at most 64 KiB"
	fi
	text=${text#$'\xef\xbb\xbf'}
	text=${text//$'\r\n'/$'\n'}
	while read -r line; do
		((++number))
		line=" $line"
		read -ra words <<<"${line%%[[:blank:]]#*}"
		case ${words[*]:0:2} in
		"") ;;
		"link add" | "link export" | "nvme connect" | "nvme serve") commands[number]=${words[*]} ;;
		*) exit_status=2 die "$1:$number: expected 'link add', 'link export'," \
			"'nvme connect' or 'nvme serve', not '${words[*]:0:2}'" ;;
		esac
	done <<<"${text//$'\r'/$'\n'}"
}

# config_run WORD...: one line's command, unless what it makes is there
config_run() {
	case "$1 $2" in
	"link add") "$RFV_HOME/rfv" link show "${3:-}" &>/dev/null || "$RFV_HOME/rfv" "$@" ;;
	"link export") [[ -d /sys/devices/rfv_export.${3:-} ]] || "$RFV_HOME/rfv" "$@" ;;
	"nvme "*) "$RFV_HOME/rfv" nvme "$2" --reuse "${@:3}" ;;
	esac
}

# A line that fails does not stop the rest: one target that is away must not cost the others.
config_apply() {
	local file=${1:-/etc/refverbs.conf} commands=() words number output status=0

	config_read "$file"
	for number in "${!commands[@]}"; do
		read -ra words <<<"${commands[number]}"
		if output=$(config_run "${words[@]}" 2>&1); then
			[[ -z $output ]] || echo "$output"
		else
			# 1, which is worth trying again, outranks 2.
			status=$((status == 1 ? 1 : $?))
			echo "rfv: $file:$number: ${output#rfv: }" >&2
		fi
	done
	return "$status"
}

config_main() {
	[[ ${1:-} == apply ]] || bad_usage "expected apply"
	shift
	[[ ${1:-} != -- ]] || shift
	(($# <= 1)) || bad_usage "apply takes at most one FILE"
	config_apply "$@"
}
