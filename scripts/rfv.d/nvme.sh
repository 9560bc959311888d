# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash

nvme_help() {
	echo "rfv nvme connect ADDR NQN [-p PORT] [--nsid N] [--hostnqn NQN] [--hostid UUID]
        [--dev NAME] [--source ADDR] [--tos CLASS] [--reuse]
        [--io-timeout SECONDS] [--keep-alive SECONDS] [--reconnect-limit SECONDS]
    Connect to an NVMe over RDMA subsystem on PORT (4420), and print the path of
    the block device for its namespace N (the first). A request that takes longer
    than --io-timeout (30), or a silence of --keep-alive (5), starts a new
    connection. I/O waits for that, or for a failover, until --reconnect-limit (600).
    With --reuse, print the path of a disk that has that target already, if any.
rfv nvme disconnect DEVICE
    Write back and flush what is cached, if the disk is live, and remove the block
    device.
rfv nvme show [--json]
    List the block devices, with their state and target.
rfv nvme serve ADDR NQN BLOCKDEV... [-p PORT] --allow HOSTNQN|any ...
        [--uuid UUID] [--dev NAME] [--reuse]
    Serve the block devices as the namespaces of the subsystem NQN, on PORT (4420),
    to each host that an --allow names. A --uuid is the identity of the disk before
    it, for one that has no serial number. With --reuse, do nothing if NQN is served.
rfv nvme unserve NQN
    Disconnect its hosts, wait for their writes, and free the block devices.
rfv nvme served [--json]
    List the namespaces that are served."
}

nvme_check_nqn() {
	local LC_ALL=C

	[[ $1 =~ ^[!-~]{1,223}$ ]] ||
		bad_usage "an NQN must be 1 to 223 printable ASCII characters, with no space, not '$1'"
}

nvme_check_uuid() {
	[[ $1 =~ ^[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}$ ]] ||
		bad_usage "$2 must be a UUID, not '$1'"
}

# nvme_read_setting NAME: sets the variable NAME to the first word in nvme-cli's file of that name
nvme_read_setting() {
	local LC_ALL=C word=

	[[ ! -r /etc/nvme/$1 ]] || IFS=$' \t\r\n' read -rd '' word _ <"/etc/nvme/$1" || true
	printf -v "$1" %s "${word#$'\xef\xbb\xbf'}"
}

# Names the cause of a failed connect, for the caller's variables.
nvme_connect_failure() {
	# shellcheck disable=SC2154 # set by try_control
	case $errno_name in
	ENOENT) echo "the target has no subsystem with the NQN $nqn" ;;
	EPERM) echo "the target refused this host: $hostnqn is not allowed" ;;
	EACCES) echo "the target reached for memory that it was not given" ;;
	ECONNREFUSED) echo "rejected: no NVMe target listens there, or it has no room" ;;
	ETIMEDOUT) echo "timed out: no answer from that address" ;;
	EHOSTUNREACH) echo "the host is unreachable" ;;
	ENETUNREACH) echo "unreachable: no RDMA device has a route there" ;;
	EADDRNOTAVAIL) echo "no RDMA device has the source address" ;;
	ENODEV) echo "there is no device named $device, or it was removed" ;;
	ECONNRESET) echo "the target disconnected" ;;
	ENXIO) echo "the subsystem has no such namespace" ;;
	EMEDIUMTYPE) echo "the namespace's block format is not supported" ;;
	EPROTONOSUPPORT) echo "the controller needs something that is not supported, such as authentication" ;;
	EREMOTEIO) echo "the controller failed a command" ;;
	*) echo "${errno_text,}" ;;
	esac
}

# The kernel's throttle allows a few writes at a time, and those that are held after a lost
# connection would be all of them. A driver cannot turn it off.
nvme_unthrottle() {
	[[ ! -w $1 ]] || echo 0 >"$1"
}

# nvme_find ADDRESS PORT NQN NSID: print the path of a disk with that target; NSID 0 is any
nvme_find() {
	local wanted=$1:$2 disk target nqn nsid

	# An IPv6 address has many spellings, and the kernel's is the C library's.
	[[ $1 != *:* ]] || wanted="[$(python3 -IS -c 'import socket as s, sys
print(s.inet_ntop(s.AF_INET6, s.inet_pton(s.AF_INET6, sys.argv[1])))' "${1%\%*}" 2>/dev/null)]:$2"
	for disk in /sys/block/rfvnvme*; do
		read -r target nqn nsid 2>/dev/null <"$disk/connection/target" || continue
		if [[ $target == "$wanted" && $nqn == "$3" ]] && (($4 == 0 || $4 == nsid)); then
			echo "/dev/${disk##*/}"
			return
		fi
	done
	return 1
}

