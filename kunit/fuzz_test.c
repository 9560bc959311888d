// SPDX-License-Identifier: GPL-2.0-only
/*
 * Fuzzes the parsers of transport headers, MADs and CM messages.
 *
 * Each round lets a conversation run for so many packets and then cuts the cable,
 * which leaves both ends in some state of the handshake or of a message. Mutants
 * of recorded traffic are then aimed at their QPs and records. A management
 * transaction crosses between the waves, and mutants go ahead of its packets.
 */
#include <linux/module.h>
#include <linux/prandom.h>
#include <net/inet_ecn.h>
#include <rdma/ib_cm.h>
#include <rdma/ib_pack.h>
#include <rdma/ib_pma.h>
#include <refverbs/link.h>
#include <refverbs/mad.h>

#include "../drivers/cm/inspect.h"
#include "fixtures/mock.h"
#include "fixtures/session.h"

#define SAMPLE_MAX	400
#define WAVES		4
#define CM_KINDS	8
#define OPCODE_CNP	0x81
#define NAK_SEQUENCE	0x60
#define OVERTIME	25000	/* further mutants, while something is unreached */

/* Offsets in a packet; those of a MAD follow the BTH and the DETH. */
#define AT_QPN		5
#define AT_PSN		9
#define AT_MAD		20
#define AT_CLASS	(AT_MAD + 1)
#define AT_ATTRIBUTE	(AT_MAD + 16)
#define AT_SENDER_ID	(AT_MAD + 24)
#define AT_RECEIVER_ID	(AT_MAD + 28)
#define AT_REJ_REASON	(AT_MAD + 34)

static unsigned int seed = 1;
module_param(seed, uint, 0);
MODULE_PARM_DESC(seed, "Seeds every mutation");

static unsigned int packets = 5000;
module_param(packets, uint, 0);
MODULE_PARM_DESC(packets, "How many mutants to send, at least");

static unsigned int burst = 12;
module_param(burst, uint, 0);
MODULE_PARM_DESC(burst, "How many mutants each end gets in a wave");

/* The counters of the checks that a run must reach. */
static const char *const drops[] = { "drop_length", "drop_opcode", "drop_no_qp", "drop_pkey",
				     "drop_sequence", "drop_duplicate", "drop_key",
				     "drop_response", "kept", "gaps", "cnps_sent",
				     "cnps_received" };

/* A packet, less its ICRC. */
struct sample {
	unsigned int length;
	u8 bytes[SAMPLE_MAX];
};

/* What one end has sent. */
struct tap {
	struct rfv_filter filter;
	struct fuzzer *fuzzer;
	struct rfv_device *device;
	struct rfv_adapter *adapter;
	struct rfv_path path;
	u32 psn;			/* of its next request, as the other end sees it */
	u32 comm_id;
};

struct fuzzer {
	spinlock_t lock;		/* the taps and all below */
	struct tap taps[2];
	struct rnd_state random;
	struct sample transport[IB_OPCODE_RC_SEND_ONLY_WITH_INVALIDATE + 1];
	struct sample cm[CM_KINDS];
	struct sample mutant;
	unsigned int allowance;		/* packets that may still cross */
	unsigned int mutants;
	bool cut;
	struct session session;
	struct rfv_mad_agent *asker;
	struct rfv_mad_transaction transaction;
	struct completion answered;
};

static u32 roll(struct fuzzer *fuzzer, u32 sides)
{
	lockdep_assert_held(&fuzzer->lock);
	return prandom_u32_state(&fuzzer->random) % sides;
}

