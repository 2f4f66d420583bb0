/* Batches of another size than a model declares. */
#ifndef LT_FORMATS_ONNX_BATCHES_H
#define LT_FORMATS_ONNX_BATCHES_H

#include "formats/onnx/driver.h"

/* For a lowering for training that has reached the outputs. If its batch has another size than the model declares,
 * this fails the lowering, unless it is safe to assume that the graph holds the declared size nowhere. */
void lt_check_batch_size(lt_lowering *lowering);

#endif
