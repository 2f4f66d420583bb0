/* What ONNX's operators show about the channel axes of their operands. */
#ifndef LT_FORMATS_ONNX_LOWERING_AXIS_EVIDENCE_H
#define LT_FORMATS_ONNX_LOWERING_AXIS_EVIDENCE_H

#include "formats/onnx/lowering/frame.h"

/* Implements lt_model_ops.show_axes. */
void lt_onnx_show_axes(lt_lowering *lowering, lt_evidence_callback report, void *user);

#endif
