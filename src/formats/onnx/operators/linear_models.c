/* The linear models and support vector machines of ai.onnx.ml, which often classify a network's features. Where the
 * specification is silent, as it is on binary classifiers, they do what ONNX Runtime does. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/classical.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"
#include "ops/elementwise/iota.h"
#include "ops/index/index.h"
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

/* A lone score decides between two classes by its sign. */
static void lower_linear_classifier(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *labels = lt_class_labels(op, "classlabels_ints"), *scores = linear_scores(op, -1);
    lt_attr_ignore(op, "multi_class"); /* it only says how the model was trained */
    if (lt_stopped(op))
        return;
    if (scores->shape.dims[1] == 1 && labels->shape.dims[0] == 2) {
        lt_give_classes(op, labels, lt_number_by(graph, LT_FN_LESS, 0, scores), lt_two_scores(op, scores, true));
    } else if (lt_require_vector(op, labels, "the list of classes", scores->shape.dims[1], "scores")) {
        lt_node *best = lt_reduce(graph, LT_REDUCE_ARGMAX, scores, 1U << 1);
        lt_give_classes(op, labels, best, lt_post_transformed(op, scores));
    }
}

/* ---- Support vector machines ---- */

#define MAX_SVM_CLASSES 1024

/* The kernel between each sample and each of the `count` vectors in an attribute. */
static lt_node *kernel_values(lt_operation *op, const char *name, int64_t count) {
    enum { LINEAR, POLY, RBF, SIGMOID };
    static const char *const types[] = {"LINEAR", "POLY", "RBF", "SIGMOID", NULL};
    lt_graph *graph = op->graph;
    int type = lt_choice(op, "kernel_type", types), listed;
    const float *given = lt_attr_floats(op, "kernel_params", &listed);
    double gamma = listed > 0 ? given[0] : 0, offset = listed > 1 ? given[1] : 0, degree = listed > 2 ? given[2] : 0;
    lt_node *x = lt_feature_rows(op), *vectors = x ? lt_attr_matrix(op, name, count, x->shape.dims[1]) : NULL;
    if (type == RBF) {
        lt_node *squares = lt_power(graph, lt_binary(graph, LT_FN_SUB, lt_insert_axis(graph, x, 1), vectors), 2);
        squares = lt_drop_axes(graph, lt_reduce(graph, LT_REDUCE_SUM, squares, 1U << 2), 1U << 2);
        return lt_unary(graph, LT_FN_EXP, lt_affine(graph, squares, -gamma, 0));
    }
    lt_node *products = lt_matrix_product(graph, x, vectors, true);
    if (type == LINEAR)
        return products;
    products = lt_affine(graph, products, gamma, offset);
    return type == POLY ? lt_power(graph, products, degree) : lt_unary(graph, LT_FN_TANH, products);
}

/* Each row of `weights` gives a weighted sum of the kernel's values, to which its `rho` is added. */
static lt_node *decisions(lt_operation *op, lt_node *weights) {
    if (!weights)
        return NULL;
    lt_node *kernel = kernel_values(op, "support_vectors", weights->shape.dims[1]);
    return lt_binary(op->graph, LT_FN_ADD, lt_matrix_product(op->graph, kernel, weights, true),
                     lt_attr_matrix(op, "rho", 1, weights->shape.dims[0]));
}

static void lower_svm_regressor(lt_operation *op) {
    lt_node *y = decisions(op, lt_attr_matrix(op, "coefficients", 1, lt_attr_int(op, "n_supports", 0)));
    lt_post_transformed(op, y); /* ONNX Runtime transforms no lone score, so this only refuses an unknown name */
    if (lt_attr_flag(op, "one_class", false))
        y = lt_masked(op->graph, lt_number_by(op->graph, LT_FN_LESS, 0, y), lt_scalar(op->graph, LT_F32, 1), -1);
    op->outputs[0] = y;
}

