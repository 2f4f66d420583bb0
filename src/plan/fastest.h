/* Picks the fastest candidate within a limit. Of candidates that are about equally fast it takes the smallest. */
#ifndef LT_PLAN_FASTEST_H
#define LT_PLAN_FASTEST_H

#include "plan/family.h"

/* Sets the planner's roomy plan. */
lt_status lt_find_roomy(lt_planner *planner);

/* Improves on `best`, which is within the limit, or is lt_no_candidate. */
lt_status lt_find_fastest(lt_planner *planner, int64_t limit, lt_candidate *best);

/* The same, among the ladder's rungs alone. */
lt_status lt_fit_tightly(lt_planner *planner, int64_t limit, lt_candidate *best);

/* Replaces `best` if one brief search finds a faster candidate within the request's limit, whose arena has no more than
 * about `most_bytes`. The variant, and the memory beside the arena, are taken from `like`. */
lt_status lt_fit_briefly(lt_planner *planner, const lt_candidate *like, double most_bytes, lt_candidate *best);

#endif
