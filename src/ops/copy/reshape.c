#include "backends/cpu/strided_copy.h"
#include "backends/script/sizes.h"
#include "ops/copy/copy.h"

/* The fewest neighbouring axes of the input and of the output that hold as many elements. Groups are independent of
 * each other; within one, an element has the same row-major position on both sides. Start with all zeros. */
typedef struct group {
    int in_first, in_end, out_first, out_end;
} group;

/* The tensors are not empty. */
static bool next_group(const lt_node *node, group *g) {
    const lt_shape *in = &node->inputs[0]->shape, *out = &node->shape;
    g->in_first = g->in_end;
    g->out_first = g->out_end;
    if (g->in_end == in->rank && g->out_end == out->rank)
        return false;
    int64_t in_size = g->in_end < in->rank ? in->dims[g->in_end++] : 1;
    int64_t out_size = g->out_end < out->rank ? out->dims[g->out_end++] : 1;
    while (in_size != out_size)
        if (in_size < out_size)
            in_size *= in->dims[g->in_end++];
        else
            out_size *= out->dims[g->out_end++];
    return true;
}

/* The positions within the group of a region's first and last element. */
static void ends_of(const lt_node *node, const group *g, const lt_region *region, int64_t *first, int64_t *last) {
    *first = *last = 0;
    for (int axis = g->out_first; axis < g->out_end; axis++) {
        *first = *first * node->shape.dims[axis] + region->lo[axis];
        *last = *last * node->shape.dims[axis] + region->hi[axis] - 1;
    }
}

static void input_index(const lt_node *node, const group *g, int64_t position, int64_t *index) {
    const int64_t *sizes = node->inputs[0]->shape.dims;
    for (int axis = g->in_end - 1; axis > g->in_first; axis--) {
        index[axis] = position % sizes[axis];
        position /= sizes[axis];
    }
    if (g->in_first < g->in_end)
        index[g->in_first] = position;
}

static lt_status check_sizes(const lt_shape *from, const lt_shape *to, lt_error *error) {
    if (lt_shape_valid(to) && lt_shape_elements(to) == lt_shape_elements(from))
        return LT_OK;
    return lt_fail(error, LT_ERROR_DATA, "shape %s cannot be reshaped to %s", lt_shape_text(from).text,
                   lt_shape_text(to).text);
}

static lt_status reshape_infer(lt_node *node, lt_error *error) {
    node->dtype = node->inputs[0]->dtype;
    node->shape = *(const lt_shape *)node->attrs;
    return check_sizes(&node->inputs[0]->shape, &node->shape, error);
}

static void reshape_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    const lt_shape *in = &node->inputs[input]->shape;
    *need = (lt_region){.rank = in->rank};
    if (lt_region_empty(region))
        return;
    for (group g = {0}; next_group(node, &g);) {
        int64_t first, last;
        ends_of(node, &g, region, &first, &last);
        input_index(node, &g, first, need->lo);
        input_index(node, &g, last, need->hi);
        /* Once an axis takes two values, those after it pass through all of theirs. */
        bool whole = false;
        for (int axis = g.in_first; axis < g.in_end; axis++) {
            need->lo[axis] = whole ? 0 : need->lo[axis];
            need->hi[axis] = whole ? in->dims[axis] : need->hi[axis] + 1;
            whole |= need->hi[axis] - need->lo[axis] > 1;
        }
    }
}

static double reshape_seconds(const lt_node *node, const lt_shape *extent) {
    /* The input lies in the same pieces as the output. */
    return lt_copy_seconds(node, extent, 0) + 2 * lt_pieces_seconds(node, extent);
}

static bool reshape_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                         lt_cost *cost) {
    (void)algorithm;
    cost->seconds = lt_call_seconds(machine, reshape_seconds(node, extent));
    return true;
}

/* How many positions of the group, from `index` on, are `*stride` bytes apart in the input's view. */
static int64_t even_positions(const lt_call *call, const group *g, const int64_t *index, int64_t *stride) {
    const lt_view *view = &call->inputs[0];
    const int64_t *sizes = call->node->inputs[0]->shape.dims;
    int64_t count = 1, weight = 1;
    *stride = 0;
    for (int axis = g->in_end - 1; axis >= g->in_first; axis--) {
        if (sizes[axis] == 1)
            continue;
        if (weight == 1)
            *stride = view->stride[axis];
        if (view->stride[axis] != weight * *stride)
            break;
        count += (lt_view_unbroken(view, axis, index[axis], sizes[axis] - index[axis]) - 1) * weight;
        if (axis == view->ring_axis)
            break;
        weight *= sizes[axis];
    }
    return count;
}

