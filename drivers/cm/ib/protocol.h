/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * InfiniBand's connection protocol, with rdma_cm's addressing.
 *
 * A record is the protocol's side of one connection. It belongs to its port, and
 * the holder of the port's lock is its one writer. Events are handled in the
 * thread that has them, so the protocol wakes no thread of its own.
 */
#ifndef _RFV_CM_PROTOCOL_H
#define _RFV_CM_PROTOCOL_H

#include <rdma/ib_cm.h>
#include <refverbs/mad.h>

#include "../objects.h"
#include "../states.h"

#define RFV_CM_CLASS_VERSION	2
#define RFV_CM_RNR_DELAY	16	/* 2.56 ms */

/* Which message a REJ or an MRA is about. */
enum rfv_cm_subject {
	RFV_CM_ABOUT_REQ,
	RFV_CM_ABOUT_REP,
	RFV_CM_ABOUT_OTHER,
};

/* An entry in one of a port's indexes. */
struct rfv_cm_key {
	u32 number;
	u64 guid;
	struct rfv_cm_peer peer;
};

struct rfv_cm_entry {
	struct rb_node node;
	struct rfv_cm_key key;
};

/* Where a record stands in its port's line of DREQs. */
enum rfv_cm_dreq_state {
	RFV_CM_DREQ_NONE,
	RFV_CM_DREQ_QUEUED,
	RFV_CM_DREQ_CREDITED,		/* it counts against RFV_CM_MAX_DREQS */
	RFV_CM_DREQ_RETRYING,
};

struct rfv_cm_record {
	struct rfv_cm_port *port;
	struct rfv_cm_end *end;		/* its object has not stopped; NULL while lingering */
	enum rfv_cm_state state;
	u32 local_id;
	u32 remote_id;
	u32 local_qpn;
	__be64 tid;			/* the REQ's */
	bool accepts;			/* it began with the peer's REQ */
	bool knows_remote;		/* @remote_id and @qp.qpn are valid */
	u8 dreqs_sent;
	u8 dreq;			/* an enum rfv_cm_dreq_state */
	struct rfv_endpoint cm;		/* the peer's CM */
	struct rfv_qp_peer qp;		/* the peer's QP */
	struct ib_mad last;		/* what we would repeat */

	struct rb_node id_node;
	struct rfv_cm_entry request_entry;
	struct rfv_cm_entry qp_entry;
	struct timerqueue_node timer;	/* among the port's deadlines */
	struct list_head linger_node;
	struct list_head query_node;
	struct rfv_cm_query *query;

	/* Only when connecting. */
	bool follows;			/* redirects */
	bool source_fixed;		/* a redirect may not change our address */
	bool cm_fixed;			/* the CM is not at the end of @qp.path */
	bool path_known;
	u8 attempts;
	u8 redirects;			/* and entries in @end's list of visited places */
	u16 mtu_limit;			/* the peer's, or 0 */
};

/* Apart from its record, so that the record need not wait for a cancelled query. */
struct rfv_cm_query {
	struct rfv_path_query query;
	struct rfv_cm_port *port;
	struct rfv_cm_record *record;	/* NULL once cancelled */
};

/* A message's fields, as far as its kind has them. The pointers are into the MAD. */
struct rfv_cm_message {
	enum rfv_cm_event event;
	__be64 tid;
	u32 sender_id;
	u32 receiver_id;
	u32 qpn;			/* REQ, REP: the sender's. DREQ: the receiver's. */
	u32 psn;			/* the first that the sender expects */
	u64 guid;
	u8 reads_out;			/* as the sender sees them */
	u8 reads_in;
	u8 rnr_retries;
	const void *private_data;
	size_t private_data_len;
	/* REQ */
	struct rfv_path path;		/* as the receiver sees it */
	struct in6_addr ip_source;
	struct in6_addr ip_destination;
	u16 source_port;
	u16 port;
	u8 retries;
	u8 ack_timeout;
	/* REJ; for a REQ, why we cannot serve it, or 0 */
	u16 reason;
	const void *info;
	size_t info_len;
	/* MRA */
	unsigned int wait_ms;
};

/* An event's circumstances. */
struct rfv_cm_input {
	struct rfv_cm_port *port;
	struct rfv_cm_record *record;	/* NULL for a message that matches none */
	const struct rfv_cm_message *message;
	const struct rfv_endpoint *from;
	struct rfv_redirect_target redirect;	/* with REDIRECT */
	int error;			/* with REJ, NO_PATH and STALE: the close reason */
};

/* What a REJ says. */
struct rfv_cm_refusal {
	enum rfv_cm_subject subject;
	u16 reason;
	const void *info;
	size_t info_len;
	const void *private_data;
	size_t private_data_len;
};

/* What every message starts with. */
struct rfv_cm_ids {
	__be64 tid;
	u32 local;
	u32 remote;
};

static inline bool rfv_cm_is_live(const struct rfv_cm_record *record)
{
	return record->state > RFV_CM_IDLE && record->state <= RFV_CM_ESTABLISHED;
}

static inline bool rfv_cm_on_ib(const struct rfv_cm_port *port)
{
	return rfv_cm_device(port)->attr.transport == RFV_TRANSPORT_IB;
}

