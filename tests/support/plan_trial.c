#include "support/plan_trial.h"
#include "base/new_file.h"

#include <math.h>
#include <string.h>

#include "backends/cpu/backend.h"
#include "base/hash.h"
#include "exec/execute.h"
#include "passes/autodiff.h"
#include "passes/optimise.h"
#include "plan/check.h"
#include "support/mock_device.h"
#include "support/naive.h"

#define TOLERANCE 2e-4

typedef struct array {
    lt_shape shape;
    float *values;
    bool is_output;
} array;

static void assert_ok(lt_status status, const lt_error *error) {
    if (status != LT_OK)
        fail_msg("%s", error->message);
}

void plan_trial_begin(plan_trial *trial, int threads) {
    lt_error error;
    *trial = (plan_trial){.zone.heap = &trial->heap, .machine.backend = &lt_cpu_backend};
    lt_graph_init(&trial->lowered, &trial->heap);
    lt_graph_init(&trial->optimised, &trial->heap);
    lt_isa isa;
    assert_ok(lt_isa_choose(&isa, &error), &error);
    trial->machine.hardware = lt_typical_hardware(isa, threads);
    assert_ok(lt_threads_start(&trial->zone, threads, &trial->threads, &error), &error);
    assert_ok(lt_file_temporary(&trial->zone, ".", &trial->spill, &error), &error);
}

static void add_gradients(plan_trial *trial, rng *random) {
    lt_error error;
    lt_graph *graph = &trial->lowered;
    int seed_count = graph->output_count, count = 0;
    lt_seed *seeds = LT_NEW(&trial->zone, lt_seed, seed_count);
    lt_node **wanted = LT_NEW(&trial->zone, lt_node *, graph->node_count);
    lt_node **gradients = LT_NEW(&trial->zone, lt_node *, graph->node_count);
    for (int i = 0; i < seed_count; i++)
        seeds[i] = (lt_seed){graph->outputs[i].node, graph->outputs[i].node};
    for (int id = graph->node_count - 1; id >= 0; id--) {
        const lt_source *source = lt_node_source(graph->nodes[id]);
        if (source && !source->literal && source->port.slot <= 0)
            wanted[count++] = graph->nodes[id];
    }
    assert_ok(lt_differentiate(graph, seeds, seed_count, NULL, wanted, count, gradients, &error), &error);
    for (int i = 0; i < count; i++) {
        lt_port port = {.slot = trial->inputs.count + graph->output_count, .handed = true};
        port.after = random_chance(random, 0.7) ? 0 : LT_NO_SLOT;
        if (gradients[i])
            lt_graph_output(graph, gradients[i], port);
    }
}

void plan_trial_optimise(plan_trial *trial, rng *random, bool backward) {
    if (backward)
        add_gradients(trial, random);
    lt_error error;
    const lt_graph *graph = &trial->lowered;
    assert_ok(lt_graph_status(graph, &error), &error);
    assert_ok(lt_optimise(graph, LT_PRECISION_OF_MODEL, &trial->optimised, &error), &error);
}

void plan_trial_prepare(plan_trial *trial, rng *random, bool backward) {
    const lt_graph *graph = &trial->lowered;
    plan_trial_optimise(trial, random, backward);
    trial->input_values = random_input_values(&trial->inputs, random, &trial->zone);
    trial->expected = LT_NEW(&trial->zone, double *, graph->output_count);
    for (int i = 0; i < graph->output_count; i++)
        trial->expected[i] = naive_evaluate(graph, graph->outputs[i].node, trial->input_values, &trial->zone);
}

void plan_trial_narrow(plan_trial *trial, lt_precision precision) {
    lt_error error;
    trial->precision = precision;
    lt_graph_release(&trial->optimised);
    assert_ok(lt_optimise_with(trial->machine.backend->passes, &trial->lowered, precision, &trial->optimised, &error),
              &error);
}

void plan_trial_random(plan_trial *trial, rng *random, random_graph_options options, bool backward) {
    plan_trial_begin(trial, (int)random_int(random, 1, 3));
    options.weights = &trial->zone;
    trial->inputs = random_graph(&trial->lowered, random, options);
    plan_trial_prepare(trial, random, backward);
}

