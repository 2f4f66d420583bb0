/* Random numbers without state: each is a hash of its position, so any region, layout and recomputation draws the same.
 */
#ifndef LT_OPS_ELEMENTWISE_RANDOM_H
#define LT_OPS_ELEMENTWISE_RANDOM_H

#include "graph/backend.h"

typedef struct lt_random_axis {
    int64_t size;
    int64_t stride; /* what one step adds to the position, which is row-major in the shape first asked for */
} lt_random_axis;

typedef struct lt_random_attrs {
    uint64_t stream;
    lt_random_axis axes[LT_MAX_RANK];
} lt_random_attrs;

/* The number at a position is lt_uniform of this key and the position's low 32 bits. */
uint64_t lt_random_key(int64_t seed, uint64_t stream, int64_t position);

extern const lt_op lt_op_random;

/* A float32 tensor, uniform in [0, 1). `seed` is an int64 tensor of one element, and `stream` tells apart the tensors
 * that share it. */
lt_node *lt_random(lt_graph *graph, lt_node *seed, uint64_t stream, const lt_shape *shape);

#endif
