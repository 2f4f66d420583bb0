#include <stdlib.h>

#include "backends/cpu/blocks.h"
#include "backends/cpu/strided_copy.h"
#include "backends/script/sizes.h"
#include "ops/axis.h"
#include "ops/gradient.h"

/* Keeps start + index * step far from overflow. */
#define FARTHEST (INT64_C(1) << 60)
#define BORDER_SECONDS 0.1e-6
#define LONG_REPEAT 64 /* from which repeating an element is as fast as copying a run */

/* Output indices along one axis that read evenly spaced input indices, or the fill. */
typedef struct span {
    int64_t count, source, step;
    bool filled;
} span;

static bool is_whole(const lt_slice_axis *axis, int64_t size) {
    return axis->size == LT_SLICE_ALL || (axis->size == size && axis->start == 0 && (axis->step == 1 || size <= 1));
}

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

/* Brings an index outside an axis of `size` into it, for the borders that repeat. */
static void fold(span *s, lt_border border, int64_t size) {
    int64_t period = border == LT_BORDER_WRAP ? size : lt_max(2 * (size - 1), 1);
    s->source -= lt_floor_div(s->source, period) * period;
    if (s->source >= size) {
        s->source = period - s->source;
        s->step = -s->step;
    }
}

/* The longest span that starts at `index` and ends by `end`, over an axis of `size`. */
static span span_at(const lt_slice_attrs *attrs, int axis, int64_t size, int64_t index, int64_t end) {
    int64_t step = attrs->axes[axis].step;
    span s = {.count = end - index, .source = attrs->axes[axis].start + index * step, .step = step};
    int64_t last = s.source + (s.count - 1) * step;
    if (lt_min(s.source, last) >= 0 && lt_max(s.source, last) < size)
        return s;
    if (size == 1 && attrs->border != LT_BORDER_FILL)
        return (span){.count = s.count};
    if (attrs->border == LT_BORDER_WRAP || attrs->border == LT_BORDER_REFLECT)
        fold(&s, attrs->border, size);

    if (s.source >= 0 && s.source < size) {
        if (s.step != 0)
            s.count = lt_min(s.count, 1 + (s.step > 0 ? (size - 1 - s.source) / s.step : s.source / -s.step));
        return s;
    }
    if (s.source < 0 && step > 0)
        s.count = lt_min(s.count, lt_ceil_div(-s.source, step));
    if (s.source >= size && step < 0)
        s.count = lt_min(s.count, lt_ceil_div(s.source - size + 1, -step));
    return (span){.count = s.count, .source = s.source < 0 ? 0 : size - 1, .filled = attrs->border == LT_BORDER_FILL};
}