static int move_region(void *user, const lt_region *region, void *data) {
    const array *a = user;
    int64_t index[LT_MAX_RANK];
    memcpy(index, region->lo, sizeof index);
    float *element = data;
    do {
        float *stored = &a->values[naive_position(&a->shape, index)];
        if (a->is_output && !isnan(*stored))
            return 1; /* The element has been written before. */
        *(a->is_output ? stored : element) = *(a->is_output ? element : stored);
        element++;
    } while (lt_region_next(region, region->rank, index));
    return 0;
}

static lt_storage bind(array *a, const lt_shape *shape, const double *values, bool in_memory, lt_zone *zone) {
    *a = (array){*shape, LT_NEW(zone, float, lt_shape_elements(shape)), values == NULL};
    for (int64_t i = 0; i < lt_shape_elements(shape); i++)
        a->values[i] = values ? (float)values[i] : NAN;
    return in_memory ? (lt_storage){.memory = a->values} : (lt_storage){.callback = move_region, .user = a};
}

static double largest_of(const double *values, int64_t count) {
    double largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest = fmax(largest, fabs(values[i]));
    return largest;
}

/* Rounding flips a few gates and maxima, and each flip changes a gradient by a whole term. */
static double tolerance_of(const plan_trial *trial, bool gradients) {
    if (trial->precision == LT_PRECISION_FP16)
        return gradients ? 0.05 : 0.01;
    return trial->precision != LT_PRECISION_BF16 ? TOLERANCE : gradients ? 0.15 : 0.08;
}

/* A gradient may consist of nothing but rounding errors, as that of a bias before a normalisation does. So the
 * tolerance is relative to the largest of all the gradients. */
static void assert_outputs(const plan_trial *trial, const array *outputs, bool handed) {
    const lt_graph *graph = &trial->lowered;
    double least_scale = 1e-3;
    for (int i = 0; handed && i < graph->output_count; i++)
        least_scale = fmax(least_scale, largest_of(trial->expected[i], lt_shape_elements(&outputs[i].shape)));
    for (int i = 0; i < graph->output_count; i++) {
        int64_t count = graph->outputs[i].port.handed == handed ? lt_shape_elements(&outputs[i].shape) : 0;
        double allowed = tolerance_of(trial, handed) * fmax(least_scale, largest_of(trial->expected[i], count));
        for (int64_t at = 0; at < count; at++)
            if (!(fabs(outputs[i].values[at] - trial->expected[i][at]) <= allowed))
                fail_msg("element %lld of output %d is %g, not %g", (long long)at, i, outputs[i].values[at],
                         trial->expected[i][at]);
    }
}

static uint64_t digest_of(const array *outputs, int count) {
    uint64_t digest = 0;
    for (const array *a = outputs; a < outputs + count; a++)
        for (int64_t at = 0; at < lt_shape_elements(&a->shape) * (int64_t)sizeof(float); at++)
            digest = lt_hash_with(digest, ((const unsigned char *)a->values)[at]);
    return digest;
}

/* Copies a gradient out, and then overwrites the first input, as an optimiser would overwrite a weight. */
static lt_status take(void *user, int slot, const lt_storage *storage, lt_error *error) {
    array *arrays = user;
    lt_region whole = lt_region_whole(&arrays[slot].shape);
    lt_view view = lt_view_dense(arrays[slot].values, &whole, sizeof(float));
    memset(arrays[0].values, 0xff, (size_t)lt_shape_elements(&arrays[0].shape) * sizeof(float));
    lt_storage readable = mock_device_readable(*storage);
    return lt_storage_read(&(lt_transfer){&readable, &arrays[slot].shape, sizeof(float), &whole, &view, NULL}, error);
}

