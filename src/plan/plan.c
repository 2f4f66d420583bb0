#include "plan/plan.h"

void lt_plan_free(lt_plan *plan) {
    if (!plan)
        return;
    lt_graph_release(&plan->graph);
    lt_zone zone = plan->zone; /* The plan lies in its own zone. */
    lt_zone_release(&zone);
}