static void mutate_once(struct fuzzer *fuzzer, struct sample *sample)
{
	static const u8 edges[] = { 0, 1, 2, 0x7f, 0x80, 0xfe, 0xff };
	bool is_mad = sample->bytes[0] == IB_OPCODE_UD_SEND_ONLY;
	u32 at = roll(fuzzer, is_mad && roll(fuzzer, 2) ? 200 : 48);
	u32 length;

	switch (roll(fuzzer, 8)) {
	case 0:
		sample->bytes[0] = roll(fuzzer,
					roll(fuzzer, 4) ? ARRAY_SIZE(fuzzer->transport) : 256);
		break;
	case 1:
		length = roll(fuzzer, 2) ? sample->length + roll(fuzzer, 9) - 4 :
			 roll(fuzzer, SAMPLE_MAX);
		sample->length = min(length, SAMPLE_MAX);
		break;
	case 2:
	case 3:
		memset(sample->bytes + round_down(at, 4), edges[roll(fuzzer, ARRAY_SIZE(edges))],
		       1 << roll(fuzzer, 4));
		break;
	case 4:
		sample->bytes[at] += roll(fuzzer, 9) - 4;
		break;
	case 5:
		sample->bytes[at] = roll(fuzzer, 256);
		break;
	default:
		sample->bytes[at] ^= BIT(roll(fuzzer, 8));
	}
}

/* The link gives it a good ICRC. */
static struct sk_buff *packet_of(const struct sample *sample)
{
	struct sk_buff *skb = alloc_skb(sample->length + RFV_ICRC_SIZE, GFP_ATOMIC | __GFP_NOWARN);

	if (skb) {
		skb_put_data(skb, sample->bytes, sample->length);
		skb_put_zero(skb, RFV_ICRC_SIZE);
	}
	return skb;
}

/* Damage the fuzzer's mutant, and make a packet of it. */
static struct sk_buff *mutate(struct fuzzer *fuzzer)
{
	struct sk_buff *skb;

	do
		mutate_once(fuzzer, &fuzzer->mutant);
	while (!roll(fuzzer, 3));

	skb = packet_of(&fuzzer->mutant);
	if (skb)
		fuzzer->mutants++;
	return skb;
}

static bool is_response(u8 opcode)
{
	return opcode >= IB_OPCODE_RC_RDMA_READ_RESPONSE_FIRST &&
	       opcode <= IB_OPCODE_RC_ATOMIC_ACKNOWLEDGE;
}

/* Learn from one packet, and say whether it crosses. */
static bool tap_packet(struct tap *tap, const struct sample *sample)
{
	struct fuzzer *fuzzer = tap->fuzzer;
	u8 opcode = sample->bytes[0];
	bool crosses = fuzzer->allowance;

	if (opcode < ARRAY_SIZE(fuzzer->transport)) {
		fuzzer->transport[opcode] = *sample;
		if (crosses && !is_response(opcode))
			tap->psn = get_unaligned_be24(sample->bytes + AT_PSN) + 1;
	} else {
		fuzzer->cm[get_unaligned_be16(sample->bytes + AT_ATTRIBUTE) % CM_KINDS] = *sample;
		if (!fuzzer->cut)
			tap->comm_id = get_unaligned_be32(sample->bytes + AT_SENDER_ID);
	}

	if (crosses) {
		fuzzer->allowance--;
	} else {
		WRITE_ONCE(fuzzer->cut, true);
		wake_up(&fuzzer->session.wait);
	}
	return crosses;
}

static void tap_apply(struct rfv_filter *filter, struct rfv_adapter *adapter,
		      const struct rfv_path *path, u32 qpn, struct sk_buff_head *chunk)
{
	struct tap *tap = container_of(filter, struct tap, filter);
	struct fuzzer *fuzzer = tap->fuzzer;
	struct sample *sample = &fuzzer->mutant;
	struct sk_buff *skb, *next;

	guard(spinlock)(&fuzzer->lock);
	if (!tap->adapter) {
		tap->adapter = adapter;
		tap->path = *path;
	}
	skb_queue_walk_safe(chunk, skb, next) {
		sample->length = min(skb->len - RFV_ICRC_SIZE, SAMPLE_MAX);
		skb_copy_bits(skb, 0, sample->bytes, sample->length);

		if (sample->bytes[0] == IB_OPCODE_UD_SEND_ONLY &&
		    sample->bytes[AT_CLASS] != IB_MGMT_CLASS_CM) {
			struct sk_buff *mutant = fuzzer->cut ? mutate(fuzzer) : NULL;

			if (mutant)
				__skb_queue_before(chunk, skb, mutant);
		} else if (!tap_packet(tap, sample)) {
			__skb_unlink(skb, chunk);
			consume_skb(skb);
		}
	}
}

