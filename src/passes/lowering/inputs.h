/* Fits the arrays that a run is given to the inputs that the model declares. */
#ifndef LT_PASSES_LOWERING_INPUTS_H
#define LT_PASSES_LOWERING_INPUTS_H

#include "passes/processing/processor.h"

/* Sets the lowering's inputs: reads each from its slot, completes its axes, and appends its processing. `inputs` has
 * one entry for each of the model's. A failure stays in the lowering's graph too. */
lt_status lt_fit_inputs(lt_processor *processor, const lt_given *inputs, lt_error *error);

/* Starts a lowering for inference that serves only to find shapes: it has no processing, and its weights need no
 * values. */
lt_status lt_start_shape_lowering(const lt_model *model, const lt_given *inputs, bool eval, lt_heap *heap,
                                  lt_lowering **lowering, lt_error *error);

#endif
