/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * An NVMe over RDMA target. The module is one client, with these objects:
 *
 *   a port (a service)			a subsystem (a group)
 *     a work that listens again	  a work that watches the disks' sizes
 *       the listener			  for each association, a controller (a group)
 *     for each queue, a connection	    its queues' connections, adopted by Connect
 *       a work for its deadline
 *
 * A command is a call. Each connection has a CQ of its own, so the steps of a queue's commands
 * never run side by side, and one that waits for a disk holds up no other queue.
 */
#ifndef _RFV_NVMET_H
#define _RFV_NVMET_H

#include <linux/blkdev.h>
#include <linux/mutex.h>
#include <linux/nvme.h>
#include <linux/sizes.h>
#include <refverbs/cm.h>
#include <refverbs/control.h>
#include <refverbs/diag.h>

#define RT_VERSION		NVME_VS(1, 4, 0)
#define RT_FIRMWARE		"1"
#define RT_MAX_SUBSYSTEMS	256
#define RT_MAX_NAMESPACES	64	/* of a subsystem; a bit for each fits in a word */
#define RT_MAX_NSID		65535
#define RT_MAX_QUEUES		32	/* I/O queues of a controller */
#define RT_MAX_DEPTH		128	/* commands in one queue */
/* A host may send its next command before we know that the last answer has arrived. */
#define RT_CALLS_PER_COMMAND	2
#define RT_MAX_TRANSFER		SZ_1M
#define RT_MAX_ZEROES		SZ_32M	/* as many 512-byte blocks as a command can name */
#define RT_BODY_SIZE		SZ_4K	/* data in a capsule; also what needs no other buffer */
#define RT_QUEUE_DATA		SZ_2M	/* in the other buffers of one queue */
#define RT_KEEP_ALIVE_STEP_MS	1000

/* In a status: trying again will not help. */
#define RT_FINAL		BIT(14)
#define RT_INVALID_FIELD	(NVME_SC_INVALID_FIELD | RT_FINAL)
#define RT_INVALID_NS		(NVME_SC_INVALID_NS | RT_FINAL)
#define RT_INVALID_OPCODE	(NVME_SC_INVALID_OPCODE | RT_FINAL)
#define RT_OUT_OF_SEQUENCE	(NVME_SC_CMD_SEQ_ERROR | RT_FINAL)

enum rt_counter {
	RT_DROP_REQUEST,
	RT_DROP_FULL,
	RT_DROP_HOST,
	RT_DROP_COMMAND,
	RT_TIMEOUTS,
	RT_COUNTERS
};

/**
 * struct rt_namespace - a disk that is served
 * @nsid: its number
 * @uuid: its identity
 * @dev: which device the user meant
 * @diskseq: and which medium in that
 * @handle: for closing it; NULL if it is not open
 * @bdev: the device
 * @shift: of its blocks
 * @sectors: its size, when hosts were last told
 * @read_only: likewise
 */
struct rt_namespace {
	u32 nsid;
	uuid_t uuid;
	dev_t dev;
	u64 diskseq;
	void *handle;
	struct block_device *bdev;
	u8 shift;
	sector_t sectors;
	bool read_only;
};

/**
 * struct rt_port - an address that is listened on, for as long as a subsystem has it
 * @place: its namespace is not held: the subsystems go when that ends
 * @id: its number in the discovery log
 * @users: how many subsystems have it
 * @service: owns this structure. It is held for as long as there are users.
 * @work: likewise
 * @listener: likewise, or an ERR_PTR() while the address is away
 */
struct rt_port {
	struct rfv_place place;
	u16 id;
	unsigned int users;
	struct rfv_service *service;
	struct rfv_work *work;
	struct rfv_listener *listener;
};

/**
 * struct rt_subsystem - disks under one name. Once it has a port, only that changes.
 * @node: in &rfv_nvmet_subsystems
 * @port: where it is served; NULL before that, and once it is being unserved
 * @group: the parent of its controllers
 * @released: completed when @group is
 * @watch: looks for changes to the disks
 * @nqn: its name
 * @any_host: whether every host is allowed
 * @nr_hosts: if not, how many are
 * @hosts: their names
 * @nr_namespaces: how many disks
 * @namespaces: in the order of their numbers
 */
struct rt_subsystem {
	struct list_head node;
	struct rt_port *port;
	struct rfv_group *group;
	struct completion released;
	struct rfv_work *watch;
	char nqn[NVMF_NQN_SIZE + 1];
	bool any_host;
	unsigned int nr_hosts;
	char (*hosts)[NVMF_NQN_SIZE + 1];
	unsigned int nr_namespaces;
	struct rt_namespace namespaces[RT_MAX_NAMESPACES];
};

