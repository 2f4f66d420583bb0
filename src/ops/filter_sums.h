/* Divides a call of the weight gradient into blocks of channels and slabs of pixels, and prices and runs those.
 * `winograd` is NULL for direct sums. */
#ifndef LT_OPS_FILTER_SUMS_H
#define LT_OPS_FILTER_SUMS_H

#include "ops/winograd.h"

void lt_filter_sums_cost(const lt_product *product, const lt_winograd *winograd, const lt_machine *machine,
                         const lt_shape *extent, lt_cost *cost);
void lt_filter_sums_run(const lt_product *product, const lt_winograd *winograd, const lt_call *call);

#endif
