/* The layout pass's record of where each tensor of the old graph is. Its replacement in the new graph, the "holder",
 * has the same elements in some permutation, and in any shape. */
#ifndef LT_PASSES_LAYOUT_HOLDERS_H
#define LT_PASSES_LAYOUT_HOLDERS_H

#include "passes/layout/permutation.h"
#include "passes/rewrite.h"

typedef struct lt_holders {
    lt_rewrite *rewrite;

    /* For each old node, the permutation in which its holder has the elements. NULL stands for row-major. */
    const lt_permutation **permutations;
} lt_holders;

static inline lt_node *lt_holder_of(const lt_holders *h, const lt_node *node) {
    return h->rewrite->replacement[node->id];
}

lt_permutation lt_held_permutation(const lt_holders *h, const lt_node *node);

/* These are lt_layout_of and lt_split_of, for an old node as its holder has it. */
bool lt_held_layout(const lt_holders *h, const lt_node *node, bool split, lt_layout *layout);
lt_split lt_held_split(const lt_holders *h, const lt_node *node, int axis, int most);

/* True if the holder has the elements in the order that this layout gives them. */
bool lt_is_held_in(const lt_holders *h, const lt_node *node, const lt_layout *layout);

/* Records that `holder` has the elements of the old `node` in this layout. */
void lt_hold(lt_holders *h, const lt_node *node, lt_node *holder, const lt_layout *layout);

/* These return a new node that has the elements of the old `node` in a layout. The first gives it any physical shape
 * with as many elements, and the second the layout's own. The third accepts NULL. */
lt_node *lt_laid_out_as(const lt_holders *h, const lt_node *node, const lt_layout *layout, const lt_shape *shape);
lt_node *lt_laid_out(const lt_holders *h, const lt_node *node, const lt_layout *layout);
lt_node *lt_row_major(const lt_holders *h, const lt_node *node);

/* Starts a layout for tensors whose first `axes` axes correspond, and may be broadcast. It has those axes in order,
 * each in the most factors that a holder has it in, and at most `room` physical axes. */
lt_layout lt_leading_factors(const lt_holders *h, lt_node *const *nodes, int count, int axes, int room);

#endif