static void tap_detach(struct rfv_filter *filter)
{
}

static void take_sample(struct fuzzer *fuzzer, const struct sample *samples, unsigned int count)
{
	do
		fuzzer->mutant = samples[roll(fuzzer, count)];
	while (!fuzzer->mutant.length);
}

static void address(struct sample *message, const struct tap *from, const struct rfv_cm_view *view)
{
	put_unaligned_be32(from->comm_id, message->bytes + AT_SENDER_ID);
	put_unaligned_be32(view->local_id, message->bytes + AT_RECEIVER_ID);
}

/* Take a recorded CM message, of any kind, and address it to one of the target's records. */
static void aim_at_record(struct fuzzer *fuzzer, struct tap *from, const struct rfv_cm_view *view)
{
	static const u16 reasons[] = { IB_CM_REJ_STALE_CONN, IB_CM_REJ_PORT_CM_REDIRECT,
				       IB_CM_REJ_PORT_REDIRECT, IB_CM_REJ_INVALID_MTU,
				       IB_CM_REJ_TIMEOUT, IB_CM_REJ_CONSUMER_DEFINED };
	struct sample *mutant = &fuzzer->mutant;

	take_sample(fuzzer, fuzzer->cm, CM_KINDS);

	if (!roll(fuzzer, 8))
		put_unaligned_be16(be16_to_cpu(CM_REQ_ATTR_ID) + roll(fuzzer, CM_KINDS),
				   mutant->bytes + AT_ATTRIBUTE);
	if (get_unaligned_be16(mutant->bytes + AT_ATTRIBUTE) == be16_to_cpu(CM_REJ_ATTR_ID))
		put_unaligned_be16(reasons[roll(fuzzer, ARRAY_SIZE(reasons))],
				   mutant->bytes + AT_REJ_REASON);
	address(mutant, from, view);
}

/* Take a recorded transport packet, and give it a number that the target's QP expects. */
static void aim_at_qp(struct fuzzer *fuzzer, unsigned int target)
{
	struct sample *mutant = &fuzzer->mutant;
	u32 psn;

	take_sample(fuzzer, fuzzer->transport, ARRAY_SIZE(fuzzer->transport));
	if (!roll(fuzzer, 16)) {
		mutant->bytes[0] = OPCODE_CNP;
		mutant->length = RFV_BTH_SIZE + 16;
	} else if (!roll(fuzzer, 4)) {
		/* Few find a packet unanswered, and its QP alive. */
		mutant->bytes[0] = IB_OPCODE_RC_ACKNOWLEDGE;
		mutant->bytes[RFV_BTH_SIZE] = NAK_SEQUENCE;
		mutant->length = RFV_BTH_SIZE + 4;
	}
	psn = fuzzer->taps[is_response(mutant->bytes[0]) ? target : !target].psn;
	put_unaligned_be24(psn + (roll(fuzzer, 2) ? 0 : roll(fuzzer, 12) - 8),
			   mutant->bytes + AT_PSN);
	put_unaligned_be24(READ_ONCE(fuzzer->session.qpn[target]), mutant->bytes + AT_QPN);
}

/* Time-wait records soon outnumber the rest, so prefer one that is in the earliest state. */
static struct rfv_cm_view choose_record(struct rfv_device *device, unsigned int turn)
{
	static struct rfv_cm_view views[256];
	unsigned int i, count = min(rfv_cm_inspect(device, views, ARRAY_SIZE(views)), 256U);
	struct rfv_cm_view chosen = count ? views[turn % count] : (struct rfv_cm_view){};

	for (i = 0; i < count && turn % WAVES != WAVES - 1; i++)
		if (views[i].state < chosen.state)
			chosen = views[i];
	return chosen;
}

