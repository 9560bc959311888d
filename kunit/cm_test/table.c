// SPDX-License-Identifier: GPL-2.0-only
/*
 * Every cell of the protocol's table. A case brings a connection to the state with
 * real messages, causes the event, and checks that this very cell was used. What it
 * expects is what a peer and a ULP would see once all has settled.
 */
#include "fixture.h"

#define ULP_REASON	(-EIO)
#define ASKS_SA		1	/* in place of a message */

struct cell {
	const char *name;
	enum rfv_cm_state state;
	enum rfv_cm_event event;
	enum rfv_cm_state after;
	int sends;
	enum reason reason;		/* of the REJ that it sends */
	int closes;			/* the ULP's object, with this reason */
	const char *counts;
};

#define CELL(s, e, a, ...) \
	{ #s " + " #e, RFV_CM_##s, RFV_CM_ON_##e, RFV_CM_##a, __VA_ARGS__ }
#define DROPS(s, e, why) \
	{ #s " + " #e, RFV_CM_##s, RFV_CM_ON_##e, RFV_CM_##s, .counts = "drop_" why }

static const struct cell cells[] = {
	CELL(IDLE, CONNECT, RESOLVING, .sends = ASKS_SA),
	CELL(IDLE, REQ, REQ_RCVD, .counts = "requests"),
	CELL(IDLE, REP, IDLE, .sends = REJ, .reason = REJ_BAD_ID, .counts = "drop_unknown"),
	CELL(IDLE, DREQ, IDLE, .sends = DREP),
	DROPS(IDLE, MRA, "unknown"),
	DROPS(IDLE, REJ, "unknown"),
	DROPS(IDLE, RTU, "unknown"),
	DROPS(IDLE, DREP, "unknown"),

	CELL(RESOLVING, PATH, REQ_SENT, .sends = REQ),
	CELL(RESOLVING, TIMER, REQ_SENT, .sends = REQ),
	CELL(RESOLVING, NO_PATH, IDLE, .closes = -EHOSTUNREACH),
	CELL(RESOLVING, CLOSE, IDLE, .closes = ULP_REASON),
	CELL(RESOLVING, REROUTE, RESOLVING, .sends = ASKS_SA),
	DROPS(RESOLVING, MRA, "unexpected"),
	DROPS(RESOLVING, REJ, "unexpected"),
	DROPS(RESOLVING, REP, "unexpected"),
	DROPS(RESOLVING, DREQ, "unexpected"),
	DROPS(RESOLVING, DREP, "unexpected"),

	CELL(REQ_SENT, REP, ESTABLISHED, .sends = RTU, .counts = "established"),
	CELL(REQ_SENT, REP_STALE, REJ_SENT, .sends = REJ, .reason = REJ_STALE, .closes = -ESTALE),
	CELL(REQ_SENT, REJ, TIMEWAIT, .closes = -ECONNREFUSED),
	CELL(REQ_SENT, REJ_AGAIN, REQ_SENT, .sends = REQ),
	CELL(REQ_SENT, REDIRECT, RESOLVING, .sends = ASKS_SA, .counts = "redirects"),
	CELL(REQ_SENT, MRA, REQ_SENT),
	CELL(REQ_SENT, DREQ, TIMEWAIT, .sends = DREP, .closes = -ECONNRESET),
	CELL(REQ_SENT, TIMER, REQ_SENT, .sends = REQ, .counts = "retries"),
	CELL(REQ_SENT, CLOSE, REJ_SENT, .sends = REJ, .reason = REJ_TIMEOUT, .closes = ULP_REASON),
	CELL(REQ_SENT, REROUTE, REQ_SENT, .sends = ASKS_SA),
	CELL(REQ_SENT, PATH, REQ_SENT),
	CELL(REQ_SENT, NO_PATH, REJ_SENT, .sends = REJ, .reason = REJ_TIMEOUT,
	     .closes = -ENETRESET),
	DROPS(REQ_SENT, DREP, "unexpected"),

	CELL(REP_RCVD, READY, ESTABLISHED, .sends = RTU, .counts = "established"),
	CELL(REP_RCVD, REP, REP_RCVD, .sends = MRA, .counts = "drop_duplicate"),
	CELL(REP_RCVD, REJ, TIMEWAIT, .closes = -ECONNREFUSED),
	CELL(REP_RCVD, DREQ, TIMEWAIT, .sends = DREP, .closes = -ECONNRESET),
	CELL(REP_RCVD, CLOSE, REJ_SENT, .sends = REJ, .reason = REJ_BY_ULP, .closes = ULP_REASON),
	CELL(REP_RCVD, STALE, REJ_SENT, .sends = REJ, .reason = REJ_BY_ULP, .closes = -ESTALE),
	CELL(REP_RCVD, REROUTE, REP_RCVD, .sends = ASKS_SA),
	CELL(REP_RCVD, PATH, REP_RCVD),
	CELL(REP_RCVD, NO_PATH, REJ_SENT, .sends = REJ, .reason = REJ_BY_ULP, .closes = -ENETRESET),
	DROPS(REP_RCVD, MRA, "unexpected"),
	DROPS(REP_RCVD, DREP, "unexpected"),

	CELL(REQ_RCVD, READY, REP_SENT, .sends = REP),
	CELL(REQ_RCVD, REQ, REQ_RCVD, .sends = MRA, .counts = "drop_duplicate"),
	CELL(REQ_RCVD, REJ, TIMEWAIT, .closes = -ECONNRESET),
	CELL(REQ_RCVD, CLOSE, REJ_SENT, .sends = REJ, .reason = REJ_BY_ULP, .closes = ULP_REASON),
	CELL(REQ_RCVD, TIMER, REJ_SENT, .sends = REJ, .reason = REJ_BY_ULP, .closes = -ETIMEDOUT),
	CELL(REQ_RCVD, STALE, REJ_SENT, .sends = REJ, .reason = REJ_BY_ULP, .closes = -ESTALE),
	CELL(REQ_RCVD, REROUTE, REQ_RCVD, .sends = ASKS_SA),
	CELL(REQ_RCVD, PATH, REQ_RCVD),
	CELL(REQ_RCVD, NO_PATH, REJ_SENT, .sends = REJ, .reason = REJ_BY_ULP, .closes = -ENETRESET),
	DROPS(REQ_RCVD, MRA, "unexpected"),
	DROPS(REQ_RCVD, RTU, "unexpected"),
	DROPS(REQ_RCVD, DREQ, "unexpected"),
	DROPS(REQ_RCVD, DREP, "unexpected"),

	CELL(REP_SENT, RTU, ESTABLISHED, .counts = "established"),
	CELL(REP_SENT, DATA, ESTABLISHED, .counts = "established"),
	CELL(REP_SENT, REQ, REP_SENT, .sends = REP, .counts = "drop_duplicate"),
	CELL(REP_SENT, MRA, REP_SENT),
	CELL(REP_SENT, REJ, TIMEWAIT, .closes = -ECONNREFUSED),
	CELL(REP_SENT, DREQ, TIMEWAIT, .sends = DREP, .closes = -ECONNRESET),
	CELL(REP_SENT, TIMER, REP_SENT, .sends = REP, .counts = "retries"),
	CELL(REP_SENT, CLOSE, DREQ_SENT, .sends = DREQ, .closes = ULP_REASON),
	CELL(REP_SENT, STALE, DREQ_SENT, .sends = DREQ, .closes = -ESTALE),
	CELL(REP_SENT, REROUTE, REP_SENT, .sends = ASKS_SA),
	CELL(REP_SENT, PATH, REP_SENT),
	CELL(REP_SENT, NO_PATH, DREQ_SENT, .sends = DREQ, .closes = -ENETRESET),
	DROPS(REP_SENT, DREP, "unexpected"),

	CELL(ESTABLISHED, DREQ, TIMEWAIT, .sends = DREP, .closes = -ECONNRESET),
	CELL(ESTABLISHED, REJ, TIMEWAIT, .closes = -ECONNRESET),
	CELL(ESTABLISHED, REP, ESTABLISHED, .sends = RTU, .counts = "drop_duplicate"),
	CELL(ESTABLISHED, DATA, ESTABLISHED),
	CELL(ESTABLISHED, CLOSE, DREQ_SENT, .sends = DREQ, .closes = ULP_REASON),
	CELL(ESTABLISHED, STALE, DREQ_SENT, .sends = DREQ, .closes = -ESTALE, .counts = "stale"),
	CELL(ESTABLISHED, REROUTE, ESTABLISHED, .sends = ASKS_SA),
	CELL(ESTABLISHED, PATH, ESTABLISHED),
	CELL(ESTABLISHED, NO_PATH, DREQ_SENT, .sends = DREQ, .closes = -ENETRESET),
	DROPS(ESTABLISHED, REQ, "duplicate"),
	DROPS(ESTABLISHED, RTU, "duplicate"),
	DROPS(ESTABLISHED, MRA, "unexpected"),
	DROPS(ESTABLISHED, DREP, "unexpected"),

	CELL(DREQ_SENT, DREP, TIMEWAIT),
	CELL(DREQ_SENT, REJ, TIMEWAIT),
	CELL(DREQ_SENT, DREQ, TIMEWAIT, .sends = DREP),
	CELL(DREQ_SENT, REQ, DREQ_SENT, .sends = REJ, .reason = REJ_STALE),
	CELL(DREQ_SENT, TIMER, DREQ_SENT, .sends = DREQ, .counts = "retries"),
	CELL(DREQ_SENT, GIVE_UP, IDLE),
	DROPS(DREQ_SENT, REP, "duplicate"),
	DROPS(DREQ_SENT, MRA, "unexpected"),
	DROPS(DREQ_SENT, RTU, "unexpected"),

	CELL(REJ_SENT, REQ, REJ_SENT, .sends = REJ, .reason = REJ_BY_ULP),
	CELL(REJ_SENT, REP, REJ_SENT, .sends = REJ, .reason = REJ_TIMEOUT),
	CELL(REJ_SENT, DREQ, REJ_SENT, .sends = DREP),
	CELL(REJ_SENT, TIMER, IDLE),
	CELL(REJ_SENT, GIVE_UP, IDLE),
	DROPS(REJ_SENT, MRA, "unexpected"),
	DROPS(REJ_SENT, REJ, "unexpected"),
	DROPS(REJ_SENT, RTU, "unexpected"),
	DROPS(REJ_SENT, DREP, "unexpected"),

	CELL(TIMEWAIT, REQ, TIMEWAIT, .sends = REJ, .reason = REJ_STALE),
	CELL(TIMEWAIT, REP, TIMEWAIT, .sends = REJ, .reason = REJ_BAD_ID),
	CELL(TIMEWAIT, DREQ, TIMEWAIT, .sends = DREP),
	CELL(TIMEWAIT, TIMER, IDLE),
	CELL(TIMEWAIT, GIVE_UP, IDLE),
	DROPS(TIMEWAIT, REJ, "duplicate"),
	DROPS(TIMEWAIT, DREP, "duplicate"),
	DROPS(TIMEWAIT, MRA, "unexpected"),
	DROPS(TIMEWAIT, RTU, "unexpected"),
};

KUNIT_ARRAY_PARAM_DESC(cell, cells, name);

struct scene {
	struct fixture *fixture;
	const struct cell *cell;
	struct side *side;
	struct rfv_request *request;
	u32 rival_id;			/* of a second connection that the event needs */
};

static struct rfv_object *scene_object(const struct scene *scene)
{
	return scene->side ? rfv_as_object(scene->side->conn) : rfv_as_object(scene->request);
}

/* Only the side that connected can get a REP; let the other have the rest. */
static void establish(struct scene *scene)
{
	bool connects = scene->cell->event == RFV_CM_ON_REP;

	scene->side = connects ? scene_connected(scene->fixture) : scene_accepted(scene->fixture);
}

static void reach_rej_sent(struct scene *scene)
{
	struct fixture *fixture = scene->fixture;

	if (scene->cell->event == RFV_CM_ON_REP)
		scene->side = scene_req_sent(fixture);
	else
		scene->request = scene_req_received(fixture);
	rfv_close(scene_object(scene), 0);
	fixture->our_id = get_unaligned_be32(peer_expect(fixture, REJ) + AT_SENDER);
}

static void reach_state(struct scene *scene)
{
	struct fixture *fixture = scene->fixture;

	switch (scene->cell->state) {
	case RFV_CM_RESOLVING:
		/* By a redirect, so that there is a peer whose messages count. */
		scene->side = scene_req_sent(fixture);
		if (scene->cell->event == RFV_CM_ON_TIMER)
			break;
		WRITE_ONCE(fixture->sa_holds, true);
		peer_redirect(fixture, REJ_MOVE_CM, OTHER_GID);
		sa_await(fixture, 2);
		fixture->our_id = fixture_record(fixture, 0).local_id;
		break;
	case RFV_CM_REQ_SENT:
		if (scene->cell->event == RFV_CM_ON_REP_STALE) {
			scene_connected(fixture);
			scene->rival_id = fixture->our_id;
			fixture->peer_id++;
		}
		scene->side = scene_req_sent(fixture);
		break;
	case RFV_CM_REP_RCVD:
		scene->side = scene_req_sent(fixture);
		fixture_pause_in(fixture, RFV_MOCK_QP_CONNECT);
		peer_send(fixture, REP);
		fixture_await_pause(fixture);
		break;
	case RFV_CM_REQ_RCVD:
		scene->request = scene_req_received(fixture);
		fixture->our_id = fixture_record(fixture, 0).local_id;
		break;
	case RFV_CM_REP_SENT:
		scene->side = scene_rep_sent(fixture);
		break;
	case RFV_CM_ESTABLISHED:
		establish(scene);
		break;
	case RFV_CM_DREQ_SENT:
		establish(scene);
		rfv_close(scene->side->conn, 0);
		peer_expect(fixture, DREQ);
		break;
	case RFV_CM_REJ_SENT:
		reach_rej_sent(scene);
		break;
	case RFV_CM_TIMEWAIT:
		establish(scene);
		peer_send(fixture, DREQ);
		peer_expect(fixture, DREP);
		break;
	default:
		fixture_listen(fixture);
		fixture->our_id = 0x1234;
	}
	peer_expect_silence(fixture);
	WRITE_ONCE(fixture->sa_holds, true);
}

static void fire(struct fixture *fixture)
{
	KUNIT_ASSERT_TRUE(fixture->test,
			  rfv_cm_inspect_fire(fixture->mock->device, fixture->our_id));
}

static void cause_give_up(struct scene *scene)
{
	struct fixture *fixture = scene->fixture;
	u32 id = fixture->our_id;
	int i;

	if (scene->cell->state == RFV_CM_DREQ_SENT) {
		for (i = 0; i < 7; i++) {
			fire(fixture);
			peer_expect(fixture, DREQ);
		}
		fire(fixture);
		return;
	}
	/* Another ended connection needs the room. */
	fixture->limits->max_timewait = 1;
	peer_next_connection(fixture);
	rfv_close(scene_req_received(fixture), 0);
	peer_expect(fixture, REJ);
	fixture->our_id = id;
}

/* The same QP asks again under another ID. The REJ of that comes first. */
static void cause_stale(struct fixture *fixture)
{
	const u8 *rej;

	put_unaligned_be32(fixture->peer_id + 1, peer_make(fixture, REQ) + AT_SENDER);
	peer_flush(fixture);
	rej = peer_expect_rej(fixture, REJ_STALE);
	KUNIT_EXPECT_EQ(fixture->test, get_unaligned_be32(rej + AT_RECEIVER), fixture->peer_id + 1);
}

static void cause_path_event(struct scene *scene, bool gone)
{
	struct fixture *fixture = scene->fixture;

	if (scene->cell->state != RFV_CM_RESOLVING)
		rfv_device_raise(fixture->mock->device, RFV_DEVICE_PATHS_CHANGED);
	fixture->sa_status = gone ? RFV_SA_STATUS_NO_RECORDS : 0;
	sa_answer(fixture);
}

static void cause_event(struct scene *scene)
{
	static const enum kind messages[RFV_CM_NR_EVENTS] = {
		[RFV_CM_ON_REQ] = REQ, [RFV_CM_ON_MRA] = MRA, [RFV_CM_ON_REP] = REP,
		[RFV_CM_ON_RTU] = RTU, [RFV_CM_ON_DREQ] = DREQ, [RFV_CM_ON_DREP] = DREP,
		[RFV_CM_ON_REP_STALE] = REP,
	};
	const struct cell *cell = scene->cell;
	struct fixture *fixture = scene->fixture;

	switch (cell->event) {
	case RFV_CM_ON_CONNECT:
		scene->side = side_connect(side_create(fixture));
		break;
	case RFV_CM_ON_READY:
		if (scene->request)
			scene->side = side_accept(side_create(fixture), scene->request);
		fixture_resume(fixture);
		break;
	case RFV_CM_ON_DATA:
		/* Once established, only data that narrowly beat the RTU raises this. */
		if (cell->state == RFV_CM_ESTABLISHED)
			rfv_cm_inspect_raise(fixture->mock->device, fixture->our_id, cell->event);
		else
			side_receive(scene->side);
		break;
	case RFV_CM_ON_CLOSE:
		rfv_close(scene_object(scene), ULP_REASON);
		fixture_resume(fixture);
		break;
	case RFV_CM_ON_PATH:
	case RFV_CM_ON_NO_PATH:
		cause_path_event(scene, cell->event == RFV_CM_ON_NO_PATH);
		break;
	case RFV_CM_ON_REROUTE:
		rfv_device_raise(fixture->mock->device, RFV_DEVICE_PATHS_CHANGED);
		break;
	case RFV_CM_ON_STALE:
		cause_stale(fixture);
		break;
	case RFV_CM_ON_TIMER:
		if (cell->state == RFV_CM_RESOLVING)
			peer_reject(fixture, REJ_STALE);
		else
			fire(fixture);
		break;
	case RFV_CM_ON_GIVE_UP:
		cause_give_up(scene);
		break;
	case RFV_CM_ON_REJ:
		peer_reject(fixture, REJ_BY_ULP);
		break;
	case RFV_CM_ON_REJ_AGAIN:
		peer_reject(fixture, REJ_STALE);
		break;
	case RFV_CM_ON_REDIRECT:
		peer_redirect(fixture, REJ_MOVE_CM, OTHER_GID);
		break;
	default:
		peer_send(fixture, messages[cell->event]);
	}
}

static void expect_sent(struct scene *scene, unsigned int queries)
{
	const struct cell *cell = scene->cell;
	struct fixture *fixture = scene->fixture;
	struct kunit *test = fixture->test;
	const u8 *mad;

	if (cell->sends == ASKS_SA) {
		sa_await(fixture, queries + 1);
	} else if (cell->sends) {
		mad = cell->sends == REJ ? peer_expect_rej(fixture, cell->reason) :
					   peer_expect(fixture, cell->sends);
		KUNIT_EXPECT_EQ(test, get_unaligned_be32(mad + AT_SENDER), fixture->our_id);
		KUNIT_EXPECT_EQ(test, fixture->in.to.path.sl, PATH_SL);
		if (cell->sends != REQ && cell->reason != REJ_TIMEOUT) {
			KUNIT_EXPECT_EQ(test, get_unaligned_be32(mad + AT_RECEIVER),
					fixture->peer_id);
			KUNIT_EXPECT_EQ(test, fixture->in.to.path.dlid, PEER_LID);
		}
	}
	if (scene->rival_id)
		KUNIT_EXPECT_EQ(test, get_unaligned_be32(peer_expect(fixture, DREQ) + AT_SENDER),
				scene->rival_id);
	peer_expect_silence(fixture);
}

static void expect_record(struct scene *scene)
{
	const struct cell *cell = scene->cell;
	struct fixture *fixture = scene->fixture;
	bool renamed = cell->state == RFV_CM_IDLE || cell->event == RFV_CM_ON_REDIRECT;
	struct rfv_cm_view view = fixture_record(fixture, renamed ? 0 : fixture->our_id);
	bool waits_for_nothing = view.state == RFV_CM_IDLE || view.state == RFV_CM_RESOLVING ||
				 view.state == RFV_CM_REP_RCVD || view.state == RFV_CM_ESTABLISHED;

	KUNIT_EXPECT_EQ(fixture->test, view.state, cell->after);
	/* No state that waits for the peer can last for ever, and no other repeats anything. */
	KUNIT_EXPECT_EQ(fixture->test, view.timer_set, !waits_for_nothing);
}

static void cell_does_what_the_protocol_says(struct kunit *test)
{
	const struct cell *cell = test->param_value;
	struct scene scene = { .fixture = fixture_ib(test), .cell = cell };
	bool was_open;
	unsigned int queries;
	long count = 0;
	int visits;

	reach_state(&scene);
	was_open = scene_object(&scene) && rfv_is_open(scene_object(&scene));
	queries = READ_ONCE(scene.fixture->nr_queries);
	if (cell->counts)
		count = cm_counter(cell->counts);
	visits = rfv_cm_inspect_visits(cell->state, cell->event);
	KUNIT_ASSERT_GE(test, visits, 0);

	cause_event(&scene);
	KUNIT_ASSERT_TRUE(test, rfv_cm_inspect_await(cell->state, cell->event, visits,
						     RFV_PATIENCE));
	/* This waits for the port's lock, and so for the end of the event. */
	fixture_records(scene.fixture);

	if (cell->closes) {
		KUNIT_ASSERT_FALSE(test, rfv_is_open(scene_object(&scene)));
		fixture_resume(scene.fixture);
		rfv_object_wait_stopped(scene_object(&scene));
		KUNIT_EXPECT_EQ(test, scene_object(&scene)->reason, cell->closes);
		if (scene.side)
			KUNIT_EXPECT_EQ(test, side_await_closed(scene.side), cell->closes);
	} else if (cell->after == RFV_CM_ESTABLISHED) {
		side_await_established(scene.side);
	}
	expect_sent(&scene, queries);
	expect_record(&scene);
	if (was_open && !cell->closes)
		KUNIT_EXPECT_TRUE(test, rfv_is_open(scene_object(&scene)));
	if (cell->counts)
		KUNIT_EXPECT_EQ(test, cm_counter(cell->counts), count + 1);
}

static void every_cell_that_can_happen_has_a_case(struct kunit *test)
{
	unsigned int state, event, i, cases;

	for (state = 0; state < RFV_CM_NR_STATES; state++) {
		for (event = 0; event < RFV_CM_NR_EVENTS; event++) {
			for (i = 0, cases = 0; i < ARRAY_SIZE(cells); i++)
				cases += cells[i].state == state && cells[i].event == event;
			KUNIT_EXPECT_EQ_MSG(test, cases, rfv_cm_inspect_visits(state, event) >= 0,
					    "state %u, event %u", state, event);
		}
	}
}

static struct kunit_case cases[] = {
	KUNIT_CASE(every_cell_that_can_happen_has_a_case),
	KUNIT_CASE_PARAM(cell_does_what_the_protocol_says, cell_gen_params),
	{}
};

static struct kunit_suite suite = { .name = "rfv_cm_table", .test_cases = cases };

kunit_test_suite(suite);
