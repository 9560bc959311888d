// SPDX-License-Identifier: GPL-2.0-only
/*
 * The conversation of session.h. Whatever is done to it, each end checks that its
 * requests complete once each, and that nothing is written beside its buffers.
 */
#include <linux/module.h>
#include <linux/poison.h>

#include "session.h"

#define PORT		7100
#define BULK		600	/* three packets */
#define RECEIVES	4
#define ADDEND		5

/* The peer is told of @window, which starts with a word for atomics. */
struct memory {
	u8 guard0[64];
	u64 window[1 + BULK / 8];
	u8 guard1[64];
	u8 inbox[RECEIVES][BULK] __aligned(8);
	u8 guard2[64];
	struct rfv_region offer;
	u8 pattern[BULK];
	u8 echo[BULK];
	u64 old[2];
	u8 guard3[64];
};

struct party {
	struct session *session;
	unsigned int end;
	atomic_t outstanding;
	bool has_received;
	struct rfv_cqe cqe;
	struct rfv_cqe last;
	struct rfv_mr *mr;
	struct rfv_mapping mapping;
	struct rfv_mapping window;
	struct memory memory;
};

/* The buffer that is a member of @party's memory. */
#define sge_of(party, buffer) party_sge(party, &(buffer), sizeof(buffer))

static struct rfv_sge party_sge(struct party *party, void *start, size_t length)
{
	return rfv_sge_of(&party->mapping, start - (void *)&party->memory, length);
}

static void party_post(struct party *party, struct rfv_qp *qp, struct rfv_send_wr *wr,
		       struct rfv_sge sge)
{
	wr->cqe = wr->cqe ?: &party->cqe;
	wr->sges = &sge;
	wr->num_sges = sge.length ? 1 : 0;
	atomic_inc(&party->outstanding);
	if (rfv_post_send(qp, wr, NULL)) {
		atomic_dec(&party->outstanding);
		rfv_close(qp, -EIO);
	}
}

static void caller_use_window(struct party *party, struct rfv_qp *qp)
{
	static const struct { u8 opcode, flags; } steps[] = {
		{ RFV_OP_WRITE },
		{ RFV_OP_WRITE, RFV_WR_IMMEDIATE },
		{ RFV_OP_READ },
		{ RFV_OP_FETCH_ADD },
		{ RFV_OP_COMPARE_SWAP },
		{ RFV_OP_SEND, RFV_WR_IMMEDIATE },
		{ RFV_OP_SEND, RFV_WR_INVALIDATE | RFV_WR_FENCE },
	};
	const struct rfv_region *offer = (struct rfv_region *)party->memory.inbox;
	const struct rfv_sge sges[ARRAY_SIZE(steps)] = {
		sge_of(party, party->memory.pattern), {}, sge_of(party, party->memory.echo),
		sge_of(party, party->memory.old[0]), sge_of(party, party->memory.old[1]), {},
		sge_of(party, party->memory.pattern),
	};
	int i;

	for (i = 0; i < ARRAY_SIZE(steps); i++) {
		struct rfv_send_wr wr = {
			.cqe = i == ARRAY_SIZE(steps) - 1 ? &party->last : NULL,
			.opcode = steps[i].opcode,
			.flags = steps[i].flags,
			.invalidate_key = offer->key,
			.remote_addr = offer->addr + (sges[i].length == BULK ? sizeof(u64) : 0),
			.remote_key = offer->key,
			.atomic.operand = ADDEND,
		};

		party_post(party, qp, &wr, sges[i]);
	}
}

static void callee_offer_window(struct party *party, struct rfv_qp *qp)
{
	struct rfv_send_wr wr = {
		.opcode = RFV_OP_REGISTER,
		.reg = { party->mr, party->memory.offer.key, RFV_ACCESS_REMOTE_READ |
			 RFV_ACCESS_REMOTE_WRITE | RFV_ACCESS_REMOTE_ATOMIC },
	};

	party_post(party, qp, &wr, (struct rfv_sge){});
	party_post(party, qp, &(struct rfv_send_wr){}, sge_of(party, party->memory.offer));
}

static void party_done(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct party *party = wc->context;

	atomic_dec(&party->outstanding);
	if (wc->status || wc->opcode != RFV_OP_RECEIVE || party->has_received)
		return;
	party->has_received = true;
	if (party->end)
		callee_offer_window(party, wc->qp);
	else
		caller_use_window(party, wc->qp);
}

static void caller_finished(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct party *party = wc->context;
	struct memory *memory = &party->memory;

	atomic_dec(&party->outstanding);
	if (!wc->status && !memcmp(memory->echo, memory->pattern, BULK) &&
	    memory->old[1] == memory->old[0] + ADDEND)
		WRITE_ONCE(party->session->verified, true);
	rfv_close(wc->qp, 0);
}

static int party_equip(struct party *party, struct rfv_conn *conn)
{
	struct memory *memory = &party->memory;
	struct rfv_pd *pd = rfv_pd_of(conn);
	int err, i;

	party->mr = rfv_mr_create(RFV_CHILD_OF(conn), pd, 2);
	err = PTR_ERR_OR_ZERO(party->mr) ?:
	      rfv_map(&party->mapping, pd, memory, sizeof(*memory), DMA_BIDIRECTIONAL) ?:
	      rfv_map(&party->window, pd, memory->window, sizeof(memory->window),
		      DMA_BIDIRECTIONAL) ?:
	      rfv_mr_prepare(party->mr, &party->window, &memory->offer);

	for (i = 0; !err && i < RECEIVES && party->session->answer != SESSION_STARVE; i++) {
		struct rfv_sge sge = sge_of(party, party->memory.inbox[i]);
		struct rfv_recv_wr wr = { .cqe = &party->cqe, .sges = &sge, .num_sges = 1 };

		err = rfv_post_recv(conn, &wr, NULL);
		atomic_add(!err, &party->outstanding);
	}
	return err;
}

