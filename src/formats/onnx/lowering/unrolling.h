/* What Loop and Scan have in common. Both are unrolled: each iteration is a frame of their body. */
#ifndef LT_FORMATS_ONNX_LOWERING_UNROLLING_H
#define LT_FORMATS_ONNX_LOWERING_UNROLLING_H

#include "formats/onnx/lowering/operation.h"

/* Returns a frame whose inputs are not yet known, or NULL after a failure. Fails if the graph has grown too large. */
lt_frame *lt_start_iteration(lt_operation *op, const lt_onnx_graph *body);

/* A value as the next iteration takes it. A small constant, such as a counter, is evaluated, since every condition or
 * index that comes from it would otherwise be evaluated through all the iterations before. */
lt_value lt_carry_over(lt_operation *op, lt_value value);

/* Stacks one output of `count` frames, from `first` on, along a new first axis. */
lt_node *lt_stack_iterations(lt_operation *op, const lt_onnx_graph *body, lt_frame *first, int count, int output);

#endif
