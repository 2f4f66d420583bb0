#ifndef LT_FORMATS_ONNX_LOWERING_SCAN_H
#define LT_FORMATS_ONNX_LOWERING_SCAN_H

#include "formats/onnx/lowering/operation.h"

/* The operator Scan, which is unrolled. It has nothing to do with the primitives that are scans. */
void lt_lower_scan(lt_operation *op);

#endif
