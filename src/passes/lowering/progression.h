/* Recognises a constant tensor of integers that is an arithmetic progression along each axis, such as
 * arange(frames)[:, None] * hop + arange(length). The tensor may be far too large to compute, so the analysis follows
 * the nodes that build it, and reads a stored one a piece at a time. */
#ifndef LT_PASSES_LOWERING_PROGRESSION_H
#define LT_PASSES_LOWERING_PROGRESSION_H

#include "passes/lowering/lowering.h"

/* The element at index i is start + the sum of i[axis] * steps[axis]. An axis of size 1 has the step 0. */
typedef struct lt_progression {
    int64_t start, steps[LT_MAX_RANK];
    int64_t lowest, highest;
} lt_progression;

/* Returns false if the tensor is no such progression, or cannot be shown to be one. It never fails the lowering. */
bool lt_find_progression(lt_lowering *lowering, const lt_node *node, lt_progression *found);

#endif
