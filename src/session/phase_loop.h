/* The loop over a model's phases. It lowers, optimises and plans each phase, and keeps track of the tensors that one
 * phase carries over to another. A dry loop only plans, and a real one also runs. Both take the same steps, which is
 * why a dry loop can promise the memory that a real one needs. */
#ifndef LT_SESSION_PHASE_LOOP_H
#define LT_SESSION_PHASE_LOOP_H

#include "session/session.h"

/* Budgets are whole ones, with the session's fixed part. */
typedef struct lt_loop_options {
    int64_t preferred;   /* a phase is planned within this; LT_BUDGET_SMALLEST for as little as it can take */
    int64_t budget;      /* failing that, it takes as little as it can, up to this */
    int64_t carry_limit; /* large carried tensors beyond this total are spilled */
    bool dry;
    bool find_floor;
    lt_report *report; /* optional; gets the layers' sizes */
} lt_loop_options;

typedef struct lt_carried {
    int64_t bytes;
    bool live, in_memory;
} lt_carried;

typedef struct lt_phase_loop {
    lt_session *session;
    lt_loop_options options;
    lt_zone zone;
    lt_lowering *lowering;
    lt_key key;
    size_t key_capacity;
    int phases; /* begun so far */
    bool lowering_failed;
    lt_model_sizes sizes;

    uint64_t seed; /* of this run's random numbers */
    lt_storage *slots;
    lt_carried *carried; /* by slot too */
    int slot_count;
    int64_t carried_bytes;           /* in memory now, in whole pages */
    int64_t large_bytes, large_peak; /* the part that counts towards the limit */
    int64_t spilled_bytes;

    lt_floor floor; /* of the latest phase, as a whole budget */
} lt_phase_loop;

/* End the loop whether or not this succeeds. */
lt_status lt_phase_loop_start(lt_phase_loop *loop, lt_session *session, const lt_loop_options *options,
                              lt_error *error);
void lt_phase_loop_end(lt_phase_loop *loop);

/* Sets `prepared` to the next phase. In a real loop that is the cache's; in a dry one it is the caller's,
 * and has no plan if it does not fit. */
lt_status lt_phase_loop_next(lt_phase_loop *loop, lt_prepared **prepared, lt_error *error);

/* In a real loop, gives memory or disk to a result that is not an output. */
lt_status lt_phase_loop_place(lt_phase_loop *loop, const lt_phase_result *result, lt_error *error);

/* Ends a phase: a real loop answers its questions, and both kinds let go of what no later phase reads. */
lt_status lt_phase_loop_finish_phase(lt_phase_loop *loop, const lt_phase *phase, lt_error *error);

/* The message for a budget below `floor`. */
lt_status lt_refuse_budget(lt_session *session, int64_t budget, const lt_floor *floor, lt_error *error);

#endif
