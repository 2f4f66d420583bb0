/* Finds the roles of the axes of a model's inputs and outputs. */
#ifndef LT_PASSES_PROCESSING_AXIS_SURVEY_H
#define LT_PASSES_PROCESSING_AXIS_SURVEY_H

#include "passes/processing/processor.h"

/* Finds the roles before any sizes are known, and keeps them in `ports`, which has an entry for each slot. */
lt_status lt_survey_axes(const lt_model *model, lt_heap *heap, lt_port_processing *ports, lt_error *error);

/* The roles of output `index`, which a run's lowering has made as `y`. If the survey could not reach that output, this
 * traces the run's own graph. */
lt_axis_roles lt_output_roles(lt_processor *processor, const lt_node *y, int index);

/* Fails the lowering because `purpose` needs the port's channel axis, and says how to set it. Returns NULL. */
lt_node *lt_refuse_unknown_roles(lt_lowering *lowering, int slot, const char *purpose);

#endif
