/* Reduces one strided block of terms into their accumulators. It chooses between the kernels for rows, those for
 * columns and a scalar loop, by the layout of the block. */
#ifndef LT_BACKENDS_CPU_REDUCE_REDUCE_BLOCK_H
#define LT_BACKENDS_CPU_REDUCE_REDUCE_BLOCK_H

#include "backends/cpu/blocks.h"
#include "backends/cpu/kernels/accumulator.h"

typedef struct lt_block_reducer {
    lt_reducer reducer;   /* Its type is float32 if the terms are 16-bit floats. */
    lt_dtype stored_type; /* The type in which the terms lie in memory. */
    const lt_reduce_kernels *kernels;
} lt_block_reducer;

static inline bool lt_has_reduce_kernels(lt_reducer reducer) {
    return reducer.dtype == LT_F32 && reducer.reduction != LT_REDUCE_PRODUCT;
}

/* An lt_block_work whose context is an lt_block_reducer. The block's operands are the terms and then the accumulators,
 * whose stride is 0 on the reduced axes. For an argmin or argmax, indices continue from the count in each accumulator.
 */
void lt_reduce_block(void *context, lt_block *block);

#endif
