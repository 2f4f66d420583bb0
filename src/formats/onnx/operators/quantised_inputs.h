/* What the lowerings of quantised operators share. */
#ifndef LT_FORMATS_ONNX_OPERATORS_QUANTISED_INPUTS_H
#define LT_FORMATS_ONNX_OPERATORS_QUANTISED_INPUTS_H

#include "formats/onnx/operators/arguments.h"
#include "ops/elementwise/quantise.h"

#define LT_PER_TENSOR (-1)

/* Refuses to train. False if the lowering has stopped. */
bool lt_require_inference(lt_operation *op);

bool lt_require_bytes(lt_operation *op, const lt_node *x, const char *name);

/* An input that is a scale or a zero point, as float32 that broadcasts to `shape`. A vector runs along `axis`. NULL if
 * the lowering stops. */
lt_node *lt_scale_input(lt_operation *op, int input, const lt_shape *shape, int axis);

/* One that is known to be the same everywhere becomes a scalar. Also NULL if it is left out, or known to be 0. */
lt_node *lt_zero_input(lt_operation *op, int input, lt_dtype dtype, const lt_shape *shape, int axis);

#endif
