// SPDX-License-Identifier: GPL-2.0-only
/*
 * The network that the MAD suites play; see fixture.h.
 */
#include <linux/module.h>

#include "fixture.h"

static const struct link links[] = {
	{ "InfiniBand" },
	{ "InfiniBand with a GRH", .grh = true },
	{ "RoCE", .roce = true },
};

static const void *next_link(const struct link *prev, char *description, unsigned int first,
			     unsigned int last)
{
	const struct link *link = prev ? prev + 1 : &links[first];

	if (link > &links[last])
		return NULL;
	strscpy(description, link->name, KUNIT_PARAM_DESC_SIZE);
	return link;
}

RFV_GENERATOR(rfv_any_link, prev, description)
{
	return next_link(prev, description, 0, 2);
}

RFV_GENERATOR(rfv_ib_link, prev, description)
{
	return next_link(prev, description, 0, 1);
}

RFV_GENERATOR(rfv_roce_link, prev, description)
{
	return next_link(prev, description, 2, 2);
}

struct in6_addr rfv_gid_of(struct fixture *f, unsigned int host)
{
	struct in6_addr gid = rfv_mock_gid(f->link->roce ? "192.0.2.0" : "fe80::2:0:0:0");

	gid.s6_addr[15] = host;
	return gid;
}

/* Holds just what a packet would: GIDs only with a GRH, and LIDs only on InfiniBand. */
struct rfv_endpoint rfv_endpoint_of(struct fixture *f, unsigned int host, u32 qpn)
{
	struct rfv_endpoint endpoint = {
		.path = { .pkey = 0xffff, .mtu = 1024, .grh = f->link->grh },
		.qpn = qpn,
		.qkey = qpn ? 0x80010000 : 0,
	};

	if (f->link->roce || f->link->grh) {
		endpoint.path.sgid = rfv_gid_of(f, SELF);
		endpoint.path.dgid = rfv_gid_of(f, host);
	}
	if (!f->link->roce) {
		endpoint.path.slid = SELF;
		endpoint.path.dlid = host;
	}
	return endpoint;
}

unsigned int rfv_host_of(struct fixture *f, const struct packet *packet)
{
	return f->link->roce ? packet->to.path.dgid.s6_addr[15] : packet->to.path.dlid;
}

struct ib_mad rfv_get_of(u8 mgmt_class)
{
	struct ib_mad mad = {
		.mad_hdr.base_version = 1,
		.mad_hdr.mgmt_class = mgmt_class,
		.mad_hdr.class_version = 1,
		.mad_hdr.method = IB_MGMT_METHOD_GET,
		.mad_hdr.tid = cpu_to_be64(0x1122334455667788),
		.mad_hdr.attr_id = cpu_to_be16(0x12),
		.mad_hdr.attr_mod = cpu_to_be32(3),
	};

	memset(mad.data, 0x5a, sizeof(mad.data));
	return mad;
}

/* Counts an event for rfv_await_count(). */
void rfv_note_event(struct fixture *f, unsigned int *count)
{
	unsigned long flags;

	spin_lock_irqsave(&f->lock, flags);
	++*count;
	spin_unlock_irqrestore(&f->lock, flags);
	wake_up_all(&f->wait);
}

static bool reached(struct fixture *f, const unsigned int *count, unsigned int least)
{
	bool enough;

	spin_lock_irq(&f->lock);
	enough = *count >= least;
	spin_unlock_irq(&f->lock);
	return enough;
}

void rfv_await_count(struct fixture *f, const unsigned int *count, unsigned int least)
{
	KUNIT_ASSERT_GT(f->test, wait_event_timeout(f->wait, reached(f, count, least),
						    RFV_PATIENCE), 0);
}

void rfv_release_hold(struct fixture *f)
{
	WRITE_ONCE(f->hold, false);
	wake_up_all(&f->wait);
}

long rfv_counter(struct fixture *f, const char *name)
{
	return rfv_counter_read(rfv_device_attr_of(f->device)->name, "mad", name);
}

