/* Transposed convolution, composed of an ordinary one and copies. It is also the gradient of a convolution's input. */
#ifndef LT_OPS_CONV_TRANSPOSED_H
#define LT_OPS_CONV_TRANSPOSED_H

#include "ops/conv/conv.h"

/* Adds input[i] * weights[t] to position i * stride + t * dilation - pad_before of an output with these spatial sizes.
 * The weights are [channels, output channels / groups, taps...]. Neither operand may be empty. pad_after is ignored,
 * and so is all of the epilogue but the bias. */
lt_node *lt_conv_transposed(lt_graph *graph, const lt_conv_spec *spec, const int64_t *sizes);

#endif
