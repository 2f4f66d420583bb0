#include "passes/crop.h"

#include "ops/copy/arrange.h"
#include "ops/copy/reshape.h"
#include "ops/elementwise/iota.h"
#include "ops/elementwise/map.h"
#include "ops/index/index.h"
#include "ops/window/window.h"
#include "passes/part_attrs.h"

/* A barrier reads at least this many elements for each that it gives. */
#define BARRIER_RATIO 16

typedef struct part {
    bool needed;
    lt_region box;
    lt_node *node; /* The node of the new graph that holds the box. */
} part;

static void take_whole(lt_region *box, const lt_shape *shape, int axis) {
    box->lo[axis] = 0;
    box->hi[axis] = shape->dims[axis];
}

/* ---- Backwards: the boxes ---- */

/* The first axis in [first, end) that has more than one index, or the last of them. */
static int outermost_axis(const lt_shape *shape, int first, int end) {
    while (first < end - 1 && shape->dims[first] == 1)
        first++;
    return first;
}

/* Within a group of a reshape, only whole rows of the outermost axes on both sides form a box on both. */
static void widen_for_reshape(const lt_node *node, lt_region *box) {
    const lt_shape *from = &node->inputs[0]->shape, *to = &node->shape;
    for (lt_axis_group g = {0}; lt_next_axis_group(node, &g);) {
        if (g.in_first == g.in_end || g.out_first == g.out_end)
            continue;
        int axis = outermost_axis(to, g.out_first, g.out_end);
        int64_t given = lt_elements_between(from, outermost_axis(from, g.in_first, g.in_end) + 1, g.in_end);
        int64_t rows = given / lt_gcd(given, lt_elements_between(to, axis + 1, g.out_end));
        box->lo[axis] -= box->lo[axis] % rows;
        box->hi[axis] = lt_round_up(box->hi[axis], rows);
        for (int inner = axis + 1; inner < g.out_end; inner++)
            take_whole(box, to, inner);
    }
}

static void widen_for_scan(const lt_node *node, lt_region *box) {
    lt_scan scan = node->op->scan(node);
    if (scan.descends)
        box->hi[scan.axis] = node->shape.dims[scan.axis];
    else
        box->lo[scan.axis] = 0;
    if (scan.state_axis >= 0)
        take_whole(box, &node->shape, scan.state_axis);
}

static lt_region box_of_input(const lt_node *node, const lt_region *box, int input) {
    lt_region region = *box, need;
    for (int axis = 0; axis < region.rank; axis++)
        if (lt_node_sums(node, axis))
            take_whole(&region, &node->domain, axis);
    node->op->needs(node, &region, input, &need);
    return need;
}

/* A window that lies wholly in the padding has no place in a cropped operand. */
static void widen_for_window(const lt_node *node, lt_region *box) {
    lt_region need = box_of_input(node, box, 0);
    for (int axis = 0; axis < box->rank; axis++)
        if (need.hi[axis] <= need.lo[axis])
            take_whole(box, &node->shape, axis);
}

/* Grows a box until the node can compute it from cropped operands. Returns false if it can compute only its whole. */
static bool widen(const lt_node *node, lt_region *box) {
    int last = box->rank - 1;
    switch (node->op->kind) {
    case LT_OP_RESHAPE:
    case LT_OP_DETACH:
        widen_for_reshape(node, box);
        return true;
    case LT_OP_CONV:
    case LT_OP_DOUBLE_CONV:
    case LT_OP_INTEGER_PRODUCT:
        take_whole(box, &node->shape, last);
        widen_for_window(node, box);
        return true;
    case LT_OP_POOL:
        widen_for_window(node, box);
        return true;
    case LT_OP_MATMUL:
        box->lo[last] -= box->lo[last] % LT_PACKED_COLUMNS;
        box->hi[last] = lt_min(lt_round_up(box->hi[last], LT_PACKED_COLUMNS), node->shape.dims[last]);
        return true;
    case LT_OP_TOP_INDICES:
        take_whole(box, &node->shape, lt_index_attrs_of(node)->axis);
        return true;
    case LT_OP_RECURRENT:
    case LT_OP_CUMULATIVE_SUM:
        widen_for_scan(node, box);
        return true;
    case LT_OP_RESAMPLE:
        return !lt_copy_attrs(node).resample.extrapolates;
    case LT_OP_SOURCE:
    case LT_OP_PACK_MATRIX:
    case LT_OP_PACK_INTEGERS:
    case LT_OP_DOUBLE_MATMUL:
    case LT_OP_MAP:
    case LT_OP_IOTA:
    case LT_OP_TYPE_CHECK:
    case LT_OP_RANGE_CHECK:
    case LT_OP_REDUCE:
    case LT_OP_TRANSPOSE:
    case LT_OP_SLICE:
    case LT_OP_CONCAT:
    case LT_OP_GATHER:
        return true;
    default:
        return false;
    }
}

