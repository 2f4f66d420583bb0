/* Saves a copy of a model with new values for its parameters. */
#ifndef LT_FORMATS_ONNX_TRAINING_SAVE_H
#define LT_FORMATS_ONNX_TRAINING_SAVE_H

#include "graph/model.h"

/* These implement lt_model_ops.save and saved_bytes. A model that does not fit protobuf's limit of 2 GiB gets a second
 * file, PATH.data, for its weights. */
lt_status lt_onnx_save(const lt_model *model, const lt_parameters *parameters, const lt_stored *values,
                       const char *path, lt_buffer buffer, lt_error *error);
lt_status lt_onnx_saved_bytes(const lt_model *model, const lt_parameters *parameters, const lt_stored *values,
                              const char *path, int64_t bytes[LT_MOST_SAVED_FILES], lt_error *error);

/* lt_onnx_save, with `limit_bytes` in place of protobuf's limit. */
lt_status lt_onnx_save_within(const lt_model *model, const lt_parameters *parameters, const lt_stored *values,
                              const char *path, lt_buffer buffer, int64_t limit_bytes, lt_error *error);

#endif
