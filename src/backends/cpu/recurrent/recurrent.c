/* Takes groups of samples through the steps of a region. Threads either have their own samples, and never meet, or they
 * share each step by its units, and each keep their own part of the weights in their cache. */
#include "backends/cpu/recurrent/recurrent.h"

#include <math.h>
#include <string.h>

#include "backends/cpu/kernels/gemm.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/product/cost.h"
#include "backends/cpu/recurrent/cells.h"

#define STEP_SECONDS 0.1e-6
#define MEETING_SECONDS 1e-6
#define GATE_OPERATIONS 25         /* The vector instructions that one gate takes on top of its product. */
#define CACHED_BYTE_SECONDS 12e-12 /* To read a weight from the thread's own cache. */
#define FETCHED_BYTE_SECONDS 22e-12
#define DOUBLE_MULTIPLY_ADD_SECONDS 0.2e-9

/* How threads divide a region. One of the two counts is 1. */
typedef struct division {
    int64_t sample_parts, unit_parts;
    double step_seconds;
} division;

/* One thread's time for a step of some samples, if it has one of `parts` parts of the units. */
static double step_seconds(const lt_node *node, const lt_machine *machine, int64_t rows, int64_t parts) {
    const lt_recurrence_attrs *r = lt_recurrence_of(node);
    lt_core_speed speed = lt_core_speed_of(machine->hardware.isa);
    int64_t panels = lt_ceil_div(lt_ceil_div(r->units, LT_UNIT_PANEL), parts);
    double columns = (double)(lt_gate_count(r->cell) * panels * LT_UNIT_PANEL), weights = columns * (double)r->units;
    double bytes = weights * lt_dtype_bytes(node->dtype);
    double fetched = fmax(0, bytes - (double)machine->hardware.private_cache_bytes);
    double multiplying = node->dtype == LT_F64 ? (double)rows * DOUBLE_MULTIPLY_ADD_SECONDS
                                               : (double)(rows > 1 ? lt_tiled_rows(rows) : 1) * speed.multiply_add;
    return STEP_SECONDS + (double)rows * columns * GATE_OPERATIONS * speed.vector +
           fmax(weights * multiplying, (bytes - fetched) * CACHED_BYTE_SECONDS + fetched * FETCHED_BYTE_SECONDS);
}

static division divide(const lt_node *node, const lt_machine *machine, const lt_shape *extent) {
    int64_t rows = extent->dims[LT_BATCH_AXIS], steps = lt_max(extent->dims[LT_TIME_AXIS], 1), phases = 0;
    while (lt_cell_phases(node)[phases])
        phases++;
    division best = {1, 1, step_seconds(node, machine, rows, 1)};
    int64_t threads = machine->hardware.threads, parts = lt_min(threads, rows);
    if (parts > 1) {
        double seconds = step_seconds(node, machine, lt_ceil_div(rows, parts), 1) + 2 * MEETING_SECONDS / (double)steps;
        if (seconds < best.step_seconds)
            best = (division){parts, 1, seconds};
    }
    for (parts = lt_min(threads, lt_recurrence_of(node)->units / LT_UNIT_PANEL); parts > 1; parts /= 2) {
        /* Every thread reads the whole state, most of which other threads have written. */
        double meeting = MEETING_SECONDS + lt_waiting_seconds((double)(rows * lt_recurrence_of(node)->units));
        double seconds = step_seconds(node, machine, rows, parts) + (double)phases * meeting;
        if (seconds < best.step_seconds)
            best = (division){1, parts, seconds};
    }
    return best;
}

/* One more panel keeps the rows of neighbouring samples from competing for one set of the cache. */
static int64_t row_bytes(const lt_node *node) {
    return (LT_CELL_PLANES * lt_padded_units(lt_recurrence_of(node)->units) + LT_UNIT_PANEL) *
           lt_dtype_bytes(node->dtype);
}

static bool recurrent_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                           lt_cost *cost) {
    (void)algorithm;
    const lt_recurrence_attrs *r = lt_recurrence_of(node);
    double steps = (double)extent->dims[LT_TIME_AXIS];
    cost->scratch_bytes = extent->dims[LT_BATCH_AXIS] * row_bytes(node);
    cost->multiply_adds =
        steps * (double)extent->dims[LT_BATCH_AXIS] * lt_gate_count(r->cell) * (double)r->units * (double)r->units;

    /* Other tasks have had the cache since the previous call. */
    double weight_bytes =
        fmin((double)lt_node_bytes(node->inputs[LT_RECURRENT_WEIGHTS]), (double)machine->hardware.private_cache_bytes);
    cost->seconds = lt_call_seconds(machine, 0) + steps * divide(node, machine, extent).step_seconds +
                    ((double)cost->scratch_bytes + weight_bytes) * CACHED_BYTE_SECONDS;
    return true;
}

