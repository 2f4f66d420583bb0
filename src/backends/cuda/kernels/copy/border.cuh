/* Where the indices of a slice read. */
#include "backends/cuda/kernels/common/elements.cuh"
#include "backends/cuda/kernels/copy/arguments.h"

/* Returns the index that the border makes of one outside an axis, or -1 for the fill value. */
RARE i64 across_border(i64 index, i64 size, int border) {
    if (border == LT_BORDER_FILL)
        return -1;
    if (border == LT_BORDER_EDGE || size == 1)
        return clamped<i64>(index, 0, size - 1);
    const i64 period = border == LT_BORDER_WRAP ? size : 2 * (size - 1), place = (index % period + period) % period;
    return place < size ? place : period - place;
}

INLINE i64 source_of(const lt_cuda_slice_axis &axis, i64 index, int border) {
    const i64 source = axis.start + index * axis.step;
    return source >= 0 && source < axis.size ? source : across_border(source, axis.size, border);
}
