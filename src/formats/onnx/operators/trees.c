/* The tree ensembles of ai.onnx.ml. All samples descend all trees together, one level at a time, by gathering from
 * tables with a row for each tree node. A leaf leads to itself, so shallow trees wait for the deepest. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/classical.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"
#include "ops/index/index.h"
#include "ops/reduce/reduce.h"

#define MAX_DEPTH 256

/* The outcomes of comparing a feature with a threshold, as bits. */
enum { BELOW = 1, EQUAL = 2, ABOVE = 4, MISSING = 8 };

/* The columns of the table. PASSES is the set of outcomes that lead to IF_TRUE. */
enum { FEATURE, PASSES, IF_TRUE, IF_FALSE, COLUMNS };

typedef struct forest {
    lt_operation *op;
    int count, trees, depth;
    const int64_t *tree_ids, *node_ids;
    int64_t *roots; /* the first row of each tree, and then `count` */
    int *rows;      /* for a tree's first row plus the id of one of its nodes, 1 + that node's row */
    int64_t *table;
} forest;

/* NULL if the node is refused. */
static const int64_t *listed(lt_operation *op, const char *name, int count) {
    int found;
    const int64_t *values = lt_attr_ints(op, name, &found);
    return LT_REQUIRE(op, found == count && count > 0, "%s has %d values, and needs %d", name, found, count) ? values
                                                                                                             : NULL;
}

/* The place in `rows` for a node of a tree. Ids count from 0 within each tree, in any order. */
static int *row_entry(const forest *f, int tree, int64_t id) {
    bool valid = LT_REQUIRE(f->op, tree < f->trees && id >= 0 && id < f->roots[tree + 1] - f->roots[tree],
                            "tree %d has no node %" PRId64, tree, id);
    return &f->rows[valid ? f->roots[tree] + id : 0];
}

static void number_rows(forest *f) {
    for (int row = 0; row < f->count; row++)
        if (row == 0 || f->tree_ids[row] != f->tree_ids[row - 1])
            f->roots[f->trees++] = row;
    f->roots[f->trees] = f->count;
    for (int tree = 0; tree < f->trees; tree++)
        for (int row = (int)f->roots[tree]; row < f->roots[tree + 1]; row++) {
            int *entry = row_entry(f, tree, f->node_ids[row]);
            if (LT_REQUIRE(f->op, *entry == 0 && f->tree_ids[row] == tree, "its trees and nodes are misnumbered"))
                *entry = 1 + row;
        }
}

/* The outcomes that pass a branch, or 0 for a leaf. */
static int passes_of(lt_operation *op, const char *mode) {
    static const char modes[][11] = {"LEAF",      "BRANCH_LT",  "BRANCH_EQ", "BRANCH_LEQ",
                                     "BRANCH_GT", "BRANCH_NEQ", "BRANCH_GTE"};
    for (int outcomes = 0; outcomes < LT_COUNT(modes); outcomes++)
        if (strcmp(mode, modes[outcomes]) == 0)
            return outcomes == (BELOW | ABOVE) ? outcomes | MISSING : outcomes;
    lt_refuse(op, "nodes_modes has the unknown value \"%.64s\"", mode);
    return 0;
}

static void fill_table(forest *f) {
    lt_operation *op = f->op;
    int count, flags;
    const char *const *modes = lt_attr_strings(op, "nodes_modes", &count);
    const int64_t *tracks = lt_attr_ints(op, "nodes_missing_value_tracks_true", &flags);
    const int64_t *features = listed(op, "nodes_featureids", f->count);
    const int64_t *next[] = {listed(op, "nodes_truenodeids", f->count), listed(op, "nodes_falsenodeids", f->count)};
    if (count != f->count)
        lt_refuse(op, "nodes_modes has %d values, and needs %d", count, f->count);
    for (int row = 0; row < f->count && !lt_stopped(op); row++) {
        int64_t *entry = &f->table[(size_t)row * COLUMNS];
        int passes = passes_of(op, modes[row]);
        entry[FEATURE] = passes && LT_REQUIRE(op, features[row] >= 0, "a feature's id is negative") ? features[row] : 0;
        entry[PASSES] = passes | (row < flags && tracks[row] ? MISSING : 0);
        for (int i = 0; i < 2; i++)
            entry[IF_TRUE + i] = passes ? *row_entry(f, (int)f->tree_ids[row], next[i][row]) - 1 : row;
    }
}

