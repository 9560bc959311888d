/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A provider with no network, and a witness of callbacks, for KUnit suites.
 *
 * The mock moves no data and completes nothing: the test plays the adapter, with
 * the calls of <refverbs/queue.h>, and plays the peer with MADs. All that is made
 * here is undone when the test ends, in reverse order.
 */
#ifndef _RFV_MOCK_H
#define _RFV_MOCK_H

#include <kunit/test.h>
#include <linux/wait.h>
#include <refverbs/connector.h>

/* How long a test waits for something that must happen. */
#define RFV_PATIENCE		(60 * HZ)
#define RFV_MOCK_ADDRESSES	4

/* The provider's operations that can be made to fail, or to pause. */
enum rfv_mock_op {
	RFV_MOCK_ROUTE,
	RFV_MOCK_MAP,
	RFV_MOCK_PD_CREATE,
	RFV_MOCK_MR_CREATE,
	RFV_MOCK_SRQ_CREATE,
	RFV_MOCK_QP_CREATE,
	RFV_MOCK_QP_CONNECT,
	RFV_MOCK_QP_DESTROY,
	RFV_MOCK_DOORBELL,
	RFV_MOCK_SEND_MAD,
	RFV_MOCK_OPS
};

/**
 * struct rfv_mock_config - what kind of mock
 * @name: the device's; by default "mock" and a number
 * @transport: RoCE, in the initial namespace, unless it says otherwise
 * @address: its first address, as text; on InfiniBand, its GID
 * @lid: InfiniBand: its LID. The subnet manager's is 1.
 * @without: features to leave out
 * @offload: the provider's connection operations, if any
 * @unregistered: leave rfv_mock_add() to the test
 */
struct rfv_mock_config {
	const char *name;
	enum rfv_transport transport;
	const char *address;
	u16 lid;
	u32 without;
	const struct rfv_offload_ops *offload;
	bool unregistered;
};

/* A MAD that the stack has sent. */
struct rfv_mock_mad {
	struct list_head node;
	u32 qpn;
	struct rfv_endpoint to;
	u8 data[RFV_MAD_SIZE] __aligned(8);
};

/**
 * struct rfv_mock - a mock device
 * @device: valid until the test ends, even after removal
 * @port: what was last published; change it and call rfv_device_set_port()
 * @addresses: its own; zero entries are unused. Change them and raise the event.
 * @errors: what each operation returns in place of working, if not 0
 * @calls: how often each has been called
 * @hook: optional: called at the start of each, in that operation's context
 * @forward: optional: sees each MAD that is sent, in the sender's context, and
 *	returns true if it is not to be kept for rfv_mock_next_mad()
 * @context: the test's
 * @halves: the provider's halves that exist; none may outlive the device
 * @mappings: likewise
 * @syncs: calls of the sync operation
 * @peer: what the last QP was connected to
 */
struct rfv_mock {
	struct rfv_device *device;
	struct rfv_port_attr port;
	struct in6_addr addresses[RFV_MOCK_ADDRESSES];
	int errors[RFV_MOCK_OPS];
	atomic_t calls[RFV_MOCK_OPS];
	void (*hook)(struct rfv_mock *mock, enum rfv_mock_op op);
	bool (*forward)(struct rfv_mock *mock, const struct rfv_mock_mad *mad);
	void *context;
	atomic_t halves;
	atomic_t mappings;
	atomic_t syncs;
	struct rfv_qp_peer peer;
	/* private: */
	struct kunit *test;
	struct rfv_provider_ops ops;
	bool registered;
	bool removed;
	atomic_t last_number;
	spinlock_t lock;		/* @mads, @peer */
	struct list_head mads;
	wait_queue_head_t mad_sent;
};

struct rfv_mock *rfv_mock_create(struct kunit *test, const struct rfv_mock_config *config);
int rfv_mock_add(struct rfv_mock *mock);
/* Does nothing the second time. An operation that is called afterwards fails the test. */
void rfv_mock_remove(struct rfv_mock *mock);
/* Take the oldest MAD that was sent, waiting up to @timeout jiffies; false if there is none. */
bool rfv_mock_next_mad(struct rfv_mock *mock, struct rfv_mock_mad *mad, unsigned long timeout);
/* An IPv4 or IPv6 address, as a GID. */
struct in6_addr rfv_mock_gid(const char *text);

/* A client that is unregistered when the test ends, unless the test gets there first. */
struct rfv_client *rfv_test_client(struct kunit *test);
void rfv_test_client_unregister(struct kunit *test, struct rfv_client *client);

/* Put a creator's reference when the test ends, or at rfv_test_put(); assert that there is one. */
#define rfv_test_keep(test, handle) \
	((typeof(handle))rfv_test_keep_object(test, rfv_as_object(handle)))
#define rfv_test_put(test, handle) rfv_test_put_object(test, rfv_as_object(handle))
void *rfv_test_keep_object(struct kunit *test, struct rfv_object *object);
void rfv_test_put_object(struct kunit *test, struct rfv_object *object);

/**
 * struct rfv_witness - records one object's last two callbacks, and checks their order
 * @owner: pass this to the create call; the object's context is the witness
 * @on_closed: optional: the test's own part of the callback
 * @on_release: likewise
 * @context: the test's
 * @reason: what closed was told
 * @closed_at: when closed returned, by rfv_test_tick(); 0 until then
 * @released_at: likewise
 * @closed: completed, for all, by that callback
 * @released: likewise
 */
struct rfv_witness {
	struct rfv_owner owner;
	void (*on_closed)(struct rfv_witness *witness, struct rfv_object *object);
	void (*on_release)(struct rfv_witness *witness);
	void *context;
	int reason;
	int closed_at;
	int released_at;
	struct completion closed;
	struct completion released;
	/* private: */
	struct kunit *test;
};

/* The witness lasts until @client, which came from rfv_test_client(), has gone. */
struct rfv_witness *rfv_witness_create(struct kunit *test, struct rfv_client *client);

/* Zeroed memory that outlives the test's clients, which kunit_kzalloc()'s may not. */
void *rfv_test_alloc(struct kunit *test, size_t size);

/* A number that is greater at each call, for ordering events. */
int rfv_test_tick(void);

#define RFV_ASSERT_COMPLETES(test, completion) \
	KUNIT_ASSERT_TRUE(test, wait_for_completion_timeout(completion, RFV_PATIENCE) > 0)

#endif /* _RFV_MOCK_H */
