/* The primitive that lays out a convolution's weights for an algorithm, and what the convolution shares with it. Its
 * attributes are an lt_conv_attrs. */
#ifndef LT_OPS_CONV_PACK_H
#define LT_OPS_CONV_PACK_H

#include "ops/conv.h"
#include "ops/winograd.h"

enum {
    LT_CONV_DIRECT,
    LT_CONV_WINOGRAD,
    LT_CONV_WINOGRAD_SMALL,
    LT_CONV_WINOGRAD_ROWS,
    LT_CONV_WINOGRAD_LARGE,
    LT_CONV_ALGORITHMS
};

extern const char *const lt_conv_algorithms[LT_CONV_ALGORITHMS + 1];

extern const lt_op lt_op_pack_filters;

lt_status lt_conv_check_axes(const lt_conv_attrs *attrs, const lt_shape *weights, lt_error *error);

/* That, and the number of axes and groups. */
lt_status lt_conv_check_filters(const lt_conv_attrs *attrs, const lt_shape *weights, lt_error *error);

/* For filters that have passed that check. */
lt_status lt_conv_output_shape(const lt_conv_attrs *attrs, const lt_shape *input, const lt_shape *weights,
                               lt_shape *output, lt_error *error);

/* The convolution with weights of this shape, without its epilogue. */
void lt_conv_product(const lt_conv_attrs *attrs, const lt_shape *weights, lt_product *product);

/* The same for the one that a packing node serves. */
static inline void lt_conv_describe(const lt_node *pack, lt_product *product) {
    lt_conv_product(pack->attrs, &pack->inputs[0]->shape, product);
}

/* The first output channel of a panel, or the number of channels for the panel after the last. */
int64_t lt_first_column(const lt_product *product, int64_t panel);

/* For any algorithm but the direct one. False where it does not apply. */
bool lt_conv_winograd(const lt_product *product, int algorithm, lt_winograd *winograd);

void lt_describe_geometry(const lt_conv_attrs *attrs, const int64_t *taps, int axes, lt_describer *to);

/* A replayer's dense copy of the input under a region's windows, with its padding. */
int64_t lt_window_bytes(const lt_node *node, const lt_region *region, const lt_conv_attrs *attrs, const int64_t *taps);

#endif
