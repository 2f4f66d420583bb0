/* The arguments of the reductions and of the scans. */
#ifndef LT_BACKENDS_CUDA_KERNELS_REDUCE_ARGUMENTS_H
#define LT_BACKENDS_CUDA_KERNELS_REDUCE_ARGUMENTS_H

#include "backends/cuda/kernels/common/arguments.h"

#define LT_CUDA_ACCUMULATOR_BYTES 24

#define LT_CUDA_MOST_RESULTS 4

/* The views over a reduction's outputs. That of an input gives its first term. */
enum { LT_CUDA_RESULTS, LT_CUDA_CARRIED, LT_CUDA_PARTIALS, LT_CUDA_FIRST_TERMS };

/* One of the reductions that a kernel carries out together. */
typedef struct lt_cuda_reduced {
    int64_t result_offset, carry_offset; /* from the addresses in the two views */
    lt_cuda_word identity;
    int32_t wanted; /* False if it lies outside the region. */
    int32_t averages;
} lt_cuda_reduced;

/* A block takes some positions of `outputs`, and one slab of the positions of `terms`. One of the two boxes has lanes.
 * The 2^term_bits threads of a position take turns through the slab. In a thread's number, the lowest `inner_bits` and
 * the highest bits give its turn, and those between give its position. */
typedef struct lt_cuda_reduce_arguments {
    lt_cuda_box outputs, terms;
    lt_cuda_reporter reporter;
    lt_cuda_reduced results[LT_CUDA_MOST_RESULTS];
    lt_cuda_divisor slabs; /* With more than one, the blocks write partial results, and a second kernel merges them. */
    int64_t slab_terms, slab_bytes;
    int64_t first_index; /* of the region's terms along their axis */
    int32_t term_bits, inner_bits;
    int32_t starts, ends; /* True if the carry is not to be read, and if it is not to be written. */
    int32_t seeks_least, prefers_last, finds_index;

    /* The views over the outputs, and then for each input one of its terms' offsets from the first. */
    lt_cuda_view views[LT_CUDA_FIRST_TERMS + 2 * LT_CUDA_INPUTS];
} lt_cuda_reduce_arguments;

/* A team of threads takes one chunk of one line. It is a warp if the elements of a line are neighbours, and otherwise
 * one thread. Only the indices from `first` to before `end` are written. */
typedef struct lt_cuda_scan_arguments {
    lt_cuda_box lines; /* It has size 1 along the axis. */
    lt_cuda_view output, input;
    void *totals; /* Sums of 8 bytes for each line: that of the earlier calls, and then that of each chunk. */
    void *carry;  /* NULL, or the sum of each line so far. */
    lt_cuda_divisor line_count;
    int64_t length, chunk_length, chunks;
    int64_t first, end;
    int64_t starts; /* 1 if no call came before, so that the first of the totals is not there. */
    int32_t axis, team_bits;
} lt_cuda_scan_arguments;

#endif
