/* Counts the distinct elements that a launch reads, where they are not just the boxes that its region needs. The search
 * has no time for this, but a plan's counts use it. */
#ifndef LT_BACKENDS_CUDA_KERNELS_COMMON_FOOTPRINT_H
#define LT_BACKENDS_CUDA_KERNELS_COMMON_FOOTPRINT_H

#include "graph/backend.h"

/* The elements of `box` that lie in none of the others. */
int64_t lt_cuda_uncovered(const lt_region *box, const lt_region *others, int count);

/* Whether two of a call's inputs are one buffer. A tensor that is loaded has a buffer for each time that it is read. */
bool lt_cuda_same_buffer(const lt_call *call, int first, int second);

/* The bytes that a call needs of an input, and of the same buffer as an earlier input too. */
double lt_cuda_repeated_bytes(const lt_call *call);

/* A footprint is a union of parts, each of which is the Cartesian product of a set of indices along each axis. */
#define LT_CUDA_MOST_PARTS 5

/* For each index of one axis from `first` on, a bit for each part that has it. */
typedef struct lt_cuda_marks {
    uint8_t *parts;
    int64_t first, count;
} lt_cuda_marks;

/* Adds evenly spaced indices to a part. Those outside the axis are left out. */
void lt_cuda_mark_run(const lt_cuda_marks *marks, int part, int64_t start, int64_t count, int64_t step);

typedef void lt_cuda_marker(const void *context, int axis, const lt_cuda_marks *marks);

/* Returns the elements of a footprint within `bounds`. `mark` is called for the axes in the mask `axes`, and along the
 * others every part has all indices. Without memory for the marks, an axis counts in full too. */
int64_t lt_cuda_footprint(const lt_call *call, const lt_region *bounds, unsigned axes, lt_cuda_marker *mark,
                          const void *context);

#endif
