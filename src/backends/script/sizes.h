/* Sizes from which the bounds on a step's temporaries are built. The bounds describe what python/lowtide/torch/replay
 * allocates, and its tests check every step against them. */
#ifndef LT_BACKENDS_SCRIPT_SIZES_H
#define LT_BACKENDS_SCRIPT_SIZES_H

#include "backends/script/replay.h"

#define LT_FLOAT_BYTES ((int64_t)sizeof(float))
#define LT_WIDE_BYTES ((int64_t)sizeof(int64_t)) /* The size of an index, or of a 64-bit accumulator. */

/* The number of elements of an input that a region reads, and the number of outputs that it contributes to. */
int64_t lt_needed_elements(const lt_node *node, const lt_region *region, int input);
int64_t lt_result_elements(const lt_node *node, const lt_region *region);

/* The size of the replayer's copy of what a region reads of the first input, and of what it writes. */
int64_t lt_operand_bytes(const lt_node *node, const lt_region *region);
int64_t lt_result_bytes(const lt_node *node, const lt_region *region);

/* The bound on the temporaries of a primitive that the replayer applies to one axis at a time. */
int64_t lt_axiswise_temporaries(const lt_node *node, const lt_region *region);

#endif
