# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash

fabric_help() {
	cat <<-'EOF'
	rfv fabric add NAME FILE [--lanes N] [--credits N] [--no-manager] [MANAGER OPTION]...
	    Simulate the InfiniBand subnet in FILE, and return when it is routed. Each
	    host becomes the device NAME.HOST.
	    --lanes N     data lanes on each link, 1 to 15 (default: 8)
	    --credits N   each lane's buffer, in 64 bytes, 34 to 2048 (default: 64)
	rfv fabric manage NAME [--lanes N] [--min-hop] [--grh] [--manager HOST] [--priority N]
	    Start the subnet manager, or start it again.
	    --lanes N     use no more
	    --min-hop     shortest paths in one lane, which can deadlock
	    --grh         have hosts send a global route header
	    --manager H   where it runs (default: where it was, or the first host)
	    --priority N  against other managers, 0 to 15 (default: 0)
	rfv fabric manage NAME --stop
	    Stop it. The subnet goes on working, and another manager can take over.
	rfv fabric del NAME
	rfv fabric show [NAME [--nodes]] [--json]
	    List the fabrics; or show one's state and deadlocks; or its nodes and links.
	rfv fabric fail|repair NAME SWITCH|SWITCH:PORT|HOST... [--no-wait]
	    Fail or repair switches and links, and return when the subnet is rerouted.
	rfv fabric traffic NAME [HOST...] [--messages N] [--size BYTES] [--timeout SECONDS]
	    Send N messages (100; 0 for no end) of BYTES (4096) from each host to each
	    other, and check them. Fails on a deadlock, or a stall of SECONDS (60).
	rfv fabric path NAME HOST NODE [--json]
	    Ask the SA for a path, try it, and list the ports that it leaves by.
	rfv fabric counters NAME NODE[:PORT]... [--from HOST] [--reset] [--json]
	    Query port counters by MADs, as perfquery does; --reset clears them after.
	rfv fabric redirect NAME HOST|sa [OTHER [--by-gid]]
	    Move a host's performance agent, or the SA, to a QP of its own on the host
	    OTHER, and redirect requesters there by LID or GID. Without OTHER, undo that.
	rfv fabric capture NAME NODE[:PORT]
	rfv fabric capture NAME --save FILE
	    Start to capture a link; end the capture, and save it for Wireshark.
	rfv fabric dump NAME DIR
	    Write the switches' tables and the SA's lanes into DIR, for ibdmchk.
	rfv fabric generate FAMILY SIZE [--hosts N] [--missing N] [--shuffle] [--seed N]
	    Print a topology: ring 5, mesh 4x4, torus 6x6x6, hypercube 5,
	    fattree 16x8 (leaves x spines), dragonfly 4x2 or random 64. Two more numbers
	    add a level to a fat tree: 6x6x12x6 is 12 pods of 6x6, with 6 uplinks a spine.
	    --hosts N     adapters on each switch, or on each leaf
	    --missing N   leave out N cables, chosen by the seed
	    --shuffle     mix up the switches' GUIDs and port numbers
	rfv fabric draw FILE [--no-hosts] [--load [--quick | --fit | --min-hop] [--lanes N]]
	    Print a topology for Graphviz: rfv fabric draw FILE | dot -Tsvg >fabric.svg
	    --load        route it as rfv route does, and colour each link by its load
	EOF
}

# fabric_list PREFIX
fabric_list() {
	local path

	need_debugfs
	for path in "$RFV_DEBUGFS"/fabric/*; do
		[[ ! -d $path ]] || echo "$1${path##*/}"
	done
}

fabric_check_name() {
	[[ $1 =~ ^[A-Za-z0-9_][A-Za-z0-9_-]{0,13}$ ]] ||
		bad_usage "a fabric's name must be 1 to 14 letters, digits, '_' or '-', not '$1'"
}

fabric_del() {
	local path

	(($# == 1)) || bad_usage "unexpected argument '$2'"
	# A signal between the two steps would leave a fabric with no manager.
	trap '' HUP INT QUIT TERM
	for path in "$RFV_DEBUGFS/sm/$1".*; do
		[[ -d $path ]] || continue
		control "$RFV_CONFIGFS/rfv_sm/control" "del ${path##*/}" "cannot stop the manager"
	done
	control "$RFV_CONFIGFS/rfv_fabric/control" "del $1" "cannot delete $1" \
		ENODEV="no such fabric"
}

fabric_main() {
	local modules=(rfv_fabric) module

	case ${1:-} in
	draw | generate) exec "$RFV_HOME/rfv.d/rfv-topology" "$@" ;;
	add | manage) modules+=(rfv_sm) ;;
	counters | path) modules+=(rfv_query) ;;
	traffic) modules+=(rfv_alltoall) ;;
	show)
		case ${*:2} in
		"") fabric_list "" && return ;;
		-j | --json) as_json fabric_list "name " && return ;;
		esac
		;;
	capture | del | dump | fail | redirect | repair) ;;
	"") bad_usage "no command given" ;;
	*) bad_usage "unknown command '$1'" ;;
	esac

	fabric_check_name "${2:-}"
	need_root
	for module in "${modules[@]}"; do
		need_configfs "$module"
	done
	need_debugfs
	[[ $1 == del ]] || exec "$RFV_HOME/rfv.d/rfv-fabric" "$@"
	fabric_del "${@:2}"
}
