/* Lowers a model's main graph. Each function implements the member of lt_model_ops that it is named after. */
#ifndef LT_FORMATS_ONNX_LOWERING_MAIN_GRAPH_H
#define LT_FORMATS_ONNX_LOWERING_MAIN_GRAPH_H

#include "passes/lowering/lowering.h"

bool lt_onnx_lower(lt_lowering *lowering);
lt_value lt_onnx_output(lt_lowering *lowering, int index);
void lt_onnx_mark_live(lt_lowering *lowering, bool *live);

#endif