/* Makes `from` a view of the input in the output's shape, and returns -1. Where no strides can do that for all of
 * `box`, returns an axis to cut it along, after `*slices` indices. */
static int view_as_output(const lt_call *call, const lt_region *box, lt_view *from, int64_t *slices) {
    const lt_node *node = call->node;
    int64_t index[LT_MAX_RANK] = {0};
    for (group g = {0}; next_group(node, &g);) {
        int64_t first, last, stride, weight = 1, outer_weight = 1;
        ends_of(node, &g, box, &first, &last);
        input_index(node, &g, first, index);
        int64_t excess = last - first + 1 - even_positions(call, &g, index, &stride);
        int outer = -1;
        for (int axis = g.out_end - 1; axis >= g.out_first; axis--) {
            from->origin[axis] = box->lo[axis];
            from->stride[axis] = weight * stride;
            if (box->hi[axis] - box->lo[axis] > 1) {
                outer = axis;
                outer_weight = weight;
            }
            weight *= node->shape.dims[axis];
        }
        if (excess > 0 && outer >= 0) {
            *slices = lt_max(box->hi[outer] - box->lo[outer] - lt_ceil_div(excess, outer_weight), 1);
            return outer;
        }
    }
    from->data = lt_view_at(&call->inputs[0], index);
    return -1;
}

/* Each level of recursion settles a group or an axis. */
static void copy_box(const lt_call *call, lt_region box, lt_view *from) {
    int64_t slices;
    for (int axis; (axis = view_as_output(call, &box, from, &slices)) >= 0; box.lo[axis] += slices) {
        lt_region head = box;
        head.hi[axis] = box.lo[axis] + slices;
        copy_box(call, head, from);
    }
    lt_copy_region(call, &box, from);
}

static void reshape_part(void *context, const lt_region *part, int thread) {
    (void)thread;
    copy_box(context, *part, &(lt_view){.rank = part->rank, .ring_axis = -1});
}

static lt_status reshape_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_shape extent = lt_region_extent(&call->region);
    lt_for_call_parts(call, LT_ALL_AXES, reshape_seconds(call->node, &extent), reshape_part);
    return LT_OK;
}

static lt_node *reshape_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    return lt_reshape(graph, gradient, &node->inputs[input]->shape);
}

const lt_replay lt_replay_reshape = {NULL, lt_operand_bytes};

const lt_op lt_op_reshape = {
    .kind = LT_OP_RESHAPE,
    .name = "reshape",
    .typing = LT_TYPES_COPIED,
    .attrs_bytes = sizeof(lt_shape),
    .infer = reshape_infer,
    .needs = reshape_needs,
    .grad = reshape_grad,
};

const lt_kernel lt_cpu_reshape = {.cost = reshape_cost, .run = reshape_run};

const lt_op lt_op_detach = {
    .kind = LT_OP_DETACH,
    .name = "detach",
    .attrs_bytes = sizeof(lt_shape),
    .infer = reshape_infer,
    .needs = reshape_needs,
};

const lt_kernel lt_cpu_detach = {.cost = reshape_cost, .run = reshape_run};

static lt_node *add_shaped(lt_graph *graph, const lt_op *op, lt_node *x, const lt_shape *shape) {
    lt_shape attrs;
    lt_shape_copy_clean(&attrs, shape);
    return lt_graph_add(graph, op, &attrs, &x, 1);
}

lt_node *lt_detach(lt_graph *graph, lt_node *x) {
    return x && x->varies ? add_shaped(graph, &lt_op_detach, x, &x->shape) : x;
}

lt_node *lt_reshape(lt_graph *graph, lt_node *x, const lt_shape *shape) {
    if (!x || graph->error.status != LT_OK)
        return lt_graph_fail(graph, LT_ERROR_DATA, "reshape lacks an operand");
    if (check_sizes(&x->shape, shape, &graph->error) != LT_OK)
        return NULL;
    if (lt_shape_equal(&x->shape, shape))
        return x;
    lt_node *source = x->op == &lt_op_reshape ? x->inputs[0] : x;
    return lt_shape_equal(&source->shape, shape) ? source : add_shaped(graph, &lt_op_reshape, source, shape);
}
