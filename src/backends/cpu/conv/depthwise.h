/* A convolution whose groups have few channels, with one output channel in each lane of a vector. A small window of
 * the input is copied for one panel at a time, padded and with each value in the lanes that multiply it. Its taps then
 * lie at the same offsets for every pixel, and all of it stays in the first-level cache. */
#ifndef LT_BACKENDS_CPU_CONV_DEPTHWISE_H
#define LT_BACKENDS_CPU_CONV_DEPTHWISE_H

#include "graph/backend.h"
#include "ops/product/product.h"

void lt_depthwise_cost(const lt_product *product, const lt_machine *machine, const lt_shape *extent, lt_cost *cost);
void lt_depthwise_run(const lt_product *product, const lt_call *call);

#endif
