/* The CPU's kernel for the gradient of a max pool. Each part of the output goes through the windows that overlap it in
 * row-major order, so the sums do not depend on how the region is cut. */
#include <math.h>

#include "backends/cpu/kernels/max_unpool.h"
#include "backends/cpu/strided_copy.h"
#include "backends/cpu/window/window.h"
#include "ops/copy/arrange.h"
#include "ops/window/window.h"

#define PART_BYTES (512 * LT_KIB) /* A part of this size stays in cache from being zeroed until it is added to. */

enum { VALUES, GRADIENTS };

typedef struct job {
    const lt_call *call;
    void (*route)(const lt_window_run *run);
    lt_window windows[LT_MAX_RANK]; /* An axis that is not pooled has a window of one tap. */
    int along;                      /* The last axis, or the one before it if the last is not pooled. */
    int64_t most_taps;
    bool adds; /* True if windows overlap or leave gaps, so that the output is zeroed first and then added to. */
} job;

static const lt_pool_attrs *attrs_of(const lt_node *node) {
    return node->attrs;
}

static int64_t thread_bytes(int64_t taps) {
    return lt_round_up(taps * (int64_t)(sizeof(int64_t) + sizeof(lt_unpool_target)), LT_ALIGNMENT);
}

static bool has_channels(const lt_node *node) {
    return node->shape.rank > 1 && attrs_of(node)->axes[node->shape.rank - 1].taps == 0;
}

static double work_seconds(const lt_node *node, const lt_machine *machine, const lt_shape *extent) {
    int along = extent->rank - 1 - has_channels(node);
    double rows = 1, windows = 1, per_vector = 0.9, taps = (double)lt_pool_most_taps(attrs_of(node), &node->shape);
    for (int axis = 0; axis <= along; axis++) {
        const lt_window *window = &attrs_of(node)->axes[axis];
        int64_t count = extent->dims[axis];
        if (window->taps)
            count = lt_min(lt_ceil_div(count + lt_max(lt_window_span(window) - window->stride, 0), window->stride),
                           window->size);
        if (window->taps && window->taps != window->stride)
            per_vector = 1.4; /* The gradients are added to the output, and not just stored. */
        rows = windows;
        windows *= (double)count;
    }
    double vectors = has_channels(node) ? (double)extent->dims[along + 1] * lt_vector_share(machine) : 0;
    return 1e-9 * (rows * (100 + 10 * taps) + windows * taps * (1 + per_vector * vectors) +
                   0.03 * (double)lt_shape_elements(extent));
}

static bool gradient_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                          lt_cost *cost) {
    (void)algorithm;
    double seconds = work_seconds(node, machine, extent);
    cost->seconds = lt_call_seconds(machine, seconds) + lt_cut_rows_seconds(machine, &node->domain, extent);
    cost->scratch_bytes =
        lt_call_threads(machine, seconds) * thread_bytes(lt_pool_most_taps(attrs_of(node), &node->shape));
    return true;
}

/* Lists all the taps of the window at `index`. Those that lie in `part` are also listed as targets. */
static void list_taps(const job *work, const lt_region *part, const int64_t *index, lt_window_run *run, int64_t *taps,
                      lt_unpool_target *targets) {
    const lt_call *call = work->call;
    lt_region numbers = {.rank = work->along + 1};
    int64_t first[LT_MAX_RANK] = {0}, number[LT_MAX_RANK] = {0};
    for (int axis = 0; axis <= work->along; axis++) {
        const lt_window *window = &work->windows[axis];
        lt_taps inside = lt_window_taps(window, lt_window_start(window, index[axis]), 0, call->node->shape.dims[axis]);
        first[axis] = inside.first;
        numbers.hi[axis] = inside.count;
    }
    run->tap_count = run->target_count = 0;
    for (bool more = !lt_region_empty(&numbers); more; more = lt_region_next(&numbers, numbers.rank, number)) {
        int64_t from = 0, to = 0;
        bool wanted = true;
        for (int axis = 0; axis <= work->along; axis++) {
            int64_t at = first[axis] + number[axis] * work->windows[axis].dilation;
            wanted &= at >= part->lo[axis] && at < part->hi[axis];
            from += lt_view_offset(&call->inputs[VALUES], axis, at);
            to += lt_view_offset(&call->output, axis, at);
        }
        if (wanted)
            targets[run->target_count++] = (lt_unpool_target){to, (float)run->tap_count};
        taps[run->tap_count++] = from;
    }
}

/* Returns how many windows of a row, starting at `first`, have the same offsets to their taps and targets. These are
 * the windows that lie inside the part, up to where a ring buffer wraps. */
static int64_t alike_windows(const job *work, const lt_region *part, int64_t first, int64_t end) {
    const lt_call *call = work->call;
    int along = work->along;
    const lt_window *window = &work->windows[along];
    int64_t start = lt_window_start(window, first);
    if (start < part->lo[along])
        return 1;
    int64_t room = lt_view_unbroken(&call->inputs[VALUES], along, start, part->hi[along] - start);
    room = lt_view_unbroken(&call->output, along, start, room);
    int64_t count = lt_clamp((room - lt_window_span(window)) / window->stride + 1, 1, end - first);
    return lt_view_unbroken(&call->inputs[GRADIENTS], along, first, count);
}

