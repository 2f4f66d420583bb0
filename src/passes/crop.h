/* Bounds inference over a whole graph: cuts every tensor down to the box that given boxes of the outputs need.
 *
 *   x[1000x1000] -> conv 3x3 -> y[10:20, 30:40]    becomes    x[12x12] -> conv 3x3 -> y[10x10]
 *
 * The planner then sees only a small graph. A primitive that this pass does not know is computed whole. */
#ifndef LT_PASSES_CROP_H
#define LT_PASSES_CROP_H

#include "graph/graph.h"

typedef struct lt_cropping {
    const lt_region *boxes; /* One for each of the graph's outputs, and inside it. */
    int input_count;        /* The leaves with a slot below this are cut down too. */

    /* The rest is found. A leaf in the new graph holds just its field, which is empty if nothing reads it. */
    lt_region *fields; /* One for each of those slots. */
    int barrier;       /* The last layer that needs all of a large tensor for a small result, or LT_NO_LAYER. */
} lt_cropping;

/* `result` is initialised and empty. */
lt_status lt_crop_graph(const lt_graph *graph, lt_cropping *crop, lt_graph *result, lt_error *error);

#endif
