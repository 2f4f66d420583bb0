/* Seeded random networks give the naive results on the card, as they must on the CPU, at several budgets and with and
 * without the host's help. What their plans count is what the emulated card counts. */
#include <stdlib.h>

#include "backends/cuda/backend.h"
#include "backends/cuda/device/device.h"
#include "backends/cuda/fusion/ops.h"
#include "backends/cuda/table.h"
#include "cuda/emulator/control.h"
#include "exec/execute.h"
#include "plan/planner.h"
#include "support/layers.h"
#include "support/random_plan.h"

#define MOST_CHECKED_RUNS 8

static lt_heap heap;
static lt_cuda_device *card;
static lt_cuda_profile usual;
static int64_t idle_bytes;
static bool pausing;
static struct seen { int plans, spills, library_calls; } seen;

/* A call whose views need more scratch than its extent suggested would go to the plain kernel: right, but slow. */
static void count_and_check_scratch(const lt_call *call, lt_cost *cost) {
    const lt_kernel *kernel = lt_cuda_find_kernel(call->node->op->kind);
    lt_cost guessed, plain, with_room = {0};
    lt_call roomy = *call;
    roomy.scratch_bytes = INT64_MAX;
    kernel->count(call, cost);
    kernel->count(&roomy, &with_room);
    lt_region_cost(call->node, call->machine, &call->region, call->algorithm, &guessed);
    lt_region_cost(call->node, call->machine, &call->region, 0, &plain);
    lt_shape extent = lt_region_extent(&call->region);
    if (guessed.seconds != plain.seconds && cost->seconds != with_room.seconds)
        fail_msg("%s lacks scratch for %s of %s", call->node->op->name, lt_shape_text(&extent).text,
                 lt_shape_text(&call->node->domain).text);
}

static const lt_kernel *find_checked_kernel(lt_op_kind kind) {
    static lt_kernel checked[LT_OP_KINDS];
    const lt_kernel *kernel = lt_cuda_find_kernel(kind);
    if (!kernel || !kernel->algorithms)
        return kernel;
    checked[kind] = *kernel;
    checked[kind].count = count_and_check_scratch;
    return &checked[kind];
}

static int open_card(void **state) {
    (void)state;
    const lt_backend *backend;
    lt_error error;
    if (lt_cuda_open(&(lt_device_options){0}, &heap, &backend, &error) != LT_OK)
        fail_msg("%s", error.message);
    card = (lt_cuda_device *)backend;
    card->backend.find_kernel = find_checked_kernel;
    usual = card->profile;
    if (backend->device->enter(backend->device, &error) != LT_OK) /* The first time, the card checks itself. */
        fail_msg("%s", error.message);
    backend->device->leave(backend->device);
    idle_bytes = emulated_gpu_counts().held_bytes;
    return 0;
}

static int close_card(void **state) {
    (void)state;
    card->backend.close(&card->backend);
    return heap.live != 0 || emulated_gpu_counts().held_bytes != 0 || emulated_gpu_counts().pinned_bytes != 0;
}

static bool is_waited_for(const lt_plan *plan, const lt_stage *stage, bool pauses) {
    int end = (int)(stage - plan->stages) + 1;
    bool waited = stage->handover_count > 0 || end == plan->stage_count || (pauses && end == plan->forward_stages);
    for (const lt_task *task = stage->tasks; task < stage->tasks + stage->task_count; task++)
        waited |=
            task->action == LT_COMPUTE && task->steps > 0 && (task->slot != LT_NO_SLOT || task->home == LT_HOME_SPILL);
    return waited;
}

/* The test itself reads each gradient that is handed over on the card, and each wait for the card reads its faults. */
static int64_t bytes_read_beside(const lt_plan *plan) {
    int64_t bytes = 0;
    for (const lt_stage *stage = plan->stages; stage < plan->stages + plan->stage_count; stage++) {
        bytes += is_waited_for(plan, stage, pausing) ? (int64_t)sizeof(lt_cuda_fault) : 0;
        for (int h = 0; h < stage->handover_count; h++)
            if (stage->handovers[h].task->home != LT_HOME_SPILL)
                bytes += lt_node_bytes(stage->handovers[h].task->node);
    }
    return bytes;
}

