/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The export: a Refverbs device, presented to Linux's RDMA stack as an ib_device.
 * Documentation/export.rst has the design.
 *
 * Programs use the provider for rxe that libibverbs already has, so their queues have rxe's
 * layout. They may write anything there at any time. Each entry is therefore copied once,
 * and then checked, and no size or index is read back that the kernel has put there.
 *
 * Spinlocks nest in this order, and are taken with interrupts off: the provider's, a send
 * queue's, a receive queue's, and then a CQ's or that of a PD's address handles.
 */
#ifndef _RFV_EXPORT_H
#define _RFV_EXPORT_H

#include <linux/sizes.h>
#include <rdma/ib_verbs.h>
#include <rdma/rdma_user_rxe.h>
#include <refverbs/compat/rdma.h>
#include <refverbs/direct.h>
#include <refverbs/share.h>

#define EXPORT_PORT		1
#define EXPORT_MAX_SGES		32U
#define EXPORT_MAX_CQES		(SZ_128K - 1)
#define EXPORT_MAX_READS_OUT	128	/* as rxe answers; they cost their sender nothing */
#define EXPORT_MAX_AHS		SZ_256K	/* of programs, on one device */
#define EXPORT_MAX_MEMBERSHIPS	SZ_4K	/* on one device */
#define EXPORT_MAX_GROUPS	64	/* for each QP */

static_assert(sizeof(struct rfv_sge) == sizeof(struct ib_sge) &&
	      sizeof(struct rfv_sge) == sizeof(struct rxe_sge) &&
	      offsetof(struct rfv_sge, key) == offsetof(struct ib_sge, lkey) &&
	      offsetof(struct rfv_sge, key) == offsetof(struct rxe_sge, lkey));

enum export_counter {
	EXPORT_DROP_MAD,
	EXPORT_DROP_COMPLETION,
	EXPORT_COUNTERS
};

/**
 * struct export_device - one registration of a device with Linux
 * @ib: Linux's half
 * @device: held until this is reaped
 * @clients: those of the kernel's objects and of programs', so that each has its own limit
 * @counters: by &enum export_counter
 * @num_ahs: programs' address handles
 * @num_memberships: of multicast groups
 * @share: of the CM's ports
 * @net_dir: RoCE: lists the interface, in the directory of @ib's parent
 * @vlan_id: RoCE: of the interface, or %VLAN_N_VID if it has none
 * @port: the port's state, as Linux was last told
 * @capabilities: InfiniBand: the bits that Linux has set in the port's CapabilityMask
 * @node: in the list of exports, until this is reaped
 * @reap_work: unregisters it if need be, and frees it
 * @owns_link: "rdma link add" made the link too
 * @leaving: we are the ones who unregister it
 * @gone: it is no longer registered
 * @evicted: that was rxe's doing, so it is to be registered afresh
 */
struct export_device {
	struct ib_device ib;
	struct rfv_device *device;
	struct rfv_client *const *clients;
	struct rfv_counters counters;
	atomic_t num_ahs;
	atomic_t num_memberships;
	struct rfv_port_share share;
	struct kobject *net_dir;
	u16 vlan_id;
	struct rfv_port_attr port;
	unsigned long capabilities;
	struct list_head node;
	struct work_struct reap_work;
	bool owns_link;
	bool leaving;
	bool gone;
	bool evicted;
};

/* The asynchronous events of one object, on their way to its handler. */
struct export_events {
	struct work_struct work;
	unsigned long due;		/* a bit for each enum ib_event_type */
	struct ib_event event;
	void (*handler)(struct ib_event *event, void *context);
	void *context;
};

/**
 * struct export_ring - a queue in rxe's layout
 * @ring: the size, our own index, and the other side's as it was last read
 * @shared: the memory
 * @mapping: if a program has it too
 * @shift: an entry has two to this power of bytes
 */
struct export_ring {
	struct rfv_ring ring;
	struct rxe_queue_buf *shared;
	struct export_mapping *mapping;
	u8 shift;
};

