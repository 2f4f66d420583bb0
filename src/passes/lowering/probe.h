/* Lowers a model only to look at its graph: without processing, and for any shapes, whatever the model declares. */
#ifndef LT_PASSES_LOWERING_PROBE_H
#define LT_PASSES_LOWERING_PROBE_H

#include "passes/lowering/lowering.h"

/* Lowers as much of the model as `shapes`, one for each input, allow. Sizes that depend on the data take their worst
 * case. The call fails only for the system's reasons: a model that cannot take the shapes leaves its failure in the
 * probe's graph. `*probe` is NULL if a shape is too large. Whatever the status, pass it to lt_lowering_free. */
lt_status lt_probe_model(const lt_model *model, const lt_shape *shapes, lt_heap *heap, lt_lowering **probe,
                         lt_error *error);

/* The tensor of an input or an output. It is NULL if `probe` is NULL, or if lowering did not get that far. */
const lt_node *lt_probed_tensor(lt_lowering *probe, int slot);

#endif
