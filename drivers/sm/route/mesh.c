// SPDX-License-Identifier: GPL-2.0-only
/*
 * Mesh analysis: recognise a Cartesian mesh or torus from its cables alone.
 *
 * The channels of one switch, the seed, name the headings: two of them that
 * span no square point opposite ways along a dimension. Every other channel
 * starts with all headings possible, and loses some by these facts:
 *
 *  - a channel and its reverse have opposite headings;
 *  - no two channels of a switch have the same heading;
 *  - opposite sides of a square have the same heading;
 *  - adjacent sides of a square lie in different dimensions.
 *
 * Nothing is concluded from an absent cable, so missing ones mislead only at
 * the seed, and then another seed is tried. Walking the headings gives the
 * coordinates, and a walk that meets itself gives the length of a ring.
 *
 * A ring of four is a square, and so is found as two dimensions of side two.
 */
#include <linux/bitops.h>
#include <linux/gcd.h>
#include <linux/log2.h>
#include <linux/math.h>

#include "router.h"

#define MAX_SEEDS	16
#define UPWARD		0x55555555u
#define EMPTY		RFV_ROUTE_NO_SWITCH

/**
 * struct survey - an attempt to fit the graph to a grid
 * @router: the run
 * @graph: its graph
 * @nr_dims: the number of dimensions at the seed
 * @flat: the headings of dimensions of side two, each of which is its own opposite
 * @side: the switches along each dimension
 * @period: the length of each dimension's rings, or 0
 * @headings: for each channel, the set that it may still have
 * @stale: for each switch, whether its channels lost headings since its last visit
 * @placed: for each switch, whether it has a point
 * @points: each switch's coordinates
 * @grid: the switch in each cell, or EMPTY
 * @nr_cells: the length of @grid in use
 */
struct survey {
	struct rfv_router *router;
	struct rfv_graph *graph;
	unsigned int nr_dims;
	u32 flat;
	int side[RFV_ROUTE_MAX_DIMS];
	int period[RFV_ROUTE_MAX_DIMS];
	u32 *headings;
	bool *stale;
	bool *placed;
	struct rfv_point *points;
	u16 *grid;
	unsigned int nr_cells;
};

/* A grid may have holes, for switches that are down, but not many. */
static unsigned int max_cells(const struct rfv_graph *graph)
{
	return graph->nr_switches + graph->nr_switches / 4;
}

static u32 opposite(const struct survey *survey, u32 headings)
{
	u32 paired = headings & ~survey->flat;

	return (headings & survey->flat) | (paired & UPWARD) << 1 | (paired & ~UPWARD) >> 1;
}

/* For channels @a and @b of a switch, the side of their square opposite @a, or -1. */
static int far_side(const struct rfv_graph *graph, unsigned int a, unsigned int b)
{
	unsigned int left = graph->channels[a].to, right = graph->channels[b].to;
	unsigned int i, j;

	for (i = graph->first[right]; i < graph->first[right + 1]; i++) {
		if (graph->channels[i].to == graph->channels[a].from)
			continue;
		for (j = graph->first[left]; j < graph->first[left + 1]; j++)
			if (graph->channels[j].to == graph->channels[i].to)
				return i;
	}
	return -1;
}

static void narrow(struct survey *survey, unsigned int c, u32 allowed)
{
	const struct rfv_channel *channel = &survey->graph->channels[c];

	if (!(survey->headings[c] & ~allowed))
		return;
	survey->headings[c] &= allowed;
	survey->headings[rfv_reverse(survey->graph, channel) - survey->graph->channels] =
		opposite(survey, survey->headings[c]);
	survey->stale[channel->from] = true;
	survey->stale[channel->to] = true;
}

/* Name the dimensions after the seed's channels, if those pair off. */
static bool sow(struct survey *survey, unsigned int seed)
{
	const struct rfv_graph *graph = survey->graph;
	unsigned int first = graph->first[seed], degree = rfv_degree(graph, seed);
	u32 named[2 * RFV_ROUTE_MAX_DIMS] = {}, all = 0;
	unsigned int a, b;

	survey->nr_dims = 0;
	survey->flat = 0;
	for (a = 0; a < degree; a++) {
		unsigned int partner = a;

		for (b = 0; b < degree; b++) {
			if (b == a || far_side(graph, first + a, first + b) >= 0)
				continue;
			if (partner != a)
				return false;
			partner = b;
		}
		if (partner < a)
			named[a] = named[partner] << 1;
		else if (survey->nr_dims < RFV_ROUTE_MAX_DIMS)
			named[a] = BIT(2 * survey->nr_dims++);
		else
			return false;
		if (partner == a)
			survey->flat |= named[a];
		all |= named[a];
	}

	for (a = 0; a < graph->nr_channels; a++)
		survey->headings[a] = all;
	for (a = 0; a < degree; a++)
		narrow(survey, first + a, named[a]);
	return true;
}

