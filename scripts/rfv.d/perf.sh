# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash

perf_help() {
	echo "rfv perf TEST ADDR [-p PORT] [-C COUNT] [-S SIZE] [-D DEPTH] [--idle N]
         [-T SECONDS] [--workqueue] [--from LOCAL] [--dev NAME]
    Measure COUNT operations (1000) against a server on PORT (7175), and verify
    the data. TEST is write, read or send, for bandwidth and message rate (SIZE
    65536, DEPTH 16 in flight); roundtrip (SIZE 64); or connect. DEPTH is a power
    of two, and SIZE times DEPTH at most 64 MiB. --idle first opens N connections,
    and reports their memory. Completions run in a softirq, or with --workqueue
    in a worker. -T ends write, read or send after SECONDS, without the final
    check of the data; COUNT then has no default.
rfv perf listen ADDR [-p PORT] [--dev NAME]
    Start a server, and return.
rfv perf stop
    Stop this network namespace's servers, and end their connections."
}

# perf_parse OPTIONS ARGUMENT...: sets the caller's variables
perf_parse() {
	local allowed=" $1 "

	shift
	while (($#)); do
		if [[ $1 != -* ]]; then
			[[ -z $address ]] || bad_usage "unexpected argument '$1'"
			check_address "$1"
			address=$1
		elif [[ $allowed != *" $1 "* ]]; then
			bad_usage "unknown option '$1'"
		elif [[ $1 == --workqueue ]]; then
			context=workqueue
		else
			need_value "$@"
			case $1 in
			-p) check_number PORT "$2" 1 65535 && port=$2 ;;
			-C) check_number COUNT "$2" 1 1000000000 && count=$2 ;;
			-S) check_number SIZE "$2" 16 1048576 && size=$2 ;;
			-D) check_number DEPTH "$2" 1 1024 && depth=$2 ;;
			-T) check_number SECONDS "$2" 1 3600 && limit=$(($2 * 1000)) ;;
			--idle) check_number N "$2" 0 20000 && idle=$2 ;;
			--from) check_address "$2" && from=$2 ;;
			--dev) check_name NAME "$2" && device=$2 ;;
			*) bad_usage "unknown option '$1'" ;;
			esac
			shift
		fi
		shift
	done
	[[ -n $address ]] || bad_usage "no address given"
}

perf_listen() {
	perf_parse "-p --dev" "$@"
	need_configfs rfv_perf
	control "$RFV_CONFIGFS/rfv_perf/listen" "$address $port $device" \
		"cannot listen on $address port $port" \
		"EADDRNOTAVAIL=no RDMA device has that address" \
		"ENODEV=there is no device named $device"
}

perf_stop() {
	(($# == 0)) || bad_usage "unexpected argument '$1'"
	[[ -d /sys/module/rfv_perf ]] || return 0
	need_configfs rfv_perf
	control "$RFV_CONFIGFS/rfv_perf/stop" 1 "cannot stop the servers"
}

# perf_report TEST NANOSECONDS IDLE_BYTES
perf_report() {
	local rate=$((count * 1000000000 / $2)) each=$(($2 / count))

	printf -v each '%d.%02d us each' $((each / 1000)) $((each % 1000 / 10))
	case $1 in
	connect) echo "$count connections: $rate a second, $each" ;;
	roundtrip) echo "$count round trips of $size bytes verified: $each" ;;
	*) echo "$count ${1}s of $size bytes $outcome: $rate a second," \
		"$((count * size * 8 / ($2 / 1000 + 1))) Mbit/s" ;;
	esac
	((idle == 0)) || echo "$idle idle connections: $(($3 / idle)) bytes each on this machine"
}

perf_run() {
	local test=$1 window=67108864 outcome=verified elapsed idle_bytes completed

	[[ $test != roundtrip && $test != connect ]] || size=64
	perf_parse "-p -C -S -D -T --idle --workqueue --from --dev" "${@:2}"
	(((depth & (depth - 1)) == 0)) || bad_usage "DEPTH must be a power of two"
	[[ $test != roundtrip ]] || window=1048576
	[[ -z $limit || $test == @(write|read|send) ]] || bad_usage "-T is for write, read and send"
	[[ -n $count ]] || count=$((limit ? 1000000000 : 1000))
	((size * depth <= window)) || bad_usage "SIZE times DEPTH must be at most $window"
	[[ $test != roundtrip ]] || ((depth >= 16)) || bad_usage "roundtrip needs a DEPTH of 16 or more"
	need_root
	need_configfs rfv_perf
	perf_directory=$RFV_CONFIGFS/rfv_perf/$$-$RANDOM
	trap 'rmdir "$perf_directory" 2>/dev/null' EXIT
	mkdir "$perf_directory"
	control "$perf_directory/run" \
		"$address $port $device $from $test $size $depth $count $idle $context $limit" \
		"perf $address port $port" \
		"EBADMSG=the data came back wrong" \
		"ECONNREFUSED=rejected: no perf server is there, or it lacks memory" \
		"ECONNRESET=the server found wrong data, or was stopped" \
		"ENETUNREACH=unreachable: no RDMA device has a route there" \
		"ENODEV=no such device, or it was removed"
	read -r elapsed _ idle_bytes completed <"$perf_directory/result"
	[[ $completed != 0 ]] || die "perf $address port $port: nothing completed in time"
	((${completed:-count} == count)) || count=$completed outcome=completed
	perf_report "$test" "$elapsed" "$idle_bytes"
}

perf_main() {
	local address='' port=7175 device=- from=- count='' size=65536 depth=16 idle=0
	local context=softirq limit=''

	case ${1:-} in
	listen | stop) "perf_$1" "${@:2}" ;;
	write | read | send | roundtrip | connect) perf_run "$@" ;;
	"") bad_usage "no test given" ;;
	*) bad_usage "unknown test '$1'" ;;
	esac
}
