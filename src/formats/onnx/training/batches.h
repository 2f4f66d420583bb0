/* Decides whether a model can be trained with batches of another size than it declares. */
#ifndef LT_FORMATS_ONNX_TRAINING_BATCHES_H
#define LT_FORMATS_ONNX_TRAINING_BATCHES_H

#include "passes/lowering/lowering.h"

/* Implements lt_model_ops.check_batch. It accepts another size only if the graph is most unlikely to hold the declared
 * one anywhere. */
void lt_onnx_check_batch(lt_lowering *lowering);

#endif
