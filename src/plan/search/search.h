/* Chooses where to cut the graph into stages, and each stage's schedule, by dynamic programming over drafts.
 * One search answers for a whole ladder of arena sizes. */
#ifndef LT_PLAN_SEARCH_SEARCH_H
#define LT_PLAN_SEARCH_SEARCH_H

#include "plan/search/draft.h"

#define LT_MAX_LEVELS 40

/* Asked often during a search, which is cancelled if it says no. */
typedef struct lt_poll {
    bool (*goes_on)(void *user); /* optional */
    void *user;
} lt_poll;

typedef struct lt_search_terms {
    double levels[LT_MAX_LEVELS]; /* arena sizes, ascending */
    int level_count;
    int first_price, last_price;
    bool strips;
    bool pauses;    /* before the backward pass */
    int64_t effort; /* about how many nodes it may place in drafts */
    lt_poll poll;
} lt_search_terms;

typedef struct lt_leg {
    int end; /* the id after the stage's last node */
    lt_schedule schedule;
} lt_leg;

/* The stages of a plan, before they are worked out. */
typedef struct lt_route {
    lt_leg *legs;
    int leg_count;
    double seconds;
} lt_route;

typedef struct lt_search {
    lt_zone zone;
    const lt_survey *survey;
    int level_count;
    struct lt_arrival *arrivals; /* for each cut and level */
} lt_search;

/* Release `search->zone` afterwards, also on failure. */
lt_status lt_search_run(lt_draft *draft, const lt_search_terms *terms, lt_heap *heap, lt_search *search,
                        lt_error *error);

/* The estimated time of the best route at a level; infinite if there is none. */
double lt_search_seconds(const lt_search *search, int level);

lt_status lt_search_route(const lt_search *search, int level, lt_zone *zone, lt_route *route, lt_error *error);

#endif