struct export_context {
	struct ib_ucontext ib;
};

struct export_pd {
	struct ib_pd ib;
	struct rfv_pd *core;
	struct xarray ahs;		/* a program's, by the number in its requests */
};

/**
 * struct export_mr - a memory region
 * @ib: Linux's half
 * @core: NULL if this only stands for the key for mapped memory
 * @umem: a program's pinned pages
 * @layout: its memory; for a fast registration, that of the next one
 * @count: how many pages @layout has so far
 * @ib_access: what a program registered it with
 */
struct export_mr {
	struct ib_mr ib;
	struct rfv_mr *core;
	struct ib_umem *umem;
	struct rfv_layout layout;
	u32 count;
	int ib_access;
};

struct export_mw {
	struct ib_mw ib;
	struct rfv_mr *core;
};

struct export_ah {
	struct ib_ah ib;
	struct rfv_path path;
	struct rdma_ah_attr attr;
	u32 number;			/* 0 for one of the kernel's */
};

/**
 * struct export_cq - a completion queue
 * @ib: Linux's half
 * @lock: guards the next three
 * @ring: of &struct ib_uverbs_wc for a program, and of &struct ib_wc for the kernel
 * @armed: %IB_CQ_NEXT_COMP, %IB_CQ_SOLICITED or 0
 * @overflowed: it takes no more
 * @bh: calls a kernel ULP's completion handler
 * @events: its own
 */
struct export_cq {
	struct ib_cq ib;
	spinlock_t lock;	/* see above */
	struct export_ring ring;
	u8 armed;
	bool overflowed;
	struct rfv_bh bh;
	struct export_events events;
};

/* Receives wait here, in a QP or an SRQ, until a message needs one. */
struct export_rq {
	spinlock_t lock;		/* @ring, and an SRQ's limit */
	struct export_ring ring;
	u32 max_sges;
};

struct export_srq {
	struct ib_srq ib;
	struct export_rq rq;
	u32 limit;
	struct export_events events;
};

/* What a send request's completion needs, beside its slot in the core's queue. */
struct export_send {
	u64 id;
	u8 wc_opcode;
	u8 status;			/* of a request that was found to be invalid */
	bool signaled;
};

/**
 * struct export_sq - a send queue
 * @lock: guards @cursor, and the head of the core's queue
 * @ring: a program's; its tail moves on as requests complete
 * @cursor: the first entry of @ring that has not been taken
 * @done: the next of the core's slots to complete
 * @cqe: of every request
 * @sends: one for each of the core's slots
 * @destinations: likewise, on a datagram QP
 */
struct export_sq {
	spinlock_t lock;	/* see above */
	struct export_ring ring;
	u32 cursor;
	u32 done;
	struct rfv_cqe cqe;
	struct export_send *sends;
	struct rfv_endpoint *destinations;
};

/**
 * struct export_qp - a queue pair
 * @ib: Linux's half
 * @mutex: makes changes of @attr, @core and @groups one at a time
 * @core: from RTR until the next reset, so each connection has a new one; held
 * @state: written under both queues' locks. It is ERR only once @core has been flushed.
 * @is_user: a program's
 * @signal_all: every request reports its completion
 * @discarding: it is being reset or destroyed, and so reports nothing
 * @error_reported: a completion has said why it failed
 * @sq: its send queue
 * @rq: its receive queue; with an SRQ, only the lock is used
 * @recv_cqe: of the one receive that @core has at a time
 * @recv_id: of that receive
 * @sender: of the datagram in that receive
 * @attr: as it has been modified
 * @cap: its sizes
 * @path: to the peer
 * @groups: its memberships
 * @num_groups: how many
 * @guest: takes the MADs, on a management QP
 * @events: its own
 */
