/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The bridge: one port of a Linux ib_device, as a provider.
 *
 * Locks, outermost first:
 *
 *	adapters_lock (control.c)
 *	bridge_pd.lock
 *	bridge_qp.halt_lock, or taps_lock (listen.c)
 *	rdma_cm's handler lock
 *	bridge_tap.lock, or bridge.linger_lock
 *	bridge_qp.poll_lock
 *	bridge_qp.send_lock
 *	bridge_qp.recv_lock
 */
#ifndef _RFV_BRIDGE_H
#define _RFV_BRIDGE_H

#include <rdma/ib_verbs.h>
#include <rdma/rdma_cm.h>
#include <refverbs/offload.h>

/* The most send requests that the adapter has at once; the rest wait in the core's ring. */
#define BRIDGE_MAX_WINDOW	1023U

#define BRIDGE_MAX_SINKS	16U

/* Work requests that one piece of an iWARP READ takes. */
#define BRIDGE_PIECE_WRS	2

/* Requests in one call of the adapter. */
#define BRIDGE_BATCH		8

union bridge_wr {
	struct ib_send_wr send;
	struct ib_rdma_wr rdma;
	struct ib_atomic_wr atomic;
	struct ib_reg_wr reg;
};

/**
 * struct bridge - a device
 * @device: ours
 * @ib: Linux's
 * @port: which of its ports
 * @iwarp: whether that speaks iWARP
 * @siw: whether it is Linux's software iWARP, which needs more care than hardware
 * @page_size: of the pages in a registration; no larger than the CPU's
 * @wq: for what may wait for a peer or RTNL, and so must stay off the stack's workers
 * @port_work: reads the port's state
 * @events: hears of the port and its GIDs
 * @ipv4_events: hears of addresses
 * @ipv6_events: likewise
 * @linger_lock: guards @lingering
 * @lingering: the QPs whose IDs wait for a DREP
 * @node: in its adapter's list
 */
struct bridge {
	struct rfv_device *device;
	struct ib_device *ib;
	u32 port;
	bool iwarp;
	bool siw;
	u32 page_size;
	struct workqueue_struct *wq;
	struct work_struct port_work;
	struct ib_event_handler events;
	struct notifier_block ipv4_events;
	struct notifier_block ipv6_events;
	spinlock_t linger_lock;		/* @lingering */
	struct list_head lingering;
	struct list_head node;
};

/**
 * struct bridge_pd - the provider's half of a PD
 * @kref: a PD and an SRQ are counted, because an abandoned QP outlives their stop
 * @ib: Linux's
 * @mrs: its MRs, under the number of each half; read under RCU
 * @regions_named: some send request has had a buffer in a region
 * @lock: guards @qps
 * @qps: its QPs, each until it has halted
 */
struct bridge_pd {
	struct kref kref;
	struct ib_pd *ib;
	struct xarray mrs;
	bool regions_named;
	struct mutex lock;		/* @qps */
	struct list_head qps;
};

struct bridge_srq {
	struct kref kref;
	struct ib_srq *ib;
	struct bridge_pd *pd;
};

/**
 * struct bridge_sink - where one piece of an iWARP READ lands
 * @mr: registered for that piece alone
 * @sge: the piece
 * @slot: the READ's
 * @last: no piece of that READ follows
 */
struct bridge_sink {
	struct ib_mr *mr;
	struct ib_sge sge;
	u32 slot;
	bool last;
};

/**
 * struct bridge_sinks - a QP's stock of sinks, used in turn
 * @stock: the sinks
 * @count: how many; 0 except on iWARP
 * @oldest: the first that is in use
 * @busy: how many are
 * @offset: how much of the READ at the send cursor has been posted
 */
struct bridge_sinks {
	struct bridge_sink *stock;
	u32 count;
	u32 oldest;
	u32 busy;
	u32 offset;
};

/**
 * struct bridge_linger - an ID that outlives its connection, to repeat the DREQ
 * @id: rdma_cm's
 * @work: destroys it
 * @node: in the bridge's list, until @work is due
 */
struct bridge_linger {
	struct rdma_cm_id *id;
	struct delayed_work work;
	struct list_head node;
};

