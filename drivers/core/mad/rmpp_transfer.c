// SPDX-License-Identifier: GPL-2.0-only
/*
 * The long messages that an agent has in hand, and the bounds on what they may take up.
 */
#include <net/ipv6.h>

#include "internal.h"

#define MAX_TRANSFERS		256	/* in each direction */
#define MAX_WITH_ONE_HOST	64	/* of those */
#define MAX_MESSAGE		(sizeof(struct ib_mad) + RFV_MAD_MAX_DATA)
#define MAX_MEMORY		SZ_32M	/* for both directions together */
#define MAX_MEMORY_OF_ONE_HOST	(10 * SZ_1M)

static_assert(MAX_MESSAGE <= MAX_MEMORY_OF_ONE_HOST);

static void timer_expired(struct rfv_timer *timer)
{
	struct rfv_mad_agent *agent = container_of(timer, struct rfv_mad_agent, rmpp.timer);

	WRITE_ONCE(agent->rmpp.due, true);
	rfv_object_notify(&agent->object);
}

void rfv_rmpp_init(struct rfv_mad_agent *agent)
{
	mutex_init(&agent->rmpp.lock);
	INIT_LIST_HEAD(&agent->rmpp.incoming);
	INIT_LIST_HEAD(&agent->rmpp.outgoing);
	if (agent->attr.max_data)
		rfv_timer_init(&agent->rmpp.timer, &agent->object, timer_expired, false);
}

void rfv_rmpp_destroy(struct rfv_mad_agent *agent)
{
	struct rfv_rmpp_transfer *transfer, *next;

	list_splice_init(&agent->rmpp.outgoing, &agent->rmpp.incoming);
	list_for_each_entry_safe(transfer, next, &agent->rmpp.incoming, node)
		rfv_rmpp_close(transfer);
	mutex_destroy(&agent->rmpp.lock);
}

static bool is_with(struct rfv_mad_agent *agent, const struct rfv_rmpp_transfer *transfer,
		    const struct rfv_endpoint *peer)
{
	struct rfv_mad_place a = rfv_mad_port_place(agent->port, &transfer->peer);
	struct rfv_mad_place b = rfv_mad_port_place(agent->port, peer);

	return !memcmp(&a, &b, sizeof(a));
}

/* A host can have any number of QPs, and on InfiniBand can put any GID in a GRH. */
static bool is_with_host(struct rfv_mad_agent *agent, const struct rfv_rmpp_transfer *transfer,
			 const struct rfv_endpoint *peer)
{
	const struct rfv_path *a = &transfer->peer.path, *b = &peer->path;

	return rfv_mad_port_is_ib(agent->port) ? a->dlid == b->dlid :
						 ipv6_addr_equal(&a->dgid, &b->dgid);
}

/* The transfer of a request or of a response, in one of the agent's two lists; or NULL. */
struct rfv_rmpp_transfer *rfv_rmpp_find(struct rfv_mad_agent *agent, struct list_head *list,
					const struct rfv_endpoint *peer, __be64 id, bool response)
{
	struct rfv_rmpp_transfer *transfer;

	lockdep_assert_held(&agent->rmpp.lock);
	list_for_each_entry(transfer, list, node) {
		const struct ib_mad_hdr *hdr = &transfer->headers.mad_hdr;

		if (hdr->tid == id && rfv_mad_is_response(hdr) == response &&
		    is_with(agent, transfer, peer))
			return transfer;
	}
	return NULL;
}

/* A transfer that has ended is kept only to repeat its last ACK, and so gives way. */
static bool make_room(struct rfv_mad_agent *agent, struct list_head *list,
		      const struct rfv_endpoint *peer)
{
	struct rfv_rmpp_transfer *transfer, *ended = NULL;
	unsigned int all = 0, with_host = 0;

	list_for_each_entry_reverse(transfer, list, node) {
		all++;
		if (transfer->message)
			with_host += is_with_host(agent, transfer, peer);
		else
			ended = transfer;
	}
	if (with_host == MAX_WITH_ONE_HOST || (all == MAX_TRANSFERS && !ended))
		return false;
	if (all == MAX_TRANSFERS)
		rfv_rmpp_close(ended);
	return true;
}