static bool note_packet(struct rfv_mock *mock, const struct rfv_mock_mad *mad)
{
	struct packet packet = { .qpn = mad->qpn, .to = mad->to };
	struct fixture *f = mock->context;
	void (*script)(struct fixture *f, const struct packet *packet) = READ_ONCE(f->script);
	unsigned long flags;

	memcpy(&packet.mad, mad->data, sizeof(packet.mad));
	spin_lock_irqsave(&f->lock, flags);
	f->log[f->sent++ % LOG_SIZE] = packet;
	f->sa_queries += packet.mad.mad_hdr.mgmt_class == IB_MGMT_CLASS_SUBN_ADM;
	spin_unlock_irqrestore(&f->lock, flags);
	wake_up_all(&f->wait);

	if (script)
		script(f, &packet);
	return true;
}

static void note_route(struct rfv_mock *mock, enum rfv_mock_op op)
{
	struct fixture *f = mock->context;

	if (op != RFV_MOCK_ROUTE)
		return;
	rfv_note_event(f, &f->routes);
	wait_event(f->wait, !READ_ONCE(f->hold));
}

void rfv_note_request(struct rfv_mad_agent *agent, const struct ib_mad *mad,
		      const struct rfv_endpoint *from)
{
	struct fixture *f = rfv_context(agent);

	f->request.to = *from;
	f->request.mad = *mad;
	rfv_note_event(f, &f->received);
	wait_event(f->wait, !READ_ONCE(f->hold));
}

static void note_closed(struct rfv_object *object, int reason)
{
	struct fixture *f = rfv_context(object);

	if (f->put_when_closed)
		rfv_put(object, "until closed");
	rfv_note_event(f, &f->closed);
}

struct rfv_mad_agent *rfv_try_agent(struct fixture *f, const struct rfv_mad_agent_attr *attr)
{
	struct rfv_owner owner = { .client = f->client, .context = f };
	struct rfv_mad_agent *agent;

	KUNIT_ASSERT_LT(f->test, f->nr_agents, MAX_AGENTS);
	if (!f->nr_agents)
		owner.closed = note_closed;
	agent = rfv_mad_agent_create(&owner, f->device, attr);
	if (!IS_ERR(agent))
		f->agents[f->nr_agents++] = agent;
	return agent;
}

struct rfv_mad_agent *rfv_new_requester(struct fixture *f, u8 mgmt_class)
{
	struct rfv_mad_agent_attr attr = { mgmt_class, 1 };
	struct rfv_mad_agent *agent = rfv_try_agent(f, &attr);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(f->test, agent);
	return agent;
}

struct rfv_mad_agent *rfv_new_server(struct fixture *f, u8 mgmt_class, bool own_qp)
{
	struct rfv_mad_agent_attr attr = { mgmt_class, 1, own_qp, .receive = rfv_note_request };
	struct rfv_mad_agent *agent = rfv_try_agent(f, &attr);

	KUNIT_ASSERT_NOT_ERR_OR_NULL(f->test, agent);
	return agent;
}

static void note_end(struct call *call, int status)
{
	might_sleep();
	if (call->agent == call->f->agents[0])
		KUNIT_EXPECT_EQ(call->f->test, call->f->closed, 0);
	call->status = status;
	rfv_note_event(call->f, &call->ended);
}

static void transaction_done(struct rfv_mad_transaction *transaction, int status,
			     const struct ib_mad *response)
{
	struct call *call = container_of(transaction, struct call, transaction);

	KUNIT_EXPECT_EQ(call->f->test, !response, !!status);
	if (response)
		call->response = *response;
	note_end(call, status);
}

static void query_done(struct rfv_path_query *query, int status)
{
	note_end(container_of(query, struct call, query), status);
}

struct call *rfv_new_call(struct fixture *f, unsigned int host)
{
	struct call *call = rfv_test_alloc(f->test, sizeof(*call));

	call->f = f;
	call->transaction.to = rfv_endpoint_of(f, host, 1);
	call->transaction.mad = rfv_get_of(IB_MGMT_CLASS_PERF_MGMT);
	call->transaction.timeout_ms = NEVER_MS;
	call->transaction.done = transaction_done;
	call->query.path.dgid = rfv_gid_of(f, host);
	call->query.timeout_ms = NEVER_MS;
	call->query.done = query_done;
	list_add(&call->node, &f->calls);
	return call;
}