/* Copies the state between the scratch and `outside`, where its parts follow each other without padding. */
static void move_state(const lt_cell_step *s, lt_cell_rows outside, bool saves) {
    int64_t bytes = s->units * s->element_bytes, plane_bytes = lt_padded_units(s->units) * s->element_bytes;
    for (int64_t row = 0; row < s->rows; row++)
        for (int part = 0; part < lt_state_parts(lt_recurrence_of(s->call->node)->cell); part++) {
            char *in = s->scratch.data + row * s->scratch.stride + (s->state + part) * plane_bytes;
            char *out = outside.data + row * outside.stride + part * bytes;
            memcpy(saves ? out : in, saves ? in : out, (size_t)bytes);
        }
}

static lt_cell_rows carry_of(const lt_cell_step *s) {
    int64_t bytes = lt_recurrence_scan(s->call->node).state_bytes;
    return (lt_cell_rows){(char *)s->call->carry + (s->first_row - s->call->region.lo[LT_BATCH_AXIS]) * bytes, bytes};
}

static void load_state(const lt_cell_step *s) {
    const lt_call *call = s->call;
    const lt_view *initial = &call->inputs[LT_RECURRENT_INITIAL];
    memset(s->scratch.data, 0, (size_t)(s->rows * s->scratch.stride));
    if (call->carry && !lt_starts_scan(call->node, &call->region))
        move_state(s, carry_of(s), false);
    else if (call->node->op == &lt_op_recurrent)
        move_state(s, (lt_cell_rows){lt_view_at(initial, (int64_t[LT_MAX_RANK]){s->first_row}), initial->stride[0]},
                   false);
}

typedef struct shared_phase {
    const lt_cell_step *step;
    lt_cell_phase phase;
    int64_t parts;
} shared_phase;

static void run_units(void *context, int64_t part, int thread) {
    (void)thread;
    const shared_phase *shared = context;
    lt_cell_step s = *shared->step;
    int64_t panels = lt_ceil_div(s.units, LT_UNIT_PANEL);
    s.first = part * panels / shared->parts * LT_UNIT_PANEL;
    s.end = lt_min((part + 1) * panels / shared->parts * LT_UNIT_PANEL, s.units);
    shared->phase(&s);
}

static void run_group(const lt_call *call, int64_t first_row, int64_t rows, int64_t unit_parts) {
    const lt_node *node = call->node;
    const lt_recurrence_attrs *r = lt_recurrence_of(node);
    lt_cell_step s = {
        .call = call,
        .kernels = node->dtype == LT_F64 ? &lt_double_cell_kernels
                                         : LT_TABLE_FOR(lt_cell_kernels, call->machine->hardware.isa),
        .element_bytes = lt_dtype_bytes(node->dtype),
        .units = r->units,
        .scratch = {(char *)call->scratch + (first_row - call->region.lo[LT_BATCH_AXIS]) * row_bytes(node),
                    row_bytes(node)},
        .first_row = first_row,
        .rows = rows,
        .end = r->units,
        .state = LT_FIRST_STATE,
        .spare = LT_SECOND_STATE,
    };
    load_state(&s);
    int64_t lo = call->region.lo[LT_TIME_AXIS], hi = call->region.hi[LT_TIME_AXIS];
    for (int64_t done = 0; done < hi - lo; done++) {
        s.time = r->reverse ? hi - 1 - done : lo + done;
        for (const lt_cell_phase *phase = lt_cell_phases(node); *phase; phase++)
            if (unit_parts > 1)
                lt_parallel_for(call->threads, unit_parts, run_units, &(shared_phase){&s, *phase, unit_parts});
            else
                (*phase)(&s);
        if (node->op == &lt_op_recurrent) {
            s.spare = s.state;
            s.state = LT_FIRST_STATE + LT_SECOND_STATE - s.spare;
        }
    }
    if (call->carry)
        move_state(&s, carry_of(&s), true);
}

typedef struct job {
    const lt_call *call;
    int64_t unit_parts;
} job;

static void run_samples(void *context, const lt_region *part, int thread) {
    (void)thread;
    const job *j = context;
    for (int64_t row = part->lo[LT_BATCH_AXIS], rows; row < part->hi[LT_BATCH_AXIS]; row += rows) {
        int64_t left = part->hi[LT_BATCH_AXIS] - row;
        rows = lt_ceil_div(left, lt_ceil_div(left, LT_MOST_CELL_ROWS));
        rows = lt_view_unbroken(&j->call->output, LT_BATCH_AXIS, row, rows);
        for (int i = 0; i < j->call->node->input_count; i++)
            rows = lt_view_unbroken(&j->call->inputs[i], LT_BATCH_AXIS, row, rows);
        run_group(j->call, row, rows, j->unit_parts);
    }
}

static lt_status recurrent_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_shape extent = lt_region_extent(&call->region);
    division d = call->threads ? divide(call->node, call->machine, &extent) : (division){1, 1, 0};
    lt_for_parts(call->threads, &call->region, 1U << LT_BATCH_AXIS, d.sample_parts, run_samples,
                 &(job){call, d.unit_parts});
    return LT_OK;
}

const lt_kernel lt_cpu_recurrent = {.cost = recurrent_cost, .run = recurrent_run};
