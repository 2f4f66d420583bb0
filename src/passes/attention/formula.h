/* Finds closed forms of constant tensors, without computing them. A causal mask that is built from two ranges and a
 * comparison thus turns out to be a step across a diagonal, however large it is. */
#ifndef LT_PASSES_ATTENTION_FORMULA_H
#define LT_PASSES_ATTENTION_FORMULA_H

#include "passes/rewrite.h"

/* The level of an element is `constant` plus the sum of its indices times `slopes`. */
typedef struct lt_level {
    int64_t slopes[LT_MAX_RANK], constant;
} lt_level;

typedef enum lt_formula_kind {
    LT_FORMULA_UNKNOWN,
    LT_FORMULA_UNIFORM, /* Every element is `below`, and `above` is the same. */
    LT_FORMULA_LINEAR,  /* Each element is its level. */
    LT_FORMULA_STEP     /* An element is `above` if its level is positive, and otherwise `below`. */
} lt_formula_kind;

typedef struct lt_formula {
    lt_formula_kind kind;
    lt_level level;
    double below, above;
} lt_formula;

/* `node` belongs to the old graph. If memory runs out or a weight cannot be read, the rewrite fails. */
lt_formula lt_formula_of(lt_rewrite *rewrite, const lt_node *node);

/* Returns true, and sets `value`, if the formula is uniform. */
bool lt_is_uniform(lt_rewrite *rewrite, const lt_node *node, double *value);

/* For a transpose, or a reshape that only adds and drops axes of size 1, sets `source[i]` to the operand's axis that
 * the node's axis i comes from, or to -1 if it has size 1. Returns false for any other node. */
bool lt_only_moves_axes(const lt_node *node, int *source);

#endif
