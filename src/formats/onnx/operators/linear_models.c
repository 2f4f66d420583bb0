/* The linear models and support vector machines of ai.onnx.ml, which often classify a network's features. Where the
 * specification is silent, as it is on binary classifiers, they do what ONNX Runtime does. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/classical.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"
#include "ops/reduce/reduce.h"

/* The samples times the transpose of `coefficients`, plus the intercepts. */
static lt_node *linear_scores(lt_operation *op, int64_t targets) {
    lt_node *x = lt_feature_rows(op);
    lt_node *weights = x ? lt_attr_matrix(op, "coefficients", targets, x->shape.dims[1]) : NULL;
    lt_node *y = lt_matrix_product(op->graph, x, weights, true);
    if (!y || !lt_attr_present(op, "intercepts"))
        return y;
    return lt_binary(op->graph, LT_FN_ADD, y, lt_attr_matrix(op, "intercepts", 1, y->shape.dims[1]));
}

static void lower_linear_regressor(lt_operation *op) {
    lt_node *y = linear_scores(op, lt_max(lt_attr_int(op, "targets", 1), 0));
    lt_node *transformed = lt_post_transformed(op, y);
    op->outputs[0] = y && y->shape.dims[1] > 1 ? transformed : y; /* ONNX Runtime transforms no lone score */
}

/* A lone score s decides between two classes by its sign, and gives them the scores 1 - s and s. Of the transforms,
 * only the logistic function applies to it. */
static void lower_linear_classifier(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *labels = lt_class_labels(op, "classlabels_ints"), *scores = linear_scores(op, -1);
    lt_attr_ignore(op, "multi_class"); /* it only says how the model was trained */
    if (lt_stopped(op))
        return;
    if (scores->shape.dims[1] == 1 && labels->shape.dims[0] == 2) {
        bool logistic = strcmp(lt_attr_string(op, "post_transform", ""), "LOGISTIC") == 0;
        lt_node *both = lt_concat(graph, (lt_node *[]){lt_affine(graph, scores, -1, !logistic), scores}, 2, 1);
        both = logistic ? lt_unary(graph, LT_FN_SIGMOID, both) : both;
        lt_post_transformed(op, scores); /* only to refuse an unknown one */
        lt_give_classes(op, labels, lt_number_by(graph, LT_FN_LESS, 0, scores), both);
    } else if (lt_require_vector(op, labels, "the list of classes", scores->shape.dims[1], "scores")) {
        lt_node *best = lt_reduce(graph, LT_REDUCE_ARGMAX, scores, 1U << 1);
        lt_give_classes(op, labels, best, lt_post_transformed(op, scores));
    }
}

static const lt_operator entries[] = {
    LT_CLASSICAL("LinearClassifier", 1, lower_linear_classifier, 0, NULL),
    LT_CLASSICAL("LinearRegressor", 1, lower_linear_regressor, 0, NULL),
};

const lt_family lt_family_linear_models = {entries, LT_COUNT(entries)};
