/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The protocol's states and events. One list gives the enum and the names.
 */
#ifndef _RFV_CM_STATES_H
#define _RFV_CM_STATES_H

#define RFV_CM_STATES(X) \
	X(IDLE)		/* no record, or one that is about to be used or freed */ \
	X(RESOLVING)	/* waits for a path, or for the time to try again */ \
	X(REQ_SENT)	/* waits for a REP */ \
	X(REP_RCVD)	/* waits for its QP to be connected */ \
	X(REQ_RCVD)	/* waits for the ULP's answer */ \
	X(REP_SENT)	/* waits for an RTU, or for data */ \
	X(ESTABLISHED)	\
	X(DREQ_SENT)	/* from here on the ULP's object is gone; waits for a DREP */ \
	X(REJ_SENT)	/* repeats its REJ to whoever asks again */ \
	X(TIMEWAIT)	/* keeps a late REQ from being taken for a new one */

#define RFV_CM_EVENTS(X) \
	X(CONNECT)	/* the ULP connects */ \
	X(READY)	/* the QP is connected */ \
	X(DATA)		/* the QP has had its first packet */ \
	X(CLOSE)	/* the ULP's object has stopped */ \
	X(PATH)		/* the path is found, or is still the same */ \
	X(NO_PATH)	/* there is none, or it has changed */ \
	X(REROUTE)	/* the subnet's paths may have changed */ \
	X(STALE)	/* the peer's QP has turned up in another connection */ \
	X(TIMER)	\
	X(GIVE_UP)	/* no tries are left, or the record's room is needed */ \
	X(REQ)		\
	X(MRA)		\
	X(REJ)		\
	X(REJ_AGAIN)	/* a REJ that another attempt can overcome */ \
	X(REDIRECT)	/* a REJ that names a place where we will go */ \
	X(REP)		\
	X(REP_STALE)	/* a REP with a QP that we know from another connection */ \
	X(RTU)		\
	X(DREQ)		\
	X(DREP)

#define RFV_CM_STATE(name)	RFV_CM_##name,
#define RFV_CM_EVENT(name)	RFV_CM_ON_##name,

enum rfv_cm_state {
	RFV_CM_STATES(RFV_CM_STATE)
	RFV_CM_NR_STATES
};

enum rfv_cm_event {
	RFV_CM_EVENTS(RFV_CM_EVENT)
	RFV_CM_NR_EVENTS,
	RFV_CM_NO_EVENT = RFV_CM_NR_EVENTS
};

extern const char *const rfv_cm_state_names[RFV_CM_NR_STATES];
extern const char *const rfv_cm_event_names[RFV_CM_NR_EVENTS];

#endif /* _RFV_CM_STATES_H */
