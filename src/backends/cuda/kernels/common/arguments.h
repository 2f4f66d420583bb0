/* The parts from which the kernels' arguments are made. A file whose name ends in "arguments.h" is compiled both for
 * the host and for the card, so the two cannot disagree about a layout. */
#ifndef LT_BACKENDS_CUDA_KERNELS_COMMON_ARGUMENTS_H
#define LT_BACKENDS_CUDA_KERNELS_COMMON_ARGUMENTS_H

#include "backends/cuda/device/fault.h"
#include "graph/op.h"

#define LT_CUDA_THREADS 256 /* in every block */
#define LT_CUDA_WARP 32
#define LT_CUDA_QUAD 4        /* The lanes of most kernels that compute. */
#define LT_CUDA_WORD_BYTES 16 /* The most that a thread moves with one instruction. */

/* A kernel for a formula has room only for the inputs that it has, at the end of its arguments. That makes its launch
 * cheaper. */
#ifdef INPUTS
#define LT_CUDA_INPUTS INPUTS
#else
#define LT_CUDA_INPUTS LT_MAX_INPUTS
#endif

#define LT_CUDA_MOST_ARGUMENT_BYTES 4096

/* An lt_view as kernels take it. An element lies at `data` plus its indices times the strides, less `wrap_bytes` if its
 * index on the ring's axis is `wrap_at` or more. A broadcast axis has the stride 0. The last axis need not be dense. */
typedef struct lt_cuda_view {
    char *data;
    int64_t stride[LT_MAX_RANK];
    int64_t wrap_at, wrap_bytes;
    int32_t ring_axis; /* -1 for none */
    int32_t dtype;
} lt_cuda_view;

/* A number to divide by. Below 2^31, a quotient takes a multiplication and a shift (Granlund and Montgomery). */
typedef struct lt_cuda_divisor {
    int64_t value;
    uint32_t multiplier, shift;
} lt_cuda_divisor;

/* A box of indices from 0, whose positions are numbered in row-major order. Each position stands for `lanes` neighbours
 * along the last axis, or for those that are left at its end. Usually a thread takes one position. */
typedef struct lt_cuda_box {
    lt_cuda_divisor size[LT_MAX_RANK]; /* in positions */
    int64_t count;                     /* of all positions */
    int64_t width;                     /* The elements along the last axis. */
    int32_t rank, lanes;
} lt_cuda_box;

/* Where a kernel reports bad data, and in whose name. */
typedef struct lt_cuda_reporter {
    lt_cuda_fault *fault;
    int32_t node;
    int32_t overflows; /* True if a finite result that is too large for float16 is a fault. */
} lt_cuda_reporter;

/* An element of any type, repeated until it fills a word. */
typedef struct lt_cuda_word {
    uint64_t halves[2];
} lt_cuda_word;

#endif
