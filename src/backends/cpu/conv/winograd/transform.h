/* Chooses the Winograd transform for a convolution. Tiles cover the last two spatial axes, or only the last. Taps along
 * the other axes are summed in the transformed domain, as if they were more input channels. A dilated axis is tiled one
 * phase at a time. On a strided axis, the taps that lie a stride apart form a filter without a stride (the polyphase
 * decomposition), and those filters are summed in the transformed domain too. */
#ifndef LT_BACKENDS_CPU_CONV_WINOGRAD_TRANSFORM_H
#define LT_BACKENDS_CPU_CONV_WINOGRAD_TRANSFORM_H

#include "backends/cpu/kernels/winograd.h"
#include "ops/product/product.h"

/* The transform F(outputs, taps) along one axis. */
typedef struct lt_winograd_axis {
    int form; /* An index into lt_winograd_kernels.forms. */
    int64_t outputs, taps, points;
} lt_winograd_axis;

/* The number of filters along an axis whose results are summed in the transformed domain: one for each phase of the
 * stride, or one for each tap if the axis is not transformed. */
static inline int64_t lt_summed_taps(const lt_winograd_axis *transform, const lt_product_axis *axis) {
    return transform->points > 1 ? axis->stride : axis->taps;
}

typedef struct lt_winograd {
    const lt_product *product;
    lt_winograd_axis y, x;
    int64_t points; /* The number of points in a transformed tile. */
    int64_t depth;  /* The length of the sum at each point: the input channels times the summed taps. */
} lt_winograd;

/* Chooses the largest tile with at most these rows and columns of outputs. Returns false if no transform fits. */
bool lt_winograd_choose(const lt_product *product, int64_t most_rows, int64_t most_columns, lt_winograd *winograd);

#endif
