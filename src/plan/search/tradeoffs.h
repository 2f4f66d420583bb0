/* The Pareto front of time against memory, for reports. Its points come from the levels that the searches solve
 * anyway. */
#ifndef LT_PLAN_SEARCH_TRADEOFFS_H
#define LT_PLAN_SEARCH_TRADEOFFS_H

#include <stdint.h>

#define LT_MAX_TRADEOFFS 96

typedef struct lt_tradeoff {
    int64_t bytes;
    double seconds;
} lt_tradeoff;

/* Each point is larger and faster than the one before. Zero-initialise to start. */
typedef struct lt_tradeoffs {
    lt_tradeoff points[LT_MAX_TRADEOFFS];
    int count;
} lt_tradeoffs;

/* Adds an estimate, unless a point that is no larger is about as fast. */
void lt_tradeoffs_offer(lt_tradeoffs *curve, lt_tradeoff point);

/* Adds the floor's plan as the first point, and drops the estimates that contradict it. */
void lt_tradeoffs_start_at(lt_tradeoffs *curve, lt_tradeoff floor);

/* Adds the plan that the planner made within `limit`, and drops the estimates that contradict it. */
void lt_tradeoffs_settle(lt_tradeoffs *curve, lt_tradeoff point, int64_t limit);

/* Makes `total` the curve for running its own work and then that of `phase`. An empty `total` stands for no work. */
void lt_tradeoffs_append(lt_tradeoffs *total, const lt_tradeoffs *phase);

/* Keeps about `steps` points, evenly spaced in the logarithm of time, with both ends and any at `kept_bytes`. */
void lt_tradeoffs_thin(lt_tradeoffs *curve, int steps, int64_t kept_bytes);

#endif
