#include "passes/fusion/sensitivity.h"

#include <math.h>

#include "ops/elementwise/map.h"
#include "ops/reduce/reduce.h"
#include "ops/window/pool.h"
#include "ops/window/resample.h"

/* The most maps that one branch of a piecewise activation may consist of. */
#define BRANCH_DEPTH 6

static bool is_function_of(const lt_node *node, const lt_node *x, int depth) {
    for (int i = 0; node != x && depth > 0 && node->op == &lt_op_map && i < node->input_count; i++)
        if (is_function_of(node->inputs[i], x, depth - 1))
            return true;
    return node == x;
}

/* Whether a selection picks between the pieces of an activation, as in `x < 0 ? exp(x) - 1 : x`. Such pieces meet
 * where the comparison flips, so there is no jump. */
static bool picks_pieces(const lt_node *select) {
    const lt_node *condition = select->inputs[0];
    lt_function function = lt_map_function(condition);
    if (function != LT_FN_LESS && function != LT_FN_LESS_EQUAL)
        return false;
    const lt_node *x = condition->inputs[condition->inputs[0]->constant];
    return is_function_of(select->inputs[1], x, BRANCH_DEPTH) || is_function_of(select->inputs[2], x, BRANCH_DEPTH);
}

/* Rounding errors do not change whether a value is NaN or infinite. */
static bool only_tests_finiteness(const lt_node *comparison, int input) {
    float bound = 0;
    return comparison->inputs[0] == comparison->inputs[1] ||
           (lt_uniform_value(comparison->inputs[!input], &bound) && isinf(bound));
}

/* Returns the sensitivity of a map's operand, given the map's `own`. For a bool tensor, LT_JUMP means that flipping an
 * element would make a later value jump. */
static lt_sensitivity through_map(const lt_node *map, int input, lt_sensitivity own) {
    lt_function function = lt_map_function(map);
    if (lt_function_compares(function))
        return only_tests_finiteness(map, input) ? LT_SMOOTH : own;
    switch (function) {
    case LT_FN_SELECT:
        return input > 0 ? own : picks_pieces(map) ? LT_SMOOTH : LT_JUMP;
    case LT_FN_CAST:
        return lt_dtype_is_float(map->dtype) && lt_dtype_is_float(map->inputs[0]->dtype) ? own : LT_JUMP;
    case LT_FN_SIGN:
    case LT_FN_FLOOR:
    case LT_FN_CEIL:
    case LT_FN_ROUND:
    case LT_FN_MOD:
    case LT_FN_FMOD:
        return LT_JUMP;
    case LT_FN_SQRT:
    case LT_FN_LOG:
    case LT_FN_POW:
    case LT_FN_DIV:
        return own == LT_SMOOTH && input == (function == LT_FN_DIV) ? LT_POLE_AT_ZERO : own;
    case LT_FN_EXP:
    case LT_FN_SIGMOID:
    case LT_FN_SOFTPLUS: /* The results of these are positive, whatever the operand's error. */
        return own == LT_JUMP ? own : LT_SMOOTH;
    default:
        return own;
    }
}

/* Maxima, sums and enlargements of exact counts are exact too, so LT_JUMP passes through these nodes. LT_POLE_AT_ZERO
 * does not: every normalisation divides by the root of a sum, and would rule out Winograd's method. */
static bool keeps_counts_exact(const lt_node *node) {
    return (node->op == &lt_op_pool || node->op == &lt_op_reduce || node->op == &lt_op_resample) &&
           lt_dtype_is_float(node->dtype);
}

static lt_sensitivity through(const lt_node *node, int input, lt_sensitivity own) {
    if (node->op == &lt_op_map)
        return through_map(node, input, own);
    if (node->inputs[input]->dtype == LT_BOOL || (own == LT_JUMP && keeps_counts_exact(node)))
        return LT_JUMP;
    return node->op->typing == LT_TYPES_COPIED ? own : LT_SMOOTH;
}

/* Readers in the backward pass do not count. Their comparisons belong to the derivatives of continuous functions, such
 * as ReLU. */
const lt_sensitivity *lt_find_sensitivity(lt_rewrite *rewrite) {
    const lt_graph *graph = rewrite->from;
    lt_sensitivity *found = LT_PER_NODE(rewrite, lt_sensitivity);
    for (int i = 0; found && i < graph->output_count; i++)
        if (graph->outputs[i].node->dtype == LT_BOOL)
            found[graph->outputs[i].node->id] = LT_JUMP;
    for (int id = graph->node_count - 1; found && id >= 0; id--) {
        const lt_node *node = graph->nodes[id];
        for (int i = 0; rewrite->uses[id] && !node->backward && i < node->input_count; i++) {
            lt_sensitivity passed = through(node, i, found[id]), *operand = &found[node->inputs[i]->id];
            *operand = passed > *operand ? passed : *operand;
        }
    }
    return found;
}
