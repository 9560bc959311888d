// SPDX-License-Identifier: GPL-2.0-only
/*
 * The graph of switches. Parallel cables share a channel: a cycle among cables
 * would be a cycle among their channels, so traffic may be spread over a
 * channel's cables in any way once the lanes are chosen.
 */
#include <linux/sort.h>

#include "router.h"

static u64 arc_key(const struct rfv_arc *arc)
{
	return (u64)arc->from << 32 | (u64)arc->heading << 24 | arc->to << 8 | arc->port;
}

static int compare_arcs(const void *a, const void *b)
{
	return (arc_key(a) > arc_key(b)) - (arc_key(a) < arc_key(b));
}

/* Sort the arcs, and derive everything else from them. */
static void index_arcs(struct rfv_graph *graph)
{
	unsigned int sw, i = 0, count = 0;

	sort(graph->arcs, graph->nr_arcs, sizeof(*graph->arcs), compare_arcs, NULL);
	for (sw = 0; sw < graph->nr_switches; sw++) {
		graph->first[sw] = count;
		graph->first_arc[sw] = i;
		for (; i < graph->nr_arcs && graph->arcs[i].from == sw; i++) {
			u16 to = graph->arcs[i].to;

			if (count == graph->first[sw] || graph->channels[count - 1].to != to)
				graph->channels[count++] =
					(struct rfv_channel){ .from = sw, .to = to, .arcs = i };
			graph->channels[count - 1].width++;
		}
	}
	graph->first[sw] = count;
	graph->first_arc[sw] = i;
	graph->nr_channels = count;

	graph->nr_turns = 0;
	for (i = 0; i < count; i++) {
		struct rfv_channel *channel = &graph->channels[i];

		while (rfv_reverse(graph, channel)->to != channel->from)
			channel->back++;
		channel->turns = graph->nr_turns;
		graph->nr_turns += rfv_degree(graph, channel->to);
	}
}

/* No port has two cables, which also keeps a switch's degree below RFV_NO_HOP. */
static int check_cables(const struct rfv_route_request *request)
{
	struct rfv_pool pool = {};
	bool (*used)[RFV_ROUTE_NO_PORT];
	unsigned int i;
	int err = 0;

	if (!rfv_pool_array(&pool, used, request->nr_switches))
		return -ENOMEM;
	for (i = 0; i < 2 * request->nr_cables && !err; i++) {
		const struct rfv_route_port *end = &request->cables[i / 2].end[i % 2];

		if (end->sw >= request->nr_switches || !end->port ||
		    end->port == RFV_ROUTE_NO_PORT || used[end->sw][end->port])
			err = -EINVAL;
		else
			used[end->sw][end->port] = true;
	}
	rfv_pool_free(&pool);
	return err;
}

/* Build the graph in the caller's numbering, which lasts until it is renumbered. */
int rfv_graph_build(struct rfv_graph *graph, struct rfv_pool *pool,
		    const struct rfv_route_request *request)
{
	unsigned int i;
	int err;

	err = check_cables(request);
	if (err)
		return err;

	graph->nr_switches = request->nr_switches;
	rfv_pool_array(pool, graph->arcs, 2 * request->nr_cables);
	rfv_pool_array(pool, graph->channels, 2 * request->nr_cables);
	rfv_pool_array(pool, graph->first, graph->nr_switches + 1);
	rfv_pool_array(pool, graph->first_arc, graph->nr_switches + 1);
	rfv_pool_array(pool, graph->rank, graph->nr_switches);
	if (pool->failed)
		return -ENOMEM;

	for (i = 0; i < 2 * request->nr_cables; i++) {
		const struct rfv_route_port *near = &request->cables[i / 2].end[i % 2];
		const struct rfv_route_port *far = &request->cables[i / 2].end[!(i % 2)];

		if (near->sw != far->sw)
			graph->arcs[graph->nr_arcs++] = (struct rfv_arc){
				.from = near->sw, .to = far->sw, .port = near->port
			};
	}
	index_arcs(graph);
	return 0;
}

/*
 * Renumber, once, so that switch order[i] becomes switch i. Arcs hold old
 * numbers, so they go through the inverse of @order, not through @order.
 */
void rfv_graph_renumber(struct rfv_graph *graph, const u16 *order)
{
	unsigned int i;

	for (i = 0; i < graph->nr_switches; i++)
		graph->rank[order[i]] = i;
	for (i = 0; i < graph->nr_arcs; i++) {
		graph->arcs[i].from = graph->rank[graph->arcs[i].from];
		graph->arcs[i].to = graph->rank[graph->arcs[i].to];
	}
	index_arcs(graph);
}

/*
 * Search breadth first through the switches whose @distance is RFV_UNREACHABLE,
 * and fill it in. Returns how many were reached; @queue has them, nearest first.
 */
unsigned int rfv_graph_explore(const struct rfv_graph *graph, unsigned int root,
			       u16 *distance, u16 *queue)
{
	unsigned int head, i, count = 1;

	queue[0] = root;
	distance[root] = 0;
	for (head = 0; head < count; head++) {
		unsigned int sw = queue[head];

		for (i = graph->first[sw]; i < graph->first[sw + 1]; i++) {
			unsigned int to = graph->channels[i].to;

			if (distance[to] == RFV_UNREACHABLE) {
				distance[to] = distance[sw] + 1;
				queue[count++] = to;
			}
		}
	}
	return count;
}
