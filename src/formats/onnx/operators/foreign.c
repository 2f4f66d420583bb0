/* The operators of the domain "lowtide", with which a model calls its opener and states backward passes of its own. */
#include "ops/foreign/foreign.h"
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/foreign/custom_gradient.h"

static void lower_call(lt_operation *op) {
    const lt_onnx_model *model = lt_as_onnx(op->lowering->model);
    lt_foreign_attrs attrs = {
        .callback = model->foreign, .user = model->foreign_user, .number = lt_attr_int(op, "number", 0)};
    const int64_t *sizes = lt_attr_ints(op, "shape", &attrs.shape.rank);
    lt_dtype dtype;
    if (!LT_REQUIRE(op, attrs.callback, "it calls the program that opens the model, and this one takes no calls") ||
        !LT_REQUIRE(op, attrs.shape.rank <= LT_MAX_RANK, "its shape has more than %d axes", LT_MAX_RANK) ||
        !lt_dtype_from_onnx(op, lt_attr_int(op, "dtype", 0), &dtype))
        return;
    attrs.dtype = dtype;
    for (int axis = 0; axis < attrs.shape.rank; axis++)
        attrs.shape.dims[axis] = sizes[axis];
    lt_node *operands[LT_MAX_INPUTS];
    for (int i = 0; i < op->input_count; i++)
        operands[i] = lt_operand(op, i);
    op->outputs[0] = lt_foreign(op->graph, &attrs, operands, op->input_count);
}

static void lower_incoming_gradient(lt_operation *op) {
    op->outputs[0] = lt_incoming_gradient(op->graph, op->inputs[0]);
}

static void lower_backward(lt_operation *op) {
    for (int i = 0; i < op->input_count; i += 2)
        op->outputs[0] = lt_outgoing_gradient(op->graph, op->outputs[0], lt_operand(op, i), lt_operand(op, i + 1));
}

static void lower_with_backward(lt_operation *op) {
    op->outputs[0] = lt_with_backward(op->graph, op->inputs[0], op->inputs[1], op->inputs[2]);
}

static const lt_operator entries[] = {
    LT_OPERATOR("lowtide.Call", 1, 1, LT_MAX_INPUTS, lower_call, 0, "See [foreign calls](foreign-calls.md)."),
    LT_OPERATOR("lowtide.IncomingGradient", 1, 1, 1, lower_incoming_gradient, 0, NULL),
    LT_OPERATOR("lowtide.Backward", 1, 2, LT_ANY_COUNT, lower_backward, 0, NULL),
    LT_OPERATOR("lowtide.WithBackward", 1, 3, 3, lower_with_backward, 0, NULL),
};

const lt_family lt_family_foreign = {entries, LT_COUNT(entries)};