/**
 * struct bridge_probe - a QP's one request of its own, and the two reasons to post it
 * @pending: the adapter has it
 * @vouches: its success shows that the requests before @end have succeeded
 * @end: the send cursor when it was posted
 * @silent_tail: the last request that the adapter was given is unsignaled
 * @awaiting_idle: @idle is armed
 * @cursor_seen: the send cursor at that time
 * @idle: probes behind a silent tail, if nothing has followed
 * @received: a message has come in this interval; set without the send lock
 * @muted: this end accepted on iWARP, and is not yet known to be free to send
 * @silence: intervals since the peer was last heard, or probed by @keep_alive
 * @done_seen: the send ring's done index when this interval began
 * @interval: in jiffies
 * @keep_alive: ends each interval
 */
struct bridge_probe {
	bool pending;
	bool vouches;
	u32 end;

	bool silent_tail;
	bool awaiting_idle;
	u32 cursor_seen;
	struct rfv_timer idle;

	bool received;
	bool muted;
	u8 silence;
	u32 done_seen;
	unsigned long interval;
	struct rfv_timer keep_alive;
};

/**
 * struct bridge_qp - the provider's half of a connection
 * @kref: keeps this memory and nothing else
 * @bridge: its device
 * @owner: the core's half, until that stops; see rfv_bridge_qp_enter()
 * @pd: counted
 * @pd_node: in its list
 * @local_key: its key for mapped memory
 * @srq: counted, or NULL
 * @cq: for both queues
 * @id: from the connect or accept operation on; NULL again once released
 * @ib: made with @id, and released with it
 * @window: the most slots of the send ring that the adapter has; 2^n - 1
 * @send_lock: guards the fields from here to @sinks, and the send ring's done index
 * @sending: requests may be given to @ib
 * @send_failed: the adapter has reported an error, so no later success counts
 * @send_cursor: the next slot to give it
 * @send_reached: the end of what it has reported
 * @fence_due: the next request is fenced, on behalf of the last one
 * @region_user: the last slot that was given with a buffer in a region
 * @unsettled: on siw, nothing from @unsettled_slot on is reported until @grace ends
 * @unsettled_slot: an INVALIDATE that the adapter has completed
 * @grace: an RCU grace period that began after the latest of those
 * @probe: for a queue that has fallen idle
 * @batch: where a chain is built; too large for the stack
 * @sinks: for READs
 * @recv_lock: guards the next two
 * @receiving: receives may be given to @ib
 * @recv_cursor: the next slot to give it
 * @poll_lock: makes one poller of @cq, and guards @recv_failed
 * @recv_failed: as @send_failed
 * @service: polls, and posts what a doorbell could not
 * @verdict: closes a QP that has broken with no word of why
 * @fault: the reason that an asynchronous event gave, or 0
 * @last_receive: @ib will take no more from @srq
 * @events: the CM's
 * @param: for rdma_connect()
 * @private_data: what @param points at
 * @timeout_ms: for resolving the route
 * @keep_alive_ms: for how long the peer may be silent, or 0
 * @accepted: this is the passive end
 * @established: rdma_cm has said so
 * @hung_up: rdma_cm has said that the peer's end is gone
 * @unheard: accepted, and nothing shows yet that the peer knows
 * @handshake: iWARP's is under way, so destroying @id would wait for the peer
 * @resolve_work: tries again to resolve the address
 * @connect_work: calls rdma_connect() on iWARP
 * @release_work: frees Linux's objects if the stop could not
 * @linger: for @id, once released
 * @halt_lock: guards @halted, and @id and @ib against release
 * @halted: the adapter no longer touches the ULP's memory
 */
struct bridge_qp {
	struct kref kref;
	struct bridge *bridge;
	struct rfv_qp *owner;
	struct bridge_pd *pd;
	struct list_head pd_node;
	u32 local_key;
	struct bridge_srq *srq;
	struct ib_cq *cq;
	struct rdma_cm_id *id;
	struct ib_qp *ib;
	u32 window;

