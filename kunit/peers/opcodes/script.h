/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Every opcode, between our stack and Linux's. Both ends include this script and
 * supply its end_*() functions. Each step is played twice, with Linux and then
 * with us as the requester, and each end then checks every byte of its arena.
 *
 * A requester ends its turn by getting ready to respond, and by sending a token
 * that says where its arena is. So a receive is always posted in time.
 */
#ifndef _RFV_OPCODES_SCRIPT_H
#define _RFV_OPCODES_SCRIPT_H

#define PORT		7471
#define LONGEST		20011
#define TOKEN_IN	0	/* offsets in an arena */
#define TOKEN_OUT	16
#define PATTERN		32
#define DATA		4099	/* aligned with nothing */
#define COPY		(DATA + LONGEST + 6)
#define WORD		4096	/* for atomics */
#define ARENA_SIZE	(COPY + LONGEST + 64)
#define IMMEDIATE	0x01020304
#define OPERAND		0x80000001ffffffffULL

enum action {
	SEND,
	SEND_IMMEDIATE,
	SEND_INVALIDATE,
	WRITE_PLAIN,
	WRITE_IMMEDIATE,
	READ_PLAIN,
	FENCED_COPY,	/* one chain: an unsignaled READ, and a fenced WRITE of it to COPY */
	FETCH_ADD,
	SWAP_EQUAL,
	SWAP_UNEQUAL,
	ACTIONS
};

static const char *const action_names[ACTIONS] = {
	"send", "send-immediate", "send-invalidate", "write", "write-immediate", "read",
	"fenced-copy", "fetch-add", "swap-equal", "swap-unequal",
};

static const __u32 lengths[] = { 0, 1, 1023, 1024, 1025, 4096, LONGEST };

struct token {
	__u64 addr;
	__u32 key;
	__u32 turn;
};

struct step {
	enum action action;
	__u32 offset;		/* in both arenas */
	__u32 length;
	__u64 compare;
	struct token remote;
};

/* A receive's completion. What it does not carry is 0. */
struct arrival {
	__u32 length;
	__u32 immediate;
	__u32 invalidated_key;
	__u32 was_write;
};

static __u8 *arena;
static __u8 expected[ARENA_SIZE];
static struct token ours, theirs;

static void end_sync_for_cpu(void);
static void end_sync_for_device(void);
/* Sets ours.addr and ours.key: a key that was not in use before. */
static int end_expose(void);
static int end_post_receive(__u32 offset, __u32 length);
static int end_wait_receive(struct arrival *arrival);
/* Posts a request, and waits for its completion. */
static int end_request(const struct step *step);
static void end_report(const char *role, const char *action, __u32 length, const char *failure);

static int is_atomic(const struct step *step)
{
	return step->action >= FETCH_ADD;
}

static int is_send(const struct step *step)
{
	return step->action <= SEND_INVALIDATE;
}

static int takes_receive(const struct step *step)
{
	return is_send(step) || step->action == WRITE_IMMEDIATE;
}

/* Fills a part of @memory as a requester's, or a responder's, arena is before a turn. */
static void fill(__u8 *memory, __u32 offset, __u32 length, __u32 turn, int responder)
{
	__u32 i;

	for (i = 0; i < length; i++)
		memory[i] = ((offset + i + 977 * turn) * 2654435761U >> 24) ^ 0xa5 * responder;
}

static void start_turn(__u32 turn, int responder)
{
	fill(expected, 0, ARENA_SIZE, turn, responder);
	memcpy(arena + PATTERN, expected + PATTERN, ARENA_SIZE - PATTERN);
}

static const char *check_arena(void)
{
	return memcmp(arena + PATTERN, expected + PATTERN, ARENA_SIZE - PATTERN) ?
	       "the memory is wrong" : NULL;
}

static const char *take_token(__u32 turn)
{
	struct arrival arrival;

	if (end_wait_receive(&arrival) || arrival.length != sizeof(theirs))
		return "no token came";
	end_sync_for_cpu();
	memcpy(&theirs, arena + TOKEN_IN, sizeof(theirs));
	return theirs.turn == turn ? NULL : "the token is of another turn";
}

