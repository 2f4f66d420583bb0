/* A convolution in float64. Such models are rare and small, so it has no packing node and no epilogue. */
#ifndef LT_OPS_CONV_DOUBLE_CONV_H
#define LT_OPS_CONV_DOUBLE_CONV_H

#include "ops/conv/conv.h"

/* The node's attributes are an lt_conv_attrs. Its second input is the weights with the input channels last: [output
 * channels, taps..., input channels / groups]. */
extern const lt_op lt_op_double_conv;

/* Adds the spec's bias with a node of its own, and ignores the rest of the epilogue. */
lt_node *lt_double_conv(lt_graph *graph, const lt_conv_spec *spec);

/* Describes a node of lt_op_double_conv. */
void lt_double_conv_product(const lt_node *node, lt_product *product);

#endif