	spinlock_t send_lock;		/* the send side */
	bool sending;
	bool send_failed;
	u32 send_cursor;
	u32 send_reached;
	bool fence_due;
	u32 region_user;
	bool unsettled;
	u32 unsettled_slot;
	unsigned long grace;
	struct bridge_probe probe;
	union bridge_wr batch[BRIDGE_BATCH + BRIDGE_PIECE_WRS - 1];
	struct bridge_sinks sinks;

	spinlock_t recv_lock;		/* the receive side */
	bool receiving;
	u32 recv_cursor;

	spinlock_t poll_lock;		/* @cq */
	bool recv_failed;
	struct rfv_timer service;
	struct rfv_timer verdict;
	int fault;
	struct completion last_receive;

	const struct rfv_offload_events *events;
	struct rdma_conn_param param;
	u8 private_data[RFV_CONNECT_DATA_MAX];
	unsigned int timeout_ms;
	unsigned int keep_alive_ms;
	bool accepted;
	bool established;
	bool hung_up;
	bool unheard;
	bool handshake;
	struct work_struct resolve_work;
	struct work_struct connect_work;
	struct work_struct release_work;
	struct bridge_linger linger;

	struct mutex halt_lock;		/* teardown */
	bool halted;
};

/* A request that has not been answered. rdma_cm's handler lock guards @withdrawn. */
struct bridge_request {
	struct rfv_offload_request offload;
	struct rdma_cm_id *id;
	bool withdrawn;
};

/* A work request's ID is its slot and its kind, or else the address of an SRQ's entry. */
enum bridge_wr_kind {
	BRIDGE_WR_SRQ,
	BRIDGE_WR_RECV,
	BRIDGE_WR_SEND,
	BRIDGE_WR_PIECE,
};

#define BRIDGE_WR_KIND_BITS	2

/* A probe is a send from a slot that no ring has. */
#define BRIDGE_PROBE_ID		bridge_wr_id(BRIDGE_WR_SEND, U32_MAX)

static inline u64 bridge_wr_id(enum bridge_wr_kind kind, u32 slot)
{
	return (u64)slot << BRIDGE_WR_KIND_BITS | kind;
}

static inline enum bridge_wr_kind bridge_wr_kind(u64 id)
{
	return id & (BIT(BRIDGE_WR_KIND_BITS) - 1);
}

static inline u32 bridge_wr_slot(u64 id)
{
	return id >> BRIDGE_WR_KIND_BITS;
}

/**
 * struct bridge_mr - the provider's half of an MR
 * @halves: two of Linux's. rxe and siw change a live registration as soon as new
 *	pages are set, so the next one is prepared in the half that is not in force.
 * @numbers: those in the keys of each half
 * @key: that of the last REGISTER
 * @access: its rights
 * @valid: no invalidation of @key has followed it. The adapter cannot be left to
 *	check this, since it does not know that the halves are one MR.
 * @registrar: the QP that was given that REGISTER, counted; or NULL
 * @rcu: for lookups by key
 */
struct bridge_mr {
	struct ib_mr *halves[2];
	u32 numbers[2];
	u32 key;
	u32 access;
	bool valid;
	struct bridge_qp *registrar;
	struct rcu_head rcu;
};

/* address.c */
bool rfv_bridge_has_address(struct rfv_device *device, const struct in6_addr *gid);
int rfv_bridge_route(struct rfv_device *device, const struct in6_addr *sgid,
		     const struct in6_addr *dgid, struct rfv_path *path);
int rfv_bridge_ifindex(const struct bridge *bridge);

/* complete.c */
bool rfv_bridge_poll(struct bridge_qp *qp);
void rfv_bridge_poll_all(struct bridge_qp *qp);
void rfv_bridge_settle(struct bridge_qp *qp);
void rfv_bridge_service(struct rfv_timer *timer);
void rfv_bridge_cq_event(struct ib_cq *cq, void *context);
void rfv_bridge_qp_event(struct ib_event *event, void *context);
void rfv_bridge_verdict(struct rfv_timer *timer);

/* connect.c */
void rfv_bridge_read_event(struct rfv_conn_info *info, const struct rdma_cm_id *id,
			   const struct rdma_cm_event *event, size_t data_length);
int rfv_bridge_connect(struct rfv_qp *owner, const struct rfv_offload_params *params);
int rfv_bridge_accept(struct rfv_qp *owner, struct rfv_offload_request *offload,
		      const struct rfv_offload_params *params);

