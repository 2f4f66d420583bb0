/* Activation recomputation, also called activation checkpointing: the backward pass computes forward tensors again
 * instead of having them saved. The planner applies it where a training step does not fit otherwise.
 *
 *   forward:   a = f(x);  b = g(a)            forward:   a = f(x);  b = g(a)
 *   backward:  reads b, then a          ->    backward:  a' = f(x);  b' = g(a');  reads b', then a' */
#ifndef LT_PASSES_REMATERIALISE_ACTIVATIONS_H
#define LT_PASSES_REMATERIALISE_ACTIVATIONS_H

#include "graph/graph.h"

/* As `segments`, this asks for the whole forward pass to be computed again for the backward pass. */
#define LT_RECOMPUTE_ALL INT32_MAX

/* Rewrites an optimised graph into `result`, which must be initialised and empty. Keeps the guarantees of lt_optimise.
 *
 * Cheap tensors, such as the result of an activation function, are always computed again from tensors that are saved
 * anyway. With `segments` above 1, the forward pass is also cut into parts that each would save about 1 / `segments` of
 * the bytes, and every part but the last is computed again from its inputs. Tensors of up to `small_bytes` are always
 * saved. */
lt_status lt_recompute_activations(const lt_graph *graph, int segments, int64_t small_bytes, lt_graph *result,
                                   lt_error *error);

#endif
