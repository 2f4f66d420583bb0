/* Moves a region from one view to another. Every primitive that only moves elements comes down to this, through
 * source views with strides of its own making. */
#ifndef LT_BACKENDS_CPU_STRIDED_COPY_H
#define LT_BACKENDS_CPU_STRIDED_COPY_H

#include "backends/cpu/parallel.h"
#include "graph/backend.h"

/* Copies `region`, which is not empty, from `from` to the call's output, on the calling thread. */
void lt_copy_region(const lt_call *call, const lt_region *region, const lt_view *from);

/* The same from the type of the node's first input, which may be another floating-point one. */
void lt_convert_region(const lt_call *call, const lt_region *region, const lt_view *from);

/* Sets `region` of the call's output to zero, likewise. */
void lt_zero_region(const lt_call *call, const lt_region *region);

/* The time on one thread to move this extent, in runs that are contiguous over the axes from `run_axis` on. */
double lt_strided_copy_seconds(const lt_node *node, const lt_shape *extent, int run_axis);

/* The time to reach all the pieces in which this extent lies in the node's tensor. Each takes cache lines of its own,
 * however short it is, so steps across the last axes are slow. */
double lt_pieces_seconds(const lt_node *node, const lt_shape *extent);

/* Runs `work` on parts of the call's region, cut along `axes`, with the call as its context. How many depends on
 * `seconds`, the time on one thread. */
void lt_for_call_parts(const lt_call *call, unsigned axes, double seconds, lt_part_work work);

#endif
