/* Copies a region from one strided view to another. Every primitive that only rearranges elements comes down to this:
 * its kernel builds a view of the input whose strides give the output's order. */
#ifndef LT_BACKENDS_CPU_STRIDED_COPY_H
#define LT_BACKENDS_CPU_STRIDED_COPY_H

#include "backends/cpu/parallel.h"
#include "graph/backend.h"

/* Copies `region` from `from` to the call's output, on the calling thread. The region must not be empty. */
void lt_copy_region(const lt_call *call, const lt_region *region, const lt_view *from);

/* Like lt_copy_region, but `from` has the type of the node's first input. If that differs from the output's type, both
 * must be floating-point types, and the elements are converted. */
void lt_convert_region(const lt_call *call, const lt_region *region, const lt_view *from);

/* Sets `region` of the call's output to zero, on the calling thread. The region must not be empty. */
void lt_zero_region(const lt_call *call, const lt_region *region);

/* Returns the time that one thread takes to copy this extent, in runs that are contiguous over the axes from `run_axis`
 * on. */
double lt_strided_copy_seconds(const lt_node *node, const lt_shape *extent, int run_axis);

/* Returns the extra time to reach all the contiguous pieces that a region of this extent has in the node's tensor.
 * Every piece touches its own cache lines however short it is, so a region that cuts the last axes is slow. */
double lt_pieces_seconds(const lt_node *node, const lt_shape *extent);

/* Runs `work` on parts of the call's region, which is cut along `axes`. The context is the call. `seconds` is the time
 * on one thread, and decides the number of parts. */
void lt_for_call_parts(const lt_call *call, unsigned axes, double seconds, lt_part_work work);

#endif
