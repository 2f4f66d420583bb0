/* Cuts one phase out of a lowering's graph. */
#ifndef LT_PASSES_LOWERING_CUT_H
#define LT_PASSES_LOWERING_CUT_H

#include "passes/lowering/lowering.h"

/* A tensor that a phase puts out: an output of the model, a readback, or a tensor that is carried to a later phase. */
typedef struct lt_phase_result {
    int slot;
    lt_dtype dtype;
    lt_shape shape;
    bool readback; /* True for a small tensor whose values the next phase must be given before it is made. */
} lt_phase_result;

typedef struct lt_phase {
    /* The caller may change `in_memory` in the graph's ports. It may also release the graph, which may free the two
     * lists below. */
    lt_graph *graph;

    const lt_phase_result *results;
    int result_count;
    const int *retired; /* the carried slots that no later phase reads */
    int retired_count;
    bool last;
    bool unpacks_weights; /* as in lt_lowering */

    /* Only in a phase that has been cut down to regions: for each input, the box of its storage that the graph reads.
     */
    const lt_region *fields;
    int field_count;
} lt_phase;

/* Completes `phase`, whose `graph` and `last` are set, so that it computes `roots`. These end with the lowering's
 * readbacks, and are overwritten. The phase's graph is an empty one; or, for a model's only phase, the lowering's own,
 * which is then pruned in place. The phase's lists are allocated in `lists`. */
void lt_cut_phase(lt_lowering *lowering, lt_output *roots, int root_count, lt_zone *lists, lt_phase *phase);

#endif
