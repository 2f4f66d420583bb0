#include "backends/cpu/tasks.h"

#include "backends/cpu/parallel.h"

#define SHARED_SCRATCH_BYTES (4 * LT_MIB)
#define CLAIMS_PER_WORKER 16

typedef struct queue {
    lt_region corners;
    int64_t count, per_claim;
    char *scratch;
    int64_t scratch_bytes;
    lt_task_work task;
    void *context;
} queue;

static int64_t count_tasks(const lt_tasks *tasks, const lt_shape *extent) {
    int64_t count = 1;
    for (int axis = 0; axis < extent->rank; axis++)
        count *= tasks->axes >> axis & 1 ? extent->dims[axis] : 1;
    return count;
}

static int64_t scratch_of_each(const lt_tasks *tasks) {
    return lt_round_up(lt_max(tasks->scratch_bytes, 1), LT_ALIGNMENT);
}

static int64_t count_workers(const lt_tasks *tasks, const lt_machine *machine, int64_t count) {
    int64_t useful = lt_min(lt_call_threads(machine, (double)count * tasks->seconds), count);
    return lt_max(lt_min(useful, SHARED_SCRATCH_BYTES / scratch_of_each(tasks)), 1);
}

void lt_tasks_cost(const lt_tasks *tasks, const lt_machine *machine, const lt_shape *extent, lt_cost *cost) {
    int64_t count = count_tasks(tasks, extent);
    lt_machine used = *machine;
    used.hardware.threads = (int)count_workers(tasks, machine, count);
    cost->seconds = lt_call_seconds(&used, (double)count * tasks->seconds);
    cost->scratch_bytes = used.hardware.threads * scratch_of_each(tasks);
}

/* Each worker is a team of one, so that no more threads take part than there is scratch for. */
static void serve(void *context, int64_t claim, int worker, lt_threads *members) {
    (void)members;
    const queue *q = context;
    int64_t index[LT_MAX_RANK], first = claim * q->per_claim;
    lt_region_seek(&q->corners, q->corners.rank, first, index);
    for (int64_t left = lt_min(q->per_claim, q->count - first); left > 0; left--) {
        q->task(q->context, index, q->scratch + worker * q->scratch_bytes);
        lt_region_next(&q->corners, q->corners.rank, index);
    }
}

void lt_tasks_run(const lt_tasks *tasks, const lt_call *call, lt_task_work task, void *context) {
    lt_shape extent = lt_region_extent(&call->region);
    queue q = {.corners = call->region,
               .count = count_tasks(tasks, &extent),
               .scratch = call->scratch,
               .scratch_bytes = scratch_of_each(tasks),
               .task = task,
               .context = context};
    for (int axis = 0; axis < extent.rank; axis++)
        if (!(tasks->axes >> axis & 1))
            q.corners.hi[axis] = q.corners.lo[axis] + 1;
    int64_t workers = count_workers(tasks, call->machine, q.count);
    q.per_claim = lt_max(lt_ceil_div(q.count, workers * CLAIMS_PER_WORKER), 1);
    lt_parallel_for_teams(call->threads, (lt_teams){(int)workers, 1}, lt_ceil_div(q.count, q.per_claim), serve, &q);
}
