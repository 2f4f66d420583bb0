/* Convolution by Winograd's method. Tiles cover the last two spatial axes, or the last one; taps along other axes are
 * summed in the transformed domain, as if they were more input channels. A dilated axis is tiled one phase at a time.
 * With a stride, taps that lie a stride apart form filters without one, and these are summed likewise. Weights are
 * packed as [points][summed taps][inputs][LT_PANEL]. */
#ifndef LT_OPS_WINOGRAD_H
#define LT_OPS_WINOGRAD_H

#include "backends/cpu/kernels/winograd.h"
#include "ops/product.h"

/* The transform along one axis. */
typedef struct lt_winograd_axis {
    int form;
    int64_t outputs, taps, points;
} lt_winograd_axis;

/* Into how many filters an axis falls, whose results are summed. */
static inline int64_t lt_summed_taps(const lt_winograd_axis *transform, const lt_product_axis *axis) {
    return transform->points > 1 ? axis->stride : axis->taps;
}

typedef struct lt_winograd {
    const lt_product *product;
    lt_winograd_axis y, x;
    int64_t points; /* of a tile */
    int64_t depth;  /* of the product at each point */
} lt_winograd;

/* Takes the largest tiles with at most these outputs. False if there are none for this product. */
bool lt_winograd_choose(const lt_product *product, int64_t most_rows, int64_t most_columns, lt_winograd *winograd);

void lt_winograd_cost(const lt_winograd *winograd, const lt_machine *machine, const lt_shape *extent, lt_cost *cost);
void lt_winograd_run(const lt_winograd *winograd, const lt_call *call);

#endif
