/* The arguments of sorting, and of the kernels that produce indices or follow them. */
#ifndef LT_BACKENDS_CUDA_KERNELS_INDEX_ARGUMENTS_H
#define LT_BACKENDS_CUDA_KERNELS_INDEX_ARGUMENTS_H

#include "backends/cuda/kernels/common/arguments.h"

#define LT_CUDA_FIRST_RUN 64  /* The first pass sorts runs of this many entries. */
#define LT_CUDA_MERGED_RUNS 4 /* Each later pass makes one run of this many. */

/* Entries sort by their keys, and then by their indices, so no two of a line are equal. */
typedef struct lt_cuda_ranked {
    uint64_t key;
    int64_t index;
} lt_cuda_ranked;

/* The entries of a line are neighbours, and the lines come in the order of their box. */
typedef struct lt_cuda_sort_arguments {
    lt_cuda_box lines; /* It has size 1 along the axis. */
    lt_cuda_view values;
    lt_cuda_reporter reporter;
    lt_cuda_ranked *to, *from;
    lt_cuda_divisor length;
    int64_t run;     /* The length of the runs that are sorted already. */
    int64_t targets; /* If it is above 0, the values are indices into an axis of this size, and are their own keys. */
    int32_t axis, descending;
} lt_cuda_sort_arguments;

/* All views count from the region's corner, except along `axis`. There `data` of a gather, and `updates`, count from 0.
 * `sorted` gives the start of each line's entries. */
typedef struct lt_cuda_index_arguments {
    lt_cuda_box box;
    lt_cuda_view output, data, indices, updates, sorted;
    lt_cuda_reporter reporter;
    int64_t updated[LT_MAX_RANK]; /* How far a scatter's updates reach into the region, on the other axes. */
    int64_t first;                /* The region's first index along the axis. */
    int64_t size;                 /* along the axis: of a gather's data, or of a scatter's indices */
    int32_t axis, word_bytes, combine;
    int32_t byte_indices; /* 1 for a lookup in a table. */
} lt_cuda_index_arguments;

#endif
