/* The moves that apply to the whole graph: what is spilled, and what is computed again. Each variant gets a search. */
#ifndef LT_PLAN_SEARCH_VARIANT_H
#define LT_PLAN_SEARCH_VARIANT_H

#include "plan/search/draft.h"

#define LT_NEVER INT64_MAX
#define LT_MAX_VARIANTS 12

typedef struct lt_rewriting {
    int segments;       /* for lt_checkpoint; 0 for none */
    int64_t kept_bytes; /* for lt_recompute; LT_NEVER for none */
} lt_rewriting;

typedef struct lt_variant {
    lt_rewriting rewriting;
    lt_policy policy;
} lt_variant;

typedef struct lt_variants {
    lt_variant items[LT_MAX_VARIANTS];
    int count;
} lt_variants;

/* Spills nothing and computes nothing twice. */
extern const lt_variant lt_plain_variant;

/* Those worth trying for an arena of `room` bytes, the cheapest first. */
lt_variants lt_variants_within(const lt_graph *graph, bool may_spill, bool pauses, int64_t room);

/* Those that may give the smallest arena of all. */
lt_variants lt_leanest_variants(const lt_graph *graph, bool may_spill, bool pauses);

/* Sets `*result` to `graph` itself or to `rewritten`; or to NULL if the rewriting changes nothing or grows too large.
 */
lt_status lt_rewrite_for(const lt_graph *graph, const lt_rewriting *rewriting, lt_graph *rewritten,
                         const lt_graph **result, lt_error *error);

#endif
