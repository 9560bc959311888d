/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The core's lifetime code, step for step: each inline is the C function of the
 * same name, less its "rfv_" or "rfv_object_", and each d_step is one critical
 * section or one atomic operation. A few neighbouring steps are run together, as
 * atomic blocks, to keep the search short. There is one client and one device, with a CQ
 * that the caller polls and a connection on it, which the CM may hold.
 *
 * WITHOUT=n in the environment takes step n out; "run" names the steps. Every run
 * is finite, so init proves progress by looking at each final state.
 */
#define CQ	0
#define CONN	1

#define ABSENT	0	/* not allocated, or freed */
#define NEW	1
#define OPEN	2
#define CLOSING	3
#define STOPPED	4
#define CLOSED	5

byte without;

/* struct rfv_object */
byte state[2], active_refs[2], close_blockers[2], kref[2], holders[2];
bit closed_early[2], sealed[2], stop_queued[2], finish_queued[2];
bit in_client[2], in_device[2], in_parent, has_parent, cm_holds;
/* struct rfv_client, struct rfv_device */
byte live = 1, device_active = 1;
bit client_sealed, device_sealed, present = 1;
/* struct rfv_wq, struct rfv_cq_source, struct rfv_cq */
byte posted, completed;
bit ready, stopped, polling, serving, drain_queued;

/* What is observed. */
bit half[2], was_open[2], called_closed[2], called_release[2];
bit fenced, mapped, provider_gone, unregistered, stuck, ulp_done;
byte in_callback[2], owed;
bit kept;	/* a callback has kept the connection */

#define touch(o)	assert(state[o] != ABSENT)
#define provider()	assert(!provider_gone)

inline close_locked(o) {
	touch(o);
	if
	:: state[o] == NEW -> closed_early[o] = 1
	:: state[o] == OPEN || (without == 1 && state[o] == STOPPED) ->
		state[o] = CLOSING; stop_queued[o] = 1
	:: else
	fi
}

inline count_down(count, queued) {
	assert(count > 0);
	count--;
	if :: count == 0 -> queued = 1 :: else fi
}

inline unpin(o)   { d_step { touch(o); count_down(kref[o], finish_queued[o]) } }
inline unblock(o) { d_step { touch(o); count_down(close_blockers[o], finish_queued[o]) } }
inline leave(o)   { d_step { touch(o); count_down(active_refs[o], stop_queued[o]) } }
inline get(o)     { d_step { touch(o); assert(kref[o] > 0); kref[o]++; holders[o]++ } }

inline put(o) {
	d_step {
		assert(holders[o] > 0);
		holders[o]--;
		if :: holders[o] == 0 && without != 2 -> close_locked(o) :: else fi
	}
	unpin(o)
}

/* The state is read first, so the object may close before the count is taken. */
inline enter(o, ok) {
	d_step { touch(o); ok = state[o] == OPEN }
	d_step { if :: ok && (active_refs[o] || without == 3) -> active_refs[o]++ :: else -> ok = 0 fi }
}

inline untie(o) {
	d_step { in_client[o] = 0; in_device[o] = 0; if :: o == CONN -> in_parent = 0 :: else fi }
	if :: o == CONN && has_parent && without != 4 -> leave(CQ) :: else fi;
	device_active--
}

inline unblock_parents(o) {
	if :: o == CONN && has_parent && without != 5 -> unblock(CQ) :: else fi
}

inline free(o) {
	if :: o == CONN && has_parent && without != 6 -> put(CQ) :: else fi;
	d_step {
		state[o] = ABSENT; active_refs[o] = 0; close_blockers[o] = 0; kref[o] = 0; closed_early[o] = 0;
		if :: without != 7 || !was_open[o] -> live-- :: else fi
	}
}