/* Draw the conclusions from a switch's known headings. False on a contradiction. */
static bool visit(struct survey *survey, unsigned int sw)
{
	const struct rfv_graph *graph = survey->graph;
	unsigned int a, b, degree = rfv_degree(graph, sw);

	for (a = graph->first[sw]; a < graph->first[sw + 1]; a++) {
		u32 heading = survey->headings[a];

		if (!heading)
			return false;
		if (!is_power_of_2(heading))
			continue;
		for (b = graph->first[sw]; b < graph->first[sw + 1]; b++) {
			int far;

			if (b == a)
				continue;
			narrow(survey, b, ~heading);
			far = far_side(graph, a, b);
			if (far >= 0) {
				narrow(survey, far, heading);
				narrow(survey, b, ~opposite(survey, heading));
			}
		}
	}
	return rfv_router_spend(survey->router, degree * degree * degree);
}

static bool propagate(struct survey *survey)
{
	unsigned int sw;
	bool again;

	do {
		again = false;
		for (sw = 0; sw < survey->graph->nr_switches; sw++) {
			if (!survey->stale[sw])
				continue;
			survey->stale[sw] = false;
			if (!visit(survey, sw))
				return false;
			again = true;
		}
	} while (again);
	return true;
}

static struct rfv_point step(struct rfv_point point, unsigned int heading)
{
	point.at[heading / 2] += heading % 2 ? -1 : 1;
	return point;
}

/* Give points to the switches that known headings reach, and find the periods. */
static void walk(struct survey *survey, unsigned int seed)
{
	const struct rfv_graph *graph = survey->graph;
	unsigned int head, c, dim, count = 1;
	u16 *queue = survey->router->queue;

	memset(survey->placed, 0, graph->nr_switches * sizeof(*survey->placed));
	memset(survey->period, 0, sizeof(survey->period));
	survey->points[seed] = (struct rfv_point){};
	survey->placed[seed] = true;
	queue[0] = seed;
	for (head = 0; head < count; head++) {
		unsigned int sw = queue[head];

		for (c = graph->first[sw]; c < graph->first[sw + 1]; c++) {
			unsigned int to = graph->channels[c].to;
			struct rfv_point point;

			if (!is_power_of_2(survey->headings[c]))
				continue;
			point = step(survey->points[sw], __ffs(survey->headings[c]));
			if (!survey->placed[to]) {
				survey->placed[to] = true;
				survey->points[to] = point;
				queue[count++] = to;
			}
			for (dim = 0; dim < survey->nr_dims; dim++)
				survey->period[dim] =
					gcd(survey->period[dim],
					    abs(point.at[dim] - survey->points[to].at[dim]));
		}
	}
}

/* Find the sides, and shift the points so that coordinates start at 0. */
static bool measure(struct survey *survey)
{
	unsigned int dim, sw, nr_switches = survey->graph->nr_switches;

	survey->nr_cells = 1;
	for (dim = 0; dim < survey->nr_dims; dim++) {
		int low = 0, high = 0;

		for (sw = 0; sw < nr_switches; sw++) {
			if (survey->placed[sw]) {
				low = min_t(int, low, survey->points[sw].at[dim]);
				high = max_t(int, high, survey->points[sw].at[dim]);
			}
		}
		for (sw = 0; sw < nr_switches; sw++)
			survey->points[sw].at[dim] -= low;
		survey->side[dim] = survey->period[dim] ?: high - low + 1;
		survey->nr_cells *= survey->side[dim];
		if (survey->nr_cells > max_cells(survey->graph))
			return false;
	}
	return true;
}

/* Put a switch at a point, taken round the rings, if that is a free cell. */
static bool occupy(struct survey *survey, unsigned int sw, struct rfv_point point)
{
	unsigned int dim, cell = 0;

	for (dim = survey->nr_dims; dim--;) {
		int side = survey->side[dim];

		if (survey->period[dim])
			point.at[dim] = (point.at[dim] + side) % side;
		if (point.at[dim] < 0 || point.at[dim] >= side)
			return false;
		cell = cell * side + point.at[dim];
	}
	if (survey->grid[cell] != EMPTY)
		return false;
	survey->grid[cell] = sw;
	survey->points[sw] = point;
	survey->placed[sw] = true;
	return true;
}

/* A switch that lost cables may lie on no square: it takes a free cell by a neighbour. */
static bool adopt(struct survey *survey, unsigned int c)
{
	const struct rfv_channel *channel = &survey->graph->channels[c];
	u32 headings;

	if (!survey->placed[channel->from] || survey->placed[channel->to])
		return false;
	for (headings = survey->headings[c]; headings; headings &= headings - 1)
		if (occupy(survey, channel->to,
			   step(survey->points[channel->from], __ffs(headings))))
			return true;
	return false;
}