/**
 * struct rt_controller - one host's association with a subsystem
 * @subsystem: NULL for a discovery controller
 * @group: the parent of its connections, and the owner of this structure
 * @admin: its admin queue, whose connection it holds until it has closed
 * @id: its number for the host
 * @serial: greater than that of every earlier controller
 * @hostnqn: whose it is
 * @hostid: likewise
 * @cc: the register, which only the admin queue's steps write
 * @csts: likewise
 * @stopping: likewise: a reset or a shutdown has begun, and @csts does not yet show its end
 * @ready: likewise: it takes commands
 * @keep_alive_ms: likewise, under the lock: how long the host may be silent; 0 for ever
 * @connected: a bit for each I/O queue that it has had; under the lock, as is all below
 * @io_queues: those of them that have not yet had their closed callback
 * @fenced: its writes must wait; also under the fence's lock
 * @admitted: its Connect has been answered
 * @alive_after: its host is known to have outlived the start of the controller with this serial
 * @probing_after: what @alive_after becomes if the probe succeeds; 0 if none is under way
 * @probe: an empty request, which the host's adapter answers
 * @probe_ticket: for @probe
 * @probed: likewise
 * @notices: which the host wants
 * @changed: a bit for each namespace that has changed since the host last read of that
 * @told: the host has had the notice of that
 */
struct rt_controller {
	struct rt_subsystem *subsystem;
	struct rfv_group *group;
	struct rt_queue *admin;
	u32 id;
	u64 serial;
	char hostnqn[NVMF_NQN_SIZE + 1];
	uuid_t hostid;
	u32 cc;
	u32 csts;
	bool stopping;
	bool ready;
	u32 keep_alive_ms;
	u64 connected;
	struct list_head io_queues;
	bool fenced;
	bool admitted;
	u64 alive_after;
	u64 probing_after;
	struct rfv_send_wr probe;
	struct rfv_send_ticket probe_ticket;
	struct rfv_cqe probed;
	u32 notices;
	u64 changed;
	bool told;
};

/**
 * struct rt_queue - a connection
 * @node: in the list of all, under the lock
 * @peer: the host's address, without its port
 * @port: where it came in
 * @conn: owns this structure
 * @timer: held until @conn has closed
 * @id: 0 for an admin queue
 * @depth: how many commands the host may have in it
 * @controller: NULL until Connect; written under the lock
 * @io_node: in that one's list of I/O queues
 * @fenced_writes: the commands that wait at the fence, under its lock
 * @unanswered: how many commands it has
 * @held: under the lock: a command that waits for the controller, or NULL
 * @deadline: in jiffies: when it is closed, or 0 for never
 * @live: Connect has been answered. Only its steps use this and the fields below.
 * @size: as Connect gave it, or 0 if the host wants no flow control
 * @head: how far the host's commands have been consumed
 * @data: how many bytes its commands have in buffers of their own
 * @waiting: the commands that wait for @data to fall
 */
struct rt_queue {
	struct list_head node;
	struct in6_addr peer;
	struct rt_port *port;
	struct rfv_conn *conn;
	struct rfv_work *timer;
	u16 id;
	u16 depth;
	struct rt_controller *controller;
	struct list_head io_node;
	struct list_head fenced_writes;
	atomic_t unanswered;
	struct rfv_call *held;
	unsigned long deadline;
	bool live;
	u16 size;
	u16 head;
	u32 data;
	struct list_head waiting;
};

/**
 * struct rt_command - the context of a call
 * @call: whose
 * @length: of its data
 * @remote: where the host has that, unless @in_capsule
 * @in_capsule: the data came with the command
 * @invalidate: the host wants the key of @remote invalidated
 * @charge: what it has added to its queue's data
 * @sg: our buffer: @one_sg for the call's body, or else an allocation that ends with @vecs
 * @vecs: the same, for a bio
 * @entries: of each
 * @next: its step once it has that buffer, and the host's data if there is any
 * @node: in one of its queue's lists of those that wait
 * @ns: for I/O
 * @progress: for I/O of several steps
 * @step: for Write Zeroes: the blocks in its last bio
 * @offloaded: likewise: the disk was to make the zeroes itself
 * @error: of its last bio
 * @bio: for a read, a write or a flush
 * @one_sg: see @sg
 * @one_vec: likewise
 */
struct rt_command {
	struct rfv_call *call;
	u32 length;
	struct rfv_region remote;
	bool in_capsule;
	bool invalidate;
	u32 charge;
	struct scatterlist *sg;
	struct bio_vec *vecs;
	unsigned int entries;
	rfv_step_fn next;
	struct list_head node;
	struct rt_namespace *ns;
	unsigned int progress;
	unsigned int step;
	bool offloaded;
	blk_status_t error;
	struct bio bio;
	struct scatterlist one_sg;
	struct bio_vec one_vec;
};

