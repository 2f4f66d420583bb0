/* Unrolls Loop. An iteration starts as soon as it is certain to run, even while the one before it waits for readbacks,
 * so that the readbacks of both share a phase. */
#ifndef LT_FORMATS_ONNX_LOWERING_LOOP_H
#define LT_FORMATS_ONNX_LOWERING_LOOP_H

#include "formats/onnx/lowering/operation.h"

void lt_lower_loop(lt_operation *op);

#endif