static void run_once(plan_trial *trial, const lt_plan *plan, void *arena, bool warm) {
    const lt_graph *graph = &trial->lowered;
    int inputs = trial->inputs.count;
    bool in_memory = graph->outputs[0].port.in_memory;
    lt_zone zone = {.heap = &trial->heap};
    array *arrays = LT_NEW(&zone, array, inputs + graph->output_count);
    lt_storage *slots = LT_NEW(&zone, lt_storage, inputs + graph->output_count);
    for (int i = 0; i < inputs; i++)
        slots[i] = bind(&arrays[i], &trial->inputs.shapes[i], trial->input_values[i], in_memory, &zone);
    for (int i = 0; i < graph->output_count; i++)
        slots[inputs + i] = bind(&arrays[inputs + i], &graph->outputs[i].node->shape, NULL, in_memory, &zone);

    lt_error error;
    lt_execution execution = {.arena = arena,
                              .warm = warm,
                              .slots = slots,
                              .spill = {.file = trial->spill},
                              .threads = trial->threads,
                              .take = take,
                              .user = arrays,
                              .half = trial->pauses ? LT_FORWARD_HALF : LT_BOTH_HALVES};
    const lt_backend *backend = plan->machine.backend;
    lt_resizable_block pinned = {0};
    if (backend->device)
        assert_true(backend->spill_space->resize(backend->spill_space, &trial->heap, &pinned, plan->spill_bytes));
    if (backend->device || trial->spills_to_memory)
        execution.spill =
            (lt_storage){.memory = backend->device ? pinned.memory : LT_NEW(&zone, char, plan->spill_bytes)};
    int64_t allocations = trial->heap.allocations;
    bool watched = trial->watch && (warm || plan->kept_bytes == 0);
    if (watched)
        trial->watch(plan, false);
    assert_ok(lt_execute(plan, &execution, &error), &error);
    assert_outputs(trial, arrays + inputs, false);
    execution.half = LT_BACKWARD_HALF;
    if (trial->pauses)
        assert_ok(lt_execute(plan, &execution, &error), &error);
    assert_outputs(trial, arrays + inputs, true);
    trial->digest = digest_of(arrays + inputs, graph->output_count);
    assert_int_equal(trial->heap.allocations, allocations);
    if (watched)
        trial->watch(plan, true);
    if (backend->device)
        backend->spill_space->resize(backend->spill_space, &trial->heap, &pinned, 0);
    lt_zone_release(&zone);
}

static int give_nans(void *user, const lt_region *region, void *data) {
    (void)user;
    memset(data, 0xff, (size_t)(region->hi[0] - region->lo[0]));
    return 0;
}

static void spoil(const lt_backend *backend, void *arena, int64_t bytes) {
    const lt_device *device = backend->device;
    lt_shape shape = {1, {bytes}};
    lt_region whole = lt_region_whole(&shape);
    lt_view view = lt_view_dense(arena, &whole, 1);
    lt_copy copy = {0};
    lt_transfer transfer = {&(lt_storage){.callback = give_nans}, &shape, 1, &whole, &view, NULL};
    lt_error error;
    if (device) {
        char *nans = memset(test_malloc((size_t)bytes + 1), 0xff, (size_t)bytes);
        assert_ok(device->exchange(device, true, arena, nans, bytes, &error), &error);
        test_free(nans);
        return;
    }
    assert_ok(lt_copy_start(&copy, backend->arena_space, LT_TO_ARENA, &transfer, &error), &error);
    assert_ok(lt_copy_wait(&copy, &error), &error);
}

void plan_trial_verify(plan_trial *trial, const lt_plan *plan) {
    lt_error error;
    assert_ok(lt_plan_check(plan, &trial->heap, &error), &error);
    const lt_space *space = plan->machine.backend->arena_space;
    lt_resizable_block arena = {0};
    assert_true(space->resize(space, &trial->heap, &arena, plan->arena_bytes));
    spoil(plan->machine.backend, arena.memory, plan->arena_bytes);
    run_once(trial, plan, arena.memory, false);
    if (plan->kept_bytes > 0) {
        spoil(plan->machine.backend, arena.memory + plan->kept_bytes, plan->cursor_offset - plan->kept_bytes);
        run_once(trial, plan, arena.memory, true);
    }
    space->resize(space, &trial->heap, &arena, 0);
}

void plan_trial_end(plan_trial *trial) {
    lt_threads_stop(trial->threads);
    lt_file_close(trial->spill);
    lt_graph_release(&trial->lowered);
    lt_graph_release(&trial->optimised);
    lt_zone_release(&trial->zone);
    assert_int_equal(trial->heap.live, 0);
}