/* Padding that repeats or mirrors elements needs the edge that it starts from, and wrapping needs both. A slice that
 * reads nothing but its fill still gets one element. */
static void include_edges(const lt_node *node, const lt_region *box, lt_region *need) {
    const lt_slice_attrs *attrs = node->attrs;
    const lt_shape *given = &node->inputs[0]->shape;
    for (int axis = 0; axis < box->rank; axis++) {
        const lt_slice_axis *along = &attrs->axes[axis];
        int64_t a = along->start + box->lo[axis] * along->step, b = along->start + (box->hi[axis] - 1) * along->step;
        int64_t size = given->dims[axis], lo = lt_min(a, b), hi = lt_max(a, b);
        if (need->hi[axis] <= need->lo[axis]) {
            need->lo[axis] = lt_clamp(lo, 0, lt_max(size - 1, 0));
            need->hi[axis] = lt_min(need->lo[axis] + 1, size);
        }
        if (attrs->border == LT_BORDER_FILL || (lo >= 0 && hi < size))
            continue;
        bool far = attrs->border == LT_BORDER_WRAP ||
                   (attrs->border == LT_BORDER_REFLECT && lt_max(-lo, hi - size + 1) >= size);
        need->lo[axis] = lo < 0 || far ? 0 : need->lo[axis];
        need->hi[axis] = hi >= size || far ? size : need->hi[axis];
    }
}

static bool is_whole(const lt_region *box, const lt_shape *shape) {
    lt_shape extent = lt_region_extent(box);
    return lt_shape_equal(&extent, shape);
}

/* The box of an operand from which the node's copy computes its own box. Only a part of a concat may have none. */
static bool needs_operand(const lt_node *node, const lt_region *box, int input, lt_region *need) {
    if (is_whole(box, &node->shape) && node->op->kind != LT_OP_SLICE) {
        *need = lt_region_whole(&node->inputs[input]->shape);
        return true;
    }
    *need = box_of_input(node, box, input);
    if (node->op->kind == LT_OP_SLICE)
        include_edges(node, box, need);
    return node->op->kind != LT_OP_CONCAT || !lt_region_empty(need);
}

static void require(part *wanted, const lt_region *box) {
    if (wanted->needed)
        lt_region_include(&wanted->box, box);
    else
        *wanted = (part){true, *box, NULL};
}

static bool is_barrier(const lt_node *node, const lt_region *box, const lt_node *operand, const lt_region *need) {
    lt_shape extent = lt_region_extent(box), needed = lt_region_extent(need);
    return !node->constant && !operand->constant && !operand->op->packs && is_whole(need, &operand->shape) &&
           lt_shape_elements(&needed) >= BARRIER_RATIO * lt_shape_elements(&extent);
}

static bool is_cut_leaf(const lt_cropping *crop, const lt_node *node) {
    const lt_source *source = lt_node_source(node);
    return source && source->port.slot != LT_NO_SLOT && source->port.slot < crop->input_count;
}

static void find_boxes(const lt_graph *graph, lt_cropping *crop, part *parts) {
    for (int i = 0; i < graph->output_count; i++)
        if (!lt_region_empty(&crop->boxes[i]))
            require(&parts[graph->outputs[i].node->id], &crop->boxes[i]);
    for (int id = graph->node_count - 1; id >= 0; id--) {
        const lt_node *node = graph->nodes[id];
        lt_region *box = &parts[id].box, wanted = *box, need;
        if (!parts[id].needed)
            continue;
        bool stays = lt_shape_elements(&node->shape) == 0 || (lt_node_source(node) && !is_cut_leaf(crop, node));
        if (stays || !widen(node, box))
            *box = lt_region_whole(&node->shape);
        for (int i = 0; i < node->input_count; i++) {
            if (!needs_operand(node, box, i, &need))
                continue;
            require(&parts[node->inputs[i]->id], &need);
            if (crop->barrier == LT_NO_LAYER && is_barrier(node, &wanted, node->inputs[i], &need))
                crop->barrier = node->layer;
        }
    }
}

/* ---- Forwards: the nodes ---- */

static lt_node *cut(lt_graph *graph, const part *held, const lt_region *box) {
    lt_slice_attrs attrs = {.border = LT_BORDER_FILL};
    for (int axis = 0; axis < box->rank; axis++)
        attrs.axes[axis] = (lt_slice_axis){box->hi[axis] - box->lo[axis], box->lo[axis] - held->box.lo[axis], 1};
    return lt_slice(graph, held->node, &attrs);
}