/* The float64 version of lt_max_unpool_kernels.route. */
static void route_doubles(const lt_window_run *run) {
    for (int64_t window = 0; window < run->count; window++) {
        const char *values = run->values + window * run->value_step;
        const double *gradients = (const double *)(run->gradients + window * run->gradient_step);
        for (int64_t channel = 0; channel < run->channels; channel++) {
            int64_t best = 0;
            for (int64_t tap = 1; tap < run->tap_count; tap++) {
                double value = ((const double *)(values + run->taps[tap]))[channel];
                if (value > ((const double *)(values + run->taps[best]))[channel] || isnan(value))
                    best = tap;
            }
            for (const lt_unpool_target *target = run->targets; target < run->targets + run->target_count; target++) {
                double *out = (double *)(run->out + window * run->out_step + target->offset) + channel;
                *out = (run->adds ? *out : 0) + ((int64_t)target->tap == best ? gradients[channel] : 0);
            }
        }
    }
}

static void route_windows(const job *work, const lt_region *part, const lt_region *windows, int64_t *taps) {
    const lt_call *call = work->call;
    const lt_view *values = &call->inputs[VALUES], *gradients = &call->inputs[GRADIENTS];
    int along = work->along, last = part->rank - 1;
    lt_unpool_target *targets = (lt_unpool_target *)(taps + work->most_taps);
    lt_window_run run = {.channels = along < last ? part->hi[last] - part->lo[last] : 1,
                         .values = values->data + (along < last ? lt_view_offset(values, last, part->lo[last]) : 0),
                         .out = call->output.data,
                         .value_step = work->windows[along].stride * values->stride[along],
                         .gradient_step = gradients->stride[along],
                         .out_step = work->windows[along].stride * call->output.stride[along],
                         .taps = taps,
                         .targets = targets,
                         .adds = work->adds,
                         .value_type = call->node->inputs[VALUES]->dtype,
                         .gradient_type = call->node->inputs[GRADIENTS]->dtype,
                         .out_type = lt_narrowing_of(call)};
    run.out += along < last ? lt_view_offset(&call->output, last, part->lo[last]) : 0;
    lt_region at = *windows;
    do {
        for (at.lo[along] = windows->lo[along]; at.lo[along] < windows->hi[along]; at.lo[along] += run.count) {
            run.count = alike_windows(work, part, at.lo[along], windows->hi[along]);
            run.gradients = lt_view_at(gradients, at.lo);
            list_taps(work, part, at.lo, &run, taps, targets);
            if (run.target_count > 0)
                work->route(&run);
        }
    } while (lt_region_next(windows, along, at.lo));
}

static void run_part(void *context, const lt_region *part, int thread) {
    const job *work = context;
    lt_region windows;
    work->call->node->op->needs(work->call->node, part, GRADIENTS, &windows);
    if (work->adds)
        lt_zero_region(work->call, part);
    if (!lt_region_empty(&windows))
        route_windows(work, part, &windows,
                      (int64_t *)((char *)work->call->scratch + thread * thread_bytes(work->most_taps)));
}

/* True if each of the input indices [lo, hi) is a tap of exactly one window. */
static bool tiles(const lt_window *window, int64_t lo, int64_t hi) {
    return window->taps == window->stride && lt_window_span(window) == window->taps &&
           lo >= lt_window_start(window, 0) && hi <= lt_window_start(window, window->size);
}

static lt_status gradient_run(const lt_call *call, lt_error *error) {
    (void)error;
    const lt_node *node = call->node;
    lt_shape extent = lt_region_extent(&call->region);
    lt_isa isa = has_channels(node) ? call->machine->hardware.isa : LT_ISA_SCALAR;
    job work = {call, node->dtype == LT_F64 ? route_doubles : (LT_TABLE_FOR(lt_max_unpool_kernels, isa))->route,
                .along = extent.rank - 1 - has_channels(node),
                .most_taps = lt_pool_most_taps(attrs_of(node), &node->shape)};
    for (int axis = 0; axis <= work.along; axis++) {
        const lt_window *window = &attrs_of(node)->axes[axis];
        work.windows[axis] = window->taps ? *window : (lt_window){1, 1, 1, .size = node->shape.dims[axis]};
        work.adds |= !tiles(&work.windows[axis], call->region.lo[axis], call->region.hi[axis]);
    }
    int64_t shared = lt_part_count(call, work_seconds(node, call->machine, &extent));
    int64_t cached = work.adds ? lt_shape_elements(&extent) * (int64_t)sizeof(float) / PART_BYTES : 1;
    lt_for_parts(shared > 1 ? call->threads : NULL, &call->region, lt_axis_range(0, work.along + 1),
                 lt_max(shared, cached), run_part, &work);
    return LT_OK;
}

const lt_kernel lt_cpu_max_pool_gradient = {.cost = gradient_cost, .run = gradient_run};
