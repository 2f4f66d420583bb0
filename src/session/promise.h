/* The promise is the peak that a run will not pass. It is made before any work, from a dry run in which the client
 * prepares each of its phases and the session adds up what they take. */
#ifndef LT_SESSION_PROMISE_H
#define LT_SESSION_PROMISE_H

#include "session/prepare.h"

/* Copies the estimate that an earlier promise left in a cached first phase, which may be NULL. Returns false if there
 * is none, and the client then has to make a dry run. */
bool lt_recall_estimate(const lt_prepared *first, lt_memory_estimate *estimate);

/* Evicts from the cache what would not fit beside a dry run, and returns the options for a dry run within the session's
 * budget. With a report, that run also finds the smallest budget. */
lt_prepare_options lt_make_room_for_dry_run(lt_session *session, lt_report *report);

/* Empties the estimate, and the report if the options have one. */
void lt_start_dry_run(const lt_prepare_options *options, lt_memory_estimate *estimate);

/* Adds the next phase to the estimate and the report. While it runs, the client holds `carried_bytes` of tensors that
 * pass between phases. */
lt_status lt_count_phase(const lt_prepare_options *options, const lt_prepared *prepared, int64_t carried_bytes,
                         lt_memory_estimate *estimate, lt_error *error);

/* Disposes of a phase that has been counted. With `keep`, a first phase that fits goes into the cache, where the real
 * run finds it. Any other phase is freed, since the real run will plan it for the real sizes. */
void lt_end_dry_phase(lt_session *session, lt_prepared *prepared, bool keep);

/* The whole dry run of a client with one phase, whose graph it has built since lt_start_preparation. It takes the plan
 * from the cache if no report is asked for, and releases the graph. `held_bytes` is the part of the preparation's
 * `carried_bytes` that holds tensors. `prepared` lies in the cache, and is NULL if the phase does not fit. */
lt_status lt_estimate_only_phase(lt_preparation *preparation, const lt_key *key, const lt_phase *phase,
                                 int64_t held_bytes, lt_prepared **prepared, lt_memory_estimate *estimate,
                                 lt_error *error);

/* Refuses a budget that is too small for the estimate. Otherwise it completes the estimate, fills in the session's
 * summary, and leaves the estimate in the cached `first` phase, which may be NULL. The summary gets the smallest budget
 * only if the dry run `found_floor`. */
lt_status lt_make_promise(lt_session *session, lt_prepared *first, bool found_floor, lt_memory_estimate *estimate,
                          lt_error *error);

/* Adds to the counts in a summary. */
void lt_summarise_traffic(lt_summary *summary, lt_traffic traffic);

/* Returns the options with which a real run prepares its phases, so that they keep the promise. `profile` may be NULL.
 */
lt_prepare_options lt_real_run_options(const lt_memory_estimate *estimate, lt_report *profile);

#endif
