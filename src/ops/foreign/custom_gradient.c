#include "ops/foreign/custom_gradient.h"

#include "ops/elementwise/map.h"

static lt_status check_gradient(const lt_node *of, const lt_node *gradient, lt_error *error) {
    if (gradient->dtype == of->dtype && lt_shape_equal(&gradient->shape, &of->shape))
        return LT_OK;
    return lt_fail(error, LT_ERROR_DATA, "a %s tensor of shape %s is given a %s gradient of shape %s",
                   lt_dtype_text(of->dtype), lt_shape_text(&of->shape).text, lt_dtype_text(gradient->dtype),
                   lt_shape_text(&gradient->shape).text);
}

static lt_status custom_infer(lt_node *node, lt_error *error) {
    lt_node *const *inputs = node->inputs;
    node->dtype = inputs[0]->dtype;
    node->shape = inputs[0]->shape;
    if (lt_custom_role_of(node) == LT_INCOMING_GRADIENT)
        return LT_OK;
    if (lt_custom_role_of(node) == LT_OUTGOING_GRADIENT)
        return check_gradient(inputs[1], inputs[2], error);
    if (lt_custom_role_of(inputs[1]) != LT_OUTGOING_GRADIENT || lt_custom_role_of(inputs[2]) != LT_INCOMING_GRADIENT)
        return lt_fail(error, LT_ERROR_DATA, "a result needs a backward pass and an incoming gradient");
    return check_gradient(inputs[0], inputs[2], error);
}

static void custom_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    *need = input == 0 ? *region : (lt_region){.rank = node->inputs[input]->shape.rank};
}

const lt_op lt_op_custom_gradient = {
    .kind = LT_OP_CUSTOM_GRADIENT,
    .name = "custom_gradient",
    .attrs_bytes = sizeof(lt_custom_role),
    .varies = true, /* A lowering must not take a placeholder for the constant that its operand may be. */
    .infer = custom_infer,
    .needs = custom_needs,
};

lt_node *lt_incoming_gradient(lt_graph *graph, lt_node *y) {
    return lt_graph_add(graph, &lt_op_custom_gradient, &(lt_custom_role){LT_INCOMING_GRADIENT}, &y, 1);
}

lt_node *lt_outgoing_gradient(lt_graph *graph, lt_node *backward, lt_node *x, lt_node *dx) {
    lt_node *inputs[] = {backward ? backward : lt_scalar(graph, LT_F32, 0), x, dx};
    return lt_graph_add(graph, &lt_op_custom_gradient, &(lt_custom_role){LT_OUTGOING_GRADIENT}, inputs, 3);
}

lt_node *lt_with_backward(lt_graph *graph, lt_node *y, lt_node *backward, lt_node *incoming) {
    lt_node *inputs[] = {y, backward, incoming};
    return lt_graph_add(graph, &lt_op_custom_gradient, &(lt_custom_role){LT_WITH_BACKWARD}, inputs, 3);
}
