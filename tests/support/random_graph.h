/* Seeded random networks as the importer lowers them, small enough for the naive evaluator. All tensors are float32,
 * values stay near 1, and no result depends abruptly on rounding. */
#ifndef LT_TESTS_RANDOM_GRAPH_H
#define LT_TESTS_RANDOM_GRAPH_H

#include "graph/graph.h"
#include "support/testing.h"

#define RANDOM_GRAPH_MAX_INPUTS 3

typedef struct random_graph_options {
    int blocks;       /* A block is a few layers, such as a residual block or one level of a U-Net. */
    int64_t pixels;   /* Roughly the pixels in one sample of an input, over 1 to 3 axes. 100 is quick. */
    bool in_memory;   /* The value of lt_port.in_memory for the inputs and outputs. */
    lt_zone *weights; /* This zone holds the weights in place of a model file. NULL makes them literals. */
} random_graph_options;

/* Input i reads slot i, and output i writes slot `count + i`. */
typedef struct random_inputs {
    int count;
    lt_shape shapes[RANDOM_GRAPH_MAX_INPUTS];
} random_inputs;

/* Fills an empty graph. A node's layer is the number of its block. */
random_inputs random_graph(lt_graph *graph, rng *random, random_graph_options options);

/* Values for the inputs, as naive_evaluate takes them. float32 holds them exactly. */
const double *const *random_input_values(const random_inputs *inputs, rng *random, lt_zone *zone);

#endif
