/* The gradient of a convolution's weights: for each filter tap, the sum over all pixels of the input times the output's
 * gradient. */
#ifndef LT_OPS_FILTER_GRADIENT_H
#define LT_OPS_FILTER_GRADIENT_H

#include "ops/conv.h"

typedef struct lt_filter_gradient_attrs {
    lt_conv_attrs conv;
    int64_t taps[LT_CONV_MAX_AXES];
} lt_filter_gradient_attrs;

/* Its domain is [samples, spatial..., output channels, channels / groups * taps], of which it sums all but the last
 * two axes. So its elements lie as those of the weights do. Its algorithms are the convolution's. */
extern const lt_op lt_op_filter_gradient;

/* `input` and `gradient` have their channels last, and up to three spatial axes. With none, the result is the
 * transpose of `gradient` times `input`. It has the shape of the weights. */
lt_node *lt_filter_gradient(lt_graph *graph, lt_node *input, lt_node *gradient, const lt_filter_gradient_attrs *attrs);

#endif
