/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An NVMe over RDMA disk. Each disk is a client of the stack, with these objects:
 *
 *   three works: retry, follow and reconnect, each the parent of the next
 *     association (a group; one at a time)
 *       its work: bring-up, keep-alives, events and shutdown
 *       for each queue, a connection and two pools of MRs
 *
 * Every failure of the transport is handled by closing the association. Its closed
 * callback runs when all below it is fenced and silent, and takes back what was
 * outstanding.
 */
#ifndef _RFV_NVME_H
#define _RFV_NVME_H

#include <linux/blk-mq.h>
#include <linux/llist.h>
#include <linux/mutex.h>
#include <linux/nvme.h>
#include <linux/sizes.h>
#include <linux/wait.h>
#include <refverbs/cm.h>

struct rn_disk;

#define RN_MAX_TRANSFER		SZ_1M
#define RN_MAX_DISCARD		SZ_1G
#define RN_MAX_DEPTH		127	/* commands in one queue; an index fits in a byte */
#define RN_INLINE_SEGMENTS	2	/* of data in a capsule; any page's worth fits */

#define RN_STATUS_CODE		GENMASK(10, 0)
#define RN_STATUS_TYPE		GENMASK(10, 8)
#define RN_STATUS_DO_NOT_RETRY	BIT(14)

/* The admin queue's slots. */
enum { RN_SLOT_COMMAND, RN_SLOT_EVENT, RN_ADMIN_DEPTH };

/**
 * struct rn_options - what the user asked for
 * @address: the target's, with its port
 * @source: ours, or zeroes for any
 * @device: the name of the device to use, or empty for any
 * @nqn: the subsystem
 * @hostnqn: who we say that we are
 * @hostid: likewise
 * @nsid: the namespace; 0 for the first
 * @io_timeout: in seconds: how long a request may take
 * @keep_alive: in seconds: how long either side may be silent
 * @reconnect_limit: in seconds: how long a request waits for the namespace
 * @traffic_class: of all connections
 */
struct rn_options {
	struct sockaddr_storage address;
	struct sockaddr_storage source;
	char device[RFV_NAME_MAX];
	char nqn[NVMF_NQN_SIZE + 1];
	char hostnqn[NVMF_NQN_SIZE + 1];
	uuid_t hostid;
	u32 nsid;
	u32 io_timeout;
	u32 keep_alive;
	u32 reconnect_limit;
	u8 traffic_class;
};

/**
 * struct rn_limits - what the block layer is told of a namespace. Sizes are in bytes.
 * @block_size: the logical one
 * @physical_block_size: the largest write that is atomic, and needs no read
 * @io_min: the smallest that is efficient
 * @io_opt: the best, or 0
 * @boundary: what requests should not cross, or 0
 * @max_transfer: of a read or a write
 * @max_discard: of a discard; 0 if there are none
 * @max_zeroes: of a command that writes zeroes; likewise
 * @nr_queues: how many I/O queues
 * @write_cache: whether it needs flush and FUA
 *
 * It has no padding, and so can be compared as bytes.
 */
struct rn_limits {
	u32 block_size;
	u32 physical_block_size;
	u32 io_min;
	u32 io_opt;
	u32 boundary;
	u32 max_transfer;
	u32 max_discard;
	u32 max_zeroes;
	u32 nr_queues;
	u32 write_cache;
};

/* What tells one namespace from another. Those that it lacks are zeroes. */
struct rn_identity {
	u8 nguid[NVME_NIDT_NGUID_LEN];
	u8 eui64[NVME_NIDT_EUI64_LEN];
	u8 uuid[NVME_NIDT_UUID_LEN];
};

/**
 * enum rn_presence - what a controller says of a namespace
 * @RN_PRESENT: it takes I/O
 * @RN_AWAY: not now, but it is expected back
 * @RN_ABSENT: there is none
 * @RN_UNUSABLE: its format is not supported
 */
enum rn_presence {
	RN_PRESENT,
	RN_AWAY,
	RN_ABSENT,
	RN_UNUSABLE,
};

/**
 * struct rn_namespace - all that a disk takes from its target
 * @presence: the fields after @nsid count only if it is %RN_PRESENT
 * @nsid: its number
 * @identity: see there
 * @sectors: its size
 * @read_only: whether it refuses writes
 * @standby: this controller cannot reach it just now, though another may (ANA)
 * @limits: see there
 */
