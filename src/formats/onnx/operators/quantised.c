/* The operators that quantise and dequantise, and the products that give integer sums. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/families.h"
#include "formats/onnx/operators/quantised_inputs.h"
#include "formats/onnx/operators/window.h"
#include "formats/onnx/types.h"
#include "ops/compose.h"
#include "ops/conv/integer_product.h"

/* ---- Between reals and codes ---- */

/* The axis along which the scales run. The attribute means nothing for a single scale, and is then often out of
 * range. */
static int scale_axis(lt_operation *op) {
    int64_t axis = lt_attr_int(op, "axis", 1);
    if (lt_shape_elements(&op->inputs[1]->shape) == 1)
        return LT_PER_TENSOR;
    return lt_checked_axis(op, axis, op->inputs[0]->shape.rank);
}

static bool output_type(lt_operation *op, lt_dtype fallback, lt_dtype *dtype) {
    int64_t named = lt_attr_int(op, "output_dtype", 0);
    *dtype = fallback;
    return !named || lt_dtype_from_onnx(op, named, dtype);
}

static bool require_codes(lt_operation *op, lt_dtype dtype) {
    return LT_REQUIRE(op, !lt_dtype_is_float(dtype) && dtype != LT_BOOL, "quantised values cannot be %s",
                      lt_dtype_text(dtype));
}

static bool require_quantisable(lt_operation *op) {
    return LT_REQUIRE(op, op->inputs[0]->dtype != LT_F64, "ONNX does not define it for float64");
}

/* The type that a division is rounded to. Like ONNX Runtime this takes float32 for a scale in half precision, unless
 * `precision` insists. */
static lt_dtype division_type(lt_operation *op) {
    int64_t named = lt_attr_int(op, "precision", 0);
    lt_dtype dtype = LT_F32;
    if (named && lt_dtype_from_onnx(op, named, &dtype) && !lt_dtype_is_float(dtype))
        lt_refuse(op, "precision must be a floating-point type, not %s", lt_dtype_text(dtype));
    return dtype;
}

static void lower_quantize(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = op->inputs[0], *zero = lt_operand(op, 2);
    int axis = scale_axis(op);
    lt_dtype dtype;
    int64_t type = lt_attr_int(op, "output_dtype", 0);
    type = type || !zero ? type : op->input_forms[2];
    int bits = lt_onnx_narrow_bits(type);
    dtype = lt_onnx_narrow_dtype(type);
    if (!lt_require_inference(op) || !(bits || output_type(op, zero ? zero->dtype : LT_U8, &dtype)) ||
        !require_codes(op, dtype) || !require_quantisable(op))
        return;
    lt_node *scale = lt_scale_input(op, 1, &x->shape, axis);
    zero = lt_zero_input(op, 2, dtype, &x->shape, axis);
    lt_attr_ignore(op, "saturate"); /* only 8-bit floats heed it */
    lt_dtype precision = division_type(op);
    if (precision != LT_F32) {
        x = lt_binary(graph, LT_FN_DIV, lt_cast(graph, x, precision), lt_cast(graph, scale, precision));
        x = lt_unary(graph, LT_FN_ROUND, x);
        scale = NULL;
    }
    op->outputs[0] = lt_quantise(graph, lt_cast(graph, x, LT_F32), scale, zero, dtype);
    if (!bits)
        return;
    int lowest = dtype == LT_I8 ? -(1 << (bits - 1)) : 0;
    op->outputs[0] = lt_limited(graph, op->outputs[0], lowest, lowest + (1 << bits) - 1);
    op->output_forms[0] = (lt_form)type;
}

/* Gives whole blocks an axis of their own, so that their scales broadcast and are not spread out to the size of the
 * codes first. The operands have been checked. */
static lt_quantised in_blocks(lt_operation *op, lt_quantised x, int axis) {
    lt_graph *graph = op->graph;
    int64_t size = lt_attr_int(op, "block_size", 0);
    const lt_shape *shape = &x.codes->shape;
    if (lt_stopped(op) || axis < 0 || size <= 0 || shape->dims[axis] % size != 0 || shape->rank == LT_MAX_RANK)
        return x;
    x.codes = lt_regroup(graph, x.codes, axis, axis + 1, 2, (int64_t[]){shape->dims[axis] / size, size});
    x.scale = lt_insert_axis(graph, lt_cast(graph, op->inputs[1], LT_F32), axis + 1);
    if (x.zero && x.zero->shape.rank > 0)
        x.zero = lt_insert_axis(graph, lt_cast(graph, op->inputs[2], LT_F32), axis + 1);
    return x;
}