struct export_qp {
	struct ib_qp ib;
	struct mutex mutex;	/* see above */
	struct rfv_qp *core;
	enum ib_qp_state state;
	bool is_user;
	bool signal_all;
	bool discarding;
	bool error_reported;
	struct export_sq sq;
	struct export_rq rq;
	struct rfv_cqe recv_cqe;
	u64 recv_id;
	struct rfv_endpoint sender;
	struct ib_qp_attr attr;
	struct ib_qp_cap cap;
	struct rfv_path path;
	struct list_head groups;
	unsigned int num_groups;
	struct rfv_mad_guest guest;
	struct export_events events;
};

#define to_export(pointer)	container_of(pointer, struct export_device, ib)
#define to_pd(pointer)		container_of(pointer, struct export_pd, ib)
#define to_mr(pointer)		container_of(pointer, struct export_mr, ib)
#define to_mw(pointer)		container_of(pointer, struct export_mw, ib)
#define to_ah(pointer)		container_of(pointer, struct export_ah, ib)
#define to_cq(pointer)		container_of(pointer, struct export_cq, ib)
#define to_srq(pointer)		container_of(pointer, struct export_srq, ib)
#define to_qp(pointer)		container_of(pointer, struct export_qp, ib)

static inline const struct rfv_device_attr *export_limits(struct ib_device *ib)
{
	return rfv_device_attr_of(to_export(ib)->device);
}

static inline bool export_is_infiniband(struct ib_device *ib)
{
	return to_export(ib)->device->attr.transport == RFV_TRANSPORT_IB;
}

static inline bool export_qp_is_management(const struct export_qp *qp)
{
	return qp->ib.qp_type == IB_QPT_SMI || qp->ib.qp_type == IB_QPT_GSI;
}

static inline bool export_qp_is_datagram(const struct export_qp *qp)
{
	return qp->ib.qp_type != IB_QPT_RC && qp->ib.qp_type != IB_QPT_UC;
}

/* Close an object that is held, wait for its fence, and put it. Sleeps, but for no ULP. */
static inline void export_fence_and_put(union rfv_handle handle)
{
	rfv_close(handle, 0);
	rfv_object_wait_stopped(rfv_as_object(handle));
	rfv_put(handle, RFV_CREATOR);
}

static inline void *export_ring_entry(const struct export_ring *ring, u32 index)
{
	return ring->shared->data + ((size_t)index << ring->shift);
}

/* As the consumer: where the producer says that it has got to. */
static inline u32 export_ring_head(const struct export_ring *ring)
{
	/* Pairs with the producer's release: the entries before it are filled. */
	return smp_load_acquire(&ring->shared->producer_index) & ring->ring.mask;
}

/* As the consumer: free the entries before @index. */
static inline void export_ring_consume(struct export_ring *ring, u32 index)
{
	rfv_ring_consume(&ring->ring, index);
	/* Pairs with the producer's acquire: we have done with the entries. */
	smp_store_release(&ring->shared->consumer_index, index);
}

/* As the producer: the entry to fill next, or NULL if the ring is full. */
static inline void *export_ring_next_free(struct export_ring *ring)
{
	/* Pairs with the consumer's release: it has done with the entries before it. */
	u32 tail = smp_load_acquire(&ring->shared->consumer_index) & ring->ring.mask;

	rfv_ring_consume(&ring->ring, tail);
	return rfv_ring_full(&ring->ring, ring->ring.head) ? NULL :
	       export_ring_entry(ring, ring->ring.head);
}

/* As the producer: publish that entry. */
static inline void export_ring_produce(struct export_ring *ring)
{
	rfv_ring_produce(&ring->ring, rfv_ring_next(&ring->ring, ring->ring.head));
	/* Pairs with the consumer's acquire: the entry is filled. */
	smp_store_release(&ring->shared->producer_index, ring->ring.head);
}

/* event.c */
void rfv_export_events_init(struct export_events *events, const struct ib_event *event,
			    void (*handler)(struct ib_event *event, void *context), void *context);
void rfv_export_raise(struct export_events *events, enum ib_event_type type);
void rfv_export_events_cancel(struct export_events *events);
int rfv_export_event_worker_init(void);
void rfv_export_event_worker_exit(void);