/* At the target's record, or without one at its QP. */
static void send_burst(struct fuzzer *fuzzer, unsigned int target, const struct rfv_cm_view *view)
{
	struct tap *from = &fuzzer->taps[!target];
	struct rfv_path path = from->path;
	struct sk_buff *skb;
	int i;

	for (i = 0; i < burst; i++) {
		spin_lock_bh(&fuzzer->lock);
		if (view)
			aim_at_record(fuzzer, from, view);
		else
			aim_at_qp(fuzzer, target);
		skb = mutate(fuzzer);
		path.traffic_class = roll(fuzzer, 8) ? 0 : INET_ECN_CE;
		spin_unlock(&fuzzer->lock);
		if (skb)
			rfv_adapter_send(from->adapter, &path, 1, skb);
		local_bh_enable();
	}
}

static void send_wave(struct fuzzer *fuzzer, unsigned int target, unsigned int turn, bool at_cm)
{
	struct rfv_cm_view view = choose_record(fuzzer->taps[target].device, turn);

	send_burst(fuzzer, target, at_cm ? &view : NULL);
}

/* Send the caller an undamaged REP, or a REJ that makes it try again. Softirqs are off. */
static void answer_caller(struct fuzzer *fuzzer, const struct rfv_cm_view *view, __be16 attribute)
{
	struct sample *message = &fuzzer->mutant;
	struct tap *from = &fuzzer->taps[1];
	struct sk_buff *skb;

	spin_lock(&fuzzer->lock);
	*message = fuzzer->cm[be16_to_cpu(attribute) % CM_KINDS];
	if (attribute == CM_REJ_ATTR_ID)
		put_unaligned_be16(IB_CM_REJ_STALE_CONN, message->bytes + AT_REJ_REASON);
	address(message, from, view);
	skb = packet_of(message);
	spin_unlock(&fuzzer->lock);
	if (skb)
		rfv_adapter_send(from->adapter, &from->path, 1, skb);
}

static void serve(struct rfv_mad_agent *agent, const struct ib_mad *request,
		  const struct rfv_endpoint *from)
{
	struct ib_mad response = *request;

	/* Every other request to QP 1 is sent on to the agent that has its own QP. */
	if (rfv_context(agent) && be64_to_cpu(request->mad_hdr.tid) & 1) {
		rfv_mad_redirect(agent, request, from, &(struct rfv_redirect_target){
			.gid = from->path.sgid,
			.qpn = rfv_mad_agent_qpn(rfv_context(agent)),
			.pkey = RFV_DEFAULT_PKEY,
			.qkey = IB_QP1_QKEY,
		});
		return;
	}
	response.mad_hdr.method = IB_MGMT_METHOD_GET_RESP;
	rfv_mad_send(agent, from, &response);
}

static void transaction_done(struct rfv_mad_transaction *transaction, int status,
			     const struct ib_mad *response)
{
	complete(&container_of(transaction, struct fuzzer, transaction)->answered);
}

/* Its packets queue behind the last wave's, so this also paces the waves. */
static void transact(struct kunit *test, struct fuzzer *fuzzer)
{
	struct rfv_mad_transaction *transaction = &fuzzer->transaction;

	memset(transaction, 0, sizeof(*transaction));
	transaction->to = (struct rfv_endpoint){ fuzzer->taps[0].path, 1, IB_QP1_QKEY };
	transaction->mad.mad_hdr = (struct ib_mad_hdr){
		.base_version = IB_MGMT_BASE_VERSION,
		.mgmt_class = IB_MGMT_CLASS_PERF_MGMT,
		.class_version = 1,
		.method = IB_MGMT_METHOD_GET,
		.attr_id = IB_PMA_PORT_COUNTERS,
	};
	transaction->timeout_ms = 20;
	transaction->done = transaction_done;
	KUNIT_ASSERT_EQ(test, rfv_mad_transact(fuzzer->asker, transaction), 0);
	RFV_ASSERT_COMPLETES(test, &fuzzer->answered);
}

