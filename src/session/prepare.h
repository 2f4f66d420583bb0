/* Prepares one phase: optimises a client's graph, plans it, and accounts for the memory of every stage of that work.
 *
 *     lt_preparation preparation = lt_start_preparation(...);
 *     ... build the graph on the session's `work` heap ...
 *     lt_optimise_phase(&preparation, ...);
 *     ... free whatever only building needed ...
 *     lt_plan_phase(&preparation, ...);
 *
 * A dry run only finds out what the phases would take, and a real run goes on to execute them. Both make the same
 * calls and so the same allocations, which is why a dry run can promise the memory of a real one. */
#ifndef LT_SESSION_PREPARE_H
#define LT_SESSION_PREPARE_H

#include "session/session.h"

/* These hold for all the phases of one run. The limits include the session's fixed bytes. */
typedef struct lt_prepare_options {
    int64_t preferred; /* A phase is planned within this limit. LT_BUDGET_SMALLEST asks for its smallest plan. */
    int64_t budget;    /* A phase that does not fit in `preferred` gets its smallest plan, if that fits in this. */
    bool dry;
    bool find_floor;   /* True to look for the smallest budget even where this one is ample, which takes longer. */
    bool pauses;       /* True if the plan is to run in two calls, the forward pass and then the backward pass. */
    bool repeats;      /* True if the plan runs many times, even in a session for a single run. */
    bool may_vary;     /* True if other shapes may follow, and may be planned after this one's precedent. */
    int64_t spare;     /* Promised beyond `preferred`, which a small phase may take to keep its weights packed. */
    lt_report *report; /* NULL, or the report of a dry run, or the profile of a real one. */
} lt_prepare_options;

typedef struct lt_preparation {
    lt_session *session;
    lt_prepare_options options;
    bool first; /* True for the first phase of a run. */

    /* What the client holds on the session's `heap` but outside `work`, such as the results of earlier phases. The
     * client raises it before lt_plan_phase if running the phase adds to that. */
    int64_t carried_bytes;

    lt_graph graph; /* The optimised graph, which the client may change before lt_plan_phase. */

    int64_t lowering_base; /* What was held outside `work` and the cache while the graph was built. */
    lt_prepared *prepared;
} lt_preparation;

/* Call this before building the graph, since it starts to measure the peak. It holds nothing, so a client may abandon
 * the preparation until it has called lt_optimise_phase. */
lt_preparation lt_start_preparation(lt_session *session, const lt_prepare_options *options, bool first,
                                    int64_t carried_bytes);

/* Optimises the phase's graph, and then releases that graph and with it the phase's lists. `sizes` is NULL, or is
 * copied into the prepared phase. If this succeeds, lt_plan_phase must follow. */
lt_status lt_optimise_phase(lt_preparation *preparation, const lt_key *key, const lt_phase *phase,
                            const lt_model_sizes *sizes, lt_error *error);

/* Plans the optimised graph and releases it. In a real run the cache owns the result, and a phase that does not fit is
 * refused. In a dry run the caller owns the result, which has no plan if the phase does not fit. */
lt_status lt_plan_phase(lt_preparation *preparation, lt_prepared **prepared, lt_error *error);

/* Fails with the message for a budget below `floor`, and leaves both figures in the session's summary. */
lt_status lt_refuse_budget(lt_session *session, int64_t budget, const lt_floor *floor, lt_error *error);

/* Fails if the session has a device, and this peak on the host is beyond the host's budget. */
lt_status lt_check_host_budget(lt_session *session, int64_t peak, lt_error *error);

#endif
