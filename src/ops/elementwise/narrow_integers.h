/* Integers of 2 or 4 bits, which are packed into bytes from the lowest bits up. Unpacking is built from maps, so packed
 * weights are read and widened a part at a time. */
#ifndef LT_OPS_ELEMENTWISE_NARROW_INTEGERS_H
#define LT_OPS_ELEMENTWISE_NARROW_INTEGERS_H

#include "graph/graph.h"

/* Unpacks along the last axis of `bytes`, which grows by the factor 8 / bits. The result is float32. */
lt_node *lt_unpack(lt_graph *graph, lt_node *bytes, int bits, bool is_signed);

/* Unpacks a vector of bytes that holds a whole tensor. `dtype` is int8 or uint8. */
lt_node *lt_unpack_tensor(lt_graph *graph, lt_node *bytes, int bits, lt_dtype dtype, const lt_shape *shape);

/* Keeps the lowest bits of whole numbers in a floating-point type, as a cast to a narrow integer does. */
lt_node *lt_wrap_to_bits(lt_graph *graph, lt_node *x, int bits, bool is_signed);

#endif
