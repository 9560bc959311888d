# shellcheck shell=bash
# SPDX-License-Identifier: GPL-2.0-only

res_help() {
	echo "rfv res show [--json]
	List live objects, a line each, with client, state, count and who holds them."
}

res_main() {
	local json

	parse_show 0 "$@"
	need_debugfs
	if ((json)); then
		as_json show "$RFV_DEBUGFS/objects"
	else
		show "$RFV_DEBUGFS/objects"
	fi
}