/* With softirqs off, no retry can overtake the first try, however slow the machine. */
void rfv_start(struct rfv_mad_agent *agent, struct call *call)
{
	int err;

	call->agent = agent;
	local_bh_disable();
	err = rfv_mad_transact(agent, &call->transaction);
	local_bh_enable();
	KUNIT_ASSERT_EQ(call->f->test, err, 0);
	call->started++;
}

struct call *rfv_ask(struct fixture *f, unsigned int host)
{
	struct call *call = rfv_new_call(f, host);

	rfv_start(f->agent, call);
	return call;
}

struct call *rfv_ask_path(struct fixture *f, unsigned int host)
{
	struct call *call = rfv_new_call(f, host);

	call->agent = f->agent;
	KUNIT_ASSERT_EQ(f->test, rfv_path_query_start(f->agent, &call->query), 0);
	call->started++;
	return call;
}

int rfv_result(struct call *call)
{
	rfv_await_count(call->f, &call->ended, call->started);
	return call->status;
}

const struct packet *rfv_take(struct fixture *f)
{
	rfv_await_count(f, &f->sent, f->taken + 1);
	return &f->log[f->taken++ % LOG_SIZE];
}

const struct packet *rfv_take_for(struct fixture *f, unsigned int host, u32 qpn)
{
	const struct packet *packet = rfv_take(f);

	KUNIT_ASSERT_EQ_MSG(f->test, rfv_host_of(f, packet), host, "packet %u", f->taken);
	KUNIT_ASSERT_EQ_MSG(f->test, packet->to.qpn, qpn, "packet %u", f->taken);
	return packet;
}

/* With interrupts off, as an adapter may. */
void rfv_inject(struct fixture *f, u32 qpn, const struct rfv_endpoint *from,
		const struct ib_mad *mad)
{
	unsigned long flags;

	rfv_test_irq_save(flags);
	rfv_mad_received(f->device, qpn, from, mad, sizeof(*mad));
	rfv_test_irq_restore(flags);
}

struct ib_mad rfv_response_to(const struct packet *request, u16 status)
{
	struct ib_mad mad = request->mad;

	mad.mad_hdr.method = 0x81;
	mad.mad_hdr.status = cpu_to_be16(status);
	return mad;
}

void rfv_reply(struct fixture *f, const struct packet *request, const struct ib_mad *response)
{
	struct rfv_endpoint from = request->to;

	from.qkey = 0x80010000;
	if (!f->link->roce && !from.path.grh)
		from.path.dgid = in6addr_any;
	rfv_inject(f, request->qpn, &from, response);
}

void rfv_answer(struct fixture *f, const struct packet *request, u16 status)
{
	struct ib_mad mad = rfv_response_to(request, status);

	rfv_reply(f, request, &mad);
}

struct ib_mad rfv_path_response(struct fixture *f, const struct packet *query)
{
	struct ib_mad mad = rfv_response_to(query, 0);
	u8 *record = (u8 *)&mad + 56;

	put_unaligned_be16(record[23], record + 40);
	put_unaligned_be16(SELF, record + 42);
	record[47] = f->link->grh ? 64 : 0;
	put_unaligned_be16(get_unaligned_be16(record + 50) ?: 0xffff, record + 50);
	record[53] = PATH_SL;
	record[54] = 0x84;
	return mad;
}

void rfv_answer_path(struct fixture *f, const struct packet *query)
{
	struct ib_mad mad = rfv_path_response(f, query);

	rfv_reply(f, query, &mad);
}

struct rfv_redirect_target rfv_via_gid(struct fixture *f, unsigned int host, u32 qpn)
{
	return (struct rfv_redirect_target){ rfv_gid_of(f, host), qpn, 0xffff, .qkey = 0x80010000 };
}

struct rfv_redirect_target rfv_via_lid(struct fixture *f, unsigned int host, u32 qpn)
{
	struct rfv_redirect_target target = rfv_via_gid(f, host, qpn);

	target.lid = f->link->roce ? 0 : host;
	return target;
}

