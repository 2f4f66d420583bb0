/* Chooses the Winograd transform for a convolution. Tiles cover the last one, two or three spatial axes. Taps along
 * the other axes are summed in the transformed domain, as if they were more input channels. A dilated axis is tiled one
 * phase at a time. On a strided axis, the taps that lie a stride apart form a filter without a stride (the polyphase
 * decomposition), and those filters are summed in the transformed domain too. So are the pieces of a filter that is
 * longer than any form. They start a tile's outputs apart, so that each reads the transformed input of another tile. */
#ifndef LT_BACKENDS_CPU_CONV_WINOGRAD_TRANSFORM_H
#define LT_BACKENDS_CPU_CONV_WINOGRAD_TRANSFORM_H

#include "backends/cpu/kernels/winograd.h"
#include "ops/product/product.h"

/* The transform F(outputs, taps) along one axis. */
typedef struct lt_winograd_axis {
    int form; /* An index into lt_winograd_kernels.forms. */
    int64_t outputs, taps, points;
    int64_t pieces; /* Above 1 only without a stride. */
} lt_winograd_axis;

/* The number of filters along an axis whose results are summed in the transformed domain: one for each phase of the
 * stride or each piece, or one for each tap if the axis is not transformed. */
static inline int64_t lt_summed_taps(const lt_winograd_axis *transform, const lt_product_axis *axis) {
    return transform->points > 1 ? axis->stride * transform->pieces : axis->taps;
}

/* The tap of the axis at which one of those filters starts. Its further taps lie a stride apart. */
static inline int64_t lt_first_tap(const lt_winograd_axis *transform, int64_t summed) {
    return transform->pieces > 1 ? summed * transform->outputs : summed;
}

/* How many taps one of those filters really has. Packing fills it up with zeros. */
static inline int64_t lt_real_taps(const lt_winograd_axis *transform, const lt_product_axis *axis, int64_t summed) {
    if (summed < transform->pieces - 1)
        return transform->outputs;
    return transform->points > 1 ? lt_ceil_div(axis->taps - lt_first_tap(transform, summed), axis->stride) : 1;
}

typedef struct lt_winograd {
    const lt_product *product;
    lt_winograd_axis z, y, x;
    int64_t points; /* The number of points in a transformed tile. */
    int64_t depth;  /* The length of the sum at each point: the input channels times the summed taps. */
} lt_winograd;

/* The points of one plane of a transformed tile. The planes follow each other. */
static inline int64_t lt_planar_points(const lt_winograd *winograd) {
    return winograd->y.points * winograd->x.points;
}

/* The tiles among which to choose. */
typedef struct lt_tile_limits {
    int64_t planes, rows, columns; /* The most outputs. */
    bool long_filters;             /* True to allow pieces and 10 points along x, which needs `rows` to be 1. */
} lt_tile_limits;

/* Chooses the tile with the fewest multiplications. Returns false if no transform fits. */
bool lt_winograd_choose(const lt_product *product, lt_tile_limits limits, lt_winograd *winograd);

#endif
