/* The CPU's kernels for slice and unslice. Both cut each axis into spans, so that each box of spans is one strided copy
 * or one strided addition. */
#include "ops/copy/slice.h"
#include "backends/cpu/blocks.h"
#include "backends/cpu/copy/copy.h"
#include "backends/cpu/kernels/functions.h"
#include "backends/cpu/strided_copy.h"

#define BORDER_SECONDS 0.1e-6
#define LONG_REPEAT 64 /* From this many repeats on, broadcasting an element is as fast as copying a run. */

static double slice_seconds(const lt_node *node, const lt_shape *extent) {
    const lt_slice_axis *axes = ((const lt_slice_attrs *)node->attrs)->axes;
    const int64_t *sizes = node->inputs[0]->shape.dims;
    int run_axis = 0, borders = 0;
    for (int axis = 0; axis < extent->rank; axis++) {
        if (lt_slice_is_identity(&axes[axis], sizes[axis]))
            continue;
        bool repeats = axes[axis].step == 0 && axes[axis].size >= LONG_REPEAT;
        run_axis = axes[axis].step == 1 || repeats ? axis : axis + 1;
        borders += axes[axis].step == 1 && axes[axis].size > sizes[axis] ? 2 : 0;
    }
    return lt_strided_copy_seconds(node, extent, run_axis) + borders * BORDER_SECONDS + lt_pieces_seconds(node, extent);
}

static bool slice_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                       lt_cost *cost) {
    (void)algorithm;
    cost->seconds = lt_call_seconds(machine, slice_seconds(node, extent));
    return true;
}

/* Shortens a span so that it does not cross the point where a ring buffer wraps, in either direction. */
static void stop_at_wrap(lt_slice_span *s, const lt_view *input, int axis) {
    int64_t wrap = input->origin[axis] + input->ring_depth;
    if (axis == input->ring_axis && s->step > 0 && s->source < wrap)
        s->count = lt_min(s->count, lt_ceil_div(wrap - s->source, s->step));
    if (axis == input->ring_axis && s->step < 0 && s->source >= wrap)
        s->count = lt_min(s->count, (s->source - wrap) / -s->step + 1);
}

/* Cuts `box` into spans along `axis` and the later axes, and copies them. The caller has already set the entries of
 * `from` and `source` for the earlier axes. */
static void copy_spans(const lt_call *call, lt_region box, int axis, lt_view *from, int64_t *source) {
    const lt_view *input = &call->inputs[0];
    if (axis == box.rank) {
        from->data = lt_view_at(input, source);
        lt_copy_region(call, &box, from);
        return;
    }
    for (int64_t end = box.hi[axis]; box.lo[axis] < end; box.lo[axis] = box.hi[axis]) {
        lt_slice_span s =
            lt_slice_span_at(call->node->attrs, axis, call->node->inputs[0]->shape.dims[axis], box.lo[axis], end);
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

const lt_kernel lt_cpu_slice = {.cost = slice_cost, .run = slice_run};

/* ---- Unslice ---- */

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

/* A box of the input, and the strided view of the output that it is added to. add_spans fills them in axis by axis. */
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
        lt_slice_span rest = lt_slice_span_at(call->node->attrs, axis, call->node->shape.dims[axis], index, end);
        next += rest.count;
        for (lt_clip_slice_span(&rest, &index, part->lo[axis], part->hi[axis]); rest.count > 0;
             index = l->box.hi[axis]) {
            lt_slice_span s = rest;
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

const lt_kernel lt_cpu_unslice = {.cost = unslice_cost, .run = unslice_run};
