/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An NVMe over RDMA disk. Each disk is a client of the stack, with these objects:
 *
 *   reconnect work
 *     association (a group; one at a time)
 *       its work: bring-up, then keep-alives
 *       for each queue, a connection and a pool of MRs
 *
 * Every failure is handled by closing the association. Its closed callback runs
 * when all below it is fenced and silent, and takes back what was outstanding.
 */
#ifndef _RFV_NVME_H
#define _RFV_NVME_H

#include <linux/blk-mq.h>
#include <linux/completion.h>
#include <linux/mutex.h>
#include <linux/nvme.h>
#include <linux/sizes.h>
#include <linux/wait.h>
#include <refverbs/cm.h>

#define RN_MAX_TRANSFER		SZ_1M
#define RN_MAX_DEPTH		127	/* commands in one queue; an index fits in a byte */
#define RN_INLINE_SEGMENTS	2	/* of data in a capsule; any page's worth fits */
#define RN_STATUS_CODE		GENMASK(10, 0)
#define RN_STATUS_DO_NOT_RETRY	BIT(14)

/**
 * struct rn_options - what the user asked for
 * @address: the target's, with its port
 * @nqn: the subsystem
 * @hostnqn: who we say that we are
 * @nsid: the namespace; 0 for the first
 * @io_timeout: in seconds: how long a request may take
 * @keep_alive: in seconds: how long either side may be silent
 * @reconnect_limit: in seconds: how long I/O waits for a new association
 */
struct rn_options {
	struct sockaddr_storage address;
	char nqn[NVMF_NQN_SIZE + 1];
	char hostnqn[NVMF_NQN_SIZE + 1];
	u32 nsid;
	u32 io_timeout;
	u32 keep_alive;
	u32 reconnect_limit;
};

/**
 * struct rn_shape - what the block layer is promised, and each association must keep
 * @nsid: the namespace
 * @nguid: its identifier, if it has one
 * @eui64: likewise
 * @uuid: likewise
 * @sectors: its size
 * @block_size: in bytes
 * @max_transfer: in bytes
 * @nr_queues: how many I/O queues
 * @depth: commands in each
 * @write_cache: whether it takes flush and FUA
 * @discard: whether it takes discard
 * @read_only: whether it refuses writes
 */
struct rn_shape {
	u32 nsid;
	u8 nguid[16];
	u8 eui64[8];
	uuid_t uuid;
	sector_t sectors;
	u32 block_size;
	u32 max_transfer;
	u32 nr_queues;
	u32 depth;
	bool write_cache;
	bool discard;
	bool read_only;
};

/* What the device reads of a slot. A discard's range is that command's data. */
struct rn_capsule {
	struct nvme_command command;
	struct nvme_dsm_range range;
};

/**
 * struct rn_slot - room for one command
 * @queue: whose
 * @request: the block request in it, or NULL
 * @capsule: the command
 * @capsule_mapping: maps @capsule's command, for as long as the slot exists
 * @table: the data of @request
 * @first: the entries of a short @table
 * @data: maps the data
 * @mr: the data's registration, or NULL if it has none
 * @key: the key of @mr
 * @fenced: whether the response invalidated @key
 * @id: the last command's: the slot's index, and above it a generation
 * @awaited: @id while its response is due, otherwise -1
 * @pending: which of the send and the response have not completed, as a count
 * @sent: for the send, and for a local invalidation
 * @status: from the response
 * @result: likewise
 */
struct rn_slot {
	struct rn_queue *queue;
	struct request *request;
	struct rn_capsule *capsule;
	struct rfv_mapping capsule_mapping;
	struct sg_table table;
	struct scatterlist first[RN_INLINE_SEGMENTS];
	struct rfv_mapping data;
	struct rfv_mr *mr;
	u32 key;
	bool fenced;
	u16 id;
	atomic_t awaited;
	atomic_t pending;
	struct rfv_cqe sent;
	u16 status;
	u64 result;
};

/* Room for one response. Responses come in any order, so it belongs to no slot. */
struct rn_inbox {
	struct nvme_completion *response;
	struct rfv_mapping mapping;
	struct rfv_cqe received;
};

/**
 * struct rn_queue - a submission queue and its completion queue
 * @association: whose
 * @conn: held until the association has closed
 * @pool: likewise; an MR for each slot
 * @depth: how many slots and inboxes
 * @max_inline: the most bytes of data in a capsule
 * @slots: a block request uses the one that its tag names
 * @inboxes: always posted
 */