static void compare_counts(const lt_plan *plan, bool after) {
    emulated_counts counts = emulated_gpu_counts();
    emulated_gpu_restart_counts();
    if (!after || counts.device_copies > 0)
        return;
    lt_traffic planned = lt_count_traffic(plan);
    seen.library_calls += counts.library_calls > 0;
    assert_int_equal(counts.launches, (int64_t)planned.launches);
    assert_int_equal(counts.bytes_to_card + counts.bytes_to_host - bytes_read_beside(plan),
                     (int64_t)planned.link_bytes);
    assert_int_equal(counts.moved_bytes, (int64_t)planned.moved_bytes);
    seen.plans++;
    assert_int_equal(counts.peak_bytes - idle_bytes, plan->arena_bytes);
}

static lt_plan *plan_for(plan_trial *trial, lt_plan_request request, lt_floor *floor) {
    lt_error error;
    lt_plan *plan = NULL;
    request.machine = trial->machine;
    if (lt_plan_make(&trial->optimised, &request, &trial->heap, &plan, floor, &error) != LT_OK)
        fail_msg("%s", error.message);
    assert_true(plan->arena_bytes <= request.limit_bytes);
    return plan;
}

/* A first run also checks cuDNN's new plans, which the counts leave out. Only those checks fill memory. */
static void verify(plan_trial *trial, lt_plan *plan) {
    seen.spills += plan->spill_bytes > 0;
    trial->watch = compare_counts;
    pausing = trial->pauses;
    for (int compared = seen.plans, run = 0; seen.plans == compared; run++) {
        assert_true(run <= MOST_CHECKED_RUNS);
        plan_trial_verify(trial, plan);
    }
    lt_plan_free(plan);
}

/* These networks are tiny, so a real card would run each whole on the plain kernels. One with cheap launches and a slow
 * plain kernel gets the plans of large networks. */
static void scale_card_down(bool prefers_libraries) {
    card->profile = usual;
    card->profile.launch_seconds /= 100;
    card->profile.library_call_seconds /= 100;
    card->profile.multiply_adds_per_second[LT_CUDA_PLAIN] /= prefers_libraries ? 1e8 : 1;
}

static void start_trial(plan_trial *trial, int seed, rng *random, random_graph_options options, bool backward) {
    static const lt_precision precisions[] = {LT_PRECISION_OF_MODEL, LT_PRECISION_BF16, LT_PRECISION_OF_MODEL,
                                              LT_PRECISION_FP16};
    *random = (rng){(uint64_t)seed};
    options.in_memory = seed % 2;
    plan_trial_random(trial, random, options, backward);
    trial->machine.backend = &card->backend;
    plan_trial_narrow(trial, precisions[seed % LT_COUNT(precisions)]);
    scale_card_down(seed % 3 != 2);
}

static void try_partitions(int seed, bool backward) {
    rng random;
    plan_trial trial;
    start_trial(&trial, seed, &random, (random_graph_options){.blocks = 2 + seed % 3, .pixels = 150}, backward);
    for (int attempt = 0; attempt < 4; attempt++)
        verify(&trial, random_plan_of_variant(&trial, &random));
    plan_trial_end(&trial);
}

static void try_budgets(int seed, bool backward) {
    rng random;
    plan_trial trial;
    start_trial(&trial, seed, &random,
                (random_graph_options){.blocks = 2 + seed % 3, .pixels = backward ? 40000 : 100000}, backward);
    lt_plan_request request = {.limit_bytes = LT_NO_LIMIT, .keep_weights = !backward && seed % 3 == 0};
    request.pauses = trial.pauses = backward && seed % 4 < 2;
    lt_floor floor;
    lt_plan *roomy = plan_for(&trial, request, &floor);
    int64_t most = roomy->resident_bytes;
    verify(&trial, roomy);
    for (int may_spill = 0; may_spill < 2; may_spill++) {
        request.may_spill = may_spill;
        request.smallest = true;
        request.limit_bytes = LT_NO_LIMIT;
        verify(&trial, plan_for(&trial, request, &floor));
    }
    request.smallest = false;
    request.limit_bytes = floor.bytes + lt_max(most - floor.bytes, 0) / 2;
    verify(&trial, plan_for(&trial, request, &floor));
    plan_trial_end(&trial);
}

