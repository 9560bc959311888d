/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * One mock device, for which the test plays the rest of the network: it sees
 * each packet that is really sent, and writes the answers byte by byte, apart
 * from the code that reads them.
 */
#ifndef _RFV_MAD_TEST_FIXTURE_H
#define _RFV_MAD_TEST_FIXTURE_H

#include <kunit/test.h>
#include <net/ipv6.h>
#include <refverbs/compat/kunit.h>
#include <refverbs/mad.h>

#include "../fixtures/mock.h"

#define NEVER_MS	600000		/* a timeout that no test reaches */
#define SOON_MS		5
#define LOG_SIZE	256
#define MAX_AGENTS	260

/* A host's number is its LID, and the last byte of its GID. */
enum host { SELF = 1, SA, ORIGIN = 10, TARGET, OTHER };

#define SA_SL		2
#define PATH_SL		5		/* of every path that the SA gives */
#define OTHER_PKEY	0x8123		/* besides the default one */
#define LIMITED_PKEY	0x0456

struct link {
	const char *name;
	bool roce;
	bool grh;
};

struct packet {
	u32 qpn;
	struct rfv_endpoint to;
	struct ib_mad mad;
};

/* A transaction or a path query, and how it ended. */
struct call {
	struct rfv_mad_transaction transaction;
	struct rfv_path_query query;
	struct fixture *f;
	struct rfv_mad_agent *agent;
	struct list_head node;
	unsigned int started;
	unsigned int ended;
	int status;
	struct ib_mad response;
};

/**
 * struct fixture - a test's private data
 * @test: the test
 * @link: its parameter; without one, InfiniBand with no GRH
 * @mock: the provider
 * @device: its device
 * @client: owns the agents
 * @agent: a requester of performance management
 * @agents: all that rfv_try_agent() made, @agent first
 * @nr_agents: how many
 * @calls: all that rfv_new_call() made; each must end as often as it started
 * @wait: woken by every event below
 * @lock: guards @log, and the counts of events
 * @log: the latest packets
 * @sent: packets so far
 * @taken: those that rfv_take() has returned
 * @sa_queries: packets of the SA's class
 * @routes: calls of the provider's route operation
 * @script: optional: sees each packet, inside the provider's send operation
 * @hold: while set, the route operation and receive callbacks do not return
 * @received: receive callbacks so far
 * @request: what the last was lent; the endpoint is its sender
 * @closed: closed callbacks of the first agent
 * @put_when_closed: that callback is to drop a reference named "until closed"
 */
struct fixture {
	struct kunit *test;
	const struct link *link;
	struct rfv_mock *mock;
	struct rfv_device *device;
	struct rfv_client *client;
	struct rfv_mad_agent *agent;
	struct rfv_mad_agent *agents[MAX_AGENTS];
	unsigned int nr_agents;
	struct list_head calls;
	wait_queue_head_t wait;
	spinlock_t lock;		/* @log, the counts */
	struct packet *log;
	unsigned int sent;
	unsigned int taken;
	unsigned int sa_queries;
	unsigned int routes;
	void (*script)(struct fixture *f, const struct packet *packet);
	bool hold;
	unsigned int received;
	struct packet request;
	unsigned int closed;
	bool put_when_closed;
};

/* Parameters: all three links; InfiniBand with and without a GRH; RoCE. */
RFV_GENERATOR(rfv_any_link, prev, description);
RFV_GENERATOR(rfv_ib_link, prev, description);
RFV_GENERATOR(rfv_roce_link, prev, description);

int rfv_fixture_init(struct kunit *test);
void rfv_fixture_exit(struct kunit *test);
void rfv_fixture_restart(struct fixture *f);
void rfv_unregister_client(struct fixture *f);
void rfv_release_hold(struct fixture *f);
void rfv_note_event(struct fixture *f, unsigned int *count);
void rfv_await_count(struct fixture *f, const unsigned int *count, unsigned int least);
long rfv_counter(struct fixture *f, const char *name);

struct in6_addr rfv_gid_of(struct fixture *f, unsigned int host);
struct rfv_endpoint rfv_endpoint_of(struct fixture *f, unsigned int host, u32 qpn);
struct ib_mad rfv_get_of(u8 mgmt_class);

struct rfv_mad_agent *rfv_try_agent(struct fixture *f, const struct rfv_mad_agent_attr *attr);
struct rfv_mad_agent *rfv_new_requester(struct fixture *f, u8 mgmt_class);
struct rfv_mad_agent *rfv_new_server(struct fixture *f, u8 mgmt_class, bool own_qp);
void rfv_note_request(struct rfv_mad_agent *agent, const struct ib_mad *mad,
		      const struct rfv_endpoint *from);

/* A Get of performance management for @host, which waits for ever and has no retry. */
struct call *rfv_new_call(struct fixture *f, unsigned int host);
void rfv_start(struct rfv_mad_agent *agent, struct call *call);
struct call *rfv_ask(struct fixture *f, unsigned int host);
struct call *rfv_ask_path(struct fixture *f, unsigned int host);
int rfv_result(struct call *call);

/* The next packet; rfv_take_for() also checks where it goes. */
const struct packet *rfv_take(struct fixture *f);
const struct packet *rfv_take_for(struct fixture *f, unsigned int host, u32 qpn);
unsigned int rfv_host_of(struct fixture *f, const struct packet *packet);

void rfv_inject(struct fixture *f, u32 qpn, const struct rfv_endpoint *from,
		const struct ib_mad *mad);
struct ib_mad rfv_response_to(const struct packet *request, u16 status);
void rfv_reply(struct fixture *f, const struct packet *request, const struct ib_mad *response);
void rfv_answer(struct fixture *f, const struct packet *request, u16 status);
struct ib_mad rfv_path_response(struct fixture *f, const struct packet *query);
void rfv_answer_path(struct fixture *f, const struct packet *query);

/* By LID, but on RoCE; by GID. */
struct rfv_redirect_target rfv_via_lid(struct fixture *f, unsigned int host, u32 qpn);
struct rfv_redirect_target rfv_via_gid(struct fixture *f, unsigned int host, u32 qpn);
struct ib_mad rfv_redirect_response(const struct packet *request, unsigned int offset,
				    const struct rfv_redirect_target *target);
void rfv_redirect(struct fixture *f, const struct packet *request,
		  struct rfv_redirect_target target);

#endif /* _RFV_MAD_TEST_FIXTURE_H */
