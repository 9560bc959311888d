// SPDX-License-Identifier: GPL-2.0-only
/*
 * All-to-all traffic among local InfiniBand devices.
 *
 * Each host sends numbered messages to each other one, which checks their order
 * and their bytes. A connection that closes is made again, and carries on from
 * the first message that was not acknowledged.
 *
 * A host's flows take turns at a share of a fixed number of messages in flight.
 * One CPU simulates all of a fabric's links, so more would add only delay, until
 * every timeout in the subnet fired.
 */
#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/random.h>
#include <linux/seq_file.h>
#include <refverbs/cm.h>
#include <refverbs/compat.h>
#include <refverbs/control.h>
#include <refverbs/diag.h>

#define MAX_HOSTS	64
#define MAX_SIZE	SZ_16K
#define WINDOW		3	/* messages in flight on one connection */
#define IN_FLIGHT	128	/* and on all */
#define RECONNECT_MS	100
#define SHIFTS		256	/* message N starts N % SHIFTS bytes into the pattern */

/**
 * struct host - a device that takes part
 * @run: its run
 * @device: held
 * @pd: held until the run stops
 * @pattern: the run's pattern, mapped
 * @address: where it listens
 * @lock: guards the rest, and in each flow the fields of this host's end
 * @in_flight: messages posted and not completed
 * @turns: flows that may have something to send
 */
struct host {
	struct run *run;
	struct rfv_device *device;
	struct rfv_pd *pd;
	struct rfv_mapping pattern;
	struct sockaddr_in6 address;
	spinlock_t lock;	/* see above */
	unsigned int in_flight;
	struct list_head turns;
};

/**
 * struct flow - the messages from one host to another
 * @from: the sender
 * @to: the receiver
 * @connector: connects; the connection is its child
 * @cqe: of every send
 * @conn: from its established callback until its closed one
 * @turn: in the sender's list
 * @posted: messages given to this connection, or acknowledged before it
 * @acked: messages acknowledged
 * @received: messages that the receiver has checked
 */
struct flow {
	struct host *from;
	struct host *to;
	struct rfv_work *connector;
	struct rfv_cqe cqe;
	struct rfv_conn *conn;
	struct list_head turn;
	u64 posted;
	u64 acked;
	u64 received;
};

/**
 * struct sink - the receiving end of one connection
 * @flow: what it receives
 * @cqe: of every receive
 * @next: the buffer of the next message; they complete in order
 * @buffers: %WINDOW of them
 * @mapping: of those
 */
struct sink {
	struct flow *flow;
	struct rfv_cqe cqe;
	unsigned int next;
	u8 *buffers;
	struct rfv_mapping mapping;
};

/**
 * struct run - the traffic, from its start until its stop
 * @client: owns all its objects, so that they go before this does
 * @messages: for each flow
 * @size: of a message
 * @pattern: random bytes
 * @connections: how many have been established
 * @rerouted: ends of connections that closed because their path changed
 * @failures: connections that their senders saw close, or not open, for another reason
 * @corrupt: messages with wrong bytes, or after a gap
 * @nr_hosts: how many @hosts there are
 * @hosts: the hosts
 * @nr_flows: how many @flows there are
 * @flows: the flows
 */
struct run {
	struct rfv_client *client;
	u64 messages;
	u32 size;
	u8 *pattern;
	atomic_long_t connections;
	atomic_long_t rerouted;
	atomic_long_t failures;
	atomic_long_t corrupt;
	unsigned int nr_hosts;
	struct host hosts[MAX_HOSTS];
	unsigned int nr_flows;
	struct flow flows[];
};

static DEFINE_MUTEX(run_lock);	/* guards the pointer below */
static struct run *current_run;
static struct dentry *debugfs_file;

static bool send_next(struct flow *flow)
{
	const struct run *run = flow->from->run;
	const struct rfv_sge sge = rfv_sge_of(&flow->from->pattern, flow->posted % SHIFTS,
					      run->size);
	const struct rfv_send_wr wr = {
		.cqe = &flow->cqe,
		.opcode = RFV_OP_SEND,
		.flags = RFV_WR_IMMEDIATE,
		.sges = &sge,
		.num_sges = 1,
		.immediate = flow->posted,
	};

	if (!flow->conn || flow->posted >= min(flow->acked + WINDOW, run->messages) ||
	    rfv_post_send(flow->conn, &wr, NULL))
		return false;
	flow->posted++;
	return true;
}

