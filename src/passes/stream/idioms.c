#include "passes/stream/idioms.h"

#include "backends/cpu/evaluate.h"
#include "ops/copy/copy.h"

#define MOST_PADDING 4096
#define FOLDING_BYTES (64 * LT_KIB)

/* ---- Padding that is written as a concat, such as cat([x[:1], x[:1], x]) ---- */

/* The range of a slice that leaves all other axes as they are, or NULL for any other node. */
static const lt_slice_axis *only_range(const lt_node *node, int axis) {
    if (node->op != &lt_op_slice)
        return NULL;
    const lt_slice_axis *ranges = ((const lt_slice_attrs *)node->attrs)->axes;
    for (int other = 0; other < node->shape.rank; other++) {
        int64_t size = node->shape.dims[other];
        bool whole = size == node->inputs[0]->shape.dims[other] && ranges[other].start == 0 &&
                     (ranges[other].step == 1 || size == 1);
        if (other != axis && !whole)
            return NULL;
    }
    return &ranges[axis];
}

/* Follows one frame back by one copy, and returns the node that it comes from, or NULL. */
static const lt_node *copied_from(const lt_node *node, int axis, int64_t *frame) {
    const lt_slice_axis *range = only_range(node, axis);
    if (range) {
        *frame = range->start + *frame * range->step;
        return *frame >= 0 && *frame < node->inputs[0]->shape.dims[axis] ? node->inputs[0] : NULL;
    }
    if (node->op == &lt_op_concat && lt_concat_axis(node) == axis) {
        lt_node *const *part = node->inputs;
        for (; *frame >= (*part)->shape.dims[axis]; part++)
            *frame -= (*part)->shape.dims[axis];
        return *part;
    }
    for (const lt_node *x = node; x->op == &lt_op_reshape;)
        if (lt_shape_equal(&(x = x->inputs[0])->shape, &node->shape))
            return x;
    return NULL;
}

static bool is_copy_of(const lt_node *node, int axis, int64_t frame, const lt_node *base, int64_t base_frame) {
    while (node && node != base)
        node = copied_from(node, axis, &frame);
    return node && frame == base_frame;
}

/* A concat has the frames of `base` from `start` on, where those of its longest part lie. */
typedef struct padding {
    lt_node *base;
    int64_t start;
    int64_t part_lo, part_hi;
} padding;

static bool pads_as(const lt_node *concat, const padding *found, lt_border border) {
    int axis = lt_concat_axis(concat);
    for (int64_t frame = 0; frame < concat->shape.dims[axis]; frame++) {
        int64_t at = found->start + frame, nearest = lt_clamp(at, 0, found->base->shape.dims[axis] - 1);
        if (frame == found->part_lo)
            frame = found->part_hi - 1;
        else if (!is_copy_of(concat, axis, frame, found->base, border == LT_BORDER_EDGE ? nearest : 2 * nearest - at))
            return false;
    }
    return true;
}

static padding longest_part(const lt_node *concat) {
    padding found = {0};
    for (int64_t i = 0, at = 0; i < concat->input_count; i++) {
        int64_t end = at + concat->inputs[i]->shape.dims[lt_concat_axis(concat)];
        if (end - at > found.part_hi - found.part_lo)
            found = (padding){concat->inputs[i], -at, at, end};
        at = end;
    }
    return found;
}

/* Moves on to the tensor that the base is cropped from, if there is one. */
static bool uncrop(padding *found, int axis) {
    const lt_slice_axis *range = only_range(found->base, axis);
    if (!range || range->step != 1 || range->start < 0 ||
        range->start + found->base->shape.dims[axis] > found->base->inputs[0]->shape.dims[axis])
        return false;
    found->start += range->start;
    found->base = found->base->inputs[0];
    return true;
}

static void become_slice(lt_graph *graph, lt_node *concat, const padding *found, lt_border border) {
    lt_slice_attrs attrs = lt_slice_whole(&concat->shape);
    attrs.axes[lt_concat_axis(concat)].start = found->start;
    attrs.border = border;
    const void *kept = lt_zone_copy(&graph->zone, &attrs, sizeof attrs);
    if (!kept) {
        lt_out_of_memory(&graph->error);
        return;
    }
    concat->op = &lt_op_slice;
    concat->attrs = kept;
    concat->inputs[0] = found->base;
    concat->input_count = 1;
}

/* A mere delay, such as cat([x[:1], x[:-1]]), is left to the held frames, which give it without reading ahead. */
static void rewrite_concat(lt_graph *graph, lt_node *concat) {
    int axis = lt_concat_axis(concat);
    padding found = longest_part(concat);
    if (!found.base || concat->shape.dims[axis] - (found.part_hi - found.part_lo) > MOST_PADDING)
        return;
    do
        for (lt_border border = LT_BORDER_EDGE; border <= LT_BORDER_REFLECT; border++)
            if (pads_as(concat, &found, border)) {
                become_slice(graph, concat, &found, border);
                return;
            }
    while (found.part_hi < concat->shape.dims[axis] && uncrop(&found, axis));
}

/* ---- Sizes that are picked from a shape, such as x.shape[1] ---- */

/* A shape holds the length too, so only a number that has been computed from it is the same for all recordings. */
static bool is_from_shape(const lt_node *node, const bool *from_shape) {
    if (node->varies || lt_shape_elements(&node->shape) > LT_MAX_RANK || lt_shape_elements(&node->shape) == 0)
        return false;
    bool found = lt_node_source(node) && lt_node_source(node)->literal && node->dtype == LT_I64;
    for (int i = 0; i < node->input_count; i++)
        found |= from_shape[node->inputs[i]->id];
    return found && !node->op->packs;
}

/* A node that cannot be evaluated is left as it is. */
static void become_literal(lt_graph *graph, lt_node *node, lt_zone *zone) {
    void *values;
    lt_error ignored;
    if (lt_node_source(node) || lt_evaluate(graph, node, FOLDING_BYTES, zone, &values, &ignored) != LT_OK)
        return;
    const lt_node *literal = lt_graph_literal(graph, node->dtype, &node->shape, values);
    if (!literal)
        return;
    node->op = literal->op;
    node->attrs = literal->attrs;
    node->input_count = 0;
    node->domain = node->shape;
}

void lt_rewrite_idioms(lt_graph *graph) {
    lt_zone zone = {.heap = graph->zone.heap};
    bool *from_shape = LT_NEW(&zone, bool, graph->node_count);
    if (!from_shape && graph->error.status == LT_OK)
        lt_out_of_memory(&graph->error);
    for (int id = 0, count = graph->node_count; from_shape && id < count && graph->error.status == LT_OK; id++) {
        lt_node *node = graph->nodes[id];
        from_shape[id] = is_from_shape(node, from_shape);
        for (int i = 0; !from_shape[id] && i < node->input_count; i++)
            if (from_shape[node->inputs[i]->id])
                become_literal(graph, node->inputs[i], &zone);
        if (node->op == &lt_op_concat && node->varies)
            rewrite_concat(graph, node);
    }
    lt_zone_release(&zone);
}