/* Rewrites the attributes along one axis, for a first operand that has been cut down to `need`. */
static void place_along(const lt_node *node, const lt_region *box, const lt_region *need, int axis,
                        lt_part_attrs *attrs) {
    int64_t first = box->lo[axis], size = box->hi[axis] - first;
    lt_conv_attrs *conv = lt_conv_attrs_in(node, attrs);
    lt_op_kind kind = node->op->kind;
    if (kind == LT_OP_RESHAPE || kind == LT_OP_DETACH) {
        attrs->shape.dims[axis] = size;
    } else if (kind == LT_OP_SLICE) {
        lt_slice_axis *along = &attrs->slice.axes[axis];
        *along = (lt_slice_axis){size, along->start + first * along->step - need->lo[axis], along->step};
    } else if (kind == LT_OP_POOL && attrs->pool.axes[axis].taps) {
        lt_window *window = &attrs->pool.axes[axis];
        window->pad_before = need->lo[axis] - lt_window_start(window, first);
        window->size = size;
    } else if (kind == LT_OP_RESAMPLE && attrs->resample.axes[axis].divisor != 0) {
        lt_shift_resampling(&attrs->resample.axes[axis], first, need->lo[axis]);
        attrs->resample.axes[axis].size = size;
    } else if (conv && axis > 0 && axis < box->rank - 1) {
        lt_window window = lt_conv_window(node, conv, axis);
        int64_t end = lt_window_start(&window, first + size - 1) + lt_window_span(&window);
        conv->pad_before[axis - 1] = need->lo[axis] - lt_window_start(&window, first);
        conv->pad_after[axis - 1] = lt_max(end - need->hi[axis], 0);
    }
}

static lt_node *cropped_origin(lt_graph *graph, const lt_node *node, lt_cropping *crop, const lt_region *box) {
    lt_shape extent = lt_region_extent(box);
    if (node->op->kind == LT_OP_IOTA)
        return lt_by_number(graph, LT_FN_ADD, lt_iota(graph, extent.dims[0]), (double)box->lo[0]);
    if (!is_cut_leaf(crop, node))
        return lt_graph_clone(graph, node, NULL);
    crop->fields[lt_node_source(node)->port.slot] = *box;
    return lt_graph_input(graph, node->dtype, &extent, (lt_port){.slot = lt_node_source(node)->port.slot});
}

static lt_node *cropped_node(lt_graph *graph, const lt_node *node, const part *parts) {
    const lt_region *box = &parts[node->id].box;
    lt_node *inputs[LT_MAX_INPUTS], model = *node;
    lt_region needs[LT_MAX_INPUTS] = {{0}};
    model.input_count = 0;
    for (int i = 0; i < node->input_count; i++)
        if (needs_operand(node, box, i, &needs[i]))
            inputs[model.input_count++] = cut(graph, &parts[node->inputs[i]->id], &needs[i]);
    if (graph->error.status != LT_OK)
        return NULL;
    if (node->op->kind == LT_OP_CONCAT)
        return lt_concat(graph, inputs, model.input_count, lt_concat_axis(node));
    lt_part_attrs attrs = lt_copy_attrs(node);
    for (int axis = 0; axis < box->rank; axis++)
        place_along(node, box, &needs[0], axis, &attrs);
    model.attrs = node->op->attrs_bytes <= sizeof attrs ? &attrs : node->attrs;
    return lt_graph_clone(graph, &model, inputs);
}

static void crop_nodes(const lt_graph *graph, lt_cropping *crop, part *parts, lt_graph *result) {
    for (int id = 0; id < graph->node_count && result->error.status == LT_OK; id++) {
        const lt_node *node = graph->nodes[id];
        lt_graph_attribute(result, node);
        if (parts[id].needed)
            parts[id].node = node->input_count ? cropped_node(result, node, parts)
                                               : cropped_origin(result, node, crop, &parts[id].box);
    }
    for (int i = 0; i < graph->output_count && result->error.status == LT_OK; i++) {
        const lt_node *node = graph->outputs[i].node;
        lt_shape extent = lt_region_extent(&crop->boxes[i]);
        lt_graph_attribute(result, node);
        lt_graph_output(result,
                        lt_region_empty(&crop->boxes[i]) ? lt_filled(result, node->dtype, &extent, 0)
                                                         : cut(result, &parts[node->id], &crop->boxes[i]),
                        graph->outputs[i].port);
    }
}

lt_status lt_crop_graph(const lt_graph *graph, lt_cropping *crop, lt_graph *result, lt_error *error) {
    lt_zone zone = {.heap = result->zone.heap};
    part *parts = LT_NEW(&zone, part, graph->node_count);
    if (!parts)
        return lt_out_of_memory(error);
    crop->barrier = LT_NO_LAYER;
    find_boxes(graph, crop, parts);
    crop_nodes(graph, crop, parts, result);
    lt_zone_release(&zone);
    return lt_graph_status(result, error);
}