/* Put a flow in line, and let those at the front send. */
static void take_turns(struct flow *flow)
{
	struct host *host = flow->from;

	lockdep_assert_held(&host->lock);
	if (list_empty(&flow->turn))
		list_add_tail(&flow->turn, &host->turns);

	while (!list_empty(&host->turns) && host->in_flight < IN_FLIGHT / host->run->nr_hosts) {
		flow = list_first_entry(&host->turns, struct flow, turn);
		list_del_init(&flow->turn);
		if (send_next(flow)) {
			host->in_flight++;
			list_add_tail(&flow->turn, &host->turns);
		}
	}
}

static void sent(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct flow *flow = wc->context;

	spin_lock_bh(&flow->from->lock);
	flow->from->in_flight--;
	flow->acked += !wc->status;
	take_turns(flow);
	spin_unlock_bh(&flow->from->lock);
}

static void set_connection(struct flow *flow, struct rfv_conn *conn)
{
	spin_lock_bh(&flow->from->lock);
	flow->conn = conn;
	flow->posted = flow->acked;
	take_turns(flow);
	spin_unlock_bh(&flow->from->lock);
}

static void established(struct rfv_conn *conn)
{
	struct flow *flow = rfv_context(conn);

	atomic_long_inc(&flow->from->run->connections);
	set_connection(flow, conn);
}

static void reconnect(struct flow *flow, int reason)
{
	struct run *run = flow->from->run;

	atomic_long_inc(reason == -ENETRESET ? &run->rerouted : &run->failures);
	if (reason != -ENODEV)
		rfv_work_schedule(flow->connector, RECONNECT_MS);
}

static void sender_closed(struct rfv_object *conn, int reason)
{
	set_connection(rfv_context(conn), NULL);
	reconnect(rfv_context(conn), reason);
}

static void connect_flow(struct rfv_work *connector)
{
	struct flow *flow = rfv_context(connector);
	__be32 index = cpu_to_be32(flow - flow->from->run->flows);
	const struct rfv_owner owner = {
		.parent = rfv_as_object(connector),
		.context = flow,
		.closed = sender_closed,
	};
	const struct rfv_destination to = {
		.device = flow->from->device,
		.remote = (struct sockaddr *)&flow->to->address,
	};
	const struct rfv_conn_attr attr = {
		.qp = { .pd = flow->from->pd, .send_depth = WINDOW, .recv_depth = 1 },
		.established = established,
		.private_data = &index,
		.private_data_len = sizeof(index),
	};
	struct rfv_conn *conn = rfv_connect(&owner, &to, &attr);

	if (IS_ERR(conn))
		reconnect(flow, PTR_ERR(conn));
	rfv_put(conn, RFV_CREATOR);
}

static void post_buffer(struct sink *sink, struct rfv_qp *qp, unsigned int index)
{
	u32 size = sink->flow->to->run->size;
	const struct rfv_sge sge = rfv_sge_of(&sink->mapping, index * size, size);
	const struct rfv_recv_wr wr = { .cqe = &sink->cqe, .sges = &sge, .num_sges = 1 };
	int err = rfv_post_recv(qp, &wr, NULL);

	if (err)
		rfv_close(qp, err);
}

/* A message whose acknowledgment was lost with its connection comes twice. */
static void received(struct rfv_cqe *cqe, const struct rfv_wc *wc)
{
	struct sink *sink = wc->context;
	struct flow *flow = sink->flow;
	struct run *run = flow->to->run;
	bool intact;

	if (wc->status)
		return;

	rfv_sync_for_cpu(&sink->mapping);
	intact = wc->length == run->size &&
		 !memcmp(sink->buffers + sink->next * run->size,
			 run->pattern + wc->immediate % SHIFTS, run->size);
	rfv_sync_for_device(&sink->mapping);

	spin_lock_bh(&flow->to->lock);
	if (!intact || (s32)(wc->immediate - flow->received) > 0)
		atomic_long_inc(&run->corrupt);
	else if (wc->immediate == (u32)flow->received)
		flow->received++;
	spin_unlock_bh(&flow->to->lock);

	post_buffer(sink, wc->qp, sink->next);
	sink->next = (sink->next + 1) % WINDOW;
}

static void sink_prepare(struct rfv_conn *conn)
{
	for (unsigned int i = 0; i < WINDOW; i++)
		post_buffer(rfv_context(conn), rfv_as_qp(conn), i);
}

static void sink_closed(struct rfv_object *conn, int reason)
{
	struct sink *sink = rfv_context(conn);

	if (reason == -ENETRESET)
		atomic_long_inc(&sink->flow->to->run->rerouted);
}

