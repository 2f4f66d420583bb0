/* Crops from a model's outputs what the padding of its inputs has added to them. */
#ifndef LT_PASSES_PROCESSING_CROPPING_H
#define LT_PASSES_PROCESSING_CROPPING_H

#include "passes/processing/processor.h"

/* Finds how the outputs' sizes follow the padded ones. Call it once the lowering has its inputs. */
void lt_measure_growth(lt_processor *processor);

/* The part of output `index` that comes from the input as it was given. */
lt_node *lt_cropped(lt_processor *processor, lt_node *y, int index, lt_axis_roles roles);

#endif
