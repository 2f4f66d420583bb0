/* The index arithmetic of slice and unslice, which their bounds inference and their kernels share. */
#ifndef LT_OPS_COPY_SLICE_H
#define LT_OPS_COPY_SLICE_H

#include "ops/copy/copy.h"

/* A run of consecutive output indices along one axis of a slice. Either they read evenly spaced input indices, or they
 * all read the fill value. */
typedef struct lt_slice_span {
    int64_t count;
    int64_t source, step; /* The first input index, and the distance to the next. */
    bool filled;
} lt_slice_span;

/* Returns the longest span that starts at the output index `index`, and ends at or before `end`. `size` is the size of
 * the input along the axis. */
lt_slice_span lt_slice_span_at(const lt_slice_attrs *attrs, int axis, int64_t size, int64_t index, int64_t end);

/* Cuts a span down to the part that reads input indices in [lo, hi), which may be empty. `*index` is the span's first
 * output index, and is updated with it. */
void lt_clip_slice_span(lt_slice_span *s, int64_t *index, int64_t lo, int64_t hi);

/* True if the slice leaves an axis of this size unchanged. */
static inline bool lt_slice_is_identity(const lt_slice_axis *axis, int64_t size) {
    return axis->size == LT_SLICE_ALL || (axis->size == size && axis->start == 0 && (axis->step == 1 || size <= 1));
}

#endif
