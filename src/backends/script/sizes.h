/* The sizes from which a primitive bounds its temporaries for a replayer. The bounds are those of
 * python/lowtide/torch/replay, whose tests hold every step to them. */
#ifndef LT_BACKENDS_SCRIPT_SIZES_H
#define LT_BACKENDS_SCRIPT_SIZES_H

#include "backends/script/replay.h"

#define LT_FLOAT_BYTES ((int64_t)sizeof(float))
#define LT_WIDE_BYTES ((int64_t)sizeof(int64_t)) /* an index, or a total in 64 bits */

/* The elements of an input that a region reads, and those of the output that it goes into. */
int64_t lt_needed_elements(const lt_node *node, const lt_region *region, int input);
int64_t lt_result_elements(const lt_node *node, const lt_region *region);

/* The replayer's copies of those: of the first input, and of the output. */
int64_t lt_operand_bytes(const lt_node *node, const lt_region *region);
int64_t lt_result_bytes(const lt_node *node, const lt_region *region);

/* Of a primitive that changes one axis after the other. */
int64_t lt_axiswise_temporaries(const lt_node *node, const lt_region *region);

#endif