/* ring.c */
int rfv_export_ring_create(struct export_ring *ring, u32 entries, size_t entry_size,
			   struct ib_udata *udata);
void rfv_export_ring_destroy(struct export_ring *ring);
struct mminfo rfv_export_ring_place(const struct export_ring *ring);
int rfv_export_ring_replace(struct export_ring *ring, struct export_ring *other, bool producing);
int rfv_export_respond(struct ib_udata *udata, const void *response, size_t size);
int rfv_export_mmap(struct ib_ucontext *context, struct vm_area_struct *vma);
void rfv_export_mmap_free(struct rdma_user_mmap_entry *entry);

/* cq.c */
enum ib_wc_status rfv_export_status(int error);
bool rfv_export_complete(struct export_qp *qp, struct ib_cq *cq, struct ib_wc *wc, bool solicited);
void rfv_export_cq_forget(struct ib_cq *ib, const struct ib_qp *qp);
extern const struct ib_device_ops rfv_export_cq_ops;

/* memory.c */
u32 rfv_export_access(u32 ib_access);
void rfv_export_mr_describe(struct ib_mr *ib);
extern const struct ib_device_ops rfv_export_memory_ops;

/* address.c */
int rfv_export_path(struct ib_device *ib, const struct rdma_ah_attr *attr, struct rfv_path *path);
bool rfv_export_ah_path(struct ib_pd *pd, u32 number, struct rfv_path *path);
void rfv_export_write_grh(struct ib_device *ib, const struct rfv_endpoint *sender, u32 length,
			  void *grh);
void rfv_export_describe_sender(struct ib_wc *wc, const struct rfv_endpoint *sender);
extern const struct ib_device_ops rfv_export_address_ops;

/* receive.c */
int rfv_export_rq_create(struct export_rq *rq, u32 depth, u32 sges, struct ib_udata *udata);
const struct rxe_recv_wqe *rfv_export_rq_peek(struct export_rq *rq);
void rfv_export_rq_pop(struct export_rq *rq);
void rfv_export_need_receive(struct rfv_qp *core);
void rfv_export_receive_done(struct rfv_cqe *cqe, const struct rfv_wc *result);
void rfv_export_flush_receives(struct export_qp *qp);
extern const struct ib_device_ops rfv_export_receive_ops;

/* send.c */
void rfv_export_send_done(struct rfv_cqe *cqe, const struct rfv_wc *result);
void rfv_export_flush_sends(struct export_qp *qp);
int rfv_export_post_send(struct ib_qp *ib, const struct ib_send_wr *wr,
			 const struct ib_send_wr **bad);

/* datagram.c */
void rfv_export_receive_mad(struct rfv_mad_guest *guest, const struct rfv_endpoint *from,
			    const struct ib_mad *mad);
int rfv_export_attach_mcast(struct ib_qp *ib, union ib_gid *gid, u16 lid);
int rfv_export_detach_mcast(struct ib_qp *ib, union ib_gid *gid, u16 lid);

/* state.c */
void rfv_export_qp_reset(struct export_qp *qp);
int rfv_export_modify_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask,
			 struct ib_udata *udata);

/* qp.c */
extern const struct ib_device_ops rfv_export_qp_ops;

/* ports.c */
int rfv_export_share_ports(struct export_device *export);

/* infiniband.c */
int rfv_export_infiniband_init(struct export_device *export);
void rfv_export_infiniband_exit(struct export_device *export);

/* device.c */
int rfv_export_device_init(struct export_device *export);
void rfv_export_device_exit(struct export_device *export);
void rfv_export_port_changed(struct export_device *export);
void rfv_export_paths_changed(struct export_device *export);

/* registry.c */
int rfv_export_add(const char *name, bool owns_link);
int rfv_export_del(const char *name);
int rfv_export_registry_init(void);
void rfv_export_registry_exit(void);

#endif /* _RFV_EXPORT_H */
