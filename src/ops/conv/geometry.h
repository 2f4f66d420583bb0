/* The geometry that all kinds of convolution share: checks of their attributes, the output's shape, and their
 * description as a product. `weights` is always a shape as in lt_conv_spec. */
#ifndef LT_OPS_CONV_GEOMETRY_H
#define LT_OPS_CONV_GEOMETRY_H

#include <string.h>

#include "ops/conv/conv.h"

/* Checks the taps, stride, dilation and padding of each spatial axis. */
lt_status lt_conv_check_axes(const lt_conv_attrs *attrs, const lt_shape *weights, lt_error *error);

/* Checks the number of axes and of groups, and then calls lt_conv_check_axes. */
lt_status lt_conv_check_filters(const lt_conv_attrs *attrs, const lt_shape *weights, lt_error *error);

/* The attributes and the weights must have passed lt_conv_check_filters. Fails if the input does not fit them. */
lt_status lt_conv_output_shape(const lt_conv_attrs *attrs, const lt_shape *input, const lt_shape *weights,
                               lt_shape *output, lt_error *error);

/* Describes a convolution with float32 tensors and no epilogue. */
void lt_conv_geometry(const lt_conv_attrs *attrs, const lt_shape *weights, lt_product *product);

/* The shape of weights that are kept as [output channels, taps..., input channels], in the order of lt_conv_spec. */
static inline lt_shape lt_usual_weights(const lt_shape *kept) {
    lt_shape usual = {kept->rank, {kept->dims[0], kept->dims[kept->rank - 1]}};
    for (int axis = 2; axis < kept->rank; axis++)
        usual.dims[axis] = kept->dims[axis - 1];
    return usual;
}

/* These convert between the attributes of a convolution and those of its packing node, which lack the padding. */
static inline lt_pack_filters_attrs lt_packing_attrs(const lt_conv_attrs *conv) {
    lt_pack_filters_attrs pack = {.groups = conv->groups};
    memcpy(pack.stride, conv->stride, sizeof pack.stride);
    memcpy(pack.dilation, conv->dilation, sizeof pack.dilation);
    return pack;
}

static inline lt_conv_attrs lt_unpadded_attrs(const lt_pack_filters_attrs *pack) {
    lt_conv_attrs conv = {.groups = pack->groups};
    memcpy(conv.stride, pack->stride, sizeof conv.stride);
    memcpy(conv.dilation, pack->dilation, sizeof conv.dilation);
    return conv;
}

#endif
