# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash

fault_help() {
	cat <<-EOF
		rfv fault ACTION DEVICE [PACKET] [--nth N | --rate PERCENT] [--seed N] [--ms N]
		                                  damage packets that a software adapter sends
		    ACTION: drop, delay, duplicate, corrupt (bad ICRC), mangle (good ICRC)
		    PACKET: any, CM, REQ, MRA, REJ, REP, RTU, DREQ, DREP, UD, RC, SEND, WRITE,
		            READ_REQUEST, READ_RESPONSE, ATOMIC, ACK, SEND_LAST and the like,
		            or an opcode's number
		rfv fault alloc N [--client NAME] [--dev NAME]
		                                  fail the stack's Nth allocation from now, or the
		                                  Nth for the objects of that client or device
		rfv fault remove DEVICE           remove a link's device, whatever uses it
		rfv fault show [--json]           list the faults, and what they have hit
		rfv fault clear [DEVICE]          end one device's faults, or all faults
	EOF
}

# Sets the caller's rate, in parts per million.
fault_parse_rate() {
	local fraction

	if [[ $1 =~ ^([0-9]{1,3})(\.([0-9]{1,4}))?%?$ ]]; then
		fraction=${BASH_REMATCH[3]}0000
		rate=$((10#${BASH_REMATCH[1]} * 10000 + 10#${fraction:0:4}))
		((rate > 0 && rate <= 1000000)) && return
	fi
	bad_usage "--rate must be a percentage from 0.0001 to 100, not '$1'"
}

fault_add() {
	local action=$1 words=() nth=0 rate=0 seed=1 ms=0

	shift
	while (($#)); do
		[[ $1 != -* ]] && words+=("$1") && shift && continue
		need_value "$@"
		case $1 in
		--nth) check_number "$1" "$2" 1 1000000000 && nth=$2 ;;
		--rate) fault_parse_rate "$2" ;;
		--seed) check_number "$1" "$2" 0 999999999999999999 && seed=$2 ;;
		--ms) check_number "$1" "$2" 1 60000 && ms=$2 ;;
		*) bad_usage "unknown option '$1'" ;;
		esac
		shift 2
	done
	((${#words[@]} == 1 || ${#words[@]} == 2)) || bad_usage "$action takes DEVICE [PACKET]"
	local device=${words[0]} packet=${words[1]:-any}

	check_name "a device's name" "$device"
	check_name "a kind of packet" "$packet"
	((nth == 0 || rate == 0)) || bad_usage "give --nth or --rate, not both"
	case $action in
	delay) ((ms)) || bad_usage "delay needs --ms" ;;
	duplicate) ;;
	*) ((ms == 0)) || bad_usage "--ms is for delay and duplicate" ;;
	esac
	need_configfs rfv_soft
	control "$RFV_CONFIGFS/rfv_soft/fault_add" "$device $action $packet $nth $rate $seed $ms" \
		"cannot add the fault" ENODEV="no software adapter $device" \
		ENOENT="unknown kind of packet '$packet'" ENOSPC="$device has too many already"
}

fault_set_alloc() {
	need_debugfs
	control "$RFV_DEBUGFS/fail_allocation" "$*" "cannot set the allocation fault"
}

fault_alloc() {
	local words=() client=- device=-

	while (($#)); do
		[[ $1 != -* ]] && words+=("$1") && shift && continue
		need_value "$@"
		case $1 in
		--client) check_name "a client's name" "$2" && client=$2 ;;
		--dev) check_name "a device's name" "$2" && device=$2 ;;
		*) bad_usage "unknown option '$1'" ;;
		esac
		shift 2
	done
	((${#words[@]} == 1)) || bad_usage "wrong number of arguments for alloc"
	check_number N "${words[0]}" 1 1000000000
	fault_set_alloc "${words[0]}" "$client" "$device"
}

fault_list() {
	need_root
	need_debugfs
	[[ ! -e $RFV_DEBUGFS/faults ]] || show "$RFV_DEBUGFS/faults"
	show "$RFV_DEBUGFS/allocation_fault"
}

# The listing, with a name for its first words too
fault_pairs() {
	fault_list | sed -E 's/^alloc nth /action &/; t; s/^(\S+) /device \1 action /'
}

fault_show() {
	local json

	parse_show 0 "$@"
	if ((json)); then
		as_json fault_pairs
	else
		fault_list
	fi
}

fault_clear_device() {
	need_configfs rfv_soft
	control "$RFV_CONFIGFS/rfv_soft/fault_clear" "$1" "cannot clear $1" ENODEV="no such device"
}

fault_clear_all() {
	local rules rule

	fault_set_alloc 0
	[[ -e $RFV_DEBUGFS/faults ]] || return 0
	mapfile -t rules <"$RFV_DEBUGFS/faults"
	for rule in "${rules[@]}"; do
		fault_clear_device "${rule%% *}"
	done
}

fault_main() {
	case ${1:-show}:$# in
	drop:* | delay:* | duplicate:* | corrupt:* | mangle:*) fault_add "$@" ;;
	alloc:*) fault_alloc "${@:2}" ;;
	remove:2) exec "$RFV_HOME/rfv" link del "$2" ;;
	show:* | -j:* | --json:*) fault_show "$@" ;;
	clear:1) fault_clear_all ;;
	clear:2) check_name "a device's name" "$2" && fault_clear_device "$2" ;;
	remove:* | clear:*) bad_usage "wrong number of arguments for $1" ;;
	*) bad_usage "unknown command '$1'" ;;
	esac
}
