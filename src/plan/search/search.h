/* Chooses where to cut the graph into stages, and a schedule for each stage, by dynamic programming over the cuts.
 * One search answers for a whole ladder of arena sizes, which are called its levels. */
#ifndef LT_PLAN_SEARCH_SEARCH_H
#define LT_PLAN_SEARCH_SEARCH_H

#include "plan/search/draft.h"

#define LT_MAX_LEVELS 40

/* A search calls this often, and is cancelled if it returns false. */
typedef struct lt_poll {
    bool (*goes_on)(void *user); /* Optional. */
    void *user;
} lt_poll;

static inline lt_status lt_check_poll(const lt_poll *poll, lt_error *error) {
    bool goes_on = !poll->goes_on || poll->goes_on(poll->user);
    return goes_on ? LT_OK : lt_fail(error, LT_ERROR_CANCELLED, "planning was cancelled");
}

typedef struct lt_search_options {
    double levels[LT_MAX_LEVELS]; /* Sizes of the arena, ascending. */
    int level_count;
    int first_price, last_price;
    bool strips;     /* True if tiles may divide more than the batch. */
    bool overwrites; /* True if a stage may store its results over its inputs. */
    bool pauses;     /* True if no stage may span the start of the backward pass. */
    int64_t effort;  /* About how many nodes the search may place in drafts, in all. */
    lt_poll poll;

    /* Optional. For each node, 0 or the rank of a landmark before it: a cut that is known to be a good one. However
     * little effort is left, a stage that ends there is tried back to the last landmark of at least its rank. */
    const uint8_t *landmarks;
} lt_search_options;

typedef struct lt_fusion_group {
    int end; /* The id after the stage's last node. */
    lt_schedule schedule;
} lt_fusion_group;

/* The stages of a plan, before lt_plan_build works out their exact sizes. */
typedef struct lt_partition {
    lt_fusion_group *groups;
    int group_count;
    double seconds;
} lt_partition;

typedef struct lt_search {
    lt_zone zone;
    const lt_analysis *analysis;
    int level_count;
    int64_t effort;             /* What the search has spent. */
    struct lt_prefix *prefixes; /* The table of the dynamic programme, by cut and level. */
} lt_search;

/* Release `search->zone` afterwards, also on failure. */
lt_status lt_search_run(lt_draft *draft, const lt_search_options *options, lt_heap *heap, lt_search *search,
                        lt_error *error);

/* The estimated time of the best partition at a level; infinite if there is none. */
double lt_search_seconds(const lt_search *search, int level);

lt_status lt_search_partition(const lt_search *search, int level, lt_zone *zone, lt_partition *partition,
                              lt_error *error);

#endif