struct rn_queue {
	struct rn_association *association;
	struct rfv_conn *conn;
	struct rfv_mr_pool *pool;
	u32 depth;
	u32 max_inline;
	struct rn_slot *slots;
	struct rn_inbox *inboxes;
};

/**
 * struct rn_association - one spell of being connected to a controller
 * @disk: whose
 * @group: held until it has closed
 * @work: likewise. Only it and the group's callbacks, which follow it, write the
 *	fields below.
 * @wait: for the work to wait on
 * @event: what the work waits for has happened
 * @buffer: the data of the work's commands
 * @cntlid: the controller's ID
 * @max_inline: the most bytes of data in an I/O queue's capsule
 * @shape: what the controller offers
 * @queues: the admin queue, then room for an I/O queue for each CPU
 */
struct rn_association {
	struct rn_disk *disk;
	struct rfv_group *group;
	struct rfv_work *work;
	wait_queue_head_t wait;
	atomic_t event;
	void *buffer;
	u16 cntlid;
	u32 max_inline;
	struct rn_shape shape;
	struct rn_queue queues[];
};

/**
 * enum rn_state - where a disk's requests go
 * @RN_CONNECTING: there is no block device yet
 * @RN_LIVE: to the association
 * @RN_RECONNECTING: nowhere: the block queue is quiesced
 * @RN_FAILED: they fail, from now on
 */
enum rn_state {
	RN_CONNECTING,
	RN_LIVE,
	RN_RECONNECTING,
	RN_FAILED,
};

/**
 * struct rn_disk - a block device
 * @name: its name
 * @options: constant
 * @net: where it connects from; held
 * @hostid: constant
 * @client: owns its objects
 * @reconnect: makes each association, and is its parent
 * @settled: the state has left %RN_CONNECTING
 * @shape: constant from then on
 * @tag_set: likewise
 * @gendisk: likewise; NULL if the first association failed
 * @lock: guards the fields below. Dispatch reads @state and @association without
 *	it: while the block queue runs, they do not change.
 * @state: see &enum rn_state
 * @association: the present one, live or not, or NULL
 * @lost_at: in jiffies: when the last live association closed
 * @reconnects: how many live associations were replaced
 * @reason: why the last association closed
 * @added: the block device is there, and can be disconnected
 * @leaving: make no more associations
 */
struct rn_disk {
	char name[DISK_NAME_LEN];
	struct rn_options options;
	struct net *net;
	uuid_t hostid;
	struct rfv_client *client;
	struct rfv_work *reconnect;
	struct completion settled;
	struct rn_shape shape;
	struct blk_mq_tag_set tag_set;
	struct gendisk *gendisk;
	struct mutex lock; /* see above */
	enum rn_state state;
	struct rn_association *association;
	unsigned long lost_at;
	unsigned int reconnects;
	int reason;
	bool added;
	bool leaving;
};

/* command.c */
int rfv_nvme_slots_create(struct rn_queue *queue, struct rfv_conn *conn);
void rfv_nvme_slots_destroy(struct rn_queue *queue);
struct nvme_command *rfv_nvme_command_begin(struct rn_slot *slot);
int rfv_nvme_command_map(struct rn_slot *slot, struct scatterlist *sg, unsigned int entries);
void rfv_nvme_command_post(struct rn_slot *slot);
void rfv_nvme_command_unmap(struct rn_slot *slot);

/* admin.c */
int rfv_nvme_bring_up(struct rn_association *association);
int rfv_nvme_keep_alive(struct rn_association *association);

/* association.c */
int rfv_nvme_associate(struct rn_disk *disk);
int rfv_nvme_queue_connect(struct rn_association *association, u16 qid);
void rfv_nvme_signal(struct rn_association *association);
int rfv_nvme_wait(struct rn_association *association);

/* block.c */
int rfv_nvme_block_create(struct rn_disk *disk);
void rfv_nvme_request_end(struct rn_slot *slot, u16 status);

/* disk.c */
struct rn_disk *rfv_nvme_disk_create(unsigned int index, const struct rn_options *options,
				     const struct attribute_group **groups);
void rfv_nvme_disk_destroy(struct rn_disk *disk);
int rfv_nvme_disk_resume(struct rn_disk *disk, const struct rn_shape *shape);
void rfv_nvme_disk_suspend(struct rn_disk *disk, int reason);

#endif /* _RFV_NVME_H */
