/* Turns the values that a model computes into the tensors that the caller gets. */
#ifndef LT_PASSES_LOWERING_OUTPUTS_H
#define LT_PASSES_LOWERING_OUTPUTS_H

#include "passes/processing/processor.h"

/* Widens bfloat16, which NumPy lacks, and appends the output's processing. Fails the lowering if the value has no
 * tensor. */
lt_node *lt_finish_output(lt_processor *processor, lt_value value, int index);

#endif
