/* Reads what a model says about itself, from the file of a model that is open. */
#ifndef LT_FORMATS_ONNX_READING_METADATA_H
#define LT_FORMATS_ONNX_READING_METADATA_H

#include "formats/onnx/structure.h"

/* Implements lt_model_ops.metadata. */
lt_status lt_read_metadata(const lt_model *base, lt_zone *zone, lt_metadata *metadata, lt_error *error);

#endif
