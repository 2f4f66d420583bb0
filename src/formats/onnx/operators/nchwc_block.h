/* A block of ONNX Runtime's NCHWc layout is as wide as the vectors of the processor that optimised the model: 8 or 16
 * channels. The order of the filters depends on it. The file does not state it, but often fits only one of the two. */
#ifndef LT_FORMATS_ONNX_OPERATORS_NCHWC_BLOCK_H
#define LT_FORMATS_ONNX_OPERATORS_NCHWC_BLOCK_H

#include "formats/onnx/structure.h"

#define LT_NCHWC_DOMAIN "com.microsoft.nchwc."

/* Sets the model's `channel_block`. Fails if the size matters, and the file fits both. */
lt_status lt_find_channel_block(lt_onnx_model *model, lt_error *error);

#endif
