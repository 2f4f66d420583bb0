/* Picks the smallest candidate that is not absurdly slow. Its size sets the floor. */
#ifndef LT_PLAN_SMALLEST_H
#define LT_PLAN_SMALLEST_H

#include "plan/family.h"

lt_status lt_find_smallest(lt_planner *planner, lt_candidate *best);

/* True if the candidate is certainly fast enough to count, so that lt_find_smallest would find no larger one. */
bool lt_counts_for_floor(const lt_planner *planner, const lt_candidate *candidate);

#endif
