/* Decides which of a model's tensors are parameters. ONNX does not mark them, so the evidence depends on who wrote the
 * file. docs/training-models.md has the rules. */
#ifndef LT_FORMATS_ONNX_TRAINING_PARAMETERS_H
#define LT_FORMATS_ONNX_TRAINING_PARAMETERS_H

#include "graph/model.h"

/* Implements lt_model_ops.parameters. A parameter is a floating-point initializer of the main graph, or an Identity of
 * one: that is how an exporter writes a weight that happens to equal another. */
lt_status lt_onnx_parameters(const lt_model *model, lt_zone *zone, lt_parameters *parameters, lt_error *error);

#endif
