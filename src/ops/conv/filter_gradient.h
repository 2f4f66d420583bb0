/* The gradient of a convolution's weights. For each tap of each filter, it is the sum over all output pixels of the
 * output's gradient times the input that the tap read there. */
#ifndef LT_OPS_CONV_FILTER_GRADIENT_H
#define LT_OPS_CONV_FILTER_GRADIENT_H

#include "ops/conv/conv.h"

typedef struct lt_filter_gradient_attrs {
    lt_conv_attrs conv;
    int64_t taps[LT_CONV_MAX_AXES];
} lt_filter_gradient_attrs;

/* The node's inputs are the convolution's input and the gradient of its output. Its domain is [samples, spatial...,
 * output channels, input channels / groups * taps], and it sums over all but the last two axes. So its elements are in
 * the order of the weights' elements. */
extern const lt_op lt_op_filter_gradient;

/* Appends that node, and a reshape to the shape of the weights. `input` and `gradient` have their channels last, and up
 * to three spatial axes. With no spatial axis, the result is the transpose of `gradient` times `input`. */
lt_node *lt_filter_gradient(lt_graph *graph, lt_node *input, lt_node *gradient, const lt_filter_gradient_attrs *attrs);

/* Describes the convolution whose weights the node differentiates. */
void lt_filter_gradient_product(const lt_node *node, lt_product *product);

#endif