static inline struct rt_queue *rt_queue_of(struct rfv_call *call)
{
	return rfv_context(call->conn);
}

static inline struct rt_controller *rt_controller_of(struct rfv_call *call)
{
	return rt_queue_of(call)->controller;
}

static inline bool rt_is_ready(const struct rt_controller *controller)
{
	return READ_ONCE(controller->ready);
}

static inline unsigned int rt_max_queues(void)
{
	return min_t(unsigned int, num_possible_cpus(), RT_MAX_QUEUES);
}

/* registry.c */
extern struct rfv_client *rfv_nvmet_client;
extern struct rfv_counters rfv_nvmet_counters;
extern struct mutex rfv_nvmet_lock;
extern struct list_head rfv_nvmet_subsystems;
extern struct xarray rfv_nvmet_controllers;
extern u64 rfv_nvmet_generation;
struct rt_subsystem *rfv_nvmet_subsystem_find(const char *nqn);
bool rfv_nvmet_allows(const struct rt_subsystem *subsystem, const char *hostnqn);

/* room.c */
void rfv_nvmet_room_init(void);
bool rfv_nvmet_room_for_member(const struct rt_queue *queue);
bool rfv_nvmet_room_enter(struct rt_queue *queue);
void rfv_nvmet_room_leave(struct rt_queue *queue);

/* namespace.c */
int rfv_nvmet_namespace_open(struct rt_namespace *ns);
void rfv_nvmet_namespace_close(struct rt_namespace *ns);
bool rfv_nvmet_namespace_is_present(const struct rt_namespace *ns);
bool rfv_nvmet_namespace_refresh(struct rt_namespace *ns);
struct rt_namespace *rfv_nvmet_namespace_find(struct rt_subsystem *subsystem, __le32 nsid);

/* command.c */
void rfv_nvmet_command_begin(struct rfv_call *call);
void rfv_nvmet_command_ended(struct rfv_call *call);
u32 rfv_nvmet_described_length(const struct nvme_command *sqe);
void rfv_nvmet_with_data(struct rfv_call *call, u64 length, rfv_step_fn next);
void rfv_nvmet_answer(struct rfv_call *call, u16 status, u64 result);
void rfv_nvmet_answer_with_data(struct rfv_call *call);
void rfv_nvmet_refuse(struct rfv_call *call, u16 status);

/* fence.c */
bool rfv_nvmet_are_siblings(const struct rt_controller *a, const struct rt_controller *b);
bool rfv_nvmet_is_draining(const struct rt_controller *controller);
void rfv_nvmet_fence_update(const struct rt_controller *controller);
bool rfv_nvmet_may_write(struct rfv_call *call, rfv_step_fn again);

/* io.c */
void rfv_nvmet_io(struct rfv_call *call);

/* controller.c */
void rfv_nvmet_set_deadline(struct rt_queue *queue, u32 ms);
int rfv_nvmet_controller_create(struct rfv_call *call, struct rt_subsystem *subsystem,
				u32 keep_alive_ms);
void rfv_nvmet_io_queue_drained(struct rt_queue *queue);
void rfv_nvmet_request_event(struct rfv_call *call);
void rfv_nvmet_notify(struct rt_controller *controller);
void rfv_nvmet_tell_change(struct rt_subsystem *subsystem, u64 changed);

/* identify.c */
void rfv_nvmet_identify(struct rfv_call *call);

/* log.c */
void rfv_nvmet_get_log(struct rfv_call *call);

/* admin.c */
u32 rfv_nvmet_keep_alive_time(const struct rt_subsystem *subsystem, __le32 asked);
void rfv_nvmet_admin(struct rfv_call *call);

/* fabrics.c */
void rfv_nvmet_fabrics(struct rfv_call *call);

/* queue.c */
extern const struct rfv_service_attr rfv_nvmet_service;
void rfv_nvmet_queue_request(struct rfv_listener *listener, struct rfv_request *request);

/* port.c */
struct rt_port *rfv_nvmet_port_join(const struct rfv_place *place);
bool rfv_nvmet_port_is_listening(struct rt_port *port);
void rfv_nvmet_port_leave(struct rt_port *port);

/* subsystem.c */
void rfv_nvmet_subsystem_free(struct rt_subsystem *subsystem);
int rfv_nvmet_serve(struct rt_subsystem *subsystem, const struct rfv_place *place);
int rfv_nvmet_unserve(const char *nqn);
void rfv_nvmet_unserve_all(struct net *net);

#endif /* _RFV_NVMET_H */
