/* A product by direct sums, computed as an indirect GEMM: the kernels get a table of pointers to the input's rows,
 * which takes care of padding, strides, dilation and rings. A panel of weights is [taps][inputs][LT_PANEL]. */
#ifndef LT_BACKENDS_CPU_PRODUCT_DIRECT_H
#define LT_BACKENDS_CPU_PRODUCT_DIRECT_H

#include "graph/backend.h"
#include "ops/product/product.h"

void lt_direct_cost(const lt_product *product, const lt_machine *machine, const lt_shape *extent, lt_cost *cost);
void lt_direct_run(const lt_product *product, const lt_call *call);

#endif