nvme_connect() {
	local words=() port=4420 hostnqn='' nsid=0 io_timeout=30 keep_alive=5 limit=600
	local hostid='' tos=- device=- source=- reuse=0 address nqn index line

	while (($#)); do
		[[ $1 != -* ]] && words+=("$1") && shift && continue
		[[ $1 == --reuse ]] && reuse=1 && shift && continue
		need_value "$@"
		case $1 in
		-p) check_number PORT "$2" 1 65535 && port=$2 ;;
		--hostnqn) nvme_check_nqn "$2" && hostnqn=$2 ;;
		--hostid) nvme_check_uuid "$2" --hostid && hostid=$2 ;;
		--dev) check_name NAME "$2" && device=$2 ;;
		--source) check_address "$2" && source=$2 ;;
		--tos) check_number CLASS "$2" 0 255 && tos=$2 ;;
		--nsid) check_number N "$2" 1 4294967294 && nsid=$2 ;;
		--io-timeout) check_number SECONDS "$2" 1 86400 && io_timeout=$2 ;;
		--keep-alive) check_number SECONDS "$2" 1 86400 && keep_alive=$2 ;;
		--reconnect-limit) check_number SECONDS "$2" 1 86400 && limit=$2 ;;
		*) bad_usage "unknown option '$1'" ;;
		esac
		shift 2
	done
	((${#words[@]} == 2)) || bad_usage "connect takes an address and an NQN"
	address=${words[0]} nqn=${words[1]}
	[[ -n $hostnqn ]] || nvme_read_setting hostnqn
	[[ -n $hostnqn ]] || hostnqn=nqn.2014-08.org.nvmexpress:uuid:$(</proc/sys/kernel/random/boot_id)
	[[ -n $hostid ]] || nvme_read_setting hostid
	[[ -z $hostid ]] || nvme_check_uuid "$hostid" /etc/nvme/hostid
	check_address "$address"
	nvme_check_nqn "$nqn"
	nvme_check_nqn "$hostnqn"
	((reuse)) && nvme_find "$address" "$port" "$nqn" "$nsid" && return

	line="$address $port $nqn $hostnqn $nsid $io_timeout $keep_alive $limit"
	line+=" ${hostid:--} $tos $device $source"
	need_configfs rfv_nvme
	for ((index = 0; index < 1024; index++)); do
		if try_control "$RFV_CONFIGFS/rfv_nvme/connect" "$index $line"; then
			nvme_unthrottle "/sys/block/rfvnvme$index/queue/wbt_lat_usec"
			echo "/dev/rfvnvme$index"
			return
		fi
		[[ $errno_name == EBUSY ]] || break
	done
	die "cannot connect to $address port $port: $(nvme_connect_failure)"
}

nvme_disconnect() {
	(($# == 1)) || bad_usage "disconnect takes one device"
	[[ $1 =~ ^(/dev/)?rfvnvme(0|[1-9][0-9]{0,3})$ ]] ||
		die "cannot disconnect $1: it is not a disk from 'rfv nvme connect'"
	local index=${BASH_REMATCH[2]}

	need_configfs rfv_nvme
	control "$RFV_CONFIGFS/rfv_nvme/disconnect" "$index" "cannot disconnect $1" \
		"ENODEV=no such disk is connected" \
		"EIO=it is gone, but the target did not confirm that its writes are durable"
}

nvme_list() {
	local disk target nqn nsid

	for disk in /sys/block/rfvnvme*; do
		read -r target nqn nsid 2>/dev/null <"$disk/connection/target" || continue
		echo "/dev/${disk##*/} state $(<"$disk/connection/state") target $target nqn $nqn" \
			"nsid $nsid reconnects $(<"$disk/connection/reconnects")"
	done
}

# The listing, with a name for its first word too, and escaped as the kernel's listings are
nvme_pairs() {
	nvme_list | sed 's/^/path /; s/\\/\\134/g'
}

nvme_show() {
	local json

	parse_show 0 show "$@"
	if ((json)); then
		as_json nvme_pairs
	else
		nvme_list
	fi
}

nvme_main() {
	case ${1:-} in
	connect | disconnect | show) "nvme_$1" "${@:2}" ;;
	serve | unserve | served)
		# shellcheck source=/dev/null
		. "$RFV_HOME/rfv.d/nvme-target.bash"
		"nvme_$1" "${@:2}"
		;;
	*) bad_usage "expected connect, disconnect, show, serve, unserve or served" ;;
	esac
}