static void lower_dequantize(lt_operation *op) {
    lt_quantised x = {.codes = op->inputs[0]};
    int axis = scale_axis(op);
    lt_dtype dtype;
    if (!lt_require_inference(op) || !output_type(op, op->inputs[1]->dtype, &dtype) ||
        !require_codes(op, x.codes->dtype) ||
        !LT_REQUIRE(op, dtype == LT_F32 || lt_dtype_is_half(dtype), "ONNX does not dequantise to %s",
                    lt_dtype_text(dtype)))
        return;
    x.scale = lt_scale_input(op, 1, &x.codes->shape, axis);
    x.zero = lt_zero_input(op, 2, x.codes->dtype, &x.codes->shape, axis);
    lt_node *y = lt_reshape(op->graph, lt_dequantise(op->graph, in_blocks(op, x, axis)), &x.codes->shape);
    op->outputs[0] = lt_cast(op->graph, y, dtype);
}

static void lower_dynamic_quantize(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = lt_real_operand(op, 0);
    if (!lt_require_inference(op) || !require_quantisable(op))
        return;
    lt_quantised y = lt_quantise_dynamically(graph, x);
    lt_node *results[] = {y.codes, y.scale, lt_cast(graph, y.zero, LT_U8)};
    for (int i = 0; i < LT_COUNT(results) && i < op->output_count; i++)
        op->outputs[i] = results[i];
}

/* ---- Integer sums ---- */

static bool require_operands(lt_operation *op) {
    return lt_require_inference(op) && lt_require_bytes(op, op->inputs[0], "the first operand") &&
           lt_require_bytes(op, op->inputs[1], "the second operand");
}

static lt_node *zero_of(lt_operation *op, int operand, const lt_shape *shape, int axis) {
    return lt_zero_input(op, operand + 2, op->inputs[operand]->dtype, shape, axis);
}

/* A zero point as a vector with one value for each of `columns`. */
static lt_node *for_each_column(lt_graph *graph, lt_node *zero, int64_t columns) {
    return zero ? lt_broadcast(graph, lt_laid_along(graph, zero, 0, 1), &(lt_shape){1, {columns}}) : NULL;
}

static bool read_filters(lt_operation *op, lt_conv_attrs *attrs, lt_shape *output) {
    const lt_node *x = op->inputs[0], *weights = op->inputs[1];
    const int64_t *dims = weights->shape.dims;
    int64_t groups = attrs->groups = lt_attr_int(op, "group", 1);
    lt_sliding sliding;
    if (!lt_require_rank(op, weights, "the weight tensor", 3, 2 + LT_CONV_MAX_AXES) ||
        !lt_require_rank(op, x, "the input", weights->shape.rank, weights->shape.rank) ||
        !LT_REQUIRE(op,
                    groups > 0 && groups <= LT_MAX_ELEMENTS && dims[0] % groups == 0 &&
                        x->shape.dims[1] == lt_capped_product(dims[1], groups),
                    "the weights %s in %" PRId64 " groups do not fit the input %s", LT_SHAPE_OF(weights), groups,
                    LT_SHAPE_OF(x)) ||
        !lt_sliding_read(op, x->shape.rank - 2, dims + 2, &sliding) ||
        !lt_sliding_place(op, x->shape.dims + 2, false, &sliding))
        return false;
    *output = (lt_shape){x->shape.rank, {x->shape.dims[0], dims[0]}};
    for (int i = 0; i < sliding.count; i++)
        output->dims[2 + i] = sliding.axes[i].size;
    lt_sliding_as_conv(&sliding, attrs);
    return true;
}

static void lower_conv_integer(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = op->inputs[0], *weights = op->inputs[1];
    lt_integer_spec spec = {.weights = weights, .form = LT_FILTERS, .dtype = LT_I32};
    lt_shape output;
    if (!require_operands(op) || !read_filters(op, &spec.conv, &output))
        return;
    spec.input = lt_move_axis(graph, x, 1, x->shape.rank - 1);
    spec.input_zero = zero_of(op, 0, &x->shape, LT_PER_TENSOR);
    spec.weight_zeros = for_each_column(graph, zero_of(op, 1, &weights->shape, 0), output.dims[1]);
    if (lt_shape_elements(&x->shape) == 0 || output.dims[1] == 0)
        op->outputs[0] = lt_filled(graph, LT_I32, &output, 0);
    else
        op->outputs[0] = lt_move_axis(graph, lt_integer_product(graph, &spec), output.rank - 1, 1);
}