static void slice_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    (void)input;
    lt_border border = ((const lt_slice_attrs *)node->attrs)->border;
    need->rank = region->rank;
    for (int axis = 0; axis < region->rank; axis++) {
        int64_t size = node->inputs[0]->shape.dims[axis], lo = size, hi = 0, end = region->hi[axis];
        if (border == LT_BORDER_WRAP || border == LT_BORDER_REFLECT)
            end = lt_min(end, region->lo[axis] + 2 * size); /* by then the indices repeat */
        for (int64_t index = region->lo[axis]; index < end && hi - lo < size;) {
            span s = span_at(node->attrs, axis, size, index, end);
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

static double slice_seconds(const lt_node *node, const lt_shape *extent) {
    const lt_slice_axis *axes = ((const lt_slice_attrs *)node->attrs)->axes;
    const int64_t *sizes = node->inputs[0]->shape.dims;
    int run_axis = 0, borders = 0;
    for (int axis = 0; axis < extent->rank; axis++) {
        if (is_whole(&axes[axis], sizes[axis]))
            continue;
        bool repeats = axes[axis].step == 0 && axes[axis].size >= LONG_REPEAT;
        run_axis = axes[axis].step == 1 || repeats ? axis : axis + 1;
        borders += axes[axis].step == 1 && axes[axis].size > sizes[axis] ? 2 : 0;
    }
    return lt_copy_seconds(node, extent, run_axis) + borders * BORDER_SECONDS + lt_pieces_seconds(node, extent);
}

static bool slice_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                       lt_cost *cost) {
    (void)algorithm;
    cost->seconds = lt_call_seconds(machine, slice_seconds(node, extent));
    return true;
}

/* Shortens a span so that it does not cross the wrap of a ring, in either direction. */
static void stop_at_wrap(span *s, const lt_view *input, int axis) {
    int64_t wrap = input->origin[axis] + input->ring_depth;
    if (axis == input->ring_axis && s->step > 0 && s->source < wrap)
        s->count = lt_min(s->count, lt_ceil_div(wrap - s->source, s->step));
    if (axis == input->ring_axis && s->step < 0 && s->source >= wrap)
        s->count = lt_min(s->count, (s->source - wrap) / -s->step + 1);
}

/* Cuts `box` into spans along `axis` and those after it. `from` and `source` are set for the axes before. */
static void copy_spans(const lt_call *call, lt_region box, int axis, lt_view *from, int64_t *source) {
    const lt_view *input = &call->inputs[0];
    if (axis == box.rank) {
        from->data = lt_view_at(input, source);
        lt_copy_region(call, &box, from);
        return;
    }
    for (int64_t end = box.hi[axis]; box.lo[axis] < end; box.lo[axis] = box.hi[axis]) {
        span s = span_at(call->node->attrs, axis, call->node->inputs[0]->shape.dims[axis], box.lo[axis], end);
        stop_at_wrap(&s, input, axis);
        box.hi[axis] = box.lo[axis] + s.count;
        if (s.filled) {
            const lt_slice_attrs *attrs = call->node->attrs;
            lt_copy_region(call, &box, &(lt_view){.data = (char *)attrs->fill, .rank = box.rank, .ring_axis = -1});
            continue;
        }
        source[axis] = s.source;
        from->origin[axis] = box.lo[axis];
        from->stride[axis] = s.count > 1 ? s.step * input->stride[axis] : 0;
        copy_spans(call, box, axis + 1, from, source);
    }
}

static void slice_part(void *context, const lt_region *part, int thread) {
    (void)thread;
    lt_view from = {.rank = part->rank, .ring_axis = -1};
    int64_t source[LT_MAX_RANK] = {0};
    copy_spans(context, *part, 0, &from, source);
}

static lt_status slice_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_shape extent = lt_region_extent(&call->region);
    lt_for_call_parts(call, LT_ALL_AXES, slice_seconds(call->node, &extent), slice_part);
    return LT_OK;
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
        else if (!is_whole(&old[axis], node->inputs[0]->shape.dims[axis]))
            return false;
    }
    return true;
}

/* The transpose of a slice, in float32: each element is the sum of those that were copied from it. Its attributes are
 * the slice's, but with the sizes of the slice's input. */

/* Cuts a span that starts at `*index` down to the sources from `lo` to before `hi`. */
static void clip(span *s, int64_t *index, int64_t lo, int64_t hi) {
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

static void unslice_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    need->rank = region->rank;
    for (int axis = 0; axis < region->rank; axis++) {
        int64_t end = node->inputs[input]->shape.dims[axis], lo = end, hi = 0;
        for (int64_t next = 0; next < end;) {
            int64_t index = next;
            span s = span_at(node->attrs, axis, node->shape.dims[axis], index, end);
            next += s.count;
            clip(&s, &index, region->lo[axis], region->hi[axis]);
            lo = s.count ? lt_min(lo, index) : lo;
            hi = s.count ? index + s.count : hi;
        }
        need->lo[axis] = lt_min(lo, hi);
        need->hi[axis] = hi;
    }
}

static double unslice_seconds(const lt_node *node, const lt_shape *extent) {
    double copies =
        (double)lt_shape_elements(&node->inputs[0]->shape) / (double)lt_max(lt_shape_elements(&node->shape), 1);
    return (1 + 1.5 * copies) * slice_seconds(node, extent);
}

static bool unslice_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                         lt_cost *cost) {
    (void)algorithm;
    cost->seconds = lt_call_seconds(machine, unslice_seconds(node, extent));
    return true;
}

static void add_block(void *context, lt_block *block) {
    const lt_function_kernels *kernels =
        LT_TABLE_FOR(lt_function_kernels, ((const lt_call *)context)->machine->hardware.isa);
    int last = block->rank - 1;
    int64_t to_step = block->stride[0][last], from_step = block->stride[1][last], index[LT_MAX_RANK] = {0};
    do {
        char *to = block->data[0], *from = block->data[1];
        if (to_step == sizeof(float) && from_step == sizeof(float))
            kernels->on_floats[LT_FN_ADD]((const void *[]){to, from}, to, block->size[last]);
        else
            for (int64_t i = 0; i < block->size[last]; i++)
                *(float *)(to + i * to_step) += *(const float *)(from + i * from_step);
    } while (lt_block_next(block, last, index));
}

