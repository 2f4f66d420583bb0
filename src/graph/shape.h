/* Arithmetic on shapes and regions. A region is a box of indices: on each axis it runs from `lo` up to, but not
 * including, `hi`. Both types are defined in lowtide.h. */
#ifndef LT_GRAPH_SHAPE_H
#define LT_GRAPH_SHAPE_H

#include <stdbool.h>

#include "base/dtype.h"
#include "base/integers.h"

/* No tensor has more elements, so sums and products of sizes stay far from overflow. */
#define LT_MAX_ELEMENTS (INT64_C(1) << 44)

/* The limit for a node's domain, which may be larger than any tensor. The domain of a weight's gradient has an index
 * for each multiplication. */
#define LT_MAX_TERMS_SUMMED (INT64_C(1) << 56)

const char *lt_dtype_text(lt_dtype dtype); /* Returns a name such as "float32". */

/* True if the rank is valid, no size is negative, and the sizes other than 0 multiply to at most `most`. */
bool lt_shape_within(const lt_shape *shape, int64_t most);

static inline bool lt_shape_valid(const lt_shape *shape) {
    return lt_shape_within(shape, LT_MAX_ELEMENTS);
}

static inline int64_t lt_shape_elements(const lt_shape *shape) {
    int64_t elements = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        elements *= shape->dims[axis];
    return elements;
}

bool lt_shape_equal(const lt_shape *a, const lt_shape *b);

/* Returns the shape without its axes of size 1. */
lt_shape lt_shape_squeezed(const lt_shape *shape);

/* Copies a shape with its struct padding and unused axes zeroed. Use it for a shape in a node's attributes, which the
 * passes compare byte by byte. */
void lt_shape_copy_clean(lt_shape *to, const lt_shape *from);

/* A shape as text for a message, such as "1x3x224x224" or "scalar". Use it as `lt_shape_text(&shape).text`. */
typedef struct lt_shape_string {
    char text[LT_MAX_RANK * 21];
} lt_shape_string;
lt_shape_string lt_shape_text(const lt_shape *shape);

static inline lt_region lt_region_whole(const lt_shape *shape) {
    lt_region region = {.rank = shape->rank};
    for (int axis = 0; axis < shape->rank; axis++)
        region.hi[axis] = shape->dims[axis];
    return region;
}

static inline lt_shape lt_region_extent(const lt_region *region) {
    lt_shape extent = {.rank = region->rank};
    for (int axis = 0; axis < region->rank; axis++)
        extent.dims[axis] = lt_max(region->hi[axis] - region->lo[axis], 0);
    return extent;
}

/* Returns a typical region of this extent: one near the middle of `domain`, where no border clips what it reads. It
 * starts at a multiple of its extent, as the steps of a plan do. */
static inline lt_region lt_middle_region(const lt_shape *domain, const lt_shape *extent) {
    lt_region region = {.rank = extent->rank};
    for (int axis = 0; axis < extent->rank; axis++) {
        int64_t length = lt_max(extent->dims[axis], 1);
        region.lo[axis] = (domain->dims[axis] - extent->dims[axis]) / 2 / length * length;
        region.hi[axis] = region.lo[axis] + extent->dims[axis];
    }
    return region;
}

static inline bool lt_region_empty(const lt_region *region) {
    for (int axis = 0; axis < region->rank; axis++)
        if (region->hi[axis] <= region->lo[axis])
            return true;
    return false;
}

bool lt_region_contains(const lt_region *outer, const lt_region *inner);

/* Grows `region` to the smallest box that also holds `other`. Neither region may be empty. */
void lt_region_include(lt_region *region, const lt_region *other);
void lt_region_intersect(lt_region *region, const lt_region *other);

/* Advances `index` through the region in row-major order, over the first `axes` axes only. Returns false after the last
 * index. */
static inline bool lt_region_next(const lt_region *region, int axes, int64_t *index) {
    for (int axis = axes - 1; axis >= 0; axis--) {
        if (++index[axis] < region->hi[axis])
            return true;
        index[axis] = region->lo[axis];
    }
    return false;
}

/* Sets the first `axes` entries of `index` to the index that lt_region_next reaches after `position` calls. */
static inline void lt_region_seek(const lt_region *region, int axes, int64_t position, int64_t *index) {
    for (int axis = axes - 1; axis >= 0; axis--) {
        int64_t extent = region->hi[axis] - region->lo[axis];
        index[axis] = region->lo[axis] + position % extent;
        position /= extent;
    }
}

#endif
