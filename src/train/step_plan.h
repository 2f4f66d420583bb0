/* Has the session plan the graph of a training step. A trainer and the writer of scripts both plan through these. */
#ifndef LT_TRAIN_STEP_PLAN_H
#define LT_TRAIN_STEP_PLAN_H

#include "session/prepare.h"
#include "train/step_graph.h"

/* Refuses a budget that is too small, and otherwise fills in the estimate and the session's summary, and leaves the
 * plan in the cache. With a report it always makes a dry run, and also finds the smallest budget. Without one it may
 * reuse an earlier estimate. */
lt_status lt_promise_step(lt_step_spec *spec, lt_report *report, lt_memory_estimate *estimate, lt_error *error);

/* Finds the step's plan in the cache, or makes it again if it has been evicted. `options` are those of a real run. */
lt_status lt_prepare_step(lt_step_spec *spec, const lt_prepare_options *options, lt_prepared **prepared,
                          lt_error *error);

#endif
