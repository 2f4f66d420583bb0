/* The meaning of true_positions, which is NumPy's flatnonzero with a fixed size. */
#include "ops/common.h"
#include "ops/copy/copy.h"
#include "ops/index/index.h"

static lt_status positions_infer(lt_node *node, lt_error *error) {
    const lt_node *mask = node->inputs[0];
    if (mask->dtype != LT_BOOL)
        return lt_fail(error, LT_ERROR_DATA, "a mask must be bool, not %s", lt_dtype_text(mask->dtype));
    node->dtype = LT_I64;
    node->shape = mask->shape;
    return LT_OK;
}

const lt_op lt_op_true_positions = {
    .kind = LT_OP_TRUE_POSITIONS,
    .name = "true_positions",
    .infer = positions_infer,
    .needs = lt_needs_whole_input,
};

lt_node *lt_true_positions(lt_graph *graph, lt_node *mask) {
    lt_node *flat = mask ? lt_reshape(graph, mask, &(lt_shape){1, {lt_shape_elements(&mask->shape)}}) : NULL;
    return lt_graph_add(graph, &lt_op_true_positions, NULL, &flat, 1);
}
