#include "formats/onnx/operators/quantised_inputs.h"

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/lowering/values.h"
#include "ops/compose.h"
#include "ops/reduce/reduce.h"

bool lt_require_inference(lt_operation *op) {
    return LT_REQUIRE(op, !lt_trains(op),
                      "a quantised model cannot be trained, since rounding has no gradient; train the model that it "
                      "was made from, and quantise that again") &&
           !lt_stopped(op);
}

bool lt_require_bytes(lt_operation *op, const lt_node *x, const char *name) {
    return LT_REQUIRE(op, lt_dtype_is_byte(x->dtype), "%s must be int8 or uint8, not %s", name,
                      lt_dtype_text(x->dtype));
}

/* Whether `parameter` is a constant with the same value throughout. */
static bool is_uniform(lt_operation *op, lt_node *parameter, double *value) {
    int64_t count = lt_shape_elements(&parameter->shape);
    bool known = !parameter->varies && count > 0 && count <= LT_MAX_ASKED_ELEMENTS;
    const double *values = known ? lt_ask_reals(op, parameter) : NULL;
    for (int64_t i = 0; values && i < count; i++)
        if (values[i] != (*value = values[0]))
            return false;
    return values != NULL;
}

/* Spreads one value for each block of `size` along an axis over its block. */
static lt_node *spread_blocks(lt_operation *op, lt_node *parameter, const char *name, const lt_shape *shape, int axis,
                              int64_t size) {
    lt_shape blocks = *shape;
    size = lt_min(size, lt_max(shape->dims[axis], 1));
    blocks.dims[axis] = lt_ceil_div(shape->dims[axis], size);
    if (!LT_REQUIRE(op, lt_shape_equal(&parameter->shape, &blocks), "%s is %s, but %s has %s blocks", name,
                    LT_SHAPE_OF(parameter), lt_shape_text(shape).text, lt_shape_text(&blocks).text))
        return NULL;
    return lt_fit(op->graph, lt_repeat_each(op->graph, parameter, axis, size), shape);
}

static lt_node *laid_out(lt_operation *op, lt_node *parameter, const char *name, const lt_shape *shape, int axis) {
    int64_t block = lt_attr_int(op, "block_size", 0);
    if (lt_shape_elements(&parameter->shape) == 1)
        return lt_reshape(op->graph, parameter, &(lt_shape){0});
    if (!LT_REQUIRE(op, axis != LT_PER_TENSOR, "%s must be one number, not %s", name, LT_SHAPE_OF(parameter)))
        return NULL;
    if (block > 0)
        return spread_blocks(op, parameter, name, shape, axis, block);
    if (parameter->shape.rank > 1)
        return lt_require_broadcast(op, parameter, name, shape) ? parameter : NULL;
    if (!lt_require_vector(op, parameter, name, shape->dims[axis], "channels"))
        return NULL;
    return lt_laid_along(op->graph, parameter, axis, shape->rank);
}

static lt_node *parameter_input(lt_operation *op, int input, const char *name, const lt_shape *shape, int axis,
                                bool is_zero) {
    lt_node *given = op->inputs[input], *result = laid_out(op, given, name, shape, axis);
    double value = 0;
    /* Blocks are no use to the integer kernels, and their many zero points would take memory to look at. */
    bool may_be_single = result && (result->shape.rank == 0 || (is_zero && lt_attr_int(op, "block_size", 0) <= 0));
    if (may_be_single && is_uniform(op, given, &value))
        return is_zero && value == 0 ? NULL : lt_scalar(op->graph, LT_F32, value);
    return result ? lt_cast(op->graph, result, LT_F32) : NULL;
}

lt_node *lt_scale_input(lt_operation *op, int input, const lt_shape *shape, int axis) {
    const lt_node *scale = lt_operand(op, input);
    if (!LT_REQUIRE(op, scale, "a scale is missing") ||
        !LT_REQUIRE(op, lt_dtype_is_float(scale->dtype) && scale->dtype != LT_F64, "a scale cannot be %s",
                    lt_dtype_text(scale->dtype)))
        return NULL;
    return parameter_input(op, input, "the scale", shape, axis, false);
}

lt_node *lt_zero_input(lt_operation *op, int input, lt_dtype dtype, const lt_shape *shape, int axis) {
    const lt_node *zero = lt_operand(op, input);
    if (!zero || !LT_REQUIRE(op, zero->dtype == dtype, "the zero point is %s, but its tensor is %s",
                             lt_dtype_text(zero->dtype), lt_dtype_text(dtype)))
        return NULL;
    return parameter_input(op, input, "the zero point", shape, axis, true);
}

/* The least or the greatest of 0 and all the elements. */
static lt_node *extreme_of(lt_graph *graph, lt_node *x, bool greatest) {
    unsigned axes = x ? lt_axis_range(0, x->shape.rank) : 0;
    lt_node *extreme = axes ? lt_reduce(graph, greatest ? LT_REDUCE_MAX : LT_REDUCE_MIN, x, axes) : x;
    return lt_by_number(graph, greatest ? LT_FN_MAX : LT_FN_MIN, lt_reshape(graph, extreme, &(lt_shape){0}), 0);
}

lt_quantised lt_quantise_dynamically(lt_graph *graph, lt_node *x) {
    lt_node *low = extreme_of(graph, x, false), *span = lt_binary(graph, LT_FN_SUB, extreme_of(graph, x, true), low);
    lt_node *scale =
        lt_masked(graph, lt_number_by(graph, LT_FN_LESS, 0, span), lt_by_number(graph, LT_FN_DIV, span, UINT8_MAX), 1);
    lt_node *zero = lt_cast(graph, lt_quantise(graph, lt_unary(graph, LT_FN_NEG, low), scale, NULL, LT_U8), LT_F32);
    return (lt_quantised){lt_quantise(graph, x, scale, zero, LT_U8), scale, zero};
}