/* rfv_object_alloc(), rfv_object_add_parent(), the provider, rfv_object_publish(). */
inline create(o, ok) {
	d_step {
		ok = live && present && device_active;
		if
		:: ok -> live++; device_active++;
			 state[o] = NEW; active_refs[o] = 1; close_blockers[o] = 1; kref[o] = 1
		:: else
		fi
	}
	if
	:: ok ->
		d_step { ok = !device_sealed; in_device[o] = ok }
		d_step { ok = ok && !client_sealed; in_client[o] = ok }
		if
		:: ok && o == CONN ->
			enter(CQ, ok);
			if
			:: atomic { ok && !sealed[CQ] ->
				in_parent = 1; has_parent = 1;
				if :: without == 4 -> active_refs[CQ]-- :: else fi;
				if :: without != 5 -> close_blockers[CQ]++ :: else fi;
				if :: without != 6 -> get(CQ) :: else fi }
			:: atomic { ok && sealed[CQ] -> ok = 0; leave(CQ) }
			:: !ok
			fi
		:: else
		fi;
		d_step { if :: ok -> provider(); assert(o == CQ || half[CQ]); half[o] = 1 :: else fi }
		atomic {
			if
			:: ok && (!closed_early[o] || without == 8) ->
				state[o] = OPEN; was_open[o] = 1; kref[o]++; holders[o] = 1;
				mapped = o == CONN && present;
				if :: o == CONN -> get(o); cm_holds = 1 :: skip fi
			:: else -> ok = 0
			fi
		}
		if
		:: !ok ->
			d_step { provider(); half[o] = 0 }
			atomic { untie(o); unblock_parents(o); free(o) }
		:: else
		fi
	:: else
	fi
}

inline post_send(ok) {
	enter(CONN, ok);
	if
	:: atomic { ok ->
		provider(); assert(half[CONN]); posted++; owed++ }
	   leave(CONN)
	:: else
	fi;
	ok = 0
}

inline cq_schedule() { if :: !polling && ready && stopped -> drain_queued = 1 :: else fi }

inline cq_detach() {
	d_step {
		stopped = 1;
		if
		:: completed == 0 && (!serving || without == 9) -> ready = 0
		:: else -> close_blockers[CONN]++; ready = 1; if :: without != 10 -> cq_schedule() :: else fi
		fi
	}
}

inline callback_enter(o) { touch(o); assert(!unregistered && !called_release[o]); in_callback[o]++ }
inline callback_leave(o) { touch(o); assert(!unregistered); in_callback[o]-- }

/* What a ULP may do in a callback of the connection. It never returns once in a run. */
inline ulp_callback() {
	if
	:: skip
	:: d_step { close_locked(CONN) }
	:: atomic { !kept -> get(CONN); kept = 1 }
	:: atomic { !stuck -> stuck = 1 }; false
	fi
}

/* One turn of rfv_cq_run(), entered with the CQ's lock held and the source ready. */
inline cq_run(last) {
	polling = 1; serving = 1; ready = 0; last = stopped
}

inline cq_deliver(last) {
	do
	:: d_step { completed -> completed--; callback_enter(CONN); assert(!called_closed[CONN]) }
	   ulp_callback();
	   d_step { callback_leave(CONN); owed-- }
	:: !completed -> break
	od;
	atomic {
		serving = 0;
		if :: last -> count_down(close_blockers[CONN], finish_queued[CONN]) :: else fi;
		last = 0; polling = 0;
		if :: without != 11 -> cq_schedule() :: else fi
	}
}

proctype ulp() {
	bit ok, last;

	create(CONN, ok);
	if
	:: ok ->
		post_send(ok);
		if :: d_step { close_locked(CQ) } :: skip fi;
		put(CONN);
		if
		:: d_step { ready && !polling -> cq_run(last) }; cq_deliver(last)
		:: skip
		fi
	:: else
	fi;
	put(CQ);
	ulp_done = 1
}

/* Whoever a callback handed its reference to. */
proctype keeper() {
	bit ok;

	atomic { kept -> post_send(ok) }
	put(CONN)
}

/* A packet or a timer. It finds the QP in a table that holds nothing, under RCU. */
proctype packet() {
	bit ok;

	d_step { half[CONN] && state[CONN] == OPEN }
	d_step { ok = active_refs[CONN] || without == 3; if :: ok && without != 12 -> active_refs[CONN]++ :: else fi }
	if
	:: ok ->
		atomic {
			provider(); assert(half[CONN] && !fenced);
			if
			:: posted -> posted--; completed++; ready = 1
			:: close_locked(CONN)
			fi
		}
		if :: without != 12 -> leave(CONN) :: else fi
	:: else
	fi
}

