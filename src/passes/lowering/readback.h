/* The values of tensors that decide a shape or a branch. A constant is evaluated during lowering. Any other tensor is
 * read back: the current phase ends by putting it out, and its values are supplied before lowering goes on. */
#ifndef LT_PASSES_LOWERING_READBACK_H
#define LT_PASSES_LOWERING_READBACK_H

#include "passes/lowering/lowering.h"

/* The literal that stands for a node whose values are known; otherwise the node itself, which may be NULL. */
lt_node *lt_best_known(const lt_lowering *lowering, lt_node *node);

/* The node's values in row-major order, or NULL if they are not known. */
const void *lt_known_values(const lt_lowering *lowering, lt_node *node);

/* Makes the values of a node known that depends on no slot. If that takes more than `limit_bytes` or fails otherwise,
 * they stay unknown, and `error`, which may be NULL, says why. */
void lt_learn_constant(lt_lowering *lowering, const lt_node *node, int64_t limit_bytes, lt_error *error);

/* Has the current phase put the node out. Returns true if the caller has to stop and wait for its values. Returns false
 * if an earlier phase put it out and no values were supplied, as in a dry run: the caller then assumes the worst case.
 * Training has only one phase, so there the request fails the lowering. */
bool lt_request_readback(lt_lowering *lowering, lt_node *node);

/* Makes the values of one of the current phase's readbacks known. */
lt_status lt_supply_readback(lt_lowering *lowering, int slot, const void *values, lt_error *error);

/* Ends the current phase's readbacks, whether or not they were supplied. Call it before the model lowers further. */
void lt_close_readbacks(lt_lowering *lowering);

#endif
