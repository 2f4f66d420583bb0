/* The operators that are about the graph itself: Constant, Identity, If and Loop. They are the same in every opset. */
#ifndef LT_FORMATS_ONNX_LOWERING_CONTROL_H
#define LT_FORMATS_ONNX_LOWERING_CONTROL_H

#include "formats/onnx/lowering/operation.h"

/* NULL past the last. */
const lt_operator *lt_control_operator_at(int index);

#endif
