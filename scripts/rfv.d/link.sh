# SPDX-License-Identifier: GPL-2.0-only
# shellcheck shell=bash

link_help() {
	cat <<-EOF
		rfv link add NAME netdev IFACE             a RoCEv2 device on an Ethernet interface
		rfv link add NAME ibdev DEVICE [port N]    a port of one of Linux's RDMA devices
		rfv link del NAME                          remove it; its objects close
		rfv link export NAME                       present it to Linux's RDMA stack too
		rfv link unexport NAME                     withdraw it from there
		rfv link show [NAME] [--json]              list the devices
	EOF
}

link_add_netdev() {
	local holder="another socket"

	# The kernel's rule for an interface's name
	[[ $2 =~ ^[^[:space:]/]{1,127}$ ]] || bad_usage "'$2' is not an interface's name"
	[[ -d /sys/module/rdma_rxe && /proc/self/ns/net -ef /proc/1/ns/net ]] &&
		holder="Linux's rxe; unload rdma_rxe, or use another network namespace"
	need_configfs rfv_roce
	control "$RFV_CONFIGFS/rfv_roce/add" "$1 $2" "cannot add $1" \
		ENODEV="no interface $2 in this network namespace" \
		EMEDIUMTYPE="$2 is not an Ethernet interface" \
		EBUSY="$2 already has a device" \
		EEXIST="that name is taken" \
		EADDRINUSE="UDP port 4791 is held by $holder"
}

link_add_ibdev() {
	local port=${4-1}

	[[ $2 =~ ^[^[:space:]/]{1,63}$ ]] || bad_usage "'$2' is not an RDMA device's name"
	[[ $port =~ ^[0-9]{1,9}$ ]] || bad_usage "'$port' is not a port's number"
	need_configfs rfv_bridge
	control "$RFV_CONFIGFS/rfv_bridge/add" "$1 $2 $port" "cannot add $1" \
		ENODEV="Linux has no RDMA device $2" \
		ENXIO="$2 has no port $port" \
		EBUSY="port $port of $2 already has a device" \
		EEXIST="that name is taken" \
		ELOOP="$2 is a Refverbs device already" \
		EXDEV="the bridge works only in the initial network namespace" \
		EOPNOTSUPP="$2 lacks fast registration or connections"
}

link_add() {
	(($# == 3)) || [[ $# == 5 && $2 == ibdev && $4 == port ]] ||
		bad_usage "add takes NAME netdev IFACE, or NAME ibdev DEVICE [port N]"
	check_name "a device's name" "$1"
	case $2 in
	netdev) link_add_netdev "$1" "$3" ;;
	ibdev) link_add_ibdev "$1" "${@:3}" ;;
	*) bad_usage "unknown kind of link '$2'" ;;
	esac
}

link_del() {
	local module=rfv_roce

	(($# == 1)) || bad_usage "del takes one NAME"
	check_name "a device's name" "$1"
	[[ -d /sys/module/rfv_bridge && $(link_list "$1" 2>/dev/null) == *" ibdev "*" ibport "* ]] &&
		module=rfv_bridge
	[[ -d /sys/module/$module ]] || die "cannot delete $1: no such link"
	need_configfs "$module"
	control "$RFV_CONFIGFS/$module/del" "$1" "cannot delete $1" ENODEV="no such link"
}

link_export() {
	(($# == 1)) || bad_usage "export takes one NAME"
	check_name "a device's name" "$1"
	need_configfs rfv_export
	# OpenSM and the diagnostic programs send their MADs through this.
	[[ -d /sys/module/rfv_fabric ]] && load_module ib_umad
	control "$RFV_CONFIGFS/rfv_export/add" "$1" "cannot export $1" \
		ENODEV="no such link" \
		EALREADY="it is exported already" \
		EEXIST="Linux has an RDMA device of that name" \
		ENXIO="only port 1 of an adapter can be exported" \
		EOPNOTSUPP="it is not a software adapter, or it scrambles addresses"
}

link_unexport() {
	(($# == 1)) || bad_usage "unexport takes one NAME"
	check_name "a device's name" "$1"
	[[ -d /sys/module/rfv_export ]] || die "cannot unexport $1: it is not exported"
	need_configfs rfv_export
	control "$RFV_CONFIGFS/rfv_export/del" "$1" "cannot unexport $1" ENOENT="it is not exported"
}

link_list() {
	local line

	need_root
	need_debugfs
	while read -r line; do
		(($#)) && [[ $line != "device $1 "* ]] && continue
		echo "$line"
		(($#)) && return
	done <"$RFV_DEBUGFS/devices"
	(($# == 0)) || die "no device $1"
}

link_show() {
	local json names

	parse_show 1 "$@"
	if ((json)); then
		as_json link_list "${names[@]}"
	else
		link_list "${names[@]}"
	fi
}

link_main() {
	case ${1:-show} in
	add) link_add "${@:2}" ;;
	del | delete) link_del "${@:2}" ;;
	export) link_export "${@:2}" ;;
	unexport) link_unexport "${@:2}" ;;
	show | -j | --json) link_show "$@" ;;
	*) bad_usage "unknown command '$1'" ;;
	esac
}
