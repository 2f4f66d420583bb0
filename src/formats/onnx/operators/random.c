/* The operators that draw random numbers. All draw from the caller's seed, so a node's own `seed` has no effect. */
#include <math.h>

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"

/* An attribute that numbers a node's draws. Two models then draw the same numbers from the same seed. */
#define STREAM "__stream"

/* The share of the elements to drop. Before opset 12 a node has no mode, and drops only while the model is trained. */
static double dropout_ratio(lt_operation *op) {
    if (op->opset < 12) {
        double ratio = lt_attr_float(op, "ratio", 0.5F);
        return lt_trains(op) && !lt_evaluates(op) ? ratio : 0;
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

static void lower_random_uniform_like(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_dtype dtype = op->inputs[0]->dtype;
    double low = lt_attr_float(op, "low", 0), high = lt_attr_float(op, "high", 1);
    int64_t stream = lt_attr_int(op, STREAM, LT_NEXT_STREAM);
    lt_attr_ignore(op, "seed");
    if (!LT_REQUIRE(op, !lt_evaluates(op), "it has no evaluation mode to run in; export the model in that mode") ||
        (lt_attr_present(op, "dtype") && !lt_dtype_from_onnx(op, lt_attr_int(op, "dtype", 0), &dtype)) ||
        !LT_REQUIRE(op, lt_dtype_is_float(dtype), "it cannot draw numbers of the type %s", lt_dtype_text(dtype)))
        return;
    lt_node *drawn =
        lt_cast(graph, lt_draw(op->lowering, stream, &op->inputs[0]->shape), dtype == LT_F64 ? LT_F64 : LT_F32);
    op->outputs[0] = lt_cast(graph, lt_affine(graph, drawn, high - low, low), dtype);
}

static const lt_operator entries[] = {
    LT_OPERATOR("Dropout", 7, 1, 3, lower_dropout, 0, "Before opset 12 it has no mode, and drops only in training."),
    LT_OPERATOR("RandomUniformLike", 1, 1, 1, lower_random_uniform_like, 0, "Draws 24 random bits for each number."),
};

const lt_family lt_family_random = {entries, LT_COUNT(entries)};
