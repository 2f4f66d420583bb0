#ifndef LT_FORMATS_ONNX_SAVE_H
#define LT_FORMATS_ONNX_SAVE_H

#include "formats/training.h"

/* lt_model_save, with `limit_bytes` in place of protobuf's limit. */
lt_status lt_onnx_save_within(const lt_model *model, const lt_parameters *parameters, const lt_stored *values,
                              const char *path, lt_buffer buffer, int64_t limit_bytes, lt_error *error);

#endif
