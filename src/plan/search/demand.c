#include "plan/search/demand.h"

#include <math.h>

/* Rings */

/* Where a task's head stands once it has reached `position`. */
static int64_t head_after(const lt_site *s, int64_t position) {
    int axis = s->placement->axis;
    int64_t lo = s->region.lo[axis];
    return lt_min(lo + lt_round_up(lt_max(position - lo, 1), s->placement->pace.granule), s->region.hi[axis]);
}

void lt_set_heads_as_pulled(lt_site *s, const lt_demand *demand) {
    for (int m = 0; m < LT_MOMENTS; m++)
        s->head[m] = head_after(s, demand->front[m]);
}

/* The middle moment is a position at which all granules end together. Rings are deepest there, since the next halo
 * pulls a whole granule more from every producer. */
static int64_t middle_of(const lt_site *s) {
    int64_t middle = 1;
    while (middle * 4 <= lt_length_of(&s->region, s->placement->axis))
        middle *= 2;
    return s->region.lo[s->placement->axis] + middle;
}

void lt_set_heads_as_root(double *middle, lt_site *s) {
    int64_t lo = s->region.lo[s->placement->axis];
    double length = (double)lt_length_of(&s->region, s->placement->axis);
    bool follows = s->placement->sweep == 0 && *middle > 0;
    s->head[0] = head_after(s, lo);
    s->head[1] = head_after(s, follows ? lo + (int64_t)ceil(*middle * length) : middle_of(s));
    if (s->placement->sweep == 0 && !follows)
        *middle = (double)(s->head[1] - lo) / length;
}

void lt_restart_middle(lt_site *s) {
    s->head[1] = head_after(s, middle_of(s));
}

double lt_site_bytes(const lt_site *s, bool ring, const lt_demand *readers) {
    const lt_placement *placement = s->placement;
    double bytes = placement->pace.element_bytes;
    for (int axis = 0; axis < s->region.rank; axis++) {
        int64_t held = lt_min(lt_length_of(&s->region, axis), s->node->shape.dims[axis]);
        if (ring && axis == placement->axis) {
            int64_t depth = placement->pace.granule;
            for (int m = 0; readers && m < LT_MOMENTS; m++)
                depth = lt_max(depth, s->head[m] - readers->back[m]);
            held = lt_min(held, depth);
        }
        bytes *= (double)held;
    }
    return bytes + LT_ALIGNMENT;
}

/* Demands */

static void set_window(const lt_site *reader, int input, lt_demand *ask) {
    const lt_placement *placement = reader->placement;
    int64_t lo = reader->region.lo[placement->axis], granule = placement->pace.granule;
    for (int m = 0; m < LT_MOMENTS; m++) {
        lt_region step = reader->region, need;
        step.lo[placement->axis] = lo + (reader->head[m] - lo - 1) / granule * granule;
        step.hi[placement->axis] = reader->head[m];
        reader->node->op->needs(reader->node, &step, input, &need);
        /* A reader such as a concatenation may need nothing of this input at this moment. */
        bool idle = lt_region_empty(&need);
        ask->back[m] = idle ? ask->region.lo[ask->axis] : need.lo[ask->axis];
        ask->front[m] = idle ? ask->back[m] + granule : need.hi[ask->axis];
    }
}

/* A scan has a direction of its own, and a step over a part of its state would still compute all of it. A ring along
 * the last axis slides only one way, and so does a decoder. */
static bool can_step(const lt_node *node, int axis, bool descends) {
    if (lt_node_scans(node, axis))
        return node->op->scan(node).descends == descends;
    if (node->op->scan && node->op->scan(node).state_axis == axis)
        return false;
    const lt_source *source = lt_node_source(node);
    return !descends || (axis < node->shape.rank - 1 && !(source && source->port.sequential));
}

void lt_make_demand(const lt_analysis *analysis, const lt_site *reader, int input, lt_demand *ask) {
    const lt_node *node = reader->node;
    const lt_placement *placement = reader->placement;
    const lt_link *link = &analysis->facts[node->id].links[input];
    node->op->needs(node, &reader->region, input, &ask->region);
    if (lt_region_empty(&ask->region)) /* The typical tile reads nothing, but other tiles may read any part. */
        ask->region = lt_region_whole(&node->inputs[input]->shape);
    ask->tiles = reader->tiles;
    ask->earliest_sweep = ask->latest_sweep = placement->sweep;
    ask->by_teams = placement->by_teams;
    ask->by_all = !placement->by_teams;
    ask->algorithm = placement->pace.algorithm;
    for (int k = 0; k < LT_TILE_AXES; k++)
        ask->tile_axes[k] = placement->tile_axes[k] == LT_NO_AXIS ? LT_NO_AXIS : link->axis[placement->tile_axes[k]];
    bool steps =
        placement->axis != LT_NO_AXIS && placement->pace.granule < lt_length_of(&reader->region, placement->axis);
    ask->axis = steps ? link->axis[placement->axis] : LT_NO_AXIS;
    ask->descends = placement->descends;
    if (ask->axis != LT_NO_AXIS && !can_step(node->inputs[input], ask->axis, ask->descends))
        ask->axis = LT_NO_AXIS;
    if (ask->axis != LT_NO_AXIS)
        set_window(reader, input, ask);
}

void lt_merge_demand(lt_demand *demand, const lt_demand *ask) {
    lt_region_include(&demand->region, &ask->region);
    demand->tiles = fmax(demand->tiles, ask->tiles);
    demand->by_teams |= ask->by_teams;
    demand->by_all |= ask->by_all;
    for (int k = 0; k < LT_TILE_AXES; k++)
        if (demand->tile_axes[k] == LT_NO_AXIS)
            demand->tile_axes[k] = ask->tile_axes[k];
    demand->latest_sweep = (int)lt_min(demand->latest_sweep, ask->latest_sweep);
    if (ask->earliest_sweep < demand->earliest_sweep)
        return;
    bool replaces = ask->earliest_sweep > demand->earliest_sweep;
    demand->earliest_sweep = ask->earliest_sweep;
    bool agrees = demand->axis == ask->axis && demand->descends == ask->descends;
    demand->axis = replaces || agrees ? ask->axis : LT_NO_AXIS;
    demand->descends = ask->descends;
    for (int m = 0; demand->axis != LT_NO_AXIS && m < LT_MOMENTS; m++) {
        demand->back[m] = replaces ? ask->back[m] : lt_min(demand->back[m], ask->back[m]);
        demand->front[m] = replaces ? ask->front[m] : lt_max(demand->front[m], ask->front[m]);
    }
}
