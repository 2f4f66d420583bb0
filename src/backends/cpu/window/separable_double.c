#include "backends/cpu/window/separable_double.h"

#include <math.h>

#include "backends/cpu/tasks.h"
#include "ops/copy/arrange.h"

#define OUTPUT_SECONDS 15e-9
#define TAP_SECONDS 3e-9

typedef struct job {
    const lt_separable *filter;
    const lt_call *call;
} job;

/* The taps of one output along every axis. */
typedef struct footprint {
    lt_taps taps[LT_MAX_RANK];
    double *weights[LT_MAX_RANK];
} footprint;

/* Each row along the last axis is a task. */
static lt_tasks row_tasks(const lt_separable *filter, const lt_shape *extent) {
    lt_tasks tasks = {.axes = lt_axis_range(0, extent->rank - 1)};
    double taps = 1;
    for (int axis = 0; axis < extent->rank; axis++) {
        lt_separable_axis along = lt_separable_axis_of(filter, axis);
        taps *= (double)along.taps;
        tasks.scratch_bytes += along.weight_count * (int64_t)sizeof(double);
    }
    tasks.seconds = (double)extent->dims[extent->rank - 1] * (OUTPUT_SECONDS + taps * TAP_SECONDS);
    return tasks;
}

void lt_separable_double_cost(const lt_separable *filter, const lt_machine *machine, const lt_shape *extent,
                              lt_cost *cost) {
    lt_tasks tasks = row_tasks(filter, extent);
    lt_tasks_cost(&tasks, machine, extent, cost);
}

/* Combines the taps along `axis` and the later axes. `at` already includes the offsets along the earlier axes. */
static double combined(const job *work, const footprint *under, int axis, const char *at) {
    const lt_view *input = &work->call->inputs[0];
    if (axis == input->rank)
        return *(const double *)at;
    const lt_separable_axis *along = &work->filter->axes[axis];
    bool takes_max = work->filter->combination == LT_TAPS_MAX;
    double result = takes_max ? -INFINITY : 0;
    for (int64_t tap = 0; tap < under->taps[axis].count; tap++) {
        int64_t index = under->taps[axis].first + tap * along->dilation;
        double value = combined(work, under, axis + 1, at + lt_view_offset(input, axis, index));
        if (!takes_max)
            result += value * under->weights[axis][along->weight_count > 1 ? tap : 0];
        else if (value > result || isnan(value))
            result = value;
    }
    return result;
}

/* Returns whether the output has any taps along the axis. */
static bool find_taps(const job *work, footprint *under, int axis, int64_t output) {
    lt_separable_taps(work->filter, work->call->node, axis, output, 1, &under->taps[axis],
                      (lt_weights){under->weights[axis], true});
    return under->taps[axis].count > 0;
}

static void run_row(void *context, const int64_t *index, void *scratch) {
    const job *work = context;
    const lt_call *call = work->call;
    int last = call->region.rank - 1;
    footprint under = {.weights = {scratch}};
    bool row_has_taps = true;
    for (int axis = 0; axis < last; axis++) {
        under.weights[axis + 1] = under.weights[axis] + lt_separable_axis_of(work->filter, axis).weight_count;
        row_has_taps &= find_taps(work, &under, axis, index[axis]);
    }
    double *out = lt_view_at(&call->output, index);
    for (int64_t i = call->region.lo[last]; i < call->region.hi[last]; i++) {
        bool has_taps = row_has_taps && find_taps(work, &under, last, i);
        *out++ = has_taps ? combined(work, &under, 0, call->inputs[0].data) : work->filter->empty;
    }
}

void lt_separable_double_run(const lt_separable *filter, const lt_call *call) {
    lt_shape extent = lt_region_extent(&call->region);
    lt_tasks tasks = row_tasks(filter, &extent);
    lt_tasks_run(&tasks, call, run_row, &(job){filter, call});
}
