# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash
#
# rfv nvme serve, unserve and served. The kernel is told each disk's UUID and number. They are
# chosen here, so that they are the same whenever, and in whatever order, a disk is served.

readonly NVME_NUMBERS=/var/lib/refverbs/namespaces

# nvme_digest TEXT: sets the caller's digest to 32 hexadecimal digits
nvme_digest() {
	digest=$(printf %s "$1" | sha256sum) || die "cannot run sha256sum"
	digest=${digest:0:32}
}

# nvme_lasting_name DIRECTORY: print what tells the whole disk there from all others, or fail
nvme_lasting_name() {
	local file name

	for file in wwid device/wwid device/cid dm/uuid md/uuid serial; do
		name=
		read -r name 2>/dev/null <"$1/$file" || true
		[[ $name == *[!0:-]* ]] && echo "${file#device/} $name" && return
	done
	# A file keeps its inode and its time of birth when it is renamed, and no other has both.
	[[ -e $1/loop/backing_file ]] &&
		name=$(TZ=UTC0 LC_ALL=C stat -c '%i %w' -- "$(<"$1/loop/backing_file")" 2>/dev/null) &&
		[[ $name != *" -" ]] && echo "file $name $(<"$1/loop/offset")"
}

# nvme_partition_uuid BLOCKDEV: print the PARTUUID that its disk's table has for it, or fail
nvme_partition_uuid() {
	local uuid

	uuid=$(partx --raw --noheadings --output UUID -- "$(realpath -- "$1")" 2>/dev/null) &&
		[[ $uuid == *[!0-]* ]] && echo "$uuid"
}

# nvme_examine BLOCKDEV NQN: sets the caller's where, for the kernel, and uuid unless it is set
nvme_examine() {
	local number directory start=0 partuuid="" diskseq name digest

	[[ -b $1 ]] || die "cannot serve $1: it is not a block device"
	number=$(stat -Lc '%t %T' -- "$1")
	number=$((16#${number% *})):$((16#${number#* }))
	directory=/sys/dev/block/$number
	[[ ! -e $directory/partition ]] || start=$(<"$directory/start") directory+=/..
	# First, so that the kernel notices if another disk has taken its place since.
	read -r diskseq 2>/dev/null <"$directory/diskseq" || die "cannot serve $1: no such disk"
	where="${number/:/ } $diskseq"
	[[ -z $uuid ]] || return 0

	((!start)) || partuuid=$(nvme_partition_uuid "$1") || true
	if ! name=$(nvme_lasting_name "$directory") || [[ $start != 0 && -z $partuuid ]]; then
		name="boot $(</proc/sys/kernel/random/boot_id) $diskseq"
		nameless+=("$1")
	fi
	nvme_digest "$2 $name $start${partuuid:+ $partuuid}"
	# Version 8, whose bits are its maker's own.
	uuid=${digest:0:8}-${digest:8:4}-8${digest:13:3}-8${digest:17:3}-${digest:20}
}

# nvme_record FILE UUID...: the file's line N is the UUID that has number N, for ever
nvme_record() {
	{
		(($# == 1)) || printf '%s\n' "${@:2}"
	} >"$1.new" && sync "$1.new" && mv "$1.new" "$1" && sync "$NVME_NUMBERS" && return
	die "cannot write $1"
}

nvme_is_served() {
	local line

	need_debugfs
	while read -r line; do
		[[ $line == "nqn ${1//\\/\\134} "* ]] && return
	done <"$RFV_DEBUGFS/served"
	return 1
}

# Names the cause of a failed serve, for the caller's variables.
nvme_serve_failure() {
	local disk=${disks[*]}

	((${#disks[@]} == 1)) || disk="one of $disk"
	# shellcheck disable=SC2154 # set by try_control
	case $errno_name in
	EBUSY) echo "$disk is mounted or in use" ;;
	ENXIO) echo "$disk is empty, or has gone" ;;
	EMEDIUMTYPE) echo "$disk is zoned, or has blocks of more than 4 KiB" ;;
	EEXIST) echo "it is served already" ;;
	ENOSPC) echo "there are too many subsystems" ;;
	EADDRNOTAVAIL) echo "no RDMA device has the address $address" ;;
	EADDRINUSE) echo "port $port of $address is taken" ;;
	ENODEV) echo "there is no device named $device" ;;
	EINVAL) echo "$address is not an address to listen on" ;;
	*) echo "${errno_text,}" ;;
	esac
}

