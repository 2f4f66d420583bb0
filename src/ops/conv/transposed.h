/* Transposed convolution, composed of an ordinary one and copies. It is also the gradient of a convolution's input. */
#ifndef LT_OPS_CONV_TRANSPOSED_H
#define LT_OPS_CONV_TRANSPOSED_H

#include "ops/conv/conv.h"

/* Adds input[i] * weights[t] to position i * stride + t * dilation - pad_before of an output with these spatial sizes.
 * The weights are [channels, output channels / groups, taps...]. Of the epilogue only the bias counts, and pad_after
 * does not. Neither operand is empty. */
lt_node *lt_conv_transposed(lt_graph *graph, const lt_conv_spec *spec, const int64_t *sizes);

#endif