static void sink_free(void *context)
{
	struct sink *sink = context;

	rfv_unmap(&sink->mapping);
	kfree(sink->buffers);
	kfree(sink);
}

static void request(struct rfv_listener *listener, struct rfv_request *request)
{
	u32 index = get_unaligned_be32(rfv_request_info_of(request)->private_data);
	struct host *host = rfv_context(listener);
	struct run *run = host->run;
	struct rfv_owner owner = {
		.client = run->client,
		.closed = sink_closed,
		.release = sink_free,
	};
	const struct rfv_conn_attr attr = {
		.qp = { .pd = host->pd, .send_depth = 1, .recv_depth = WINDOW },
		.prepare = sink_prepare,
	};
	struct rfv_conn *conn = NULL;
	struct sink *sink;

	if (index >= run->nr_flows || run->flows[index].to != host)
		return;
	sink = kzalloc(sizeof(*sink), GFP_KERNEL);
	if (!sink)
		return;

	owner.context = sink;
	sink->flow = &run->flows[index];
	sink->cqe.done = received;
	sink->buffers = kmalloc_array(WINDOW, run->size, GFP_KERNEL | __GFP_NOWARN);
	if (sink->buffers &&
	    !rfv_map(&sink->mapping, host->pd, sink->buffers, WINDOW * run->size, DMA_FROM_DEVICE))
		conn = rfv_accept(&owner, request, &attr);
	if (IS_ERR_OR_NULL(conn))
		sink_free(sink);
	rfv_put(conn, RFV_CREATOR);
}

static void host_release(void *context)
{
	struct host *host = context;

	rfv_unmap(&host->pattern);
}

/* The listener is the PD's child, so that its callback may use the PD. */
static int host_start(struct host *host, const char *name)
{
	struct rfv_listener_attr attr = {
		.local = (struct sockaddr *)&host->address,
		.request = request,
	};
	struct rfv_owner owner = { host->run->client, .context = host, .release = host_release };
	struct rfv_listener *listener;
	struct rfv_port_attr port;
	int err;

	host->device = rfv_device_find(name);
	err = PTR_ERR_OR_ZERO(host->device) ?: rfv_device_query_port(host->device, &port);
	if (err)
		return err;
	if (rfv_device_attr_of(host->device)->transport != RFV_TRANSPORT_IB)
		return -EOPNOTSUPP;

	host->pd = rfv_pd_create(&owner, host->device);
	err = PTR_ERR_OR_ZERO(host->pd) ?: rfv_map(&host->pattern, host->pd, host->run->pattern,
						   host->run->size + SHIFTS, DMA_TO_DEVICE);
	if (err)
		return err;

	host->address = (struct sockaddr_in6){ .sin6_family = AF_INET6, .sin6_addr = port.gid };
	attr.device = host->device;
	owner = (struct rfv_owner){ .parent = rfv_as_object(host->pd), .context = host };
	listener = rfv_listener_create(&owner, &attr);
	if (IS_ERR(listener))
		return PTR_ERR(listener);

	host->address.sin6_port = htons(rfv_listener_port(listener));
	err = rfv_listener_start(listener);
	rfv_put(listener, RFV_CREATOR);
	return err;
}

/* A connector is the child of its sender's PD, which so outlives its last run. */
static void run_stop(struct run *run)
{
	for (unsigned int i = 0; i < run->nr_flows; i++) {
		rfv_close(run->flows[i].connector, 0);
		rfv_put(run->flows[i].connector, RFV_CREATOR);
	}
	for (unsigned int i = 0; i < run->nr_hosts; i++)
		rfv_put(run->hosts[i].pd, RFV_CREATOR);
	if (!IS_ERR(run->client))
		rfv_client_unregister(run->client);

	for (unsigned int i = 0; i < run->nr_hosts; i++)
		rfv_device_put(run->hosts[i].device);
	kfree(run->pattern);
	kvfree(run);
}

