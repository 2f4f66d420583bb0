#include "plan/search/schedule.h"

/* Fewer channels than this in a tile would leave the kernels' vectors part empty. */
#define LEAST_CHANNELS 16

static bool can_split(const lt_node *node, int axis) {
    if (node->op->scan)
        return node->op->scan(node).state_axis != axis;
    return !lt_node_sums(node, axis) || node->op->carry_bytes > 0 || node->op->adds_in_place;
}

static bool can_tile(const lt_node *node, int axis) {
    return can_split(node, axis) && !lt_node_scans(node, axis);
}

int lt_row_major_axis(const lt_shape *shape) {
    for (int axis = 0; axis < shape->rank; axis++)
        if (shape->dims[axis] > 1)
            return axis;
    return LT_NO_AXIS;
}

/* A sequential output must be written in row-major order, so it streams along its leading axis and no tiles divide
 * it. */
static bool is_sequential(const lt_analysis *analysis, const lt_node *node) {
    return analysis->facts[node->id].port.sequential;
}

int lt_stream_axis(const lt_analysis *analysis, const lt_node *node, const lt_shape *extent, int lane) {
    if (is_sequential(analysis, node))
        return lt_row_major_axis(extent);
    const uint8_t *lanes = analysis->facts[node->id].lanes;
    /* Weights have no lanes, and stream in the order in which they are stored. */
    bool weights = node->constant || node->op->packs;
    int best = LT_NO_AXIS;
    for (int axis = 0; axis < extent->rank; axis++) {
        if (extent->dims[axis] < 2 || !can_split(node, axis))
            continue;
        if (weights)
            return axis;
        bool suits = lanes[axis] >= lane && (lanes[axis] == LT_LANE_CHANNELS) == (lane == LT_LANE_CHANNELS);
        if (suits && (best == LT_NO_AXIS || lanes[axis] < lanes[best]))
            best = axis;
    }
    return best;
}

int lt_tile_axis(const lt_analysis *analysis, const lt_node *node, int lane) {
    for (int axis = 0; axis < node->domain.rank && !is_sequential(analysis, node); axis++)
        if (analysis->facts[node->id].lanes[axis] == lane && node->domain.dims[axis] > 1 && can_tile(node, axis))
            return axis;
    return LT_NO_AXIS;
}

static int place_of(const lt_tiling *tiling, int axis) {
    for (int k = 0; k < LT_TILE_AXES; k++)
        if (tiling->axes[k] == axis || tiling->axes[k] == LT_NO_AXIS)
            return k;
    return -1;
}

/* Dividing the batch costs nothing, so that comes first. After it the longest axis is halved, which keeps the halos
 * small. */
static int axis_to_halve(const lt_analysis *analysis, const lt_node *node, const lt_schedule *schedule, int stream_axis,
                         const lt_shape *extent, const lt_tiling *tiling) {
    const uint8_t *lanes = analysis->facts[node->id].lanes;
    int best = LT_NO_AXIS;
    for (int axis = 0; axis < extent->rank; axis++) {
        bool channels = lanes[axis] == LT_LANE_CHANNELS;
        if (axis == stream_axis || extent->dims[axis] <= (channels ? LEAST_CHANNELS : 1) || !can_tile(node, axis) ||
            place_of(tiling, axis) < 0)
            continue;
        if (lanes[axis] == 0)
            return axis;
        if (channels == schedule->channel_tiles && (best == LT_NO_AXIS || extent->dims[axis] > extent->dims[best]))
            best = axis;
    }
    return best;
}

/* Teams wait for the one with the most work, so they take the batch only if it divides about evenly. A band has its
 * slices in one piece, and costs nothing in the kernels that like long rows, so the stream axis counts double. */
static int axis_for_teams(const lt_analysis *analysis, const lt_node *node, const lt_schedule *schedule,
                          int stream_axis, const lt_shape *extent, const lt_tiling *tiling, int factor) {
    const uint8_t *lanes = analysis->facts[node->id].lanes;
    int best = LT_NO_AXIS;
    int64_t longest = 0;
    for (int axis = 0; axis < extent->rank; axis++) {
        int64_t length = extent->dims[axis];
        if ((axis == stream_axis && !schedule->bands) || lanes[axis] == LT_LANE_CHANNELS || length < factor ||
            !can_tile(node, axis) || place_of(tiling, axis) < 0)
            continue;
        if (lanes[axis] == 0 && length % factor == 0)
            return axis;
        length *= axis == stream_axis ? 2 : 1;
        if (length > longest) {
            longest = length;
            best = axis;
        }
    }
    return best;
}

static int largest_prime_factor(int number) {
    for (int factor = 2; factor < number;)
        if (number % factor == 0)
            number /= factor;
        else
            factor++;
    return number;
}

static bool divide_among_teams(const lt_analysis *analysis, const lt_node *last, const lt_schedule *schedule,
                               int stream_axis, lt_shape *extent, lt_tiling *tiling) {
    for (int left = tiling->teams, factor; left > 1; left /= factor) {
        factor = largest_prime_factor(left);
        int axis = axis_for_teams(analysis, last, schedule, stream_axis, extent, tiling, factor);
        if (axis == LT_NO_AXIS || lt_shape_elements(extent) == 0 || is_sequential(analysis, last))
            return false;
        int k = place_of(tiling, axis);
        tiling->axes[k] = axis;
        tiling->tiles[k] *= factor;
        extent->dims[axis] = lt_ceil_div(last->domain.dims[axis], tiling->tiles[k]);
    }
    return true;
}

bool lt_tiling_of(const lt_analysis *analysis, const lt_node *last, const lt_schedule *schedule, lt_tiling *tiling) {
    *tiling = (lt_tiling){.axes = {LT_NO_AXIS, LT_NO_AXIS, LT_NO_AXIS}, .tiles = {1, 1, 1}};
    lt_shape extent = last->domain;
    int stream_axis = lt_stream_axis(analysis, last, &extent, schedule->lane);
    tiling->teams = schedule->team_size ? analysis->machine->hardware.threads / schedule->team_size : 1;
    if (!divide_among_teams(analysis, last, schedule, stream_axis, &extent, tiling))
        return false;
    for (int split = 0; split < schedule->splits; split++) {
        int axis = axis_to_halve(analysis, last, schedule, stream_axis, &extent, tiling);
        if (axis == LT_NO_AXIS || lt_shape_elements(&extent) == 0 || is_sequential(analysis, last))
            return false;
        int k = place_of(tiling, axis);
        extent.dims[axis] = lt_ceil_div(extent.dims[axis], 2);
        tiling->axes[k] = axis;
        tiling->tiles[k] =
            tiling->teams > 1 ? 2 * tiling->tiles[k] : lt_ceil_div(last->domain.dims[axis], extent.dims[axis]);
        tiling->has_strips |= analysis->facts[last->id].lanes[axis] != 0;
    }
    return lt_tile_count(tiling->tiles) <= LT_MOST_PARTS;
}
