/* Recognises swish, hard swish and GELU. Lowerings and exporters spell each of them as several maps, and apply the
 * constant factors in various orders: 0.5 * x * (1 + erf(x / sqrt(2))) is one of the spellings of GELU. */
#ifndef LT_PASSES_SIMPLIFY_GATED_ACTIVATIONS_H
#define LT_PASSES_SIMPLIFY_GATED_ACTIVATIONS_H

#include "ops/elementwise/map.h"

/* If function(operands) is one of these activations of some node, returns the activation and sets `*x` to that node.
 * Otherwise returns LT_FN_COUNT. */
lt_function lt_find_activation(lt_function function, lt_node *const *operands, lt_node **x);

#endif