static void try_seeds(void (*try)(int, bool), int count, bool backward) {
    seen = (struct seen){0};
    for (int seed = 0; seed < count; seed++)
        try(seed, backward);
    print_message("%d plans; %d spill, and %d call libraries\n", seen.plans, seen.spills, seen.library_calls);
    assert_true(seen.library_calls > 0);
}

static void any_partition_infers(void **state) {
    (void)state;
    try_seeds(try_partitions, case_count(4), false);
}

static void any_partition_trains(void **state) {
    (void)state;
    try_seeds(try_partitions, case_count(2), true);
    assert_true(seen.spills > 0);
}

static void every_budget_infers(void **state) {
    (void)state;
    try_seeds(try_budgets, case_count(1), false);
}

static void every_budget_trains(void **state) {
    (void)state;
    try_seeds(try_budgets, case_count(1), true);
}

/* ---- What random graphs lack ---- */

/* One convolution twice over, a transposed one with a bias after a concatenation's other half, and a linear layer
 * whose bias precedes an activation. */
static void build_recurrence(plan_trial *trial, rng *random) {
    network net = {&trial->lowered, random, &trial->zone, .in_memory = true};
    trial->inputs = (random_inputs){1, {{4, {2, 16, 6, 5}}}};
    lt_node *x = layer_input(&net, &trial->inputs.shapes[0]);
    lt_conv_spec spec = {.weights = layer_weight(&net, SHAPE(16, 16, 3, 3), -0.1, 0.1),
                         .attrs = same_conv(16, 3, 1).attrs};
    for (int turn = 0; turn < 2; turn++) {
        spec.input = layer_channels_last(&net, x);
        lt_node *y = layer_channels_first(&net, lt_conv(net.graph, &spec));
        x = lt_unary(net.graph, LT_FN_TANH, lt_binary(net.graph, LT_FN_ADD, x, y));
    }
    x = layer_transposed_conv(&net, x, 24, 0);
    x = lt_concat(net.graph, (lt_node *[]){x, layer_conv(&net, x, 4, 1)}, 2, 1);
    layer_output(&net, layer_gelu(&net, layer_linear(&net, layer_channels_last(&net, x), 5)));
}

static int count_readers(const lt_graph *graph, const lt_op *op, const lt_node *operand) {
    int count = 0;
    for (int id = 0; id < graph->node_count; id++)
        count += graph->nodes[id]->op == op && (!operand || graph->nodes[id]->inputs[1] == operand);
    return count;
}

static void assert_products_are_adapted(const lt_graph *graph) {
    int shared_filters = 0;
    for (int id = 0; id < graph->node_count; id++) {
        const lt_node *node = graph->nodes[id];
        shared_filters += count_readers(graph, &lt_op_unpacked_conv, node) == 2;
        assert_true(node->op != &lt_op_matmul || node->input_count == 2);
    }
    assert_int_equal(shared_filters, 2); /* One for each pass. */
    assert_int_equal(count_readers(graph, &lt_op_summed_filter_gradient, NULL), 1);
}

static void shared_filters_are_prepared_once(void **state) {
    (void)state;
    for (int seed = 0; seed < case_count(1); seed++) {
        rng random = {(uint64_t)seed};
        plan_trial trial;
        plan_trial_begin(&trial, 1);
        build_recurrence(&trial, &random);
        plan_trial_prepare(&trial, &random, true);
        trial.machine.backend = &card->backend;
        plan_trial_narrow(&trial, seed % 2 ? LT_PRECISION_OF_MODEL : LT_PRECISION_BF16);
        assert_products_are_adapted(&trial.optimised);
        scale_card_down(seed % 3 != 2);
        lt_floor floor;
        verify(&trial, plan_for(&trial, (lt_plan_request){.limit_bytes = LT_NO_LIMIT}, &floor));
        for (int attempt = 0; attempt < 3; attempt++)
            verify(&trial, random_plan_of_variant(&trial, &random));
        plan_trial_end(&trial);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_partition_infers),
        cmocka_unit_test(any_partition_trains),
        cmocka_unit_test(every_budget_infers),
        cmocka_unit_test(every_budget_trains),
        cmocka_unit_test(shared_filters_are_prepared_once),
    };
    cmocka_set_test_filter(getenv("LOWTIDE_TEST_FILTER"));
    return cmocka_run_group_tests(tests, open_card, close_card);
}
