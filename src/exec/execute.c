#include "exec/execute.h"

#include "exec/teams.h"

/* Unless it needs a stage's results, the host goes on to queue the next stage, so that the device never idles. */
static lt_status walk_on_device(lt_executor *e, lt_walk *walk) {
    LT_TRY(e->device->enter(e->device, e->error));
    e->sweep = -1;
    lt_status status = lt_finish_copies(e, lt_walk_stage(walk));
    if (status != LT_OK || e->must_settle)
        status = lt_settle(e, status);
    e->device->leave(e->device);
    return status;
}

static lt_status run_stage(lt_executor *e, const lt_stage *stage) {
    const lt_execution *execution = e->execution;
    lt_walk walk = {
        .stage = stage,
        .cursors = e->plan->cursors ? e->plan->cursors : (lt_cursor *)lt_in_arena(e, e->plan->cursor_offset),
        .warm = execution->warm,
        .visit = lt_take_reported_step,
        .context = e,
    };
    if (stage->teams > 1)
        LT_TRY(lt_walk_in_teams(&walk));
    else
        LT_TRY(e->device ? walk_on_device(e, &walk) : lt_finish_copies(e, lt_walk_stage(&walk)));
    for (int h = 0; h < stage->handover_count; h++) {
        const lt_task *task = stage->handovers[h].task;
        lt_storage storage = {.memory = lt_in_arena(e, task->offset), .device = e->device};
        if (task->home == LT_HOME_SPILL)
            storage = lt_spill_storage(e, task);
        LT_TRY(execution->take(execution->user, stage->handovers[h].slot, &storage, e->error));
    }
    return LT_OK;
}

lt_status lt_execute(const lt_plan *plan, lt_execution *execution, lt_error *error) {
    const lt_backend *backend = plan->machine.backend;
    lt_executor e = {.plan = plan,
                     .execution = execution,
                     .machine = &plan->machine,
                     .arena_space = backend->arena_space,
                     .device = backend->device,
                     .error = error};
    execution->failed_node = NULL;
    execution->gradient_overflowed = false;
    int first = execution->half == LT_BACKWARD_HALF ? plan->forward_stages : 0;
    int end = execution->half == LT_FORWARD_HALF ? plan->forward_stages : plan->stage_count;
    for (int s = 0; s < end; s++) {
        e.must_settle = s == end - 1 || plan->stages[s].handover_count > 0;
        if (s >= first)
            LT_TRY(run_stage(&e, &plan->stages[s]));
        else
            e.seconds_done += plan->stages[s].seconds;
        e.first_task += plan->stages[s].task_count;
    }
    return LT_OK;
}

lt_traffic lt_count_traffic(const lt_plan *plan) {
    void *nowhere = (void *)LT_MIB; /* NOLINT(performance-no-int-to-ptr): a device's addresses are never followed */
    lt_traffic traffic = {0};
    lt_execution execution = {.arena = nowhere, .spill.memory = nowhere};
    lt_executor e = {.plan = plan, .execution = &execution, .machine = &plan->machine, .traffic = &traffic};
    for (const lt_stage *stage = plan->stages; stage < plan->stages + plan->stage_count; stage++)
        lt_walk_stage(&(lt_walk){
            .stage = stage, .cursors = plan->cursors, .warm = true, .visit = lt_take_reported_step, .context = &e});
    return traffic;
}
