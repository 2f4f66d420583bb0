/* Reads a ModelProto into the structs of structure.h. */
#ifndef LT_FORMATS_ONNX_READING_READ_MODEL_H
#define LT_FORMATS_ONNX_READING_READ_MODEL_H

#include "formats/onnx/structure.h"

/* `model` is zeroed apart from its zone. After a failure, the files that it lists still have to be closed. */
lt_status lt_read_onnx_model(lt_onnx_model *model, const lt_model_source *source, lt_error *error);

#endif
