/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The CM's limits. Documentation/cm.rst says where they apply.
 */
#ifndef _RFV_CM_LIMITS_H
#define _RFV_CM_LIMITS_H

#define RFV_CM_DEFAULT_BACKLOG	128
#define RFV_CM_DEFAULT_READS	16
#define RFV_CM_MAX_RETRIES	7	/* of the transport */
#define RFV_CM_DEADLINE_MS	30000
#define RFV_CM_MAX_REDIRECTS	4
#define RFV_CM_MAX_ATTEMPTS	5	/* after a REJ as stale, or for the MTU */
#define RFV_CM_BACKOFF_MS	50	/* before the first of those; then doubled */
#define RFV_CM_DREQ_RETRIES	7
#define RFV_CM_MAX_DREQS	64	/* first DREQs that await an answer on one device */
#define RFV_CM_ANSWER_MS	60000	/* for a ULP to answer a request */
#define RFV_CM_ATTACH_MS	1000	/* before trying again to serve a new device */
#define RFV_CM_MAX_QUERIES	32	/* path queries in flight on one device */

/* The module's parameters. They can change at any time: use READ_ONCE(). */
struct rfv_cm_limits {
	unsigned int max_half_open;
	unsigned int max_timewait;
	unsigned int retry_ms;
	unsigned int timewait_ms;
	unsigned int ack_timeout;
	unsigned int keep_alive_ms;
};

extern struct rfv_cm_limits rfv_cm_limits;

#endif /* _RFV_CM_LIMITS_H */
