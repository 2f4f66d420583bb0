/* Converts between the tensors that the caller binds, and the values that the model's inputs and outputs declare. */
#ifndef LT_FORMATS_ONNX_LOWERING_PORTS_H
#define LT_FORMATS_ONNX_LOWERING_PORTS_H

#include "formats/onnx/lowering/frame.h"

lt_node *lt_value_of_input(lt_lowering *lowering, int index);

/* Fails the lowering unless `value` is of the kind that the output declares. */
lt_node *lt_tensor_for_output(lt_lowering *lowering, int index, lt_node *value);

#endif