/* Gets ready to respond to @step, if there is one, and lets the peer start @turn. */
static const char *pass_token(__u32 turn, const struct step *step)
{
	struct step send = { .action = SEND, .offset = TOKEN_OUT, .length = sizeof(ours) };

	if (end_expose())
		return "cannot register";
	start_turn(turn, 1);
	ours.turn = turn;
	memcpy(arena + TOKEN_OUT, &ours, sizeof(ours));
	end_sync_for_device();
	if (step && takes_receive(step) && end_post_receive(DATA, LONGEST + 1))
		return "cannot post a receive";
	if (step && end_post_receive(TOKEN_IN, sizeof(theirs)))
		return "cannot post a receive";
	return end_request(&send) ? "cannot send the token" : NULL;
}

static const char *request(__u32 turn, struct step step)
{
	start_turn(turn, 0);
	fill((__u8 *)&step.compare, WORD, sizeof(step.compare), turn, 1);
	step.compare += step.action == SWAP_UNEQUAL;
	step.remote = theirs;
	end_sync_for_device();
	if (end_request(&step))
		return "it did not complete";
	end_sync_for_cpu();
	if (step.action >= READ_PLAIN)
		fill(expected + step.offset, step.offset, step.length, turn, 1);
	return check_arena();
}

static const char *check_arrival(const struct step *step)
{
	struct arrival arrival, due = { .length = step->length };

	if (step->action == SEND_IMMEDIATE || step->action == WRITE_IMMEDIATE)
		due.immediate = IMMEDIATE;
	if (step->action == SEND_INVALIDATE)
		due.invalidated_key = ours.key;
	due.was_write = step->action == WRITE_IMMEDIATE;
	if (end_wait_receive(&arrival))
		return "the receive failed";
	return memcmp(&arrival, &due, sizeof(due)) ? "the completion is wrong" : NULL;
}

static const char *respond(__u32 turn, const struct step *step)
{
	const char *failure = takes_receive(step) ? check_arrival(step) : NULL;
	__u64 word;

	memcpy(&word, expected + WORD, sizeof(word));
	if (step->action == FETCH_ADD)
		word += OPERAND;
	if (step->action == SWAP_EQUAL)
		word = OPERAND;
	memcpy(expected + WORD, &word, sizeof(word));
	if (step->action < READ_PLAIN)
		fill(expected + DATA, DATA, step->length, turn, 0);
	if (step->action == FENCED_COPY)
		memcpy(expected + COPY, expected + DATA, step->length);
	return failure ?: take_token(turn + 1) ?: check_arena();
}

/* Lists the steps for a mask of actions, and returns how many there are. */
static __u32 plan(struct step *steps, __u32 actions)
{
	__u32 action, i, count = 0;

	for (action = 0; action < ACTIONS; action++) {
		struct step step = { .action = action, .offset = WORD, .length = sizeof(__u64) };

		if (!(actions >> action & 1))
			continue;
		if (is_atomic(&step))
			steps[count++] = step;
		for (i = 0; !is_atomic(&step) && i < ARRAY_SIZE(lengths); i++) {
			step.offset = DATA;
			step.length = lengths[i];
			steps[count++] = step;
		}
	}
	return count;
}

/* The active end sends the first token, for which the passive one has posted a receive. */
static int play(__u32 actions, int active)
{
	static struct step steps[ACTIONS * ARRAY_SIZE(lengths)];
	__u32 turn, turns = 2 * plan(steps, actions);
	const char *failure = active ? pass_token(0, steps) : take_token(0);

	if (failure)
		end_report("setup", "token", 0, failure);
	for (turn = 0; !failure && turn < turns; turn++) {
		const struct step *next = turn + 1 < turns ? &steps[(turn + 1) / 2] : NULL;
		const struct step *step = &steps[turn / 2];
		int requester = (int)(turn % 2) == active;

		if (requester)
			failure = request(turn, *step) ?: pass_token(turn + 1, next);
		else
			failure = respond(turn, step);
		end_report(requester ? "requester" : "responder", action_names[step->action],
			   step->length, failure);
	}
	return failure ? -1 : 0;
}

#endif /* _RFV_OPCODES_SCRIPT_H */
