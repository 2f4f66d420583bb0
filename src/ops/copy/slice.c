/* The meaning of slice, and of its gradient, unslice. */
#include "ops/copy/slice.h"

#include <stdlib.h>

#include "ops/common.h"
#include "ops/gradient.h"

/* This limit keeps start + index * step far from overflow. */
#define FARTHEST (INT64_C(1) << 60)

static bool is_near(int64_t distance, int64_t limit) {
    return distance >= -limit && distance <= limit;
}

static lt_status slice_infer(lt_node *node, lt_error *error) {
    const lt_slice_attrs *attrs = node->attrs;
    const lt_node *x = node->inputs[0];
    node->dtype = x->dtype;
    node->shape = x->shape;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        const lt_slice_axis *slice = &attrs->axes[axis];
        if (slice->size != LT_SLICE_ALL)
            node->shape.dims[axis] = slice->size;
        if (!is_near(slice->start, FARTHEST) || !is_near(slice->step, FARTHEST / lt_max(node->shape.dims[axis], 1)))
            return lt_fail(error, LT_ERROR_DATA, "a slice reaches too far outside axis %d", axis);
    }
    if (attrs->border != LT_BORDER_FILL && lt_shape_elements(&x->shape) == 0 && lt_shape_valid(&node->shape) &&
        lt_shape_elements(&node->shape) > 0)
        return lt_fail(error, LT_ERROR_DATA, "an empty tensor has no values to pad with");
    return LT_OK;
}

/* For LT_BORDER_WRAP and LT_BORDER_REFLECT, maps the first input index of `s` into an axis of this size. */
static void wrap_source(lt_slice_span *s, lt_border border, int64_t size) {
    int64_t period = border == LT_BORDER_WRAP ? size : lt_max(2 * (size - 1), 1);
    s->source -= lt_floor_div(s->source, period) * period;
    if (s->source >= size) {
        s->source = period - s->source;
        s->step = -s->step;
    }
}

lt_slice_span lt_slice_span_at(const lt_slice_attrs *attrs, int axis, int64_t size, int64_t index, int64_t end) {
    int64_t step = attrs->axes[axis].step;
    lt_slice_span s = {.count = end - index, .source = attrs->axes[axis].start + index * step, .step = step};
    int64_t last = s.source + (s.count - 1) * step;
    if (lt_min(s.source, last) >= 0 && lt_max(s.source, last) < size)
        return s;
    if (size == 1 && attrs->border != LT_BORDER_FILL)
        return (lt_slice_span){.count = s.count};
    if (attrs->border == LT_BORDER_WRAP || attrs->border == LT_BORDER_REFLECT)
        wrap_source(&s, attrs->border, size);

    if (s.source >= 0 && s.source < size) {
        if (s.step != 0)
            s.count = lt_min(s.count, 1 + (s.step > 0 ? (size - 1 - s.source) / s.step : s.source / -s.step));
        return s;
    }
    if (s.source < 0 && step > 0)
        s.count = lt_min(s.count, lt_ceil_div(-s.source, step));
    if (s.source >= size && step < 0)
        s.count = lt_min(s.count, lt_ceil_div(s.source - size + 1, -step));
    return (lt_slice_span){
        .count = s.count, .source = s.source < 0 ? 0 : size - 1, .filled = attrs->border == LT_BORDER_FILL};
}

void lt_clip_slice_span(lt_slice_span *s, int64_t *index, int64_t lo, int64_t hi) {
    int64_t first = 0, end = s->count;
    if (s->step != 0) {
        int64_t pace = llabs(s->step);
        first = lt_max(lt_ceil_div(s->step > 0 ? lo - s->source : s->source - hi + 1, pace), 0);
        end = lt_min(lt_ceil_div(s->step > 0 ? hi - s->source : s->source - lo + 1, pace), end);
    }
    bool misses = s->filled || first >= end || (s->step == 0 && (s->source < lo || s->source >= hi));
    s->count = misses ? 0 : end - first;
    s->source += misses ? 0 : first * s->step;
    *index += first;
}

static void slice_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    (void)input;
    lt_border border = ((const lt_slice_attrs *)node->attrs)->border;
    need->rank = region->rank;
    for (int axis = 0; axis < region->rank; axis++) {
        int64_t size = node->inputs[0]->shape.dims[axis], lo = size, hi = 0, end = region->hi[axis];
        if (border == LT_BORDER_WRAP || border == LT_BORDER_REFLECT)
            end = lt_min(end, region->lo[axis] + 2 * size); /* After that, the indices repeat. */
        for (int64_t index = region->lo[axis]; index < end && hi - lo < size;) {
            lt_slice_span s = lt_slice_span_at(node->attrs, axis, size, index, end);
            int64_t last = s.source + (s.count - 1) * s.step;
            if (!s.filled) {
                lo = lt_min(lo, lt_min(s.source, last));
                hi = lt_max(hi, lt_max(s.source, last) + 1);
            }
            index += s.count;
        }
        need->lo[axis] = lt_min(lo, hi);
        need->hi[axis] = hi;
    }
}

static void unslice_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    need->rank = region->rank;
    for (int axis = 0; axis < region->rank; axis++) {
        int64_t end = node->inputs[input]->shape.dims[axis], lo = end, hi = 0;
        for (int64_t next = 0; next < end;) {
            int64_t index = next;
            lt_slice_span s = lt_slice_span_at(node->attrs, axis, node->shape.dims[axis], index, end);
            next += s.count;
            lt_clip_slice_span(&s, &index, region->lo[axis], region->hi[axis]);
            lo = s.count ? lt_min(lo, index) : lo;
            hi = s.count ? index + s.count : hi;
        }
        need->lo[axis] = lt_min(lo, hi);
        need->hi[axis] = hi;
    }
}

