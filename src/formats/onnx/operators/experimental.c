/* The experimental operators that opset 10 removed. Converters from Core ML and Caffe wrote them into many image
 * models. ScaledTanh and ParametricSoftplus are with the activations. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/counterpart.h"
#include "formats/onnx/operators/derived_families.h"
#include "ops/compose.h"

static void lower_affine(lt_operation *op) {
    double alpha = lt_attr_float(op, "alpha", 1), beta = lt_attr_float(op, "beta", 0);
    lt_give(op, lt_affine(op->graph, lt_real_operand(op, 0), alpha, beta));
}

/* Scale is an ImageScaler without a bias. */
static void lower_image_scaler(lt_operation *op) {
    lt_graph *graph = op->graph;
    const lt_node *x = op->inputs[0];
    lt_node *y = lt_affine(graph, lt_real_operand(op, 0), lt_attr_float(op, "scale", 1), 0);
    lt_node *bias = lt_attr_vector(op, "bias", true);
    if (bias && lt_require_rank(op, x, "the input", 2, LT_MAX_RANK) &&
        lt_require_vector(op, bias, "the bias", x->shape.dims[1], "channels"))
        y = lt_binary(graph, LT_FN_ADD, y, lt_laid_along(graph, lt_cast_like(graph, bias, y), 1, x->shape.rank));
    lt_give(op, y);
}

/* `border` is left, top, right and bottom. `scale` is a height and a width, which then replace the last two. */
static void lower_crop(lt_operation *op) {
    lt_node *x = op->inputs[0];
    lt_list border = lt_list_argument(op, "border", LT_NO_INPUT), sizes = lt_list_argument(op, "scale", LT_NO_INPUT);
    if (!lt_require_rank(op, x, "the input", 4, 4) ||
        !LT_REQUIRE(op, border.count == 4 && (sizes.count == 0 || sizes.count == 2),
                    "border must have 4 values, and scale 2"))
        return;
    lt_slice_attrs attrs = lt_slice_whole(&x->shape);
    for (int i = 0; i < 2; i++) {
        int64_t whole = x->shape.dims[2 + i], before = border.values[1 - i], after = border.values[3 - i];
        bool fits = before >= 0 && after >= 0 && before <= whole - after;
        int64_t size = sizes.count || !fits ? (sizes.count ? sizes.values[i] : 0) : whole - before - after;
        if (!LT_REQUIRE(op, fits && size >= 0 && size <= whole - before, "the crop does not fit the input %s",
                        LT_SHAPE_OF(x)))
            return;
        attrs.axes[2 + i] = (lt_slice_axis){size, before, 1};
    }
    op->outputs[0] = lt_slice(op->graph, x, &attrs);
}

static void lower_dynamic_slice(lt_operation *op) {
    lt_node *const *x = op->inputs;
    lt_lower_as(op, "Slice", (lt_node *[]){x[0], x[1], x[2], lt_operand(op, 3)}, 4);
}

static void lower_constant_fill(lt_operation *op) {
    lt_node *x = lt_operand(op, 0);
    lt_shape shape = x ? x->shape : (lt_shape){0};
    lt_list extra = lt_list_argument(op, "extra_shape", LT_NO_INPUT);
    lt_dtype dtype;
    if (((lt_attr_flag(op, "input_as_shape", false) || !x) && !lt_shape_input(op, 0, &shape)) ||
        !LT_REQUIRE(op, extra.count <= LT_MAX_RANK - shape.rank, "the output would have more than %d axes",
                    LT_MAX_RANK) ||
        !lt_dtype_from_onnx(op, lt_attr_int(op, "dtype", 1), &dtype))
        return;
    for (int i = 0; i < extra.count; i++)
        shape.dims[shape.rank++] = extra.values[i];
    op->outputs[0] = lt_filled(op->graph, dtype, &shape, lt_attr_float(op, "value", 0));
}

static const lt_operator entries[] = {
    LT_OPERATOR("Affine", 1, 1, 1, lower_affine, 0, NULL),
    LT_OPERATOR("ConstantFill", 1, 0, 1, lower_constant_fill, 0, NULL),
    LT_OPERATOR("Crop", 1, 1, 1, lower_crop, 0, NULL),
    LT_OPERATOR("DynamicSlice", 1, 3, 4, lower_dynamic_slice, 0, NULL),
    LT_OPERATOR("ImageScaler", 1, 1, 1, lower_image_scaler, 0, NULL),
    LT_OPERATOR("Scale", 1, 1, 1, lower_image_scaler, 0, NULL),
};

const lt_family lt_family_experimental = {entries, LT_COUNT(entries)};
