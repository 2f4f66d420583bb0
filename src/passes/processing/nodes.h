/* Builds the nodes that process inputs and outputs. They are ordinary primitives, so they fuse and stream. */
#ifndef LT_PASSES_PROCESSING_NODES_H
#define LT_PASSES_PROCESSING_NODES_H

#include "passes/processing/processor.h"

/* The smallest type for the labels of so many classes. */
lt_dtype lt_label_type(int64_t classes);

/* Fails the lowering, and returns false, if the port's processing needs roles that are not known. */
bool lt_require_roles(lt_processor *processor, int slot, lt_axis_roles roles);

/* `x` has the caller's layout, and as many axes as the model takes. The result has the declared type. `origin` begins
 * any message. */
lt_node *lt_processed_input(lt_processor *processor, lt_node *x, int index, const char *origin);

/* Whether a processed output's numbers name classes, rather than being intensities or measurements. */
bool lt_holds_labels(const lt_node *y);

lt_node *lt_processed_output(lt_processor *processor, lt_node *y, int index);

#endif
