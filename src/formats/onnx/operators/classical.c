#include "formats/onnx/operators/classical.h"

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/types.h"
#include "ops/compose.h"
#include "ops/index/index.h"
#include "ops/reduce/reduce.h"

enum { NONE, SOFTMAX, LOGISTIC, SOFTMAX_ZERO };
static const char *const transforms[] = {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", NULL};

lt_node *lt_feature_rows(lt_operation *op) {
    if (!lt_require_rank(op, op->inputs[0], "the input", 1, 2))
        return NULL;
    return lt_with_rank(op->graph, lt_cast(op->graph, op->inputs[0], LT_F32), 2);
}

lt_node *lt_attr_matrix(lt_operation *op, const char *name, int64_t rows, int64_t columns) {
    lt_node *list = lt_attr_vector(op, name, true);
    int64_t count = list ? list->shape.dims[0] : 0;
    if (count == 0 || columns <= 0 || count % columns != 0 || (rows >= 0 && count / columns != rows))
        return lt_refuse(op, "%s has %" PRId64 " values, which do not fit the other attributes and the input", name,
                         count);
    return lt_reshape(op->graph, list, &(lt_shape){2, {count / columns, columns}});
}

/* A softmax in which a score of 0 stays 0. */
static lt_node *softmax_of_nonzeros(lt_graph *graph, lt_node *x) {
    lt_node *counts = lt_number_by(graph, LT_FN_LESS, 1e-7, lt_unary(graph, LT_FN_ABS, x));
    lt_node *shifted = lt_binary(graph, LT_FN_SUB, x, lt_exponent_shift(graph, x, 1U << 1));
    lt_node *powers = lt_masked(graph, counts, lt_unary(graph, LT_FN_EXP, shifted), 0);
    return lt_binary(graph, LT_FN_DIV, powers, lt_reduce(graph, LT_REDUCE_SUM, powers, 1U << 1));
}

lt_node *lt_post_transformed(lt_operation *op, lt_node *scores) {
    switch (lt_choice(op, "post_transform", transforms)) {
    case SOFTMAX:
        return lt_softmax(op->graph, scores, 1U << 1);
    case LOGISTIC:
        return lt_unary(op->graph, LT_FN_SIGMOID, scores);
    case SOFTMAX_ZERO:
        return softmax_of_nonzeros(op->graph, scores);
    default:
        return scores;
    }
}

lt_node *lt_two_scores(lt_operation *op, lt_node *score, bool complements) {
    lt_graph *graph = op->graph;
    bool logistic = lt_choice(op, "post_transform", transforms) == LOGISTIC;
    lt_node *both = lt_concat(graph, (lt_node *[]){lt_affine(graph, score, -1, complements && !logistic), score}, 2, 1);
    return logistic ? lt_unary(graph, LT_FN_SIGMOID, both) : both;
}

lt_node *lt_class_labels(lt_operation *op, const char *numbers) {
    lt_node *names = lt_attr_vector(op, "classlabels_strings", false), *labels = lt_attr_vector(op, numbers, false);
    if (names && names->shape.dims[0] > 0) {
        labels = names;
        op->output_forms[0] = LT_ONNX_STRING;
    }
    return labels && labels->shape.dims[0] > 0 ? labels : lt_refuse(op, "it has no class labels");
}

void lt_give_classes(lt_operation *op, lt_node *labels, lt_node *chosen, lt_node *scores) {
    lt_graph *graph = op->graph;
    op->outputs[0] = lt_gather(graph, labels, lt_laid_along(graph, lt_cast(graph, chosen, LT_I64), 0, 1), 0);
    if (op->output_count > 1)
        op->outputs[1] = scores;
}
