/* Reads and checks the inputs of quantised operators: codes, scales and zero points. */
#ifndef LT_FORMATS_ONNX_OPERATORS_QUANTISED_INPUTS_H
#define LT_FORMATS_ONNX_OPERATORS_QUANTISED_INPUTS_H

#include "formats/onnx/operators/arguments.h"
#include "ops/elementwise/quantise.h"

#define LT_PER_TENSOR (-1)

/* Refuses the node if the model is lowered for training. False if the lowering has stopped. */
bool lt_require_inference(lt_operation *op);

bool lt_require_bytes(lt_operation *op, const lt_node *x, const char *name);

/* Reads a scale, as float32 that broadcasts to `shape`. A vector of scales runs along `axis`. NULL if the lowering
 * stops. */
lt_node *lt_scale_input(lt_operation *op, int input, const lt_shape *shape, int axis);

/* Reads a zero point as lt_scale_input reads a scale. One that is known to be the same everywhere becomes a scalar. The
 * result is also NULL if the zero point is left out, or is known to be 0. */
lt_node *lt_zero_input(lt_operation *op, int input, lt_dtype dtype, const lt_shape *shape, int axis);

/* Quantises float32 values to uint8, over the range from their least to their greatest, which includes 0. */
lt_quantised lt_quantise_dynamically(lt_graph *graph, lt_node *x);

#endif
