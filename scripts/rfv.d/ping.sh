# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash

ping_help() {
	echo "rfv ping ADDR [-p PORT] [-C COUNT] [-S SIZE] [-W SECONDS] [--dev NAME]
    Send COUNT pings (10; 0 for no end) of SIZE bytes (64; 23 to 65535) to an
    rping server on PORT (7174), and check every byte. -W, or --timeout, is the
    longest wait for the connection and for each answer (20). On InfiniBand,
    ADDR is a GID, and --dev is needed.
rfv ping listen ADDR [-p PORT] [--dev NAME] [--redirect OTHER]
    Start an rping server, and return. With --redirect it serves nobody, and
    sends each client to the same port at the address OTHER.
rfv ping stop
    Stop this network namespace's servers, and end their connections."
}

# ping_parse OPTIONS ARGUMENT...: sets the caller's variables
ping_parse() {
	local allowed=" $1 "

	shift
	while (($#)); do
		if [[ $1 != -* ]]; then
			[[ -z $address ]] || bad_usage "unexpected argument '$1'"
			check_address "$1"
			address=$1
			shift
			continue
		fi
		[[ $allowed == *" $1 "* ]] || bad_usage "unknown option '$1'"
		need_value "$@"
		case $1 in
		-p) check_number PORT "$2" 1 65535 && port=$2 ;;
		-C) check_number COUNT "$2" 0 4294967295 && count=$2 ;;
		-S) check_number SIZE "$2" 23 65535 && size=$2 ;;
		-W | --timeout) check_number SECONDS "$2" 1 86400 && timeout=$2 ;;
		--dev) check_name NAME "$2" && device=$2 ;;
		--redirect) check_address "$2" && redirect=$2 ;;
		*) bad_usage "unknown option '$1'" ;;
		esac
		shift 2
	done
	[[ -n $address ]] || bad_usage "no address given"
}

ping_listen() {
	ping_parse "-p --dev --redirect" "$@"
	need_configfs rfv_ping
	control "$RFV_CONFIGFS/rfv_ping/listen" "$address $port $device $redirect" \
		"cannot listen on $address port $port" \
		"EADDRNOTAVAIL=no RDMA device has that address" \
		"ENODEV=there is no device named $device" \
		"EINVAL=invalid address${redirect:+, or $redirect is invalid or of another family}"
}

ping_stop() {
	(($# == 0)) || bad_usage "unexpected argument '$1'"
	[[ -d /sys/module/rfv_ping ]] || return 0
	need_configfs rfv_ping
	control "$RFV_CONFIGFS/rfv_ping/stop" 1 "cannot stop the servers"
}

ping_run() {
	local verified redirects remote outcome place progress=

	ping_parse "-p -C -S -W --timeout --dev" "$@"
	need_root
	need_configfs rfv_ping
	ping_directory=$RFV_CONFIGFS/rfv_ping/$$-$RANDOM
	trap 'rmdir "$ping_directory" 2>/dev/null' EXIT
	trap 'exit_status=130' INT
	trap 'exit_status=143' TERM
	mkdir "$ping_directory"

	# This shell itself writes, so that a signal to it ends the run.
	echo "$address $port $device $count $size $((timeout * 1000))" \
		2>/dev/null >"$ping_directory/run" || true
	read -r verified redirects remote outcome <"$ping_directory/result"

	place="$address port $port"
	((redirects == 0)) || place+=", redirected to $remote"
	((verified == 0)) || progress=" after $verified pings"
	[[ $outcome == ok ]] || die "ping $place: $outcome$progress"
	echo "$place: $verified pings of $size bytes verified"
}

ping_main() {
	local address='' port=7174 device=- redirect='' count=10 size=64 timeout=20

	case ${1:-} in
	listen | stop) "ping_$1" "${@:2}" ;;
	*) ping_run "$@" ;;
	esac
}
