/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The protocol's states and events.
 */
#ifndef _RFV_CM_STATES_H
#define _RFV_CM_STATES_H

enum rfv_cm_state {
	RFV_CM_IDLE,		/* no record, or one that is about to be used or freed */
	RFV_CM_RESOLVING,	/* waits for a path, or for the time to try again */
	RFV_CM_REQ_SENT,	/* waits for a REP */
	RFV_CM_REP_RCVD,	/* waits for its QP to be connected */
	RFV_CM_REQ_RCVD,	/* waits for the ULP's answer */
	RFV_CM_REP_SENT,	/* waits for an RTU, or for data */
	RFV_CM_ESTABLISHED,
	RFV_CM_DREQ_SENT,	/* from here on the ULP's object is gone; waits for a DREP */
	RFV_CM_REJ_SENT,	/* repeats its REJ to whoever asks again */
	RFV_CM_TIMEWAIT,	/* keeps a late REQ from being taken for a new one */
	RFV_CM_NR_STATES
};

enum rfv_cm_event {
	RFV_CM_ON_CONNECT,	/* the ULP connects */
	RFV_CM_ON_READY,	/* the QP is connected */
	RFV_CM_ON_DATA,		/* the QP has had its first packet */
	RFV_CM_ON_CLOSE,	/* the ULP's object has stopped */
	RFV_CM_ON_PATH,		/* the path is found, or is still the same */
	RFV_CM_ON_NO_PATH,	/* there is none, or it has changed */
	RFV_CM_ON_REROUTE,	/* the subnet's paths may have changed */
	RFV_CM_ON_STALE,	/* the peer's QP has turned up in another connection */
	RFV_CM_ON_TIMER,
	RFV_CM_ON_GIVE_UP,	/* no tries are left, or the record's room is needed */
	RFV_CM_ON_REQ,
	RFV_CM_ON_MRA,
	RFV_CM_ON_REJ,
	RFV_CM_ON_REJ_AGAIN,	/* a REJ that another attempt can overcome */
	RFV_CM_ON_REDIRECT,	/* a REJ that names a place where we will go */
	RFV_CM_ON_REP,
	RFV_CM_ON_REP_STALE,	/* a REP with a QP that we know from another connection */
	RFV_CM_ON_RTU,
	RFV_CM_ON_DREQ,
	RFV_CM_ON_DREP,
	RFV_CM_NR_EVENTS,
	RFV_CM_NO_EVENT = RFV_CM_NR_EVENTS
};

#endif /* _RFV_CM_STATES_H */
