/* A quantised tensor stands for (codes - zero) * scale. Both directions are plain maps, so they stream, and merge with
 * the maps around them. The passes recognise them again, to leave them out where they can. */
#ifndef LT_OPS_ELEMENTWISE_QUANTISE_H
#define LT_OPS_ELEMENTWISE_QUANTISE_H

#include "graph/graph.h"

/* The scale and the zero point are float32, and broadcast to the codes. NULL stands for 1 and for 0. */
typedef struct lt_quantised {
    lt_node *codes, *scale, *zero;
} lt_quantised;

/* Gives float32. */
lt_node *lt_dequantise(lt_graph *graph, lt_quantised x);

/* Rounds float32 to the nearest codes of a type, ties to even, and saturates. */
lt_node *lt_quantise(lt_graph *graph, lt_node *x, lt_node *scale, lt_node *zero, lt_dtype dtype);

#endif
