/* Convolution in one to three dimensions, channels last, summed in float32 unless its operands are float64. */
#ifndef LT_OPS_CONV_H
#define LT_OPS_CONV_H

#include "graph/backend.h"
#include "ops/epilogue.h"

#define LT_CONV_MAX_AXES 3

typedef struct lt_conv_attrs {
    int64_t groups;
    /* For each spatial axis. Padding is zeros, and is not negative. */
    int64_t stride[LT_CONV_MAX_AXES], dilation[LT_CONV_MAX_AXES];
    int64_t pad_before[LT_CONV_MAX_AXES], pad_after[LT_CONV_MAX_AXES];
    int64_t direct_sums; /* a flag: no Winograd */
} lt_conv_attrs;

typedef struct lt_conv_spec {
    lt_node *input;   /* [samples, spatial..., channels] */
    lt_node *weights; /* [output channels, channels / groups, taps...], as PyTorch keeps them; may be computed */
    lt_conv_attrs attrs;
    lt_epilogue epilogue;
} lt_conv_spec;

extern const lt_op lt_op_conv;

/* Appends the node that packs the weights, and the convolution. */
lt_node *lt_conv(lt_graph *graph, const lt_conv_spec *spec);

/* What a convolution was built from. */
lt_conv_spec lt_conv_spec_of(const lt_node *node);

#endif