/* Return how many packets the conversation had before it ended, or was cut. */
static unsigned int converse(struct fuzzer *fuzzer, enum session_answer answer,
			     unsigned int allowance)
{
	struct session *session = &fuzzer->session;

	spin_lock_bh(&fuzzer->lock);
	session_init(session, session->test, session->pair, session->client, answer);
	fuzzer->allowance = allowance;
	fuzzer->cut = false;
	spin_unlock_bh(&fuzzer->lock);

	KUNIT_ASSERT_EQ(session->test, rfv_session_start(session), 0);
	wait_event_timeout(session->wait, READ_ONCE(fuzzer->cut) ||
			   atomic_read(&session->closed[0]) ||
			   (answer == SESSION_KEEP && atomic_read(&session->requests)),
			   SESSION_PATIENCE);

	guard(spinlock_bh)(&fuzzer->lock);
	allowance -= fuzzer->allowance;
	fuzzer->allowance = 0;
	WRITE_ONCE(fuzzer->cut, true);
	return allowance;
}

/* A caller leaves REP_RCVD and RESOLVING by itself, so no cut can hold it there. */
static void chase_brief_state(struct fuzzer *fuzzer, enum rfv_cm_state state)
{
	int seen = rfv_cm_inspect_visits(RFV_CM_REQ_SENT, RFV_CM_ON_REJ_AGAIN);
	struct rfv_cm_view view;

	converse(fuzzer, SESSION_ACCEPT, 1);
	view = choose_record(fuzzer->taps[0].device, 0);

	local_bh_disable();
	if (state == RFV_CM_REP_RCVD) {
		answer_caller(fuzzer, &view, CM_REP_ATTR_ID);
		send_burst(fuzzer, 0, &view);
	} else {
		answer_caller(fuzzer, &view, CM_REJ_ATTR_ID);
	}
	local_bh_enable();

	/* The next attempt has another ID. */
	if (state == RFV_CM_RESOLVING &&
	    rfv_cm_inspect_await(RFV_CM_REQ_SENT, RFV_CM_ON_REJ_AGAIN, seen, HZ))
		send_wave(fuzzer, 0, 0, true);
	transact(fuzzer->session.test, fuzzer);
	rfv_session_end(&fuzzer->session);
}

static void fuzzer_detach(void *data)
{
	struct fuzzer *fuzzer = data;

	rfv_adapter_set_filter(fuzzer->taps[0].device, NULL);
	rfv_adapter_set_filter(fuzzer->taps[1].device, NULL);
}

static struct fuzzer *fuzzer_create(struct kunit *test)
{
	struct rfv_mad_agent_attr attr = { IB_MGMT_CLASS_PERF_MGMT, 1 };
	struct fuzzer *fuzzer = rfv_test_alloc(test, sizeof(*fuzzer));
	struct rfv_owner owner = { rfv_test_client(test) };
	struct tap *taps = fuzzer->taps;
	int i;

	spin_lock_init(&fuzzer->lock);
	prandom_seed_state(&fuzzer->random, seed);
	init_completion(&fuzzer->answered);
	session_init(&fuzzer->session, test, rfv_kunit_pair(test, 256), owner.client, 0);
	for (i = 0; i < 2; i++) {
		taps[i] = (struct tap){ { tap_apply, tap_detach }, fuzzer };
		taps[i].device = rfv_kunit_pair_device(test, fuzzer->session.pair, i);
		KUNIT_ASSERT_EQ(test, rfv_adapter_set_filter(taps[i].device, &taps[i].filter), 0);
	}
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, fuzzer_detach, fuzzer), 0);

	fuzzer->asker = rfv_test_keep(test, rfv_mad_agent_create(&owner, taps[0].device, &attr));
	attr.receive = serve;
	attr.own_qp = true;
	owner.context = rfv_test_keep(test, rfv_mad_agent_create(&owner, taps[1].device, &attr));
	attr.own_qp = false;
	rfv_test_keep(test, rfv_mad_agent_create(&owner, taps[1].device, &attr));
	return fuzzer;
}

static int messages_in(enum rfv_cm_state state)
{
	enum rfv_cm_event event;
	int count = 0;

	for (event = RFV_CM_ON_REQ; event < RFV_CM_NR_EVENTS; event++)
		count += max(rfv_cm_inspect_visits(state, event), 0);
	return count;
}

static long drops_for(struct fuzzer *fuzzer, const char *reason)
{
	const char *caller = rfv_device_attr_of(fuzzer->taps[0].device)->name;
	const char *callee = rfv_device_attr_of(fuzzer->taps[1].device)->name;

	return rfv_counter_read(caller, "soft", reason) + rfv_counter_read(callee, "soft", reason);
}