/* Returns a new transfer with no data yet, or ERR_PTR() of -ENOBUFS or -ENOMEM. */
struct rfv_rmpp_transfer *rfv_rmpp_open(struct rfv_mad_agent *agent, struct list_head *list,
					const struct rfv_endpoint *peer,
					const struct ib_mad *headers)
{
	struct rfv_rmpp_transfer *transfer;

	lockdep_assert_held(&agent->rmpp.lock);
	if (!make_room(agent, list, peer))
		return ERR_PTR(-ENOBUFS);
	transfer = rfv_zalloc(sizeof(*transfer), GFP_KERNEL);
	if (!transfer)
		return ERR_PTR(-ENOMEM);

	transfer->peer = *peer;
	memcpy(&transfer->headers, headers, rfv_mad_data_offset(headers->mad_hdr.mgmt_class));
	transfer->window.limit = 1;
	list_add_tail(&transfer->node, list);
	return transfer;
}

static bool has_memory(struct rfv_mad_agent *agent, const struct rfv_endpoint *peer, size_t more)
{
	struct list_head *lists[] = { &agent->rmpp.incoming, &agent->rmpp.outgoing };
	size_t all = more, of_host = more;
	struct rfv_rmpp_transfer *transfer;

	for (unsigned int i = 0; i < ARRAY_SIZE(lists); i++) {
		list_for_each_entry(transfer, lists[i], node) {
			all += transfer->size;
			of_host += is_with_host(agent, transfer, peer) ? transfer->size : 0;
		}
	}
	return all <= MAX_MEMORY && of_host <= MAX_MEMORY_OF_ONE_HOST;
}

/* The memory grows with what has come, not with what is promised. It is at least a MAD's. */
static int grow(struct rfv_mad_agent *agent, struct rfv_rmpp_transfer *transfer, size_t needed)
{
	size_t size = clamp(max(needed, 2 * transfer->size), sizeof(struct ib_mad), MAX_MESSAGE);
	struct ib_mad *message;

	if (!has_memory(agent, &transfer->peer, size - transfer->size))
		return -ENOBUFS;
	message = rfv_alloc_array(1, size);
	if (!message)
		return -ENOMEM;

	if (transfer->message)
		memcpy(message, transfer->message, transfer->size);
	else
		*message = transfer->headers;
	kvfree(transfer->message);
	transfer->message = message;
	transfer->size = size;
	return 0;
}

/* Add to a message's data. Returns 0, -ENOBUFS or -ENOMEM. */
int rfv_rmpp_append(struct rfv_mad_agent *agent, struct rfv_rmpp_transfer *transfer,
		    const void *data, u32 length)
{
	size_t end = rfv_mad_data_offset(transfer->headers.mad_hdr.mgmt_class) + transfer->length;
	int err = end + length > transfer->size ? grow(agent, transfer, end + length) : 0;

	lockdep_assert_held(&agent->rmpp.lock);
	if (!err && length) {
		memcpy((void *)transfer->message + end, data, length);
		transfer->length += length;
	}
	return err;
}

/* Take a transfer's message, for kvfree(). */
struct ib_mad *rfv_rmpp_detach(struct rfv_rmpp_transfer *transfer)
{
	struct ib_mad *message = transfer->message;

	transfer->message = NULL;
	transfer->size = 0;
	return message;
}

void rfv_rmpp_set_deadline(struct rfv_mad_agent *agent, struct rfv_rmpp_transfer *transfer,
			   unsigned int delay_ms)
{
	transfer->deadline = jiffies + msecs_to_jiffies(delay_ms);
	rfv_timer_arm(&agent->rmpp.timer, msecs_to_jiffies(delay_ms));
}

/* Whether a transfer's deadline has come. If not, the timer is armed for it. */
bool rfv_rmpp_is_due(struct rfv_mad_agent *agent, const struct rfv_rmpp_transfer *transfer)
{
	long left = transfer->deadline - jiffies;

	if (left > 0)
		rfv_timer_arm(&agent->rmpp.timer, left);
	return left <= 0;
}

void rfv_rmpp_close(struct rfv_rmpp_transfer *transfer)
{
	kvfree(transfer->message);
	list_del(&transfer->node);
	kfree(transfer);
}
