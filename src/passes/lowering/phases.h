/* Lowers a model for inference, as a sequence of graphs with concrete shapes.
 *
 * Where a size or a branch depends on the data, the model becomes several graphs, called phases: a graph break, as
 * tracing compilers say. One phase ends by putting out the values that decide the matter, and the next is made once
 * they are known. Tensors that a later phase reads are carried over in slots. Most models have a single phase. */
#ifndef LT_PASSES_LOWERING_PHASES_H
#define LT_PASSES_LOWERING_PHASES_H

#include "passes/lowering/cut.h"
#include "passes/processing/processing.h"

typedef struct lt_phases lt_phases;

/* Starts lowering the model of `processing`, with that processing around it, whose settings must not change meanwhile.
 * `inputs` has one entry for each of the model's. With `eval`, layers that were saved in training mode run as in
 * evaluation mode. */
lt_status lt_phases_start(const lt_processing *processing, const lt_given *inputs, bool eval, lt_heap *heap,
                          lt_phases **phases, lt_error *error);

/* `phases` may be NULL. */
void lt_phases_end(lt_phases *phases);

/* Makes the next phase, which lasts until the next call. */
lt_status lt_phases_next(lt_phases *phases, lt_phase *phase, lt_error *error);

/* Supplies the values of one of the latest phase's readbacks. A readback that is not supplied takes its worst case: a
 * count is at its maximum, and a condition takes both branches. Where there is no bound, lt_phases_next fails and says
 * so. */
lt_status lt_phases_supply(lt_phases *phases, int slot, const void *values, lt_error *error);

/* Supplies them all, from values that follow one another from `*offset` on, and moves that past them. */
lt_status lt_phases_supply_all(lt_phases *phases, const char *values, size_t *offset, lt_error *error);

/* For the layers lowered so far: each one's sizes, and the peak of running them one by one with all weights held. */
const lt_layer_size *lt_phases_layer_sizes(const lt_phases *phases);
int64_t lt_phases_layerwise_peak(const lt_phases *phases);

#endif
