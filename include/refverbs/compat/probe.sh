#!/bin/sh
# SPDX-License-Identifier: GPL-2.0-only
#
# probe.sh INCLUDE_DIR FILE: write to FILE what the kernel with these headers has.
# Version numbers would not tell, since distributions backport. FILE is replaced only
# when it changes, because everything depends on it.
set -eu

include=$1
file=$2

# have NAME HEADER PATTERN: define RFV_HAVE_NAME if an extended regular expression matches.
# A match may span lines.
have() {
	if grep -Eqsz "$3" "$include/$2"; then
		echo "#define RFV_HAVE_$1"
	fi
}

found=$(
	have UNALIGNED_H	linux/unaligned.h	'get_unaligned'
	have HEX_H		linux/hex.h		'hex2bin'
	have ASSIGN_STR_SOURCE	trace/stages/stage6_event_callback.h 'define __assign_str\(\w+,'
	have WQ_PERCPU		linux/workqueue.h	'\<WQ_PERCPU\s*='
	have SYSTEM_DFL_WQ	linux/workqueue.h	'\*system_dfl_wq;'
	have CRC32_ARCH		linux/crc32.h		'crc32_optimizations|crc32_le_arch'

	have IPV6_STUB		net/ipv6_stubs.h	'\(\*ipv6_dst_lookup_flow\)'
	have FLOWI4_DSCP	net/flow.h		'define flowi4_dscp'
	have TUNNEL_SOCKET	net/udp_tunnel.h	'udp_tunnel_sock_release\(struct socket'

	have SHOULD_MERGE	linux/blk-mq.h		'BLK_MQ_F_SHOULD_MERGE'
	have MAP_SG_QUEUE	linux/blk-mq.h		' blk_rq_map_sg\(struct request_queue'
	have DISK_LIMITS	linux/blk-mq.h		'define blk_mq_alloc_disk\(\w+, \w+, \w+\)'
	have LIMITS_UPDATE	linux/blkdev.h		'queue_limits_start_update\('
	have LIMITS_FROZEN	linux/blkdev.h		'queue_limits_commit_update_frozen\('
	have LIMITS_FEATURES	linux/blkdev.h		'BLK_FEAT_WRITE_CACHE'
	have BDEV_FILE		linux/blkdev.h		'bdev_file_open_by_dev\('
	have BDEV_HANDLE	linux/blkdev.h		'bdev_open_by_dev\('

	have HRTIMER_SETUP	linux/hrtimer.h		' hrtimer_setup\('
	have RCU_GP_OLDSTATE	linux/rcutree.h		'struct rcu_gp_oldstate'

	have UMEM_GET_VA	rdma/ib_umem.h		'ib_umem_get_va\('
	have REG_MR_DMAH	rdma/ib_verbs.h		'\(\*reg_user_mr\)[^;]*ib_dmah'
	have CREATE_CQ_UDATA	rdma/ib_verbs.h		'\(\*create_cq\)[^;]*ib_udata'
	have RESIZE_USER_CQ	rdma/ib_verbs.h		'\(\*resize_user_cq\)'
	have RESIZE_UNSIGNED	rdma/ib_verbs.h		'\(\*resize_(user_)?cq\)[^;]*unsigned'
)

if [ ! -f "$file" ] || [ "$(cat "$file")" != "$found" ]; then
	mkdir -p "${file%/*}"
	echo "$found" >"$file"
fi
