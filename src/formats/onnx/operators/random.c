/* The operators that draw random numbers. All draw from the caller's seed, so a node's own `seed` has no effect. */
#include <math.h>

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"
#include "ops/reduce/reduce.h"

/* An attribute that numbers a node's draws. Two models then draw the same numbers from the same seed. */
#define STREAM "__stream"

/* The share of the elements to drop. Before opset 12 a node has no mode, and drops only while the model is trained. */
static double dropout_ratio(lt_operation *op) {
    if (op->opset < 12) {
        double ratio = lt_attr_float(op, "ratio", 0.5F);
        bool tests = op->opset < 7 && lt_attr_int(op, "is_test", 0);
        return lt_trains(op) && !lt_evaluates(op) && !tests ? ratio : 0;
    }
    if (lt_operand(op, 2) && !lt_evaluates(op) && lt_int_input(op, "training_mode", 2, 0))
        return lt_real_input(op, "ratio", 1, 0.5);
    lt_operand_ignore(op, 1);
    return 0;
}

/* ONNX and PyTorch multiply by the mask, so a NaN that is dropped stays NaN. Choosing between two products does the
 * same, and the backward pass then needs only a mask of bools. */
static lt_node *dropped(lt_graph *graph, lt_node *x, lt_node *kept, double ratio) {
    lt_node *scaled = lt_affine(graph, x, ratio < 1 ? 1 / (1 - ratio) : 1, 0);
    return lt_select(graph, kept, scaled, lt_by_number(graph, LT_FN_MUL, x, 0));
}

static void lower_dropout(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = op->inputs[0];
    double ratio = dropout_ratio(op);
    int64_t stream = lt_attr_int(op, STREAM, LT_NEXT_STREAM);
    lt_attr_ignore(op, "seed");
    if (lt_stopped(op) || !LT_REQUIRE(op, ratio >= 0 && ratio <= 1, "its ratio is %g, but must be from 0 to 1", ratio))
        return;
    /* Draws are multiples of 2^-24. Against the ratio itself, a draw of 0 would be dropped however small that is. */
    double least = nearbyint(ratio * 0x1p24) * 0x1p-24;
    lt_node *kept = ratio > 0 ? lt_number_by(graph, LT_FN_LESS_EQUAL, least, lt_draw(op->lowering, stream, &x->shape))
                              : lt_filled(graph, LT_BOOL, &x->shape, 1);
    if (ratio > 0)
        x = dropped(graph, lt_real_operand(op, 0), kept, ratio);
    lt_give(op, x);
    if (lt_output_used(op, 1))
        op->outputs[1] = op->opset < 10 ? lt_cast_like(graph, kept, op->inputs[0]) : kept;
}

/* Reads the type of the result, and the attributes that all draws share. Returns false if the node is refused. */
static bool read_draw(lt_operation *op, lt_dtype fallback, lt_dtype *dtype) {
    *dtype = fallback;
    lt_attr_ignore(op, "seed");
    return !lt_attr_present(op, "dtype") || lt_dtype_from_onnx(op, lt_attr_int(op, "dtype", 0), dtype);
}

/* Uniform draws are what exporters make of stochastic depth and its kin, which evaluation would switch off. */
static lt_node *uniform_draw(lt_operation *op, const lt_shape *shape) {
    if (!LT_REQUIRE(op, !lt_evaluates(op), "it has no evaluation mode to run in; export the model in that mode"))
        return NULL;
    return lt_draw(op->lowering, lt_attr_int(op, STREAM, LT_NEXT_STREAM), shape);
}

/* The Box-Muller transform. A draw may be 0 but never 1. */
static lt_node *normal_draw(lt_operation *op, const lt_shape *shape) {
    const double turn = 6.283185307179586;
    lt_graph *graph = op->graph;
    lt_node *tail = lt_number_by(graph, LT_FN_SUB, 1, lt_draw(op->lowering, LT_NEXT_STREAM, shape));
    lt_node *radius = lt_unary(graph, LT_FN_SQRT, lt_affine(graph, lt_unary(graph, LT_FN_LOG, tail), -2, 0));
    lt_node *angle = lt_affine(graph, lt_draw(op->lowering, LT_NEXT_STREAM, shape), turn, 0);
    return lt_binary(graph, LT_FN_MUL, radius, lt_unary(graph, LT_FN_COS, angle));
}