/* Sets the lower and the higher class of each pair, as columns. */
static void list_pairs(lt_operation *op, int classes, lt_node **sides) {
    int64_t count = classes * (classes - 1) / 2, *ends = lt_operation_array(op, count, 2 * sizeof *ends), pair = 0;
    for (int low = 0; ends && low < classes; low++)
        for (int high = low + 1; high < classes; high++, pair++) {
            ends[pair] = low;
            ends[count + pair] = high;
        }
    for (int i = 0; i < 2; i++)
        sides[i] = ends ? lt_graph_literal(op->graph, LT_I64, &(lt_shape){2, {count, 1}}, ends + i * count) : NULL;
}

/* A matrix with a row for each pair of classes, and a column for each support vector. As in LIBSVM, the vectors are
 * sorted by class, and each has a coefficient against each other class. */
static lt_node *pair_weights(lt_operation *op, int classes, lt_node *const *sides) {
    lt_graph *graph = op->graph;
    lt_node *counts = lt_attr_vector(op, "vectors_per_class", false), *weights = NULL;
    int listed;
    const int64_t *each = lt_attr_ints(op, "vectors_per_class", &listed);
    int64_t vectors = 0;
    for (int i = 0; i < listed; i++)
        vectors += each[i] < 0 ? INT32_MAX : lt_min(each[i], INT32_MAX);
    if (!LT_REQUIRE(op, listed == classes, "vectors_per_class must have a value for each class"))
        return NULL;
    lt_node *coefficients = lt_attr_matrix(op, "coefficients", classes - 1, vectors);
    lt_node *ends = lt_insert_axis(graph, lt_cumulative_sum(graph, counts, 0), 1);
    lt_node *after = lt_cast(graph, lt_binary(graph, LT_FN_LESS_EQUAL, ends, lt_iota(graph, vectors)), LT_I64);
    lt_node *owners = lt_reduce(graph, LT_REDUCE_SUM, after, 1);
    for (int i = 0; i < 2; i++) {
        lt_node *against = lt_gather(graph, coefficients, lt_affine(graph, sides[1 - i], 1, i - 1), 0);
        lt_node *owns = lt_binary(graph, LT_FN_EQUAL, owners, sides[i]);
        weights = i ? lt_select(graph, owns, against, weights) : lt_masked(graph, owns, against, 0);
    }
    return weights;
}

/* Each pair of classes has a vote, and the scores are the pairs' decisions. */
static void lower_svm_classifier(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *labels = lt_class_labels(op, "classlabels_ints"), *sides[2];
    int classes = labels ? (int)labels->shape.dims[0] : 0, probabilities;
    lt_attr_floats(op, "prob_a", &probabilities);
    lt_attr_ignore(op, "prob_b");
    if (!LT_REQUIRE(op, classes >= 2 && classes <= MAX_SVM_CLASSES && probabilities == 0,
                    "it must have 2 to %d classes, and estimate no probabilities", MAX_SVM_CLASSES))
        return;
    list_pairs(op, classes, sides);
    lt_node *scores = decisions(op, pair_weights(op, classes, sides));
    lt_node *lower_wins = lt_number_by(graph, LT_FN_LESS, 0, lt_insert_axis(graph, scores, 2));
    lt_node *won =
        lt_binary(graph, LT_FN_EQUAL, lt_select(graph, lower_wins, sides[0], sides[1]), lt_iota(graph, classes));
    lt_node *votes = lt_reduce(graph, LT_REDUCE_SUM, lt_cast(graph, won, LT_I64), 1U << 1);
    bool transforms = strcmp(lt_attr_string(op, "post_transform", "NONE"), "NONE") != 0;
    lt_give_classes(op, labels, lt_reduce(graph, LT_REDUCE_ARGMAX, votes, 1U << 2),
                    classes == 2 ? lt_two_scores(op, scores, transforms) : lt_post_transformed(op, scores));
}

static const lt_operator entries[] = {
    LT_CLASSICAL("LinearClassifier", 1, lower_linear_classifier, 0, NULL),
    LT_CLASSICAL("LinearRegressor", 1, lower_linear_regressor, 0, NULL),
    LT_CLASSICAL("SVMClassifier", 1, lower_svm_classifier, 0, "No probabilities."),
    LT_CLASSICAL("SVMRegressor", 1, lower_svm_regressor, 0, NULL),
};

const lt_family lt_family_linear_models = {entries, LT_COUNT(entries)};
