/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The router: from cables and LIDs to forwarding tables and lanes.
 *
 * It is a pure function of its request, knows nothing of MADs, and builds both
 * into the subnet manager and into the program behind "rfv route".
 */
#ifndef RFV_ROUTE_H
#define RFV_ROUTE_H

#include <linux/types.h>

#define RFV_ROUTE_MAX_SWITCHES	2048
#define RFV_ROUTE_MAX_CABLES	65536
#define RFV_ROUTE_MAX_LID	0xbfff
#define RFV_ROUTE_MAX_LANES	15

#define RFV_ROUTE_NO_SWITCH	0xffff
#define RFV_ROUTE_NO_PORT	0xff
#define RFV_ROUTE_NO_LANE	0xff

/**
 * struct rfv_route_port - a port of a switch
 * @sw: the switch, numbered from 0 in any order that the caller likes
 * @port: 1 to 254, or 0 for the switch itself
 */
struct rfv_route_port {
	u16 sw;
	u8 port;
};

/**
 * struct rfv_route_cable - a working link between switches, listed once
 * @end: its ends; a cable from a switch to itself is legal, and never used
 */
struct rfv_route_cable {
	struct rfv_route_port end[2];
};

/**
 * enum rfv_route_method - how to route
 * @RFV_ROUTE_FIT: LASH; search only while there are too few lanes, or the load is uneven
 * @RFV_ROUTE_QUICK: LASH without the search
 * @RFV_ROUTE_FEWEST: LASH; search for the fewest lanes that keep the load even
 * @RFV_ROUTE_MIN_HOP: balanced shortest paths in one lane, which can deadlock
 */
enum rfv_route_method {
	RFV_ROUTE_FIT,
	RFV_ROUTE_QUICK,
	RFV_ROUTE_FEWEST,
	RFV_ROUTE_MIN_HOP,
};

/**
 * struct rfv_route_request - a subnet, which need not be connected
 * @nr_switches: at most RFV_ROUTE_MAX_SWITCHES; may be 0
 * @cables: the links between switches, parallel ones included
 * @nr_cables: at most RFV_ROUTE_MAX_CABLES
 * @lids: indexed by LID, the port through which packets for that LID leave the
 *	last switch: port 0 for a switch's own LID, and RFV_ROUTE_NO_SWITCH as
 *	the switch for a LID that is unused (as 0 is) or behind no switch
 * @nr_lids: the highest LID plus one
 * @method: how to route
 * @max_lanes: the data lanes that every link has, 1 to RFV_ROUTE_MAX_LANES
 * @abandoned: optional; polled often, and ends the run by returning true
 * @context: the argument of @abandoned
 */
struct rfv_route_request {
	unsigned int nr_switches;
	const struct rfv_route_cable *cables;
	unsigned int nr_cables;
	const struct rfv_route_port *lids;
	unsigned int nr_lids;
	enum rfv_route_method method;
	unsigned int max_lanes;
	bool (*abandoned)(void *context);
	void *context;
};

#define RFV_ROUTE_MAX_DIMS	11

/**
 * struct rfv_route_lengths - the paths between adapter ports, in links between switches
 * @pairs: the ordered pairs of ports that have a path
 * @hops: the sum of their lengths
 * @longest: the greatest of them
 * @longer: the pairs that have a shorter way than their path
 * @longer_between_switches: likewise for pairs of switches, whether they have adapters or not
 */
struct rfv_route_lengths {
	u32 pairs;
	u64 hops;
	unsigned int longest;
	u32 longer;
	u32 longer_between_switches;
};

/* What a run is busy with. */
enum rfv_route_stage {
	RFV_ROUTE_PLANNING,
	RFV_ROUTE_SAVING_LANES,
	RFV_ROUTE_BALANCING,
	RFV_ROUTE_MAKING_TABLES,
};

/**
 * struct rfv_route_report - what a run found; the request's @abandoned may watch it grow
 * @stage: how far it has come
 * @lanes: the lanes used
 * @load: the ordered pairs of adapter ports that cross the busiest link between switches
 * @lengths: of the paths
 * @nr_dims: the dimensions of the mesh or torus, or 0 if the subnet is neither
 * @side: the switches along each dimension
 * @wraps: whether each dimension is a ring
 */
struct rfv_route_report {
	enum rfv_route_stage stage;
	unsigned int lanes;
	u32 load;
	struct rfv_route_lengths lengths;
	unsigned int nr_dims;
	u16 side[RFV_ROUTE_MAX_DIMS];
	bool wraps[RFV_ROUTE_MAX_DIMS];
};

struct rfv_routes;

struct rfv_routes *rfv_route(const struct rfv_route_request *request,
			     struct rfv_route_report *report);
u8 rfv_routes_port(const struct rfv_routes *routes, unsigned int sw, unsigned int lid);
void rfv_routes_table(const struct rfv_routes *routes, unsigned int sw, u8 *table);
u8 rfv_routes_lane(const struct rfv_routes *routes, unsigned int slid, unsigned int dlid);
void rfv_routes_free(struct rfv_routes *routes);

#endif
