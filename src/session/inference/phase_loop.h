/* The loop over a model's phases, for inference. A model has several phases if a size or a branch depends on the data.
 * The loop lowers each phase, has the session prepare it, and keeps track of the tensors that one phase carries over to
 * a later one. Dry runs and real runs both go through it. */
#ifndef LT_SESSION_INFERENCE_PHASE_LOOP_H
#define LT_SESSION_INFERENCE_PHASE_LOOP_H

#include <stdalign.h>

#include "passes/lowering/phases.h"
#include "session/key.h"
#include "session/prepare.h"

/* A tensor that one phase leaves for a later one. */
typedef struct lt_carried {
    int64_t bytes;
    bool live, in_memory;
} lt_carried;

/* A loop may not move in memory once it has started. */
typedef struct lt_phase_loop {
    lt_session *session;
    lt_prepare_options options;
    int64_t carry_limit; /* Large carried tensors beyond this total are spilled. */
    lt_zone zone;
    alignas(LT_ALIGNMENT) char zone_start[4 * LT_KIB]; /* With a small model, a run then allocates nothing. */
    lt_phases *lowering;
    lt_key_builder key; /* The key of the next phase. It grows by the values that each phase reads back. */
    int phases;         /* The number that have begun. */
    int lowered;        /* The number that `lowering` has got through. Those in the cache need none. */
    size_t supplied;    /* Where in the key the values begin that `lowering` has not been given yet. */
    bool lowering_failed;
    lt_graph cropped;      /* The phase's graph, if there are regions. */
    lt_error read_failure; /* Why the field of an input could not be read. */

    uint64_t seed;       /* The seed of this run's random numbers. */
    lt_storage *slots;   /* Indexed by slot. */
    lt_carried *carried; /* Indexed by slot. */
    int slot_count;
    int64_t carried_bytes;           /* The carried tensors and encoders' workspaces in memory now, in whole pages. */
    int64_t large_bytes, large_peak; /* The part of that which counts towards `carry_limit`, and its maximum. */
    int64_t spilled_bytes;           /* The size of the session's `carried_spill` file. */
} lt_phase_loop;

/* Call lt_phase_loop_end whether or not this succeeds. */
lt_status lt_phase_loop_start(lt_phase_loop *loop, lt_session *session, const lt_prepare_options *options,
                              int64_t carry_limit, lt_error *error);
void lt_phase_loop_end(lt_phase_loop *loop);

/* Sets `prepared` to the next phase. lt_plan_phase says who owns it. */
lt_status lt_phase_loop_next(lt_phase_loop *loop, lt_prepared **prepared, lt_error *error);

/* In a real run, allocates the memory for the tensors that the phase carries over. */
lt_status lt_phase_loop_allocate_carried(lt_phase_loop *loop, const lt_phase *phase, lt_error *error);

/* In a real run with regions, makes the inputs' slots stand for their fields. */
lt_status lt_phase_loop_read_fields(lt_phase_loop *loop, const lt_phase *phase, lt_error *error);

/* Frees the carried tensors that no later phase reads. In a real run, it first notes the values that the next phase
 * depends on. */
lt_status lt_phase_loop_finish_phase(lt_phase_loop *loop, const lt_phase *phase, lt_error *error);

#endif
