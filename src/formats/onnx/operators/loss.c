/* The losses of classification. Classes lie along axis 1. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/counterpart.h"
#include "formats/onnx/operators/derived_families.h"
#include "ops/compose.h"
#include "ops/elementwise/check.h"
#include "ops/index/index.h"
#include "ops/reduce/reduce.h"

enum { SCORES, LABELS, WEIGHTS };

/* The labels as int64, with an axis of size 1 for the classes. */
static lt_node *read_labels(lt_operation *op) {
    const lt_node *scores = op->inputs[SCORES], *weights = lt_operand(op, WEIGHTS);
    lt_node *labels = op->inputs[LABELS];
    lt_shape shape = scores->shape;
    shape.dims[1] = 1;
    if (!lt_require_rank(op, scores, "the input", 2, LT_MAX_RANK) ||
        (weights && !lt_require_vector(op, weights, "the weight tensor", scores->shape.dims[1], "classes")))
        return NULL;
    lt_node *fitted = labels->shape.rank == shape.rank - 1 ? lt_insert_axis(op->graph, labels, 1) : NULL;
    if (!fitted || !lt_shape_equal(&fitted->shape, &shape) || lt_dtype_is_float(labels->dtype))
        return lt_refuse(op, "the labels, which are %s %s, do not fit the scores %s", LT_SHAPE_OF(labels),
                         lt_dtype_text(labels->dtype), LT_SHAPE_OF(scores));
    return lt_cast(op->graph, fitted, LT_I64);
}

static void give_loss(lt_operation *op, lt_node *log_likelihoods, lt_node *labels) {
    enum { MEAN, SUM, NONE };
    static const char *const reductions[] = {"mean", "sum", "none", NULL};
    lt_graph *graph = op->graph;
    const lt_shape *shape = &log_likelihoods->shape;
    lt_node *counts = lt_filled(graph, LT_BOOL, &labels->shape, 1);
    if (lt_attr_present(op, "ignore_index")) {
        lt_node *ignored =
            lt_graph_literal(graph, LT_I64, &(lt_shape){0}, &(int64_t){lt_attr_int(op, "ignore_index", 0)});
        counts = lt_unary(graph, LT_FN_NOT, lt_binary(graph, LT_FN_EQUAL, labels, ignored));
    }
    labels = lt_range_check(graph, lt_masked(graph, counts, labels, 0), 0, shape->dims[1] - 1, "the label");
    lt_node *weights = lt_operand(op, WEIGHTS)
                           ? lt_gather(graph, lt_laid_along(graph, op->inputs[WEIGHTS], 1, shape->rank), labels, 1)
                           : lt_scalar(graph, LT_F32, 1);
    weights = lt_cast_like(graph, weights, log_likelihoods);
    lt_node *losses = lt_unary(graph, LT_FN_NEG, lt_gather(graph, log_likelihoods, labels, 1));
    losses = lt_masked(graph, counts, lt_binary(graph, LT_FN_MUL, losses, weights), 0);

    int reduction = lt_choice(op, "reduction", reductions);
    unsigned axes = reduction == NONE ? 1U << 1 : lt_axis_range(0, shape->rank);
    if (reduction != NONE)
        losses = lt_reduce(graph, LT_REDUCE_SUM, losses, axes);
    if (reduction == MEAN)
        losses = lt_binary(graph, LT_FN_DIV, losses,
                           lt_reduce(graph, LT_REDUCE_SUM, lt_masked(graph, counts, weights, 0), axes));
    lt_give(op, lt_drop_axes(graph, losses, axes));
}

/* The variant says whether the scores still have to be normalised. */
static void lower_loss(lt_operation *op) {
    lt_node *scores = lt_real_operand(op, SCORES), *labels = read_labels(op);
    if (op->entry->variant)
        scores = lt_lower_with(op, "LogSoftmax", &scores, 1, &(lt_onnx_attribute)LT_INT_ATTRIBUTE("axis", 1), 1);
    if (lt_stopped(op))
        return;
    give_loss(op, scores, labels);
    if (op->entry->variant && lt_output_used(op, 1))
        op->outputs[1] = lt_cast_like(op->graph, scores, op->inputs[SCORES]);
}

static const lt_operator entries[] = {
    LT_OPERATOR("NegativeLogLikelihoodLoss", 12, 2, 3, lower_loss, false, NULL),
    LT_OPERATOR("SoftmaxCrossEntropyLoss", 12, 2, 3, lower_loss, true, NULL),
};

const lt_family lt_family_loss = {entries, LT_COUNT(entries)};
