/* Random operands for convolutions and matrix products. */
#ifndef LT_TESTS_PRODUCT_CASES_H
#define LT_TESTS_PRODUCT_CASES_H

#include "ops/conv/conv.h"
#include "support/fixture.h"

#define PICK(random, ...)                                                                                              \
    ((const int64_t[]){__VA_ARGS__})[random_int(random, 0, LT_COUNT(((const int64_t[]){__VA_ARGS__})) - 1)]

typedef struct conv_layer {
    int axes;
    int64_t samples, groups, inputs, outputs; /* `inputs` and `outputs` are the channels of one group. */
    int64_t size[LT_CONV_MAX_AXES], taps[LT_CONV_MAX_AXES];
    lt_conv_attrs attrs;
} conv_layer;

/* Float32 values from -bound to bound. */
lt_node *uniform_literal(fixture *f, const lt_shape *shape, double bound);

lt_epilogue random_epilogue(fixture *f, const lt_node *plain);

/* A layer with the same filter along every axis, and padding that keeps the size. */
conv_layer same_layer(int axes, int64_t size, int64_t taps, int64_t inputs, int64_t outputs);

/* A layer with a random geometry. The caller sets the channels. */
conv_layer random_layer(rng *random, int64_t most_stride);

/* Weights are scaled so that sums are about 1. */
lt_conv_spec spec_for(fixture *f, const conv_layer *l);

#endif