static lt_node *centred(lt_graph *graph, lt_node *codes, lt_node *zero) {
    return lt_cast(graph, lt_dequantise(graph, (lt_quantised){.codes = codes, .zero = zero}), LT_I32);
}

/* The integer kernels take one zero point on the left, and one for each column on the right. */
static lt_node *multiply_matrices(lt_graph *graph, lt_quantised left, lt_quantised right) {
    int rank = (int)lt_max(left.codes->shape.rank, right.codes->shape.rank);
    int64_t columns = right.codes->shape.dims[right.codes->shape.rank - 1];
    bool by_column = !right.zero || right.zero->shape.rank == 0 ||
                     lt_shape_elements(&right.zero->shape) == right.zero->shape.dims[right.zero->shape.rank - 1];
    if (!by_column || (left.zero && left.zero->shape.rank > 0) || lt_shape_elements(&left.codes->shape) == 0 ||
        lt_shape_elements(&right.codes->shape) == 0)
        return lt_matrix_product(graph, centred(graph, left.codes, left.zero), centred(graph, right.codes, right.zero),
                                 false);
    return lt_integer_product(graph, &(lt_integer_spec){.input = lt_with_rank(graph, left.codes, rank),
                                                        .weights = lt_with_rank(graph, right.codes, rank),
                                                        .form = LT_MATRICES,
                                                        .input_zero = left.zero,
                                                        .weight_zeros = for_each_column(graph, right.zero, columns),
                                                        .dtype = LT_I32});
}

/* As in MatMul, a vector is a row on the left and a column on the right. */
static void lower_mat_mul_integer(lt_operation *op) {
    lt_graph *graph = op->graph;
    const lt_node *a = op->inputs[0], *b = op->inputs[1];
    if (!require_operands(op) || !lt_require_rank(op, a, "the left operand", 1, LT_MAX_RANK) ||
        !lt_require_rank(op, b, "the right operand", 1, LT_MAX_RANK) ||
        !LT_REQUIRE(op, a->shape.dims[a->shape.rank - 1] == b->shape.dims[lt_max(b->shape.rank - 2, 0)],
                    "cannot multiply %s by %s", LT_SHAPE_OF(a), LT_SHAPE_OF(b)))
        return;
    lt_quantised left = {.codes = lt_with_rank(graph, op->inputs[0], 2)};
    lt_quantised right = {.codes = b->shape.rank == 1 ? lt_insert_axis(graph, op->inputs[1], 1) : op->inputs[1]};
    if (lt_stopped(op))
        return;
    left.zero = zero_of(op, 0, &left.codes->shape, left.codes->shape.rank - 2);
    right.zero = zero_of(op, 1, &right.codes->shape, right.codes->shape.rank - 1);
    lt_node *y = lt_stopped(op) ? NULL : multiply_matrices(graph, left, right);
    unsigned added = (a->shape.rank == 1) + 2U * (b->shape.rank == 1);
    if (y)
        op->outputs[0] = lt_drop_axes(graph, y, added << (y->shape.rank - 2));
}

#define CODES "Integers of 2 to 32 bits."

static const lt_operator entries[] = {
    LT_OPERATOR("ConvInteger", 10, 2, 4, lower_conv_integer, 0, "One to three spatial axes."),
    LT_OPERATOR("DequantizeLinear", 10, 2, 3, lower_dequantize, 0, CODES),
    LT_OPERATOR("DynamicQuantizeLinear", 11, 1, 1, lower_dynamic_quantize, 0, "A tensor of zeros gets the scale 1."),
    LT_OPERATOR("MatMulInteger", 10, 2, 4, lower_mat_mul_integer, 0, NULL),
    LT_OPERATOR("QuantizeLinear", 10, 2, 3, lower_quantize, 0, CODES),
    LT_CONTRIBUTED("DequantizeLinear", 2, 3, lower_dequantize, 0, CODES),
    LT_CONTRIBUTED("QuantizeLinear", 2, 3, lower_quantize, 0, CODES),
};

const lt_family lt_family_quantised = {entries, LT_COUNT(entries)};