struct ib_mad rfv_redirect_response(const struct packet *request, unsigned int offset,
				    const struct rfv_redirect_target *target)
{
	struct ib_mad mad = rfv_response_to(request, 0x0002);
	u8 *info = (u8 *)&mad + offset;

	mad.mad_hdr.attr_id = cpu_to_be16(1);
	mad.mad_hdr.attr_mod = 0;
	memset(mad.data, 0, sizeof(mad.data));
	/* A vendor's OUI comes just before its data. */
	if (offset == 40)
		memcpy(info - 3, (const u8 *)&request->mad + 37, 3);

	info[0] = 1;
	info[1] = mad.mad_hdr.class_version;
	memcpy(info + 8, &target->gid, 16);
	put_unaligned_be32((u32)target->traffic_class << 24 | target->sl << 20 | target->flow_label,
			   info + 24);
	put_unaligned_be16(target->lid, info + 28);
	put_unaligned_be16(target->pkey, info + 30);
	put_unaligned_be32(target->qpn, info + 32);
	put_unaligned_be32(target->qkey, info + 36);
	return mad;
}

void rfv_redirect(struct fixture *f, const struct packet *request,
		  struct rfv_redirect_target target)
{
	bool sa = request->mad.mad_hdr.mgmt_class == IB_MGMT_CLASS_SUBN_ADM;
	struct ib_mad mad = rfv_redirect_response(request, sa ? 56 : 64, &target);

	rfv_reply(f, request, &mad);
}

void rfv_unregister_client(struct fixture *f)
{
	while (f->nr_agents)
		rfv_put(f->agents[--f->nr_agents], RFV_CREATOR);
	if (f->client)
		rfv_test_client_unregister(f->test, f->client);
	f->client = NULL;
}

static void set_up(struct fixture *f)
{
	struct rfv_mock_config config = {
		.transport = f->link->roce ? RFV_TRANSPORT_ROCE : RFV_TRANSPORT_IB,
		.address = f->link->roce ? "192.0.2.1" : "fe80::2:0:0:1",
		.lid = SELF,
	};

	f->mock = rfv_mock_create(f->test, &config);
	f->mock->context = f;
	f->mock->hook = note_route;
	f->mock->forward = note_packet;
	f->device = f->mock->device;
	if (!f->link->roce) {
		f->mock->port.sm_lid = SA;
		f->mock->port.sm_sl = SA_SL;
		f->mock->port.pkeys[1] = OTHER_PKEY;
		f->mock->port.pkeys[2] = LIMITED_PKEY;
		rfv_device_set_port(f->device, &f->mock->port);
	}

	INIT_LIST_HEAD(&f->calls);
	f->sent = 0;
	f->taken = 0;
	f->sa_queries = 0;
	f->routes = 0;
	f->closed = 0;
	f->put_when_closed = false;
	f->client = rfv_test_client(f->test);
	f->agent = rfv_new_requester(f, IB_MGMT_CLASS_PERF_MGMT);
}

int rfv_fixture_init(struct kunit *test)
{
	struct fixture *f = rfv_test_alloc(test, sizeof(*f));

	f->test = test;
	f->link = test->param_value ?: &links[0];
	f->log = rfv_test_alloc(test, LOG_SIZE * sizeof(*f->log));
	INIT_LIST_HEAD(&f->calls);
	init_waitqueue_head(&f->wait);
	spin_lock_init(&f->lock);
	test->priv = f;
	set_up(f);
	return 0;
}

void rfv_fixture_exit(struct kunit *test)
{
	struct fixture *f = test->priv;
	struct call *call;

	if (!f)
		return;

	rfv_fail_allocation(0);
	rfv_release_hold(f);
	rfv_unregister_client(f);
	list_for_each_entry(call, &f->calls, node)
		KUNIT_EXPECT_EQ(test, call->ended, call->started);
}

/* Checks what the end of a test does, and starts again with a new device and client. */
void rfv_fixture_restart(struct fixture *f)
{
	rfv_fixture_exit(f->test);
	rfv_mock_remove(f->mock);
	set_up(f);
}

MODULE_DESCRIPTION("Refverbs: KUnit suites for the MAD layer");
MODULE_LICENSE("GPL");