struct rn_namespace {
	enum rn_presence presence;
	u32 nsid;
	struct rn_identity identity;
	sector_t sectors;
	bool read_only;
	bool standby;
	struct rn_limits limits;
};

/**
 * struct rn_controller - what a controller says of itself
 * @id: its number in the subsystem
 * @version: of NVMe
 * @depth: the most commands in an I/O queue
 * @max_transfer: the most bytes in a command
 * @max_inline: the most bytes of data in an I/O queue's capsule
 * @atomic_blocks: how many it writes atomically
 * @discard_blocks: the most in a discard; 0 if it has none
 * @max_zeroes: the most bytes of zeroes in a command; likewise
 * @notices: those of our asynchronous events that it has
 * @quiet_ms: the longest that it may go on with commands after it has lost us
 * @ana_groups: how many groups of namespaces it reports the state of, or 0
 * @write_cache: whether it has one
 */
struct rn_controller {
	u16 id;
	u32 version;
	u32 depth;
	u32 max_transfer;
	u32 max_inline;
	u32 atomic_blocks;
	u32 discard_blocks;
	u32 max_zeroes;
	u32 notices;
	u32 quiet_ms;
	u32 ana_groups;
	bool write_cache;
};

/* What the device reads of a slot. A discard's range is that command's data. */
struct rn_capsule {
	struct nvme_command command;
	struct nvme_dsm_range range;
} ____cacheline_aligned;

/**
 * struct rn_slot - room for one command
 * @queue: whose
 * @request: the block request that has claimed it, or NULL
 * @bytes: how much of @request the command covers
 * @done: called in a softirq when the command has ended
 * @finished: for a command that the association's work waits for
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
 * @node: in its queue's list of those that are staged
 * @reg: the request that registers @mr
 * @send: the one that sends the command
 * @sges: its buffers
 * @sent: for the send, and for a local invalidation
 * @status: from the response
 * @result: likewise
 */
struct rn_slot {
	struct rn_queue *queue;
	struct request *request;
	u32 bytes;
	void (*done)(struct rn_slot *slot);
	atomic_t finished;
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
	struct llist_node node;
	struct rfv_send_wr reg;
	struct rfv_send_wr send;
	struct rfv_sge sges[1 + RN_INLINE_SEGMENTS];
	struct rfv_cqe sent;
	u16 status;
	u64 result;
};

/* Room for one response. Responses come in any order, so it belongs to no slot. */
struct rn_response {
	struct nvme_completion *completion;
	struct rfv_mapping mapping;
	struct rfv_cqe received;
};

/**
 * struct rn_queue - a submission queue and its completion queue
 * @association: whose
 * @conn: held until the association has closed
 * @spares: likewise; a few MRs, for as long as there is no memory for @pool
 * @pool: likewise; an MR for each slot, or NULL
 * @established: the connection is
 * @depth: how many slots and responses
 * @max_inline: the most bytes of data in a capsule
 * @pages_writing: how many the writes in @slots carry
 * @slots: for commands
 * @staged: those of them that wait to be posted together
 * @responses: always posted
 */
struct rn_queue {
	struct rn_association *association;
	struct rfv_conn *conn;
	struct rfv_mr_pool *spares;
	struct rfv_mr_pool *pool;
	atomic_t established;
	u32 depth;
	u32 max_inline;
	atomic_long_t pages_writing;
	struct rn_slot *slots;
	struct llist_head staged;
	struct rn_response *responses;
};

/**
 * struct rn_association_ops - what an association tells its disk
 * @found: what the namespace is like now. The first call means that the I/O queues are
 *	ready. Return 0, or a reason to close the association.
 * @closed: no completion or packet can touch a slot any more. Take the requests out.
 */
struct rn_association_ops {
	int (*found)(struct rn_disk *disk, const struct rn_namespace *ns);
	void (*closed)(struct rn_disk *disk, int reason);
};

