/* A quantised tensor stands for (codes - zero) * scale, where the codes are its stored integers. Quantising and
 * dequantising are built from ordinary maps, so they stream, and they fuse with neighbouring maps. The passes recognise
 * these patterns, and remove them where they can. */
#ifndef LT_OPS_ELEMENTWISE_QUANTISE_H
#define LT_OPS_ELEMENTWISE_QUANTISE_H

#include "graph/graph.h"

/* The scale and the zero point are float32, and are broadcast to the codes. A NULL scale is 1, and a NULL zero point is
 * 0. */
typedef struct lt_quantised {
    lt_node *codes, *scale, *zero;
} lt_quantised;

/* The result is float32. */
lt_node *lt_dequantise(lt_graph *graph, lt_quantised x);

/* Converts float32 values to codes of `dtype`. It rounds to nearest with ties to even, and saturates. */
lt_node *lt_quantise(lt_graph *graph, lt_node *x, lt_node *scale, lt_node *zero, lt_dtype dtype);

#endif
