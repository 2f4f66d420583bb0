/* Time against memory, gathered from the ladders that the planner's searches climb anyway. */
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

/* Takes an estimate, unless something no larger is about as fast. */
void lt_tradeoffs_offer(lt_tradeoffs *curve, lt_tradeoff point);

/* Takes the smallest plan that is on offer, and drops the estimates that it contradicts. */
void lt_tradeoffs_start_at(lt_tradeoffs *curve, lt_tradeoff floor);

/* Takes the plan that the planner made within `limit`, likewise. */
void lt_tradeoffs_settle(lt_tradeoffs *curve, lt_tradeoff point, int64_t limit);

/* Makes `total` the curve for its own work followed by that of `phase`. An empty one has no work. */
void lt_tradeoffs_append(lt_tradeoffs *total, const lt_tradeoffs *phase);

/* Keeps about `steps` points, evenly spaced in the logarithm of time, with both ends and any at `kept_bytes`. */
void lt_tradeoffs_thin(lt_tradeoffs *curve, int steps, int64_t kept_bytes);

#endif
