/* Adds a block of terms to their tallies, in the way that its layout suits. */
#ifndef LT_OPS_REDUCE_BLOCK_H
#define LT_OPS_REDUCE_BLOCK_H

#include "backends/cpu/blocks.h"
#include "backends/cpu/kernels/tally.h"
#include "backends/cpu/parallel.h"

typedef struct lt_tallier {
    lt_reducer reducer;
    lt_dtype kept; /* the terms' type, where the reducer has the one that they widen to */
    const lt_tally_kernels *kernels;
} lt_tallier;

static inline bool lt_has_tally_kernels(lt_reducer reducer) {
    return reducer.dtype == LT_F32 && reducer.reduction != LT_REDUCE_PRODUCT;
}

/* An lt_block_work, whose context is an lt_tallier. Its operands are the terms and the tallies; the tallies' stride is
 * 0 on summed axes. Terms get the next indices after those that their tally has counted. */
void lt_tally_block(void *context, lt_block *block);

#endif
