/* The planner's working state: the graph of one rung with its analysis, and one plan. Only these are held, since the
 * planner's own memory counts towards the budget. A candidate keeps just enough to have its plan built again. */
#ifndef LT_PLAN_WORKBENCH_H
#define LT_PLAN_WORKBENCH_H

#include "plan/residency/ladder.h"

/* What a search is run on. */
typedef struct lt_variant {
    const lt_rung *rung;
    int64_t spill_above; /* These two are as in lt_policy. */
    bool keep_weights;
} lt_variant;

typedef struct lt_candidate {
    lt_variant variant;
    lt_partition partition; /* Its time is infinite if there is no candidate. */

    /* These are exact, and are set once the plan has been built. */
    int64_t resident_bytes, arena_bytes, kept_bytes;
} lt_candidate;

extern const lt_candidate lt_no_candidate;

typedef struct lt_workbench {
    const lt_graph *given;
    const lt_machine *machine;
    lt_heap *heap;
    lt_zone lasting;  /* Holds the ladder and the candidates' partitions. */
    bool builds_once; /* True if no search will run, so that the pacer has little to remember. */

    const lt_rung *rung;  /* NULL until the first variant. */
    lt_unrolled unrolled; /* Empty if the rung has the given graph. */
    lt_zone zone;
    lt_analysis analysis;
    lt_pacer pacer;
    lt_draft draft;

    lt_plan *plan; /* The plan that was built last, or NULL. */
    const lt_fusion_group *plan_groups;
} lt_workbench;

void lt_workbench_init(lt_workbench *bench, const lt_graph *given, const lt_machine *machine, lt_heap *heap);

/* Also frees the plan, unless the caller has taken it and left NULL. */
void lt_workbench_release(lt_workbench *bench);

/* Makes the analysis and the draft those of the variant. */
lt_status lt_turn_to(lt_workbench *bench, const lt_variant *variant, lt_error *error);

/* Makes the candidate's plan the current one, and fills in its exact sizes. */
lt_status lt_realise(lt_workbench *bench, lt_candidate *candidate, lt_error *error);

void lt_drop_plan(lt_workbench *bench);

#endif
