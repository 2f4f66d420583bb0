/* The random primitive is a counter-based generator. Each element is a hash of a seed and the element's position, so
 * it is the same for any tiling, layout or rematerialisation. The only input is the seed, which is one int64 in a
 * tensor of the output's rank. The element at `position` is
 *
 *     lt_uniform(lt_random_key(seed, stream, position), (uint32_t)position) */
#ifndef LT_OPS_ELEMENTWISE_RANDOM_H
#define LT_OPS_ELEMENTWISE_RANDOM_H

#include "graph/graph.h"

/* An element's position is the sum of its indices times these strides. The strides are row-major in the shape that the
 * builder was given, and they follow their axes when the layout pass permutes the node. */
typedef struct lt_random_axis {
    int64_t size, stride;
} lt_random_axis;

typedef struct lt_random_attrs {
    uint64_t stream;
    lt_random_axis axes[LT_MAX_RANK];
} lt_random_attrs;

extern const lt_op lt_op_random;

/* Returns a float32 tensor that is uniform in [0, 1). `seed` is an int64 tensor with one element. Tensors that share a
 * seed are independent if their `stream` differs. */
lt_node *lt_random(lt_graph *graph, lt_node *seed, uint64_t stream, const lt_shape *shape);

/* The key depends only on the high 32 bits of the position. */
uint64_t lt_random_key(int64_t seed, uint64_t stream, int64_t position);

/* A bijection in which each bit of `x` flips about half of the result's bits. The constants are Wellons's lowbias32. */
static inline uint32_t lt_mix32(uint32_t x) {
    x = (x ^ x >> 16) * 0x7feb352dU;
    x = (x ^ x >> 15) * 0x846ca68bU;
    return x ^ x >> 16;
}

/* Returns a number in [0, 1). Half of the key enters between the two rounds of mixing, so that no key's sequence is a
 * simple permutation of another key's. */
static inline float lt_uniform(uint64_t key, uint32_t counter) {
    uint32_t bits = lt_mix32(lt_mix32(counter + (uint32_t)key) ^ (uint32_t)(key >> 32));
    return (float)(int32_t)(bits >> 8) * 0x1p-24F;
}

#endif