static void add_double_block(void *context, lt_block *block) {
    (void)context;
    int last = block->rank - 1;
    int64_t to_step = block->stride[0][last], from_step = block->stride[1][last], index[LT_MAX_RANK] = {0};
    do
        for (int64_t i = 0; i < block->size[last]; i++)
            *(double *)(block->data[0] + i * to_step) += *(const double *)(block->data[1] + i * from_step);
    while (lt_block_next(block, last, index));
}

/* Where one box of the input is added. Both are set axis by axis. */
typedef struct landing {
    lt_region box;
    lt_view to;
    int64_t target[LT_MAX_RANK];
} landing;

static void add_spans(const lt_call *call, const lt_region *part, int axis, landing *l) {
    if (axis == part->rank) {
        l->to.data = lt_view_at(&call->output, l->target);
        lt_block_work add = call->node->dtype == LT_F64 ? add_double_block : add_block;
        lt_for_blocks(&l->box, (lt_block_operand[]){{&l->to, 0}, {&call->inputs[0], 0}}, 2, add, (void *)call);
        return;
    }
    for (int64_t next = 0, end = call->node->inputs[0]->shape.dims[axis]; next < end;) {
        int64_t index = next;
        span rest = span_at(call->node->attrs, axis, call->node->shape.dims[axis], index, end);
        next += rest.count;
        for (clip(&rest, &index, part->lo[axis], part->hi[axis]); rest.count > 0; index = l->box.hi[axis]) {
            span s = rest;
            stop_at_wrap(&s, &call->output, axis);
            l->box.lo[axis] = l->to.origin[axis] = index;
            l->box.hi[axis] = index + s.count;
            l->target[axis] = s.source;
            l->to.stride[axis] = s.count > 1 ? s.step * call->output.stride[axis] : 0;
            add_spans(call, part, axis + 1, l);
            rest.count -= s.count;
            rest.source += s.count * s.step;
        }
    }
}

static void unslice_part(void *context, const lt_region *part, int thread) {
    (void)thread;
    lt_zero_region(context, part);
    add_spans(context, part, 0, &(landing){.box.rank = part->rank, .to = {.rank = part->rank, .ring_axis = -1}});
}

static lt_status unslice_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_shape extent = lt_region_extent(&call->region);
    lt_for_call_parts(call, LT_ALL_AXES, unslice_seconds(call->node, &extent), unslice_part);
    return LT_OK;
}

static void describe_slice(const lt_node *node, lt_describer *to) {
    static const char *const borders[] = {[LT_BORDER_FILL] = "fill",
                                          [LT_BORDER_EDGE] = "edge",
                                          [LT_BORDER_REFLECT] = "reflect",
                                          [LT_BORDER_WRAP] = "wrap"};
    const lt_slice_attrs *attrs = node->attrs;
    to->word(to, "border", borders[attrs->border]);
    to->numbers(to, "fill", node->dtype, attrs->fill, 1);
    for (int axis = 0; axis < node->shape.rank; axis++) {
        lt_describe_integer(to, "starts", attrs->axes[axis].start);
        lt_describe_integer(to, "steps", attrs->axes[axis].step);
    }
}

const lt_replay lt_replay_unslice = {describe_slice, lt_axiswise_temporaries};

static const lt_op unslice_op = {
    .kind = LT_OP_UNSLICE,
    .name = "unslice",
    .attrs_bytes = sizeof(lt_slice_attrs),
    .infer = slice_infer,
    .needs = unslice_needs,
    .reorder = slice_reorder,
};

const lt_kernel lt_cpu_unslice = {.cost = unslice_cost, .run = unslice_run};

/* Repeats are summed first. Crops, flips and fills are then undone by another slice, which a convolution can absorb. */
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
    return lt_cast(graph, lt_graph_add(graph, &unslice_op, &transposed, &gradient, 1), x->dtype);
}

static int64_t slice_temporaries(const lt_node *node, const lt_region *region) {
    const lt_slice_attrs *attrs = node->attrs;
    if (attrs->border != LT_BORDER_FILL)
        return lt_axiswise_temporaries(node, region);
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (attrs->axes[axis].step < 0)
            return lt_result_bytes(node, region);
    return 0;
}

const lt_replay lt_replay_slice = {describe_slice, slice_temporaries};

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

const lt_kernel lt_cpu_slice = {.cost = slice_cost, .run = slice_run};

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
    bool changes = false;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (plain.axes[axis].size <= 1)
            plain.axes[axis].step = 1;
        changes |= !is_whole(&plain.axes[axis], x->shape.dims[axis]);
    }
    return changes ? lt_graph_add(graph, &lt_op_slice, &plain, &x, 1) : x;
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