/* Return a check or a CM state that no mutant has reached yet, or NULL. */
static const char *unreached(struct fuzzer *fuzzer, const int *before)
{
	int i;

	for (i = 0; i < ARRAY_SIZE(drops); i++)
		if (drops_for(fuzzer, drops[i]) <= 0)
			return drops[i];

	/* Two states last only a moment; the long form checks that its runs caught them. */
	for (i = 0; i < RFV_CM_NR_STATES; i++)
		if (i != RFV_CM_RESOLVING && i != RFV_CM_REP_RCVD && messages_in(i) == before[i])
			return "a CM state";
	return NULL;
}

/* Timing decides what a mutant hits, so the same seed may need more of them to reach all. */
static bool needs_more(struct fuzzer *fuzzer, const int *before)
{
	unsigned int mutants = READ_ONCE(fuzzer->mutants);

	return mutants < packets || (mutants < packets + OVERTIME && unreached(fuzzer, before));
}

static void expect_depth(struct kunit *test, struct fuzzer *fuzzer, const int *before)
{
	const char *missed = unreached(fuzzer, before);
	int i;

	for (i = 0; i < ARRAY_SIZE(drops); i++)
		kunit_info(test, "%s %ld\n", drops[i], drops_for(fuzzer, drops[i]));
	for (i = 0; i < RFV_CM_NR_STATES; i++)
		kunit_info(test, "%d messages in CM state %d\n", messages_in(i) - before[i], i);
	if (missed)
		KUNIT_FAIL(test, "no mutant reached %s", missed);
}

static void mutants_do_no_harm_in_any_state(struct kunit *test)
{
	struct fuzzer *fuzzer = fuzzer_create(test);
	unsigned int round, wave, length;
	int before[RFV_CM_NR_STATES];

	kunit_info(test, "seed %u\n", seed);
	converse(fuzzer, SESSION_REJECT, UINT_MAX);
	rfv_session_end(&fuzzer->session);
	length = converse(fuzzer, SESSION_ACCEPT, UINT_MAX);
	rfv_session_end(&fuzzer->session);
	KUNIT_ASSERT_TRUE(test, fuzzer->session.verified);
	for (round = 0; round < RFV_CM_NR_STATES; round++)
		before[round] = messages_in(round);

	for (round = 0; needs_more(fuzzer, before); round++) {
		/* Three rounds in four walk through the whole conversation, a packet at a time. */
		if (round % 4)
			converse(fuzzer, SESSION_ACCEPT, (round - round / 4 - 1) % (length + 1));
		else
			converse(fuzzer, round / 4 % 4, round / 16 % 8);
		for (wave = 0; wave < WAVES; wave++) {
			send_wave(fuzzer, 0, wave + WAVES * round, (wave + round / 2) % 2);
			send_wave(fuzzer, 1, wave + WAVES * round, (wave + round / 2) % 2);
			transact(test, fuzzer);
		}
		rfv_session_end(&fuzzer->session);
		if (round % 8 == 7)
			chase_brief_state(fuzzer, round & 8 ? RFV_CM_RESOLVING : RFV_CM_REP_RCVD);
	}
	kunit_info(test, "mutants %u rounds %u\n", READ_ONCE(fuzzer->mutants), round);
	expect_depth(test, fuzzer, before);

	converse(fuzzer, SESSION_ACCEPT, UINT_MAX);
	rfv_session_end(&fuzzer->session);
	KUNIT_EXPECT_TRUE_MSG(test, fuzzer->session.verified, "seed %u", seed);
}

static struct kunit_case fuzz_cases[] = {
	KUNIT_CASE_SLOW(mutants_do_no_harm_in_any_state),
	{}
};

static struct kunit_suite fuzz_suite = {
	.name = "rfv_fuzz",
	.test_cases = fuzz_cases,
};

kunit_test_suite(fuzz_suite);

MODULE_DESCRIPTION("Refverbs: a seeded fuzzer of the stack's parsers");
MODULE_LICENSE("GPL");
