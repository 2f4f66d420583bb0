/* The pipeline of passes that turns a lowered graph into the one that the planner takes. optimise.c lists the passes in
 * order, and each pass's header says what that pass does. */
#ifndef LT_PASSES_OPTIMISE_H
#define LT_PASSES_OPTIMISE_H

#include "graph/backend.h"

/* Builds the optimised graph in `result`, which must be initialised and empty. The planner relies on these guarantees:
 * - Every node leads to an output.
 * - Activations and packed weights are stored in the types that `precision` asks for.
 * - Every output has a node of its own, which is not a leaf.
 * - The nodes are ordered to free memory early, one branch after another.
 * - A packing node, or a computed constant above LT_SMALL_CONSTANT_BYTES, has one reader and stands directly before it.
 *   A constant that takes dozens of nodes to compute is shared like any other tensor, and so are unpacked filters. */
lt_status lt_optimise(const lt_graph *graph, lt_precision precision, lt_graph *result, lt_error *error);

/* The same, with a backend's own passes. */
lt_status lt_optimise_with(const lt_graph_pass *own, const lt_graph *graph, lt_precision precision, lt_graph *result,
                           lt_error *error);

#endif
