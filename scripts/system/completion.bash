# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
#
# Completion for rfv. The objects, commands and options are read from its help.

# _rfv_words RFV WORD...: what may follow the whole words, for a word that begins as $current
_rfv_words() {
	local rfv=$1 help

	shift
	if (($# == 0)); then
		"$rfv" --help | sed -nE 's/^rfv ([a-z]+) .*/\1/p'
		echo --help --version
		return
	fi
	help=$("$rfv" "$1" --help 2>/dev/null) || return
	if [[ $current == -* ]]; then
		# A command's text reaches to the next command. If none is known, all are read.
		[[ ${2:-} =~ ^[a-z]+$ ]] && grep -qE "^rfv $1 ([a-z|]+\|)?$2\b" <<<"$help" &&
			help=$(awk -v command="|$2|" '/^rfv / { on = index("|" $3 "|", command) } on' \
				<<<"$help")
		grep -oP '(?<![\w-])--?[A-Za-z][a-z-]*' <<<"$help"
		echo --help
	elif (($# == 1)); then
		sed -nE "s/^rfv $1 ([a-z|]+).*/\1/p" <<<"$help" | tr '|' ' '
		case $1 in
		fault) echo drop delay duplicate corrupt mangle ;;
		perf) echo write read send roundtrip connect ;;
		esac
	else
		case "$1 $2 $# ${*: -1}" in
		"link add 3 "*) echo netdev ibdev ;;
		"link add 4 netdev") ls /sys/class/net ;;
		"link add 4 ibdev") ls /sys/class/infiniband ;;
		"link "*" 2 "* | "fault "*" 2 "* | *" --dev")
			[[ $2 == add ]] || cut -d' ' -f2 /sys/kernel/debug/refverbs/devices
			;;
		"nvme disconnect 2 "*) compgen -G '/dev/rfvnvme*' ;;
		"nvme unserve 2 "*) cut -d' ' -f2 /sys/kernel/debug/refverbs/served ;;
		*" --allow") echo any ;;
		"fabric generate 2 "*) echo ring mesh torus hypercube fattree dragonfly random ;;
		"fabric "*" 2 "*) [[ $2 == add || $2 == draw ]] || ls /sys/kernel/debug/refverbs/fabric ;;
		esac 2>/dev/null
	fi
}

_rfv() {
	local current=$2 word words

	COMPREPLY=()
	read -rd '' -a words < <(_rfv_words "$1" "${COMP_WORDS[@]:1:COMP_CWORD-1}")
	for word in "${words[@]}"; do
		[[ $word != "$current"* ]] || COMPREPLY+=("$(printf %q "$word")")
	done
}

complete -o default -F _rfv rfv
