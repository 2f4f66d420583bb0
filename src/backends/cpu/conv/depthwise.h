/* Depthwise convolution, and any other whose groups have few channels. Each lane of a vector computes one output
 * channel. The input is read through a small window in which the taps lie at the same offsets for every pixel, and
 * which stays in the first-level cache. */
#ifndef LT_BACKENDS_CPU_CONV_DEPTHWISE_H
#define LT_BACKENDS_CPU_CONV_DEPTHWISE_H

#include "graph/backend.h"
#include "ops/product/product.h"

void lt_depthwise_cost(const lt_product *product, const lt_machine *machine, const lt_shape *extent, lt_cost *cost);
void lt_depthwise_run(const lt_product *product, const lt_call *call);

#endif
