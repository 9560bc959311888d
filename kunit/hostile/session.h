/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A conversation that uses every opcode, for tests that disturb it: end 0 of a
 * pair calls end 1, checks the data, and hangs up.
 */
#ifndef _RFV_SESSION_H
#define _RFV_SESSION_H

#include <kunit/test.h>
#include <refverbs/cm.h>
#include <refverbs/pair.h>

#define SESSION_PATIENCE	(60 * HZ)

/**
 * enum session_answer - what the listener does with a request
 * @SESSION_ACCEPT: accepts it
 * @SESSION_STARVE: accepts it, and posts no receive
 * @SESSION_REJECT: rejects it
 * @SESSION_KEEP: leaves it for rfv_session_accept_kept()
 */
enum session_answer { SESSION_ACCEPT, SESSION_STARVE, SESSION_REJECT, SESSION_KEEP };

/**
 * struct session - session_init() sets the first four; the test reads the rest
 * @test: the case
 * @pair: where
 * @client: owns all that is made
 * @answer: what the listener does
 * @wait: woken when anything below changes
 * @requests: how many the listener has had
 * @established: for each end, how many connections were
 * @closed: likewise
 * @reason: for each end, why the last one closed
 * @qpn: for each end, the last one's QP
 * @verified: the caller has had all its data back
 */
struct session {
	struct kunit *test;
	struct rfv_pair *pair;
	struct rfv_client *client;
	enum session_answer answer;
	wait_queue_head_t wait;
	atomic_t requests;
	atomic_t established[2];
	atomic_t closed[2];
	int reason[2];
	u32 qpn[2];
	bool verified;
	/* private: */
	struct rfv_group *group;
	struct rfv_request *kept;
	struct completion ended;
};

static inline void session_init(struct session *session, struct kunit *test,
				struct rfv_pair *pair, struct rfv_client *client,
				enum session_answer answer)
{
	*session = (struct session){ test, pair, client, answer };
	init_waitqueue_head(&session->wait);
}

/* Listen and connect. Follow with rfv_session_end(), even after an error. */
int rfv_session_start(struct session *session);
void rfv_session_accept_kept(struct session *session);
/* Close what is left, and wait until it is released. */
void rfv_session_end(struct session *session);

#endif /* _RFV_SESSION_H */