static bool fill_grid(struct survey *survey)
{
	const struct rfv_graph *graph = survey->graph;
	unsigned int i, before, count = 0;

	for (i = 0; i < survey->nr_cells; i++)
		survey->grid[i] = EMPTY;
	for (i = 0; i < graph->nr_switches; i++) {
		if (survey->placed[i] && !occupy(survey, i, survey->points[i]))
			return false;
		count += survey->placed[i];
	}
	do {
		before = count;
		for (i = 0; i < graph->nr_channels; i++)
			count += adopt(survey, i);
	} while (count > before && rfv_router_spend(survey->router, graph->nr_channels));
	return count == graph->nr_switches;
}

/* The heading of an arc between neighbouring cells, or -1 for any other arc. */
static int heading_of(const struct survey *survey, const struct rfv_arc *arc)
{
	int heading = -1;
	unsigned int dim;

	for (dim = 0; dim < survey->nr_dims; dim++) {
		int delta = survey->points[arc->to].at[dim] - survey->points[arc->from].at[dim];

		if (!delta)
			continue;
		if (heading >= 0 || (abs(delta) != 1 && abs(delta) != survey->period[dim] - 1))
			return -1;
		heading = 2 * dim + (delta == -1 || delta > 1);
	}
	return heading;
}

/* Put the longest dimension first, so that the seed's port numbers do not matter. */
static void sort_dimensions(struct survey *survey, u8 *dims)
{
	unsigned int i, j;

	for (i = 0; i < survey->nr_dims; i++) {
		for (j = i; j && survey->side[dims[j - 1]] < survey->side[i]; j--)
			dims[j] = dims[j - 1];
		dims[j] = i;
	}
}

static bool fits(struct survey *survey, unsigned int seed)
{
	unsigned int i;

	if (!propagate(survey))
		return false;
	walk(survey, seed);
	if (!measure(survey) || !fill_grid(survey))
		return false;
	for (i = 0; i < survey->graph->nr_arcs; i++)
		if (heading_of(survey, &survey->graph->arcs[i]) < 0)
			return false;
	return true;
}

static void publish(struct survey *survey, u16 *order)
{
	struct rfv_route_report *report = survey->router->report;
	struct rfv_graph *graph = survey->graph;
	unsigned int i, dim, count = 0;
	u8 dims[RFV_ROUTE_MAX_DIMS];

	sort_dimensions(survey, dims);
	report->nr_dims = survey->nr_dims;
	for (dim = 0; dim < survey->nr_dims; dim++) {
		report->side[dim] = survey->side[dims[dim]];
		report->wraps[dim] = survey->period[dims[dim]] > 2;
	}
	for (dim = 0; dim < survey->nr_dims; dim++) {
		survey->side[dim] = report->side[dim];
		survey->period[dim] = report->wraps[dim] ? report->side[dim] : 0;
	}
	for (i = 0; i < survey->nr_cells; i++)
		survey->grid[i] = EMPTY;
	for (i = 0; i < graph->nr_switches; i++) {
		struct rfv_point point = {};

		for (dim = 0; dim < survey->nr_dims; dim++)
			point.at[dim] = survey->points[i].at[dims[dim]];
		occupy(survey, i, point);
	}

	for (i = 0; i < graph->nr_arcs; i++)
		graph->arcs[i].heading = heading_of(survey, &graph->arcs[i]);
	for (i = 0; i < survey->nr_cells; i++) {
		if (survey->grid[i] != EMPTY) {
			order[count] = survey->grid[i];
			survey->router->points[count++] = survey->points[survey->grid[i]];
		}
	}
}

/*
 * If the graph is a mesh, report its geometry, give the arcs their headings,
 * sort the switches by coordinate into @order, and fill router->points in that
 * order; the caller renumbers. Otherwise change nothing. Fails only for memory.
 */
int rfv_mesh_analyse(struct rfv_router *router, u16 *order)
{
	struct rfv_graph *graph = &router->graph;
	struct survey survey = { .router = router, .graph = graph };
	unsigned int sw, degree = 0, seeds = 0;

	for (sw = 0; sw < graph->nr_switches; sw++)
		degree = max(degree, rfv_degree(graph, sw));
	if (!degree || degree > 2 * RFV_ROUTE_MAX_DIMS)
		return 0;

	rfv_pool_array(&router->pool, survey.headings, graph->nr_channels);
	rfv_pool_array(&router->pool, survey.stale, graph->nr_switches);
	rfv_pool_array(&router->pool, survey.placed, graph->nr_switches);
	rfv_pool_array(&router->pool, survey.points, graph->nr_switches);
	rfv_pool_array(&router->pool, survey.grid, max_cells(graph));
	if (router->pool.failed)
		return -ENOMEM;

	for (sw = 0; sw < graph->nr_switches && seeds < MAX_SEEDS; sw++) {
		if (!rfv_router_spend(router, degree * degree * degree))
			break;
		if (rfv_degree(graph, sw) < degree || !sow(&survey, sw))
			continue;
		if (fits(&survey, sw)) {
			publish(&survey, order);
			break;
		}
		seeds++;
	}
	return 0;
}