enum { UNIFORM, NORMAL };

static void lower_random(lt_operation *op) {
    lt_graph *graph = op->graph;
    const lt_node *like = lt_operand(op, 0);
    lt_shape shape = like ? like->shape : (lt_shape){0};
    lt_dtype dtype;
    if (!read_draw(op, like ? like->dtype : LT_F32, &dtype) ||
        !LT_REQUIRE(op, lt_dtype_is_float(dtype), "it cannot draw numbers of the type %s", lt_dtype_text(dtype)) ||
        !(like ||
          (LT_REQUIRE(op, lt_attr_present(op, "shape"), "the shape is missing") && lt_shape_input(op, 0, &shape))))
        return;
    bool normal = op->entry->variant == NORMAL;
    double shift = lt_attr_float(op, normal ? "mean" : "low", 0);
    double scale = normal ? lt_attr_float(op, "scale", 1) : lt_attr_float(op, "high", 1) - shift;
    lt_node *drawn =
        lt_cast(graph, (normal ? normal_draw : uniform_draw)(op, &shape), dtype == LT_F64 ? LT_F64 : LT_F32);
    op->outputs[0] = lt_cast(graph, lt_affine(graph, drawn, scale, shift), dtype);
}

static void lower_bernoulli(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *chance = lt_real_operand(op, 0);
    lt_dtype dtype;
    if (!chance || !read_draw(op, op->inputs[0]->dtype, &dtype))
        return;
    lt_node *drawn = lt_cast_like(graph, uniform_draw(op, &chance->shape), chance);
    op->outputs[0] = lt_cast(graph, lt_binary(graph, LT_FN_LESS, drawn, chance), dtype);
}

/* The Gumbel-max trick: each sample is the class with the largest sum of its logit and some noise. */
static void lower_multinomial(lt_operation *op) {
    lt_graph *graph = op->graph;
    const lt_node *x = op->inputs[0];
    lt_shape shape = {3, {x->shape.dims[0], lt_attr_int(op, "sample_size", 1), x->shape.dims[1]}};
    lt_dtype dtype;
    if (!lt_require_rank(op, x, "the input", 2, 2) || !read_draw(op, LT_I32, &dtype) ||
        !LT_REQUIRE(op, lt_shape_valid(&shape) && shape.dims[2] > 0 && (dtype == LT_I32 || dtype == LT_I64),
                    "cannot draw %" PRId64 " samples of the type %s from %s", shape.dims[1], lt_dtype_text(dtype),
                    LT_SHAPE_OF(x)))
        return;
    lt_node *noise = lt_by_number(graph, LT_FN_MAX, lt_draw(op->lowering, LT_NEXT_STREAM, &shape), 0x1p-25);
    noise = lt_unary(graph, LT_FN_LOG, lt_unary(graph, LT_FN_NEG, lt_unary(graph, LT_FN_LOG, noise)));
    lt_node *logits = lt_insert_axis(graph, lt_real_operand(op, 0), 1);
    logits = lt_binary(graph, LT_FN_SUB, logits, lt_cast_like(graph, noise, logits));
    op->outputs[0] =
        lt_cast(graph, lt_drop_axes(graph, lt_reduce(graph, LT_REDUCE_ARGMAX, logits, 1U << 2), 1U << 2), dtype);
}

static const lt_operator entries[] = {
    LT_OPERATOR("Bernoulli", 15, 1, 1, lower_bernoulli, 0, NULL),
    LT_OPERATOR("Dropout", 1, 1, 3, lower_dropout, 0, "Before opset 12 it drops only in training."),
    LT_OPERATOR("Multinomial", 7, 1, 1, lower_multinomial, 0, NULL),
    LT_OPERATOR("RandomNormal", 1, 0, 0, lower_random, NORMAL, NULL),
    LT_OPERATOR("RandomNormalLike", 1, 1, 1, lower_random, NORMAL, NULL),
    LT_OPERATOR("RandomUniform", 1, 0, 0, lower_random, UNIFORM, NULL),
    LT_OPERATOR("RandomUniformLike", 1, 1, 1, lower_random, UNIFORM, NULL),
};

const lt_family lt_family_random = {entries, LT_COUNT(entries)};
