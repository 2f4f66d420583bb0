/* The arguments of a recurrent layer and of its gradient. */
#ifndef LT_BACKENDS_CUDA_KERNELS_RECURRENT_ARGUMENTS_H
#define LT_BACKENDS_CUDA_KERNELS_RECURRENT_ARGUMENTS_H

#include "backends/cuda/kernels/common/arguments.h"

/* Each sample has planes with an element for each unit: one for each gate, and then two states of two planes each. */
#define LT_CUDA_CELL_PLANES 8

/* A layer up to this size runs in one launch, with its planes in shared memory. */
#define LT_CUDA_SHARED_UNITS 128

#define LT_CUDA_CELL_OPERANDS 9

typedef struct lt_cuda_gate_activation {
    int32_t function; /* An lt_gate_function. */
    float alpha, beta;
} lt_cuda_gate_activation;

/* The work is a list of phases: taking the state in, those of each step in turn, and giving the state to the carry. A
 * launch does the phases from `first_phase` to before `end_phase`. A block takes one sample, and one of `unit_blocks`
 * parts of its units. Blocks cannot wait for each other, so with several parts a launch does one phase. */
typedef struct lt_cuda_recurrent_arguments {
    lt_cuda_view output, inputs[LT_CUDA_CELL_OPERANDS]; /* Their samples and steps count from the region's first. */
    void *planes;                                       /* NULL if they are in shared memory. */
    void *carry;
    int64_t steps, first_phase, end_phase;
    int64_t first_channel, end_channel;
    int32_t units, unit_blocks, step_phases;
    int32_t reverse, starts;
    int32_t mask, vector, keep, reset, through, forget; /* The indices of the optional inputs, or 0. */
    float clip;
    lt_cuda_gate_activation activations[3];
} lt_cuda_recurrent_arguments;

#endif