/* Follows all paths level by level. Only a cycle or a degenerate tree gets to MAX_DEPTH. */
static void measure_depth(forest *f) {
    int *level = lt_operation_array(f->op, f->count, sizeof *level);
    for (int tree = 0; level && tree < f->trees; tree++)
        level[f->roots[tree]] = 1;
    for (bool deeper = true; level && deeper && !lt_stopped(f->op); f->depth += deeper) {
        deeper = false;
        for (int row = 0; row < f->count; row++) {
            const int64_t *entry = &f->table[(size_t)row * COLUMNS];
            /* A node may be reached on this level and on the next, so a mark of either counts. */
            if (level[row] <= f->depth || !(entry[PASSES] & ~MISSING))
                continue;
            level[entry[IF_TRUE]] = level[entry[IF_FALSE]] = f->depth + 2;
            deeper = true;
        }
        if (f->depth > MAX_DEPTH)
            lt_refuse(f->op, "a tree has a cycle, or more than %d levels", MAX_DEPTH);
    }
}

static bool read_forest(forest *f) {
    lt_operation *op = f->op;
    lt_attr_ignore(op, "nodes_hitrates");
    f->tree_ids = lt_attr_ints(op, "nodes_treeids", &f->count);
    f->node_ids = listed(op, "nodes_nodeids", f->count);
    f->roots = lt_operation_array(op, f->count + INT64_C(1), sizeof *f->roots);
    f->rows = lt_operation_array(op, f->count, sizeof *f->rows);
    f->table = lt_operation_array(op, f->count, COLUMNS * sizeof *f->table);
    if (!lt_stopped(op))
        number_rows(f);
    fill_table(f);
    if (!lt_stopped(op))
        measure_depth(f);
    return !lt_stopped(op);
}

/* The row of the leaf that each sample reaches in each tree, as [samples, trees, 1]. */
static lt_node *leaves_of(const forest *f, lt_node *x) {
    lt_graph *graph = f->op->graph;
    lt_node *table = lt_graph_literal(graph, LT_I64, &(lt_shape){3, {1, f->count, COLUMNS}}, f->table);
    lt_node *thresholds = lt_with_rank(graph, lt_attr_matrix(f->op, "nodes_values", f->count, 1), 3);
    lt_node *at = lt_graph_literal(graph, LT_I64, &(lt_shape){3, {1, f->trees, 1}}, f->roots);
    at = lt_broadcast(graph, at, &(lt_shape){3, {x->shape.dims[0], f->trees, 1}});
    x = lt_insert_axis(graph, x, 2);
    for (int level = 0; level < f->depth; level++) {
        lt_node *entry = lt_gather(graph, table, at, 1), *threshold = lt_gather(graph, thresholds, at, 1);
        lt_node *value = lt_gather(graph, x, lt_pick(graph, entry, 2, FEATURE), 1);
        lt_node *outcome = lt_scalar(graph, LT_I64, MISSING);
        threshold = lt_cast_like(graph, threshold, x);
        lt_node *tests[] = {lt_binary(graph, LT_FN_LESS, value, threshold),
                            lt_binary(graph, LT_FN_EQUAL, value, threshold),
                            lt_binary(graph, LT_FN_LESS, threshold, value)};
        for (int i = 0; i < LT_COUNT(tests); i++)
            outcome = lt_select(graph, tests[i], lt_scalar(graph, LT_I64, 1 << i), outcome);
        lt_node *passes =
            lt_cast(graph, lt_binary(graph, LT_FN_AND, outcome, lt_pick(graph, entry, 2, PASSES)), LT_BOOL);
        at = lt_select(graph, passes, lt_pick(graph, entry, 2, IF_TRUE), lt_pick(graph, entry, 2, IF_FALSE));
    }
    return at;
}

/* What each tree gives each sample for each target, as [samples, trees, targets]. `names` are those of the attributes
 * with the leaves' trees, nodes, targets and weights. */
