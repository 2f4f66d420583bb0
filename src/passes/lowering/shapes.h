/* Shape and type inference for a whole model. */
#ifndef LT_PASSES_LOWERING_SHAPES_H
#define LT_PASSES_LOWERING_SHAPES_H

#include "graph/model.h"

/* Lowers the model for the inputs that it declares. `dtypes` and `shapes` get one entry for each output. */
lt_status lt_model_infer_outputs(const lt_model *model, lt_heap *heap, lt_dtype *dtypes, lt_shape *shapes,
                                 lt_error *error);

#endif
