/* The meaning of the gradient of a max pool. A region of it depends on every window that overlaps the region. */
#include "ops/common.h"
#include "ops/window/window.h"

enum { VALUES, GRADIENTS };

static const lt_pool_attrs *attrs_of(const lt_node *node) {
    return node->attrs;
}

static lt_status gradient_infer(lt_node *node, lt_error *error) {
    (void)error;
    node->dtype = node->inputs[VALUES]->dtype == LT_F64 ? LT_F64 : LT_F32;
    node->shape = node->inputs[VALUES]->shape;
    return LT_OK;
}

static void gradient_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    const lt_pool_attrs *attrs = attrs_of(node);
    lt_region windows = *region;
    for (int axis = 0; axis < region->rank; axis++) {
        if (attrs->axes[axis].taps == 0)
            continue;
        lt_taps readers = lt_window_readers(&attrs->axes[axis], region->lo[axis], region->hi[axis]);
        windows.lo[axis] = readers.first;
        windows.hi[axis] = readers.first + readers.count;
    }
    if (input == GRADIENTS)
        *need = windows;
    else if (lt_region_empty(&windows))
        *need = (lt_region){.rank = region->rank};
    else
        lt_pool_inputs(attrs, &node->shape, &windows, need);
}

/* The pooled axes must keep their order, because it decides which of several equal maxima is the first. */
static bool gradient_reorder(const lt_node *node, int rank, const int *axis_of, void *attrs) {
    for (int axis = 0, previous = -1; axis < node->shape.rank; axis++) {
        if (attrs_of(node)->axes[axis].taps == 0)
            continue;
        int place = lt_only_factor(rank, axis_of, axis);
        if (place <= previous)
            return false;
        previous = place;
    }
    return lt_op_pool.reorder(node, rank, axis_of, attrs);
}

const lt_op lt_op_max_pool_gradient = {
    .kind = LT_OP_MAX_POOL_GRADIENT,
    .name = "max_pool_gradient",
    .typing = LT_TYPES_CONVERTED,
    .attrs_bytes = sizeof(lt_pool_attrs),
    .infer = gradient_infer,
    .needs = gradient_needs,
    .reorder = gradient_reorder,
};

lt_node *lt_max_pool_gradient(lt_graph *graph, const lt_node *node, lt_node *gradient) {
    if (lt_pool_most_taps(attrs_of(node), &node->inputs[0]->shape) > LT_MAX_WINDOW_TAPS)
        return lt_graph_fail(graph, LT_ERROR_DATA, "a window of more than 2^24 taps has no gradient");
    return lt_graph_add(graph, &lt_op_max_pool_gradient, node->attrs, (lt_node *[]){node->inputs[0], gradient}, 2);
}
