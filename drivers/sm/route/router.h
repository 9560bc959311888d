/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the router's files share.
 *
 * A channel is one direction of all the cables between two switches, and a
 * turn is a channel followed by another. A lane cannot deadlock if its turns
 * form no cycle, which is so exactly if its channels have an order in which
 * every turn leads forward. The router therefore keeps a lane as such an
 * order, and a pair of switches may use any lane in which both its paths only
 * go forward. Whatever the heuristics do to the orders, no cycle can result.
 */
#ifndef RFV_ROUTER_H
#define RFV_ROUTER_H

#include <linux/bits.h>
#include <linux/errno.h>
#include <linux/limits.h>
#include <linux/math64.h>
#include <linux/minmax.h>
#include <linux/string.h>

#include "route.h"

/* A set of lanes is a u32. A plan may have that many before the search takes some. */
#define RFV_COUNTED_LANES	32

#define RFV_NO_HOP		U8_MAX
#define RFV_UNREACHABLE		U16_MAX

/* Zeroed arrays that are freed together. One failure sets @failed for good. */
struct rfv_pool {
	struct rfv_pool_block *blocks;
	bool failed;
};

/* One end of a cable. In a mesh, @heading is twice the dimension, plus 1 if downward. */
struct rfv_arc {
	u16 from;
	u16 to;
	u8 port;
	u8 heading;
};

/**
 * struct rfv_channel - one direction of a bundle of parallel cables
 * @from: the sending switch
 * @to: the receiving switch
 * @back: which of @to's channels is the reverse of this one
 * @width: the number of cables
 * @arcs: the index of the first of its arcs
 * @turns: the turn from this channel into @to's channel i is number @turns + i
 */
struct rfv_channel {
	u16 from;
	u16 to;
	u8 back;
	u8 width;
	u32 arcs;
	u32 turns;
};

/**
 * struct rfv_graph - the switches, in the router's own numbering
 * @nr_switches: the number of switches
 * @nr_arcs: the length of @arcs
 * @nr_channels: the length of @channels
 * @nr_turns: the number of turns
 * @arcs: sorted by switch, heading, neighbour and port
 * @channels: in the order of @arcs
 * @first: a switch's channels run from its entry up to the next switch's
 * @first_arc: likewise for its arcs
 * @rank: our number for each of the caller's switches
 */
struct rfv_graph {
	unsigned int nr_switches;
	unsigned int nr_arcs;
	unsigned int nr_channels;
	unsigned int nr_turns;
	struct rfv_arc *arcs;
	struct rfv_channel *channels;
	u32 *first;
	u32 *first_arc;
	u16 *rank;
};

struct rfv_point {
	s16 at[RFV_ROUTE_MAX_DIMS];
};

/**
 * struct rfv_plan - paths, and lanes that suffice for them
 * @nr_lanes: the number of lanes
 * @hops: at rfv_pair(), which of the switch's channels leads on, or RFV_NO_HOP
 * @places: for each lane in turn, each channel's place in the lane's order
 */
struct rfv_plan {
	unsigned int nr_lanes;
	u8 *hops;
	u32 *places;
};

/**
 * struct rfv_trail - a path, up to the switch that rfv_cover_gather() was given
 * @source: where it starts
 * @dest: where it goes
 * @in: the switch's channel that points back along it; its degree if it starts there
 * @out: for the caller
 * @before: the lanes that allow its turns before that switch
 * @others: for the caller
 */
struct rfv_trail {
	u16 source;
	u16 dest;
	u8 in;
	u8 out;
	u32 before;
	u32 others;
};

/**
 * struct rfv_router - the state of one run
 * @request: what was asked
 * @report: what is known so far; its geometry describes @points
 * @pool: memory that lasts for the run
 * @graph: the switches
 * @points: each switch's coordinates, in a mesh
 * @hosts: the number of adapter ports on each switch
 * @distance: at rfv_pair(), the hops between two switches, or RFV_UNREACHABLE
 * @plan: the best routing so far
 * @spare: room for a second one
 * @balanced: next hops that load the links evenly, for which no lanes are known
 * @loads: for each channel, the pairs of adapter ports that cross it
 * @turn_lanes: for each turn, the lanes of @plan in which it leads forward
 * @path_lanes: at rfv_pair(), the lanes of @plan that allow the whole path
 * @queue: scratch, an entry for each switch
 * @flows: scratch, an entry for each switch
 * @lengths: scratch, an entry for each switch
 * @trails: scratch, an entry for each switch
 * @work: the steps taken, which bound the search in place of a clock
 * @next_poll: the value of @work at which to yield and ask whether to go on
 * @error: why the run must end, or 0
 */