static int run_start(struct run *run, struct rfv_words *names)
{
	unsigned int others = run->nr_hosts - 1;
	int err = 0;

	run->client = rfv_client_register("alltoall");
	if (IS_ERR(run->client))
		return PTR_ERR(run->client);
	run->pattern = kmalloc(run->size + SHIFTS, GFP_KERNEL);
	if (!run->pattern)
		return -ENOMEM;
	get_random_bytes(run->pattern, run->size + SHIFTS);

	for (unsigned int i = 0; i < run->nr_flows; i++) {
		struct flow *flow = &run->flows[i];

		flow->from = &run->hosts[i % run->nr_hosts];
		flow->to = &run->hosts[(i + 1 + i / run->nr_hosts % others) % run->nr_hosts];
		flow->cqe.done = sent;
		INIT_LIST_HEAD(&flow->turn);
	}
	for (unsigned int i = 0; !err && i < run->nr_hosts; i++) {
		run->hosts[i].run = run;
		spin_lock_init(&run->hosts[i].lock);
		INIT_LIST_HEAD(&run->hosts[i].turns);
		err = host_start(&run->hosts[i], rfv_word(names));
	}
	for (unsigned int i = 0; !err && i < run->nr_flows; i++) {
		struct flow *flow = &run->flows[i];
		struct rfv_owner owner = {
			.parent = rfv_as_object(flow->from->pd),
			.context = flow,
		};

		flow->connector = rfv_work_create(&owner, connect_flow);
		err = PTR_ERR_OR_ZERO(flow->connector);
	}
	for (unsigned int i = 0; !err && i < run->nr_flows; i++)
		rfv_work_schedule(run->flows[i].connector, 0);
	return err;
}

static int start_locked(u32 messages, u32 size, struct rfv_words *names)
{
	unsigned int nr_hosts = rfv_words_left(names), nr_flows = nr_hosts * (nr_hosts - 1);
	struct run *run;
	int err;

	lockdep_assert_held(&run_lock);
	if (current_run)
		return -EBUSY;
	run = kvzalloc(struct_size(run, flows, nr_flows), GFP_KERNEL);
	if (!run)
		return -ENOMEM;

	run->messages = messages ?: U64_MAX;
	run->size = size;
	run->nr_hosts = nr_hosts;
	run->nr_flows = nr_flows;
	err = run_start(run, names);
	if (err)
		run_stop(run);
	else
		current_run = run;
	return err;
}

/* MESSAGES SIZE DEVICE...; 0 messages means no end. */
static int start(struct rfv_words *words)
{
	u32 messages = rfv_word_number(words, 0, U32_MAX);
	u32 size = rfv_word_number(words, 1, MAX_SIZE);
	struct rfv_words names = *words;

	while (rfv_words_left(words))
		rfv_word(words);
	if (rfv_words_end(words) || rfv_words_left(&names) < 2)
		return -EINVAL;
	if (rfv_words_left(&names) > MAX_HOSTS)
		return -E2BIG;

	guard(mutex)(&run_lock);
	return start_locked(messages, size, &names);
}

static int stop(struct rfv_words *words)
{
	guard(mutex)(&run_lock);
	if (current_run)
		run_stop(current_run);
	current_run = NULL;
	return 0;
}

static void show_run(struct seq_file *seq, struct run *run)
{
	u64 total = 0, slowest = U64_MAX;

	for (unsigned int i = 0; i < run->nr_flows; i++) {
		struct flow *flow = &run->flows[i];

		spin_lock_bh(&flow->to->lock);
		total += flow->received;
		slowest = min(slowest, flow->received);
		spin_unlock_bh(&flow->to->lock);
	}
	seq_printf(seq, "flows %u\ndelivered %llu\nslowest %llu\ncorrupt %ld\n", run->nr_flows,
		   total, slowest, atomic_long_read(&run->corrupt));
	seq_printf(seq, "connections %ld\nrerouted %ld\nfailures %ld\n",
		   atomic_long_read(&run->connections), atomic_long_read(&run->rerouted),
		   atomic_long_read(&run->failures));
}

static int status_show(struct seq_file *seq, void *unused)
{
	mutex_lock(&run_lock);
	if (current_run)
		show_run(seq, current_run);
	mutex_unlock(&run_lock);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(status);

static struct rfv_control control = {
	.owner = THIS_MODULE,
	.files = {
		{ "start", start },
		{ "stop", stop },
	},
};

static int __init rfv_alltoall_init(void)
{
	int err = rfv_control_register(&control, KBUILD_MODNAME);

	if (!err)
		debugfs_file = debugfs_create_file("alltoall", 0444, rfv_debugfs_root(), NULL,
						   &status_fops);
	return err;
}

static void __exit rfv_alltoall_exit(void)
{
	debugfs_remove(debugfs_file);
	rfv_control_unregister(&control);
	stop(NULL);
}

module_init(rfv_alltoall_init);
module_exit(rfv_alltoall_exit);
MODULE_DESCRIPTION("Refverbs all-to-all traffic");
MODULE_LICENSE("GPL");