/**
 * struct rn_association - one spell of being connected to a controller
 * @disk: whose
 * @ops: for @disk
 * @for_reclaim: it replaces another, so writeback may be waiting for it
 * @event: the result of an asynchronous event that the work has yet to see, or -1
 * @shutting_down: the work is to flush, shut the controller down and close
 * @group: held until it has closed
 * @work: likewise. Only it and the group's callbacks, which follow it, write the
 *	fields below.
 * @wait: for the work to wait on
 * @up: bring-up is over
 * @paused: the controller is changing its firmware
 * @unread_notices: those whose log must be read before they can come again
 * @buffer: the data of the work's commands
 * @controller: as last read
 * @ns: likewise
 * @depth: of each I/O queue
 * @max_transfer: the most bytes that their MRs take
 * @nr_queues: how many of them
 * @queues: the admin queue, then room for an I/O queue for each CPU
 */
struct rn_association {
	struct rn_disk *disk;
	const struct rn_association_ops *ops;
	bool for_reclaim;
	atomic64_t event;
	bool shutting_down;
	struct rfv_group *group;
	struct rfv_work *work;
	wait_queue_head_t wait;
	bool up;
	bool paused;
	u32 unread_notices;
	void *buffer;
	struct rn_controller controller;
	struct rn_namespace ns;
	u32 depth;
	u32 max_transfer;
	u32 nr_queues;
	struct rn_queue queues[];
};

/**
 * struct rn_request - a block request's private data
 * @node: in the disk's list of those that wait
 * @since: in jiffies: when it first had to wait, if @waited
 * @not_before: in jiffies: until then it is neither sent nor failed
 * @errors: how many answers have said to try again
 * @waited: see @since
 * @in_slot: the target has it
 */
struct rn_request {
	struct list_head node;
	unsigned long since;
	unsigned long not_before;
	unsigned int errors;
	bool waited;
	bool in_slot;
};

/**
 * enum rn_state - where a disk's requests go
 * @RN_CONNECTING: there is no block device yet
 * @RN_LIVE: to the association
 * @RN_WAITING: they wait, because the namespace is away or on standby
 * @RN_MISSING: they fail, because the namespace was deleted or replaced
 * @RN_RECONNECTING: they wait for a new association
 * @RN_FAILED: they fail, from now on
 */
enum rn_state {
	RN_CONNECTING,
	RN_LIVE,
	RN_WAITING,
	RN_MISSING,
	RN_RECONNECTING,
	RN_FAILED,
};

/**
 * struct rn_disk - a block device
 * @name: its name
 * @options: constant
 * @net: where it connects from. It is not held: the disk is destroyed when that ends.
 * @client: owns its objects
 * @reconnect: makes each association, and is its parent
 * @retry: sends or fails what is on @waiting
 * @follow: passes a change of limits on to the block layer, and reads partitions late
 * @changed: woken when @state changes
 * @tag_set: set up with @gendisk
 * @gendisk: NULL if the first association failed
 * @gendisk_lock: held to delete @gendisk and to change its limits; guards @told
 * @told: the limits that the block layer has
 * @waiting_lock: guards @waiting
 * @waiting: requests that are neither in a slot nor with the block layer
 * @nr_waiting: how many, with those that @retry is looking at
 * @doubts: how many signs of a change to the namespace are yet to be looked into.
 *	Nothing is sent meanwhile.
 * @unflushed: a write has ended that no flush has covered
 * @impatient: a request has failed while the disk was being added or deleted
 * @write_lost: a write has failed since @leaving was set
 * @lock: guards the fields below. Dispatch reads @ns's limits and @association without
 *	it: they change only while @state is not %RN_LIVE.
 * @state: see &enum rn_state
 * @association: the present one, up or not, or NULL
 * @ns: as it was when it was last present
 * @was_absent: the namespace has been seen to be gone
 * @lost_at: in jiffies: when the last association that was up closed
 * @reconnects: how many of those were replaced
 * @reason: why the last association closed
 * @added: the block device is there, and can be disconnected
 * @leaving: make no more associations
 */
