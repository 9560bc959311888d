# shellcheck shell=bash
# SPDX-License-Identifier: GPL-2.0-only

stat_help() {
	echo "rfv stat show [--json]
	List counters, by device and group. The text form leaves out those at zero."
}

stat_main() {
	local json listing words i

	parse_show 0 "$@"
	need_debugfs
	if ((json)); then
		as_json show "$RFV_DEBUGFS/counters"
		return
	fi
	listing=$(show "$RFV_DEBUGFS/counters")
	while read -ra words; do
		echo "${words[*]:0:4}"
		for ((i = 4; i < ${#words[@]}; i += 2)); do
			[[ ${words[i + 1]} == 0 ]] || echo "    ${words[i]} ${words[i + 1]}"
		done
	done <<<"$listing"
}
