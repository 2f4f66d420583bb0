/* Sorts the lines of an input into a call's scratch. Scatter, top_indices and suppress all start with that. */
#ifndef LT_BACKENDS_CUDA_KERNELS_INDEX_SORT_H
#define LT_BACKENDS_CUDA_KERNELS_INDEX_SORT_H

#include "backends/cuda/kernels/index/arguments.h"
#include "graph/backend.h"

typedef struct lt_cuda_sorting {
    int input, axis; /* The lines are all that the call needs of this input, along this axis. */
    bool descending;
    int64_t targets; /* See lt_cuda_sort_arguments. */
} lt_cuda_sorting;

/* Sets the launches, the bytes and the scratch for sorting, in a zeroed cost. It includes reading the entries once. */
void lt_cuda_sort_tally(const lt_node *node, const lt_region *region, const lt_cuda_sorting *sorting, lt_cost *cost);

/* Sets `sorted` to a view of lt_cuda_ranked, which counts from the region's corner, and from 0 along the axis. */
lt_status lt_cuda_sort(const lt_call *call, const lt_cuda_sorting *sorting, lt_cuda_view *sorted, lt_error *error);

#endif