/* rfv_object_stop_work(), on the stack's workers. */
proctype stop_work(bit o) {
	bit go;

	do
	:: d_step { stop_queued[o] -> stop_queued[o] = 0; touch(o); go = sealed[o]; sealed[o] = 1 }
	   if
	   :: !go ->
		d_step {
			if
			:: o == CQ && in_parent && without != 13 -> in_parent = 0; close_locked(CONN)
			:: else
			fi
		}
		d_step { active_refs[o]--; go = active_refs[o] == 0 }
	   :: else
	   fi;
	   if
	   :: go ->
		d_step {
			provider(); assert(half[o] && (o == CONN || !half[CONN]));
			half[o] = 0; go = 0;
			if :: o == CONN -> fenced = 1; completed = completed + posted; posted = 0 :: else fi
		}
		if :: o == CONN -> cq_detach() :: else fi;
		atomic { state[o] = STOPPED; untie(o) }
		unblock(o)
	   :: else
	   fi
	od
}

/* rfv_cq_work(), on the client's workers. */
proctype cq_work() {
	bit last;

	do
	:: d_step { drain_queued && !polling && ready && stopped -> drain_queued = 0; cq_run(last) }
	   cq_deliver(last)
	:: d_step { drain_queued && (polling || !ready || !stopped) -> drain_queued = 0 }
	od
}

/* rfv_object_finish_work(), on the client's workers. Its own last unpin is the next turn here. */
proctype finish_work(bit o) {
	do
	:: d_step { finish_queued[o] && state[o] == STOPPED ->
		finish_queued[o] = 0;
		assert(!called_closed[o] && !in_callback[o] && !half[o]);
		assert(o == CQ || (fenced && owed == 0));
		assert(o == CONN || !was_open[CONN] || (called_closed[CONN] && state[CONN] != STOPPED));
		callback_enter(o); called_closed[o] = 1 }
	   if :: o == CONN -> ulp_callback() :: else fi;
	   atomic {
		callback_leave(o); state[o] = CLOSED;
		if :: o == CONN && cm_holds -> cm_holds = 0; put(o) :: else fi;
		unblock_parents(o)
	   }
	   unpin(o)
	:: d_step { finish_queued[o] && state[o] != STOPPED ->
		finish_queued[o] = 0;
		assert(state[o] == CLOSED && !in_callback[o] && !holders[o]);
		assert(o == CONN || !was_open[CONN] || (called_release[CONN] && !in_callback[CONN]));
		callback_enter(o); called_release[o] = 1;
		if :: without == 7 -> live-- :: else fi }
	   d_step {
		if :: o == CONN && mapped && without != 14 -> provider(); mapped = 0 :: else fi;
		callback_leave(o)
	   }
	   atomic { free(o) }
	od
}

inline close_set_close(has_cq, has_conn) {
	d_step { if :: has_cq -> has_cq = 0; close_locked(CQ) :: else fi }
	d_step { if :: has_conn -> has_conn = 0; close_locked(CONN) :: else fi }
}

proctype device_unregister() {
	if
	:: skip
	:: present = 0;
	   atomic { device_sealed = 1; close_set_close(in_device[CQ], in_device[CONN]); device_active-- }
	   device_active == 0 || without == 15;
	   if :: without == 16 -> state[CONN] == ABSENT || state[CONN] == CLOSED :: else fi;
	   d_step {
		if :: without != 14 -> mapped = 0 :: else fi;
		assert(!half[CQ] && !half[CONN] && !mapped);
		provider_gone = 1
	   }
	fi
}

proctype client_unregister() {
	if
	:: skip
	:: atomic {
		client_sealed = 1;
		if :: without != 17 -> close_set_close(in_client[CQ], in_client[CONN]) :: else fi;
		live--
	   }
	   d_step {
		live == 0 ->
		assert(state[CQ] == ABSENT && state[CONN] == ABSENT);
		unregistered = 1
	   }
	fi
}

init {
	bit ok;

	atomic {
		c_code { now.without = atoi(getenv("WITHOUT")); };
		create(CQ, ok);
		run ulp(); run keeper(); run packet();
		run stop_work(CQ); run stop_work(CONN); run cq_work();
		run finish_work(CQ); run finish_work(CONN);
		run device_unregister(); run client_unregister()
	}

	/* Nothing can move any more. */
	atomic {
		timeout;
		assert(present || provider_gone);	/* even with a callback stuck */
		if
		:: !stuck ->
			assert(ulp_done && (!client_sealed || unregistered));
			if
			:: state[CONN] == OPEN && cm_holds ->	/* forgotten, and still serving */
				assert(state[CQ] == OPEN)
			:: else ->
				assert(state[CQ] == ABSENT && state[CONN] == ABSENT && owed == 0);
				assert(was_open[CQ] == called_release[CQ]);
				assert(was_open[CONN] == called_release[CONN])
			fi
		:: else
		fi
	}
}