static bool slice_reorder(const lt_node *node, int rank, const int *axis_of, void *attrs) {
    const lt_slice_axis *old = ((const lt_slice_attrs *)node->attrs)->axes;
    lt_slice_axis *axes = ((lt_slice_attrs *)attrs)->axes;
    for (int axis = 0; axis < LT_MAX_RANK; axis++)
        axes[axis] = axis < rank ? (lt_slice_axis){.size = LT_SLICE_ALL, .step = 1} : (lt_slice_axis){0};
    for (int axis = 0; axis < node->shape.rank; axis++) {
        int place = lt_only_factor(rank, axis_of, axis);
        if (place >= 0)
            axes[place] = old[axis];
        else if (!lt_slice_is_identity(&old[axis], node->inputs[0]->shape.dims[axis]))
            return false;
    }
    return true;
}

const lt_op lt_op_unslice = {
    .kind = LT_OP_UNSLICE,
    .name = "unslice",
    .attrs_bytes = sizeof(lt_slice_attrs),
    .infer = slice_infer,
    .needs = unslice_needs,
    .reorder = slice_reorder,
};

/* Broadcast axes are summed first. Crops, flips and padding are then undone by another slice, which a convolution can
 * absorb. Only strides and the borders that repeat elements need an unslice. */
static lt_node *slice_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    const lt_node *x = node->inputs[input];
    if (lt_shape_elements(&node->shape) == 0 || lt_shape_elements(&x->shape) == 0)
        return lt_filled(graph, x->dtype, &x->shape, 0);
    const lt_slice_attrs *attrs = node->attrs;
    lt_slice_attrs transposed = {.border = attrs->border}, inverse = {.border = LT_BORDER_FILL};
    unsigned repeated = 0;
    bool inverts = true;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        lt_slice_axis along = attrs->axes[axis];
        int64_t size = x->shape.dims[axis], last = along.start + (node->shape.dims[axis] - 1) * along.step;
        bool stays_inside = lt_min(along.start, last) >= 0 && lt_max(along.start, last) < size;
        repeated |= (unsigned)(along.step == 0) << axis;
        transposed.axes[axis] = (lt_slice_axis){size, along.start, along.step ? along.step : 1};
        inverse.axes[axis] =
            along.step < 0 ? (lt_slice_axis){size, along.start, -1} : (lt_slice_axis){size, -along.start, 1};
        inverts &= llabs(along.step) <= 1 && (stays_inside || attrs->border == LT_BORDER_FILL);
    }
    gradient = lt_sum_over(graph, gradient, repeated);
    if (inverts)
        return lt_slice(graph, gradient, &inverse);
    gradient = lt_cast(graph, gradient, x->dtype == LT_F64 ? LT_F64 : LT_F32);
    return lt_cast(graph, lt_graph_add(graph, &lt_op_unslice, &transposed, &gradient, 1), x->dtype);
}

const lt_op lt_op_slice = {
    .kind = LT_OP_SLICE,
    .name = "slice",
    .typing = LT_TYPES_COPIED,
    .attrs_bytes = sizeof(lt_slice_attrs),
    .infer = slice_infer,
    .needs = slice_needs,
    .grad = slice_grad,
    .reorder = slice_reorder,
};

lt_slice_attrs lt_slice_whole(const lt_shape *shape) {
    lt_slice_attrs attrs = {.border = LT_BORDER_FILL};
    for (int axis = 0; axis < shape->rank; axis++)
        attrs.axes[axis] = (lt_slice_axis){.size = shape->dims[axis], .step = 1};
    return attrs;
}

lt_node *lt_slice(lt_graph *graph, lt_node *x, const lt_slice_attrs *attrs) {
    if (!x)
        return lt_graph_fail(graph, LT_ERROR_DATA, "slice lacks an operand");
    lt_slice_attrs plain = *attrs;
    bool changes = graph->keeps_slices;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (plain.axes[axis].size <= 1)
            plain.axes[axis].step = 1;
        changes |= !lt_slice_is_identity(&plain.axes[axis], x->shape.dims[axis]);
    }
    return changes ? lt_graph_add(graph, &lt_op_slice, &plain, &x, 1) : x;
}

bool lt_is_broadcast(const lt_node *node) {
    if (node->op != &lt_op_slice)
        return false;
    const lt_slice_attrs *attrs = node->attrs;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        const lt_slice_axis *along = &attrs->axes[axis];
        int64_t size = node->inputs[0]->shape.dims[axis];
        bool whole = along->step == 1 && node->shape.dims[axis] == size;
        if (along->start != 0 || !(whole || (along->step == 0 && size == 1)))
            return false;
    }
    return true;
}

lt_node *lt_broadcast(lt_graph *graph, lt_node *x, const lt_shape *shape) {
    if (!x)
        return lt_graph_fail(graph, LT_ERROR_DATA, "a broadcast lacks an operand");
    int added = shape->rank - x->shape.rank;
    bool fits = added >= 0;
    lt_shape aligned = {.rank = shape->rank};
    lt_slice_attrs attrs = lt_slice_whole(shape);
    for (int axis = 0; axis < shape->rank && fits; axis++) {
        aligned.dims[axis] = axis < added ? 1 : x->shape.dims[axis - added];
        attrs.axes[axis].step = aligned.dims[axis] == shape->dims[axis];
        fits = shape->dims[axis] >= 0 && (aligned.dims[axis] == 1 || aligned.dims[axis] == shape->dims[axis]);
    }
    if (!fits)
        return lt_graph_fail(graph, LT_ERROR_DATA, "shape %s does not broadcast to %s", lt_shape_text(&x->shape).text,
                             lt_shape_text(shape).text);
    return lt_slice(graph, lt_reshape(graph, x, &aligned), &attrs);
}