# nvme_try_serve LINE: udev opens a disk for a moment after each change, so that is waited out
nvme_try_serve() {
	local tries=5

	((${#1} < 4095)) || { errno_name=E2BIG errno_text="too many disks and hosts" && return 1; }
	until try_control "$RFV_CONFIGFS/rfv_nvmet/serve" "$1"; do
		[[ $errno_name == EBUSY ]] && ((--tries)) || return 1
		sleep 0.2
	done
}

# Serves the caller's disks. A number is recorded before a host can see it, and never reused.
nvme_serve_disks() {
	local known=() all nameless=() namespaces=() index nsid uuid where digest lock

	nvme_digest "$nqn"
	mkdir -p "$NVME_NUMBERS" 2>/dev/null || die "cannot make $NVME_NUMBERS"
	exec {lock}<"$NVME_NUMBERS"
	flock "$lock"
	[[ ! -e $NVME_NUMBERS/$digest ]] || mapfile -t known <"$NVME_NUMBERS/$digest"
	all=("${known[@]}")

	for index in "${!disks[@]}"; do
		uuid=${uuids[index]:-}
		nvme_examine "${disks[index]}" "$nqn"
		for ((nsid = 1; nsid <= ${#all[@]}; nsid++)); do
			[[ ${all[nsid - 1]} != "$uuid" ]] || break
		done
		[[ -z ${namespaces[nsid]:-} ]] ||
			die "cannot serve ${disks[index]}: an earlier disk has the same identity"
		((nsid <= 65535)) || die "cannot serve $nqn: it has had too many disks"
		all[nsid - 1]=$uuid
		namespaces[nsid]="$nsid $where $uuid"
	done

	((${#all[@]} == ${#known[@]})) || nvme_record "$NVME_NUMBERS/$digest" "${all[@]}"
	if ! nvme_try_serve \
		"$address $port $device $nqn ${#hosts[@]} ${hosts[*]} ${#disks[@]} ${namespaces[*]}"; then
		((${#all[@]} == ${#known[@]})) || nvme_record "$NVME_NUMBERS/$digest" "${known[@]}"
		die "cannot serve $nqn: $(nvme_serve_failure)"
	fi
	for where in "${nameless[@]}"; do
		echo "rfv: $where has no serial number: without --uuid, it is a new namespace" \
			"after a reboot" >&2
	done
}

nvme_serve() {
	local words=() hosts=() uuids=() disks port=4420 device=- reuse=0 address nqn

	while (($#)); do
		[[ $1 == -- ]] && words+=("${@:2}") && break
		# After the disks, one --allow may name several hosts.
		((${#hosts[@]} && ${#words[@]} > 2)) && [[ $1 == nqn.* ]] && set -- --allow "$@"
		[[ $1 != -* ]] && words+=("$1") && shift && continue
		[[ $1 == --reuse ]] && reuse=1 && shift && continue
		need_value "$@"
		case $1 in
		-p) check_number PORT "$2" 1 65535 && port=$2 ;;
		--allow) nvme_check_nqn "$2" && hosts+=("$2") ;;
		--dev) check_name NAME "$2" && device=$2 ;;
		--uuid)
			nvme_check_uuid "$2" --uuid
			[[ ${#words[@]} -gt 2 && $2 == *[!0-]* ]] ||
				bad_usage "--uuid must follow its disk, and not be all zeroes"
			uuids[${#words[@]} - 3]=${2,,}
			;;
		*) bad_usage "unknown option '$1'" ;;
		esac
		shift 2
	done
	((${#words[@]} > 2)) || bad_usage "serve takes an address, an NQN and block devices"
	address=${words[0]} nqn=${words[1]} disks=("${words[@]:2}")
	check_address "$address"
	nvme_check_nqn "$nqn"
	[[ $nqn == nqn.* && $nqn != nqn.2014-08.org.nvmexpress.discovery ]] ||
		bad_usage "a subsystem's NQN must start with 'nqn.', and not be that of discovery"
	((${#hosts[@]})) || bad_usage "say who may connect, with --allow HOSTNQN or --allow any"
	((${#disks[@]} <= 64 && ${#hosts[@]} <= 256)) ||
		bad_usage "a subsystem has at most 64 disks and 256 hosts"

	need_root
	need_configfs rfv_nvmet
	((reuse)) && nvme_is_served "$nqn" && return
	nvme_serve_disks
}

nvme_unserve() {
	(($# == 1)) || bad_usage "unserve takes one NQN"
	nvme_check_nqn "$1"
	[[ -d /sys/module/rfv_nvmet ]] || die "cannot unserve $1: it is not served"
	need_configfs rfv_nvmet
	control "$RFV_CONFIGFS/rfv_nvmet/unserve" "$1" "cannot unserve $1" ENOENT="it is not served" \
		EALREADY="another command is serving or unserving it"
}

nvme_list_served() {
	[[ -d /sys/module/rfv_nvmet ]] || return 0
	need_root
	need_debugfs
	show "$RFV_DEBUGFS/served"
}

nvme_served() {
	local json

	parse_show 0 show "$@"
	if ((json)); then
		as_json nvme_list_served
	else
		nvme_list_served
	fi
}