static void party_prepare(struct rfv_conn *conn)
{
	struct party *party = rfv_context(conn);
	int err = party_equip(party, conn);

	WRITE_ONCE(party->session->qpn[party->end], rfv_qp_number(conn));
	if (err)
		rfv_close(conn, err);
}

static void party_established(struct rfv_conn *conn)
{
	struct party *party = rfv_context(conn);

	atomic_inc(&party->session->established[party->end]);
	if (!party->end)
		party_post(party, rfv_as_qp(conn), &(struct rfv_send_wr){},
			   sge_of(party, party->memory.pattern));
}

static void party_closed(struct rfv_object *conn, int reason)
{
	struct party *party = rfv_context(conn);
	struct session *session = party->session;

	rfv_put(party->mr, RFV_CREATOR);
	KUNIT_EXPECT_EQ(session->test, atomic_read(&party->outstanding), 0);
	WRITE_ONCE(session->reason[party->end], reason);
	atomic_inc_return_release(&session->closed[party->end]);
	wake_up(&session->wait);
}

static void party_release(void *context)
{
	struct party *party = context;
	struct memory *memory = &party->memory;
	const u8 *guards[] = { memory->guard0, memory->guard1, memory->guard2, memory->guard3 };
	struct kunit *test = party->session->test;
	int i;

	for (i = 0; i < ARRAY_SIZE(guards); i++)
		KUNIT_EXPECT_NULL(test, memchr_inv(guards[i], POISON_FREE, sizeof(memory->guard0)));
	rfv_unmap(&party->mapping);
	rfv_unmap(&party->window);
	kfree(party);
}

/* Connect, or else accept @request. */
static int party_open(struct session *session, struct rfv_request *request)
{
	static const struct rfv_conn_attr attr = {
		.qp = { .send_depth = 8, .recv_depth = RECEIVES, .atomics = true },
		.prepare = party_prepare,
		.established = party_established,
	};
	struct party *party = kzalloc(sizeof(*party), GFP_KERNEL | __GFP_NOFAIL);
	struct rfv_owner owner = { NULL, rfv_as_object(session->group), party, party_closed,
				   party_release };
	struct sockaddr_storage address;
	struct rfv_destination to = {
		.remote = rfv_pair_address(session->pair, 1, AF_INET, PORT, &address),
		.follow_redirects = true,
	};
	struct rfv_conn *conn;
	int i;

	party->session = session;
	party->end = request ? 1 : 0;
	party->cqe.done = party_done;
	party->last.done = caller_finished;
	memset(&party->memory, POISON_FREE, sizeof(party->memory));
	for (i = 0; i < BULK; i++)
		party->memory.pattern[i] = i % 251;

	conn = request ? rfv_accept(&owner, request, &attr) : rfv_connect(&owner, &to, &attr);
	if (IS_ERR(conn))
		kfree(party);
	rfv_put(conn, RFV_CREATOR);
	return PTR_ERR_OR_ZERO(conn);
}

static void session_request(struct rfv_listener *listener, struct rfv_request *request)
{
	struct session *session = rfv_context(listener);

	if (session->answer == SESSION_REJECT) {
		rfv_reject(request, "busy", 4);
	} else if (session->answer == SESSION_KEEP) {
		rfv_get(request, "kept");
		rfv_put(xchg(&session->kept, request), "kept");
	} else {
		party_open(session, request);
	}
	atomic_inc(&session->requests);
	wake_up(&session->wait);
}

void rfv_session_accept_kept(struct session *session)
{
	struct rfv_request *request = xchg(&session->kept, NULL);

	KUNIT_ASSERT_NOT_NULL(session->test, request);
	KUNIT_EXPECT_EQ(session->test, party_open(session, request), 0);
	rfv_put(request, "kept");
}
EXPORT_SYMBOL_GPL(rfv_session_accept_kept);

static void session_release(void *context)
{
	struct session *session = context;

	rfv_put(session->kept, "kept");
	complete(&session->ended);
}

int rfv_session_start(struct session *session)
{
	struct rfv_owner owner = { session->client, NULL, session, NULL, session_release };
	struct sockaddr_storage address;
	struct rfv_listener_attr attr = {
		.local = rfv_pair_address(session->pair, 1, AF_INET, PORT, &address),
		.request = session_request,
	};
	struct rfv_listener *listener;
	int err;

	init_completion(&session->ended);
	session->group = rfv_group_create(&owner);
	if (IS_ERR(session->group))
		return PTR_ERR(session->group);

	owner = (struct rfv_owner){ .parent = rfv_as_object(session->group), .context = session };
	listener = rfv_listener_create(&owner, &attr);
	err = PTR_ERR_OR_ZERO(listener) ?: rfv_listener_start(listener);
	rfv_put(listener, RFV_CREATOR);
	return err ?: party_open(session, NULL);
}
EXPORT_SYMBOL_GPL(rfv_session_start);

void rfv_session_end(struct session *session)
{
	if (IS_ERR(session->group))
		return;
	rfv_close(session->group, -ECANCELED);
	rfv_put(session->group, RFV_CREATOR);
	wait_for_completion(&session->ended);
}
EXPORT_SYMBOL_GPL(rfv_session_end);

MODULE_DESCRIPTION("Refverbs: a conversation for tests to disturb");
MODULE_LICENSE("GPL");
