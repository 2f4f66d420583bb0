/* A variant is a decision about the whole graph: which tensors are spilled, and which are rematerialised, that is,
 * computed again. The planner runs one search for each variant that it tries. */
#ifndef LT_PLAN_SEARCH_VARIANT_H
#define LT_PLAN_SEARCH_VARIANT_H

#include "plan/search/draft.h"

#define LT_NEVER INT64_MAX
#define LT_MAX_VARIANTS 12

typedef struct lt_rewriting {
    int segments;       /* for lt_recompute_activations; 0 for none */
    int64_t kept_bytes; /* for lt_recompute_across_barriers; LT_NEVER for none */
} lt_rewriting;

typedef struct lt_variant {
    lt_rewriting rewriting;
    lt_policy policy;
} lt_variant;

typedef struct lt_variants {
    lt_variant items[LT_MAX_VARIANTS];
    int count;
} lt_variants;

/* The variant that spills nothing and computes nothing twice. */
extern const lt_variant lt_plain_variant;

/* The variants that are worth trying for an arena of `room` bytes, the cheapest first. */
lt_variants lt_variants_within(const lt_graph *graph, bool may_spill, bool pauses, int64_t room);

/* The variants that may give the smallest arena of all. */
lt_variants lt_leanest_variants(const lt_graph *graph, bool may_spill, bool pauses);

/* Applies a rewriting, and sets `*result` to the graph to plan: `graph` itself if none is asked for, or else
 * `rewritten`. It is NULL if the rewriting changes nothing, or would make the graph too large. */
lt_status lt_rewrite_for(const lt_graph *graph, const lt_rewriting *rewriting, lt_graph *rewritten,
                         const lt_graph **result, lt_error *error);

#endif