/* device.c */
struct bridge *rfv_bridge_create(const char *name, struct ib_device *ib, u32 port);
void rfv_bridge_destroy(struct bridge *bridge);

/* fence.c */
void rfv_bridge_mr_destroy(struct rfv_mr *owner);

/* linger.c */
bool rfv_bridge_linger(struct bridge_qp *qp);
void rfv_bridge_stop_lingering(struct bridge *bridge);

/* listen.c */
int rfv_bridge_listen(struct rfv_offload_listener *listener);
void rfv_bridge_unlisten(struct rfv_offload_listener *listener);
void rfv_bridge_reject(struct rfv_offload_request *offload, const void *private_data,
		       size_t length);

/* memory.c */
int rfv_bridge_map(struct rfv_device *device, struct scatterlist *sg, unsigned int entries,
		   enum dma_data_direction direction, bool *needs_sync);
void rfv_bridge_unmap(struct rfv_device *device, struct scatterlist *sg, unsigned int entries,
		      enum dma_data_direction direction);
void rfv_bridge_sync(struct rfv_device *device, struct scatterlist *sg, unsigned int entries,
		     enum dma_data_direction direction, bool for_cpu);
int rfv_bridge_pd_create(struct rfv_pd *owner);
void rfv_bridge_pd_destroy(struct rfv_pd *owner);
struct bridge_pd *rfv_bridge_pd_get(struct rfv_pd *owner);
void rfv_bridge_pd_put(struct bridge_pd *pd);

/* post.c */
void rfv_bridge_post_sends(struct bridge_qp *qp);
void rfv_bridge_post_receives(struct bridge_qp *qp);
void rfv_bridge_send_doorbell(struct rfv_qp *owner);
void rfv_bridge_recv_doorbell(struct rfv_qp *owner);
int rfv_bridge_srq_post(struct rfv_srq *owner, struct rfv_srq_entry *entry);

/* probe.c */
void rfv_bridge_probe_init(struct bridge_probe *probe, struct rfv_qp *owner);
void rfv_bridge_await_idle(struct bridge_qp *qp);
void rfv_bridge_keep_alive(struct bridge_qp *qp);
void rfv_bridge_probe_done(struct bridge_qp *qp);

/* qp.c */
int rfv_bridge_srq_create(struct rfv_srq *owner);
void rfv_bridge_srq_destroy(struct rfv_srq *owner);
int rfv_bridge_qp_create(struct rfv_qp *owner);
int rfv_bridge_qp_open(struct bridge_qp *qp, u8 max_reads_out);
void rfv_bridge_qp_halt(struct bridge_qp *qp);
void rfv_bridge_qp_destroy(struct rfv_qp *owner);

/* refs.c */
void rfv_bridge_qp_put(struct bridge_qp *qp);
struct rfv_qp *rfv_bridge_qp_enter(struct bridge_qp *qp);
void rfv_bridge_qp_broken(struct bridge_qp *qp);

/* region.c */
int rfv_bridge_mr_create(struct rfv_mr *owner);
int rfv_bridge_mr_prepare(struct rfv_mr *owner, struct scatterlist *sg, unsigned int count,
			  u64 *addr);
struct ib_mr *rfv_bridge_mr_register(struct bridge_qp *qp, const struct rfv_send_wqe *wqe);
bool rfv_bridge_mr_has_key(const struct rfv_mr *owner, u32 key);
void rfv_bridge_mr_remove_halves(struct bridge_mr *mr, struct bridge_pd *pd);
void rfv_bridge_key_invalidated(struct bridge_pd *pd, u32 key);
bool rfv_bridge_key_allows(struct bridge_pd *pd, u32 key, u32 access);

/* sink.c */
int rfv_bridge_sinks_create(struct bridge_sinks *sinks, struct ib_pd *pd, u32 count);
void rfv_bridge_sinks_destroy(struct bridge_sinks *sinks);
int rfv_bridge_read_piece(struct bridge_qp *qp, union bridge_wr *wrs);
bool rfv_bridge_piece_done(struct bridge_qp *qp);

#endif /* _RFV_BRIDGE_H */