static lt_node *votes_of(lt_operation *op, const char (*names)[16], int64_t targets) {
    lt_graph *graph = op->graph;
    forest f = {.op = op};
    int count;
    const int64_t *trees = lt_attr_ints(op, names[0], &count), *nodes = listed(op, names[1], count);
    const int64_t *columns = listed(op, names[2], count);
    int64_t *places = lt_operation_array(op, count, sizeof *places);
    lt_node *x = op->inputs[0]->dtype == LT_F64 && lt_feature_rows(op) ? lt_with_rank(graph, op->inputs[0], 2)
                                                                       : lt_feature_rows(op);
    if (!read_forest(&f) || !LT_REQUIRE(op, targets > 0 && targets <= INT32_MAX, "it has %" PRId64 " targets", targets))
        return NULL;
    for (int i = 0; i < count; i++)
        if (LT_REQUIRE(op, trees[i] >= 0 && trees[i] < f.trees && columns[i] >= 0 && columns[i] < targets,
                       "a leaf has no tree, or no target"))
            places[i] = (*row_entry(&f, (int)trees[i], nodes[i]) - 1) * targets + columns[i];
    lt_node *weights = lt_scatter(graph, lt_filled(graph, LT_F32, &(lt_shape){2, {1, f.count * targets}}, 0),
                                  lt_graph_literal(graph, LT_I64, &(lt_shape){2, {1, count}}, places),
                                  lt_attr_matrix(op, names[3], 1, count), 1, LT_COMBINE_ADD);
    return lt_gather(graph, lt_reshape(graph, weights, &(lt_shape){3, {1, f.count, targets}}), leaves_of(&f, x), 1);
}

static lt_node *combined(lt_operation *op, lt_node *votes, lt_reduction reduction) {
    lt_node *scores = lt_drop_axes(op->graph, lt_reduce(op->graph, reduction, votes, 1U << 1), 1U << 1);
    int count;
    if (!lt_attr_floats(op, "base_values", &count) || count == 0 || !scores)
        return scores;
    return lt_binary(op->graph, LT_FN_ADD, scores, lt_attr_matrix(op, "base_values", 1, scores->shape.dims[1]));
}

static void lower_regressor(lt_operation *op) {
    static const char names[][16] = {"target_treeids", "target_nodeids", "target_ids", "target_weights"};
    static const char *const aggregates[] = {"SUM", "AVERAGE", NULL};
    lt_node *votes = votes_of(op, names, lt_attr_int(op, "n_targets", 0));
    lt_node *y = combined(op, votes, lt_choice(op, "aggregate_function", aggregates) ? LT_REDUCE_MEAN : LT_REDUCE_SUM);
    lt_node *transformed = lt_post_transformed(op, y);
    op->outputs[0] = y && y->shape.dims[1] > 1 ? transformed : y;
}

/* With two classes the leaves hold one score. That is a probability if no weight is negative, and otherwise a margin.
 */
static void lower_classifier(lt_operation *op) {
    static const char names[][16] = {"class_treeids", "class_nodeids", "class_ids", "class_weights"};
    lt_node *labels = lt_class_labels(op, "classlabels_int64s");
    int64_t classes = labels ? labels->shape.dims[0] : 0;
    lt_node *scores = combined(op, votes_of(op, names, classes == 2 ? 1 : classes), LT_REDUCE_SUM);
    int count;
    const float *weights = lt_attr_floats(op, "class_weights", &count);
    while (count > 0 && weights[count - 1] >= 0)
        count--;
    if (classes != 2) {
        lt_node *best = lt_reduce(op->graph, LT_REDUCE_ARGMAX, scores, 1U << 1);
        lt_give_classes(op, labels, best, lt_post_transformed(op, scores));
        return;
    }
    lt_node *second = lt_number_by(op->graph, LT_FN_LESS, count ? 0 : 0.5, scores);
    lt_give_classes(op, labels, second, lt_two_scores(op, scores, count == 0));
}

static const lt_operator entries[] = {
    LT_CLASSICAL("TreeEnsembleClassifier", 1, lower_classifier, 0, "Two classes share one score."),
    LT_CLASSICAL("TreeEnsembleRegressor", 1, lower_regressor, 0, "Sums or averages."),
};

const lt_family lt_family_trees = {entries, LT_COUNT(entries)};