struct rfv_router {
	const struct rfv_route_request *request;
	struct rfv_route_report *report;
	struct rfv_pool pool;
	struct rfv_graph graph;
	struct rfv_point *points;
	u32 *hosts;
	u16 *distance;
	struct rfv_plan plan;
	struct rfv_plan spare;
	u8 *balanced;
	u32 *loads;
	u32 *turn_lanes;
	u32 *path_lanes;
	u16 *queue;
	u32 *flows;
	u16 *lengths;
	struct rfv_trail *trails;
	u64 work;
	u64 next_poll;
	int error;
};

/**
 * struct rfv_routes - a result
 * @pool: owns all of it, and this structure
 * @graph: the switches
 * @lids: the request's, in the graph's numbering
 * @nr_lids: the length of @lids
 * @exits: at rfv_exits(), which of each switch's arcs leads to a LID, or RFV_NO_HOP
 * @lanes: at rfv_pair(), the lane
 */
struct rfv_routes {
	struct rfv_pool pool;
	struct rfv_graph graph;
	struct rfv_route_port *lids;
	unsigned int nr_lids;
	u8 *exits;
	u8 *lanes;
};

/* Which of several equally short ways a switch takes. */
enum rfv_hop_rule {
	RFV_HOP_FIRST_CHANNEL,		/* dimension order, or else the lowest neighbour */
	RFV_HOP_ROOTWARD,		/* the first that nears switch 0, if any does */
	RFV_HOP_UNWRAPPED,		/* dimension order, as if a torus were a mesh */
	RFV_HOP_SPREAD,			/* each in turn */
};

/* Which pairs are offered to a lane first. */
enum rfv_pack_order {
	RFV_PACK_BY_LOWER,
	RFV_PACK_BY_HIGHER,
	RFV_PACK_FARTHEST,
	RFV_PACK_BY_DATELINES,
	RFV_PACK_BY_ANTIPODES,
};

/* The index, in a square table, of the path from @source to @dest. */
static inline unsigned int rfv_pair(const struct rfv_graph *graph, unsigned int source,
				    unsigned int dest)
{
	return dest * graph->nr_switches + source;
}

static inline unsigned int rfv_nr_pairs(const struct rfv_graph *graph)
{
	return graph->nr_switches * graph->nr_switches;
}

static inline u8 *rfv_exits(const struct rfv_routes *routes, unsigned int lid)
{
	return &routes->exits[lid * routes->graph.nr_switches];
}

static inline unsigned int rfv_degree(const struct rfv_graph *graph, unsigned int sw)
{
	return graph->first[sw + 1] - graph->first[sw];
}

static inline struct rfv_channel *rfv_channel(const struct rfv_graph *graph, unsigned int sw,
					      unsigned int hop)
{
	return &graph->channels[graph->first[sw] + hop];
}

static inline struct rfv_channel *rfv_reverse(const struct rfv_graph *graph,
					      const struct rfv_channel *channel)
{
	return rfv_channel(graph, channel->to, channel->back);
}

/* The number of the turn at @sw from the far end of its channel @in into its channel @out. */
static inline unsigned int rfv_turn(const struct rfv_graph *graph, unsigned int sw,
				    unsigned int in, unsigned int out)
{
	return rfv_reverse(graph, rfv_channel(graph, sw, in))->turns + out;
}

/* Whether a channel lies on a shortest path to @dest. */
static inline bool rfv_leads_to(const struct rfv_router *router,
				const struct rfv_channel *channel, unsigned int dest)
{
	const u16 *distance = &router->distance[rfv_pair(&router->graph, 0, dest)];

	return distance[channel->to] < distance[channel->from];
}

