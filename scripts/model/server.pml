/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What a server adds to lifetime.pml, in the same manner: a session that is found in a table,
 * a connection that it adopts, and one call that a backend's callback resumes. Building
 * objects, and devices, are left to that model.
 *
 * WITHOUT=n in the environment takes step n out; "run" names the steps.
 */
#define SESSION	0
#define CONN	1

#define OPEN	0
#define CLOSING	1
#define STOPPED	2
#define CLOSED	3
#define RELEASED 4	/* its memory stays until a grace period has passed */
#define FREED	5

byte without;

byte state[2], active_refs[2] = 1, close_blockers[2] = 1, kref[2] = 2, holders[2] = 1;
bit sealed[2], stop_queued[2], finish_queued[2];
bit in_parent, has_parent;
byte live = 3;			/* the client, and each object */

bit in_table = 1;
bit in_rcu;			/* the finder is in a read-side section */
bit with_backend, in_backend;	/* it has the call; its callback, the ULP's code, is running */
bit resumed, in_call, unregistered, finder_done;

#define touch(o)	assert(state[o] != FREED)
#define ulp_code()	assert(!unregistered)

inline count_down(count, queued) {
	assert(count > 0);
	count--;
	if :: count == 0 -> queued = 1 :: else fi
}

inline close_locked(o) {
	touch(o);
	if :: state[o] == OPEN -> state[o] = CLOSING; stop_queued[o] = 1 :: else fi
}

inline put(o) {
	d_step { holders[o]--; if :: holders[o] == 0 -> close_locked(o) :: else fi }
	d_step { touch(o); count_down(kref[o], finish_queued[o]) }
}

inline enter(o, ok) {
	d_step { touch(o); ok = state[o] == OPEN }
	d_step { if :: ok && active_refs[o] -> active_refs[o]++ :: else -> ok = 0 fi }
}

inline leave(o) { d_step { touch(o); count_down(active_refs[o], stop_queued[o]) } }

inline try_get(o, ok) {
	d_step {
		touch(o);
		ok = state[o] == OPEN || without == 1;
		if :: ok -> assert(kref[o] > 0); kref[o]++; holders[o]++ :: else fi
	}
}

inline adopt(ok) {
	if :: without != 3 -> enter(CONN, ok) :: else -> ok = 1 fi;
	if
	:: ok ->
		enter(SESSION, ok);
		if
		:: d_step { ok && !sealed[SESSION] ->
			in_parent = 1; has_parent = 1;
			close_blockers[SESSION]++; kref[SESSION]++; holders[SESSION]++ }
		:: atomic { ok && sealed[SESSION] -> leave(SESSION) }
		:: !ok
		fi;
		if :: without != 3 -> leave(CONN) :: else fi
	:: else
	fi
}

/* A message comes. Its first step finds the session and joins it, and starts the backend. */
proctype receive() {
	bit ok;

	if
	:: d_step { state[CONN] <= CLOSING -> in_call = 1; close_blockers[CONN]++; ulp_code() }
	   d_step { in_rcu = 1; ok = in_table }
	   if :: ok -> try_get(SESSION, ok) :: else fi;
	   in_rcu = 0;
	   if :: ok -> adopt(ok); put(SESSION) :: else fi;
	   d_step {
		ok = 0; with_backend = 1;
		if :: without == 4 -> count_down(close_blockers[CONN], finish_queued[CONN]) :: else fi
	   }
	:: skip
	fi;
	finder_done = 1
}

/* Another subsystem's callback. After rfv_call_resume() it has still to return. */
proctype backend() {
	d_step { with_backend -> with_backend = 0; in_backend = 1; ulp_code() }
	d_step { touch(CONN); resumed = 1 }
	d_step { ulp_code(); in_backend = 0 }
}

/* The CQ runs the next step, which ends the call. */
proctype step() {
	d_step { resumed -> ulp_code(); assert(state[CONN] < CLOSED); in_call = 0 }
	d_step { if :: without != 4 -> count_down(close_blockers[CONN], finish_queued[CONN]) :: else fi }
}

proctype stop_work(bit o) {
	bit go;

	do
	:: d_step { stop_queued[o] -> stop_queued[o] = 0; touch(o); go = sealed[o]; sealed[o] = 1 }
	   if
	   :: !go ->
		d_step { if :: o == SESSION && in_parent -> in_parent = 0; close_locked(CONN) :: else fi }
		d_step { active_refs[o]--; go = active_refs[o] == 0 }
	   :: else
	   fi;
	   if
	   :: go ->
		d_step { go = 0; state[o] = STOPPED }
		if :: o == CONN && has_parent -> in_parent = 0; leave(SESSION) :: else fi;
		d_step { count_down(close_blockers[o], finish_queued[o]) }
	   :: else
	   fi
	od
}

proctype finish_work(bit o) {
	d_step { finish_queued[o] -> finish_queued[o] = 0; ulp_code();
		assert(state[o] == STOPPED && (o == SESSION || !in_call));
		assert(o == CONN || !has_parent || state[CONN] >= CLOSED);
		state[o] = CLOSED }
	/* The CM holds a connection until now. */
	if :: o == CONN -> put(CONN) :: else fi;
	d_step { if :: o == CONN && has_parent -> count_down(close_blockers[SESSION], finish_queued[SESSION]) :: else fi }
	d_step { count_down(kref[o], finish_queued[o]) }

	d_step { finish_queued[o] -> finish_queued[o] = 0; ulp_code();
		assert(!holders[o]);
		state[o] = RELEASED;
		if :: o == SESSION -> in_table = 0 :: else fi }
	if :: o == CONN && has_parent -> put(SESSION) :: else fi;
	live--;
	d_step { !in_rcu || without == 2 -> state[o] = FREED }
}

/* The session's creator lets go, and the peer may. */
proctype others() {
	put(SESSION);
	d_step { if :: state[CONN] == OPEN -> close_locked(CONN) :: else fi }
}

proctype client_unregister() {
	d_step { if :: state[SESSION] == OPEN -> close_locked(SESSION) :: else fi }
	d_step { if :: state[CONN] == OPEN -> close_locked(CONN) :: else fi; live-- }
	live == 0;
	/* The grace periods. A callback that starts later has no call to resume. */
	d_step { !in_backend || without == 5 -> unregistered = 1 }
}

init {
	atomic {
		c_code { now.without = atoi(getenv("WITHOUT")); };
		run receive(); run backend(); run step(); run others();
		run stop_work(SESSION); run stop_work(CONN);
		run finish_work(SESSION); run finish_work(CONN);
		run client_unregister()
	}

	/* Nothing can move any more. */
	atomic {
		timeout;
		assert(unregistered && finder_done && !in_call);
		assert(state[SESSION] == FREED && state[CONN] == FREED)
	}
}