static inline void rfv_cm_timer_set(struct rfv_cm_record *record, unsigned int delay_ms)
{
	lockdep_assert_held(&record->port->lock);
	rfv_deadline_set(&record->port->deadlines, &record->timer, msecs_to_jiffies(delay_ms));
}

static inline void rfv_cm_timer_clear(struct rfv_cm_record *record)
{
	lockdep_assert_held(&record->port->lock);
	rfv_deadline_clear(&record->port->deadlines, &record->timer);
}

/* message.c */
bool rfv_cm_parse(struct rfv_cm_message *message, const struct ib_mad *mad);
void rfv_cm_make_req(struct rfv_cm_record *record, const struct rfv_offload_params *params);
void rfv_cm_address_req(struct rfv_cm_record *record);
void rfv_cm_make_rep(struct rfv_cm_record *record, const struct rfv_offload_params *params);
void rfv_cm_make_rej(struct ib_mad *mad, const struct rfv_cm_ids *ids,
		     const struct rfv_cm_refusal *refusal);
void rfv_cm_make_mra(struct ib_mad *mad, const struct rfv_cm_ids *ids,
		     enum rfv_cm_subject subject);
void rfv_cm_make_rtu(struct ib_mad *mad, const struct rfv_cm_ids *ids);
void rfv_cm_make_dreq(struct ib_mad *mad, const struct rfv_cm_ids *ids, u32 remote_qpn);
void rfv_cm_make_drep(struct ib_mad *mad, const struct rfv_cm_ids *ids);
u8 rfv_cm_mtu_info(u16 mtu);
u16 rfv_cm_acceptable_mtu(const struct rfv_cm_message *rej);

/* record.c */
int rfv_cm_record_cache_init(void);
void rfv_cm_record_cache_exit(void);
struct rfv_cm_peer rfv_cm_peer_of(const struct rfv_cm_port *port, const struct rfv_path *path);
struct rfv_cm_record *rfv_cm_record_alloc(struct rfv_cm_port *port);
void rfv_cm_record_free(struct rfv_cm_record *record);
void rfv_cm_record_add(struct rfv_cm_record *record, struct rfv_cm_end *end);
void rfv_cm_record_renumber(struct rfv_cm_record *record);
void rfv_cm_record_set_peer(struct rfv_cm_record *record, const struct rfv_cm_message *message);
void rfv_cm_record_drop_end(struct rfv_cm_record *record);
void rfv_cm_record_remove(struct rfv_cm_record *record);
struct rfv_cm_record *rfv_cm_find(struct rfv_cm_port *port, u32 local_id);
struct rfv_cm_record *rfv_cm_find_request(struct rfv_cm_port *port, const struct rfv_path *from,
					  u32 remote_id);
struct rfv_cm_record *rfv_cm_find_qp(struct rfv_cm_port *port, const struct rfv_path *path,
				     const struct rfv_cm_message *message);
void rfv_cm_records_free(struct rfv_cm_port *port);

/* disconnect.c */
bool rfv_cm_dreq_enqueue(struct rfv_cm_record *record);
void rfv_cm_dreq_return_credit(struct rfv_cm_record *record);
void rfv_cm_dreq_dequeue(struct rfv_cm_record *record);
struct rfv_cm_record *rfv_cm_dreq_excess(struct rfv_cm_port *port);
void rfv_cm_dreqs_flush(struct rfv_cm_port *port);

/* path.c */
void rfv_cm_query_start(struct rfv_cm_record *record);
void rfv_cm_query_cancel(struct rfv_cm_record *record);
enum rfv_cm_event rfv_cm_path_arrive(struct rfv_cm_input *in);
int rfv_cm_redirect_read(struct rfv_cm_input *in);
void rfv_cm_redirect_follow(struct rfv_cm_input *in);

/* machine.c */
void rfv_cm_dispatch(struct rfv_cm_input *in, enum rfv_cm_event event);
void rfv_cm_raise(struct rfv_cm_record *record, enum rfv_cm_event event, int error);
void rfv_cm_refuse(struct rfv_cm_input *in, const struct rfv_cm_refusal *refusal);
void rfv_cm_timers_run(struct rfv_cm_port *port);
bool rfv_cm_table_is_complete(void);
bool rfv_cm_cell_can_happen(enum rfv_cm_state state, enum rfv_cm_event event);

/* resolve.c */
void rfv_cm_queries_run(struct rfv_cm_port *port);
void rfv_cm_paths_changed(struct rfv_cm_port *port);
void rfv_cm_port_changed(struct rfv_cm_port *port);

/* handshake.c */
void rfv_cm_connect(struct rfv_conn *conn, struct rfv_cm_record *record,
		    const struct rfv_offload_params *params);
int rfv_cm_accept(struct rfv_conn *conn, struct rfv_request *request,
		  const struct rfv_offload_params *params);
void rfv_cm_continue(struct rfv_conn *conn);

/* receive.c */
void rfv_cm_receive(struct rfv_mad_agent *agent, const struct ib_mad *mad,
		    const struct rfv_endpoint *from);

#endif /* _RFV_CM_PROTOCOL_H */