static inline u32 rfv_all_lanes(const struct rfv_router *router)
{
	return GENMASK(router->plan.nr_lanes - 1, 0);
}

/* The lanes that allow the paths between two switches, in both directions. */
static inline u32 rfv_pair_lanes(const struct rfv_router *router, unsigned int a, unsigned int b)
{
	return router->path_lanes[rfv_pair(&router->graph, a, b)] &
	       router->path_lanes[rfv_pair(&router->graph, b, a)];
}

static inline u64 rfv_price_scale(u32 busiest)
{
	return div_u64(BIT_ULL(48), busiest ?: 1);
}

/*
 * What it costs to use a cable with this load: 2^48 at the load that @scale was
 * made for, which it must not pass. It rises steeply, so that peaks count most.
 */
static inline u64 rfv_price(u32 load, u64 scale)
{
	u64 share = load * scale >> 24;

	share = share * share >> 24;
	share = share * share >> 24;
	return share * share;
}

/* budget.c */
void *rfv_pool_alloc(struct rfv_pool *pool, size_t count, size_t size);
void rfv_pool_free(struct rfv_pool *pool);
bool rfv_router_spend(struct rfv_router *router, unsigned int steps);

#define rfv_pool_array(pool, array, count) ({				\
	__auto_type __array = &(array);					\
	*__array = rfv_pool_alloc(pool, count, sizeof(**__array));	\
})

/* graph.c */
int rfv_graph_build(struct rfv_graph *graph, struct rfv_pool *pool,
		    const struct rfv_route_request *request);
void rfv_graph_renumber(struct rfv_graph *graph, const u16 *order);
unsigned int rfv_graph_explore(const struct rfv_graph *graph, unsigned int root,
			       u16 *distance, u16 *queue);

/* mesh.c */
int rfv_mesh_analyse(struct rfv_router *router, u16 *order);

/* paths.c */
void rfv_paths_order_from_centre(struct rfv_router *router, u16 *order);
void rfv_paths_measure(struct rfv_router *router);
bool rfv_paths_choose(struct rfv_router *router, u8 *hops, enum rfv_hop_rule rule);
unsigned int rfv_paths_tree(const struct rfv_graph *graph, const u8 *hops, unsigned int dest,
			    u16 *queue);
void rfv_paths_lengths(struct rfv_router *router, const u8 *hops, unsigned int dest);
void rfv_paths_report(struct rfv_router *router);

/* pack.c */
int rfv_pack(struct rfv_router *router, struct rfv_plan *plan, enum rfv_pack_order order,
	     unsigned int limit);

/* hierarchy.c */
int rfv_hierarchy_plan(struct rfv_router *router, struct rfv_plan *plan, bool *lossless);

/* cover.c */
void rfv_cover_compute(struct rfv_router *router);
void rfv_cover_everything(struct rfv_router *router);
unsigned int rfv_cover_gather(struct rfv_router *router, unsigned int sw, unsigned int dest,
			      struct rfv_trail *trails);
u32 rfv_cover_onward(const struct rfv_router *router, const struct rfv_channel *channel,
		     unsigned int dest);
void rfv_cover_reroute(struct rfv_router *router, unsigned int nr_trails, unsigned int hop);

/* The lanes that allow a trail's turn at @sw into that switch's channel @hop. */
static inline u32 rfv_cover_turn(const struct rfv_router *router, const struct rfv_trail *trail,
				 unsigned int sw, unsigned int hop)
{
	if (trail->source == sw)
		return U32_MAX;
	return router->turn_lanes[rfv_turn(&router->graph, sw, trail->in, hop)];
}

/* search.c */
int rfv_search_lanes(struct rfv_router *router, unsigned int goal);
int rfv_search_load(struct rfv_router *router, unsigned int steps, u32 goal);

/* balance.c */
u32 rfv_balance_measure(struct rfv_router *router, const u8 *hops);
u32 rfv_balance_links(struct rfv_router *router);
void rfv_balance_lanes(struct rfv_router *router, u8 *lanes);

/* plan.c */
int rfv_plan_lash(struct rfv_router *router);
int rfv_plan_min_hop(struct rfv_router *router);

/* spread.c */
int rfv_spread(struct rfv_router *router, struct rfv_routes *routes);

#endif
