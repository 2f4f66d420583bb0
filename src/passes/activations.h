/* Finds the gated activations, which lowerings and exporters spell out as several maps, in various orders. */
#ifndef LT_PASSES_ACTIVATIONS_H
#define LT_PASSES_ACTIVATIONS_H

#include "ops/elementwise/map.h"

/* If function(operands) is swish, hard swish or GELU of some node, sets `x` to that and returns which; else
 * LT_FN_COUNT. */
lt_function lt_find_activation(lt_function function, lt_node *const *operands, lt_node **x);

#endif