struct rn_disk {
	char name[DISK_NAME_LEN];
	struct rn_options options;
	struct net *net;
	struct rfv_client *client;
	struct rfv_work *reconnect;
	struct rfv_work *retry;
	struct rfv_work *follow;
	wait_queue_head_t changed;
	struct blk_mq_tag_set tag_set;
	struct gendisk *gendisk;
	struct mutex gendisk_lock;	/* see above */
	struct rn_limits told;
	spinlock_t waiting_lock;	/* see above */
	struct list_head waiting;
	atomic_t nr_waiting;
	atomic_t doubts;
	bool unflushed;
	bool impatient;
	bool write_lost;
	struct mutex lock;		/* see above */
	enum rn_state state;
	struct rn_association *association;
	struct rn_namespace ns;
	bool was_absent;
	unsigned long lost_at;
	unsigned int reconnects;
	int reason;
	bool added;
	bool leaving;
};

/* Whether a status says that the namespace cannot be reached just now. */
static inline bool rn_status_is_away(u16 status)
{
	u16 code = status & RN_STATUS_CODE;

	return !(status & RN_STATUS_DO_NOT_RETRY) &&
	       ((code & RN_STATUS_TYPE) == NVME_SC_INTERNAL_PATH_ERROR ||
		code == NVME_SC_NS_NOT_READY || code == NVME_SC_FORMAT_IN_PROGRESS);
}

/* command.c */
int rfv_nvme_slots_create(struct rn_queue *queue, struct rfv_conn *conn);
void rfv_nvme_slots_destroy(struct rn_queue *queue);
struct nvme_command *rfv_nvme_command_begin(struct rn_slot *slot);
int rfv_nvme_command_map(struct rn_slot *slot, struct scatterlist *sg, unsigned int entries);
void rfv_nvme_command_stage(struct rn_slot *slot, void (*done)(struct rn_slot *slot));
void rfv_nvme_commands_post(struct rn_queue *queue);
void rfv_nvme_command_unmap(struct rn_slot *slot);

/* queue.c */
bool rfv_nvme_memory_allows(size_t bytes);
int rfv_nvme_queue_connect(struct rn_association *association, u16 qid);
int rfv_nvme_queue_stock(struct rn_queue *queue);
void rfv_nvme_queue_destroy(struct rn_queue *queue);
int rfv_nvme_start(struct rn_slot *slot, u32 length);
int rfv_nvme_await(struct rn_slot *slot, unsigned long timeout);
int rfv_nvme_execute(struct rn_slot *slot, u32 length);

static inline struct rn_slot *rn_admin_slot(struct rn_association *association)
{
	return &association->queues[0].slots[RN_SLOT_COMMAND];
}

/* In jiffies: how often the controller hears from us. */
static inline unsigned long rn_keep_alive_interval(const struct rn_association *association)
{
	return association->disk->options.keep_alive * HZ / 3;
}

/* admin.c */
int rfv_nvme_connect(struct rn_association *association, u16 qid);
int rfv_nvme_enable(struct rn_association *association);
int rfv_nvme_read_status(struct rn_association *association);
int rfv_nvme_set_feature(struct rn_association *association, u32 feature, u32 value);
int rfv_nvme_read_log(struct rn_association *association, u8 page, u8 option, u32 length);
int rfv_nvme_keep_alive(struct rn_association *association);
int rfv_nvme_shut_down(struct rn_association *association);

/* identify.c */
int rfv_nvme_identify_controller(struct rn_association *association);
int rfv_nvme_identify_namespace(struct rn_association *association);

/* association.c */
int rfv_nvme_associate(struct rn_disk *disk, const struct rn_association_ops *ops);
void rfv_nvme_doubt(struct rn_association *association);
void rfv_nvme_dissociate(struct rn_association *association);

/* retry.c */
void rfv_nvme_request_wait(struct request *request, unsigned long delay);
void rfv_nvme_request_fail(struct request *request, blk_status_t status);
void rfv_nvme_request_error(struct request *request, u16 status);
void rfv_nvme_retry_run(struct rfv_work *work);

/* block.c */
int rfv_nvme_block_create(struct rn_disk *disk);
int rfv_nvme_block_set_limits(struct rn_disk *disk, const struct rn_limits *limits);
void rfv_nvme_block_end_dispatch(struct rn_disk *disk);
void rfv_nvme_block_take_back(struct rn_association *association);

/* disk.c */
struct rn_disk *rfv_nvme_disk_create(unsigned int index, const struct rn_options *options,
				     const struct attribute_group **groups);
int rfv_nvme_disk_destroy(struct rn_disk *disk);

#endif /* _RFV_NVME_H */
