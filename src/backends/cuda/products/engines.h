/* Describes a convolution to cuDNN, and chooses among the engines that its heuristics offer. */
#ifndef LT_BACKENDS_CUDA_PRODUCTS_ENGINES_H
#define LT_BACKENDS_CUDA_PRODUCTS_ENGINES_H

#include "backends/cuda/products/cudnn.h"
#include "backends/cuda/products/problem.h"

typedef struct lt_cudnn_plan {
    lt_cudnn_descriptor descriptor; /* NULL if no engine fits. */
    lt_cudnn_descriptor offer;      /* The engine's configuration. cuDNN does not say that a plan outlives it. */
    int64_t workspace_bytes;
    bool uses_tensor_cores;
    int offers_seen; /* The search goes on after this many of the heuristics' offers. */
} lt_cudnn_plan;

/* Gives `plan` the next engine that fits the workspace, sums directly in float32, always gives the same bits, and needs
 * no compiler. A zeroed plan gets the first. It fails only if cuDNN is broken, or refuses the description itself. */
lt_status lt_cudnn_next_plan(const lt_cudnn *cudnn, const lt_conv_problem *problem, lt_cudnn_plan *plan,
                             lt_error *error);

/* Leaves the plan without an engine. */
void lt_cudnn_release_plan(const lt_cudnn *cudnn, lt_cudnn_plan *plan);

/* `tensors` has the card's address of each of the problem's tensors. */
lt_status lt_cudnn_execute(const lt_cudnn *cudnn, const lt_conv_problem *problem, const lt_cudnn_plan *plan,
                           void *const *tensors, void *workspace, lt_error *error);

#endif
