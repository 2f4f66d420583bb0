/* The planner's promises: a plan fits its limit, the floor is exact, and each move does what it is for. */
#include "backends/cpu/backend.h"
#include "ops/reduce/reduce.h"
#include "passes/optimise.h"
#include "plan/check.h"
#include "plan/planner.h"
#include "support/layers.h"
#include "support/plan_trial.h"

typedef lt_node *(*architecture)(network *net, lt_node *x);

static lt_plan *plan_within(plan_trial *trial, lt_plan_request request, lt_floor *floor) {
    lt_error error;
    lt_plan *plan;
    request.machine = trial->machine;
    if (lt_plan_make(&trial->optimised, &request, &trial->heap, &plan, floor, &error) != LT_OK)
        fail_msg("%s", error.message);
    int64_t limit = request.smallest ? floor->bytes : request.limit_bytes;
    assert_true(plan->resident_bytes <= limit && plan->planning_bytes <= limit);
    if (lt_plan_check(plan, &trial->heap, &error) != LT_OK)
        fail_msg("%s", error.message);
    return plan;
}

static void assert_refused(plan_trial *trial, lt_plan_request request, int64_t least) {
    lt_error error;
    lt_plan *plan;
    lt_floor floor;
    request.machine = trial->machine;
    assert_int_equal(lt_plan_make(&trial->optimised, &request, &trial->heap, &plan, &floor, &error), LT_ERROR_BUDGET);
    assert_int_equal(floor.bytes, least);
}

static void try_every_budget(int seeds, int64_t pixels, bool backward) {
    for (int seed = 0; seed < case_count(seeds); seed++) {
        rng random = {(uint64_t)seed};
        plan_trial trial;
        plan_trial_random(&trial, &random, (random_graph_options){.blocks = 3, .pixels = pixels}, backward);
        lt_plan_request request = {.limit_bytes = LT_NO_LIMIT, .may_spill = seed % 2};
        request.keep_weights = !backward && seed % 3 == 0;
        request.pauses = trial.pauses = backward && seed % 4 < 2;
        lt_floor floor, unused;
        request.find_floor = true;
        lt_plan *roomy = plan_within(&trial, request, &floor);
        plan_trial_verify(&trial, roomy);

        request.find_floor = false;
        request.limit_bytes = floor.bytes - 1;
        assert_refused(&trial, request, floor.bytes);
        for (request.limit_bytes = floor.bytes; request.limit_bytes < 2 * roomy->resident_bytes;
             request.limit_bytes += request.limit_bytes / 2) {
            lt_plan *plan = plan_within(&trial, request, &unused);
            plan_trial_verify(&trial, plan);
            lt_plan_free(plan);
        }
        lt_plan_free(roomy);
        plan_trial_end(&trial);
    }
}

static void random_graphs_are_exact_from_the_floor_upward(void **state) {
    (void)state;
    try_every_budget(6, 20000, false);
}

static void random_graphs_train_alike_at_every_budget(void **state) {
    (void)state;
    try_every_budget(4, 2500, true);
}

/* Plans, without running, a network too large for the naive evaluator. Returns the floor. */
static int64_t floor_of(architecture build, const lt_shape *input, bool may_spill) {
    rng random = {1};
    plan_trial trial;
    lt_error error;
    plan_trial_begin(&trial, 2);
    network net = {.graph = &trial.lowered, .random = &random, .weights = &trial.zone};
    layer_output(&net, build(&net, layer_input(&net, input)));
    assert_int_equal(lt_optimise(&trial.lowered, LT_PRECISION_OF_MODEL, &trial.optimised, &error), LT_OK);
    lt_floor floor;
    lt_plan *plan = plan_within(&trial, (lt_plan_request){.smallest = true, .may_spill = may_spill}, &floor);
    assert_true(may_spill || plan->spill_bytes == 0);
    lt_plan_free(plan);
    plan_trial_end(&trial);
    return floor.bytes;
}

static lt_node *residual_chain(network *net, lt_node *x) {
    x = layer_conv(net, x, 16, 3);
    for (int block = 0; block < 3; block++)
        x = lt_binary(net->graph, LT_FN_ADD, x, layer_conv(net, layer_relu(net, layer_conv(net, x, 16, 3)), 16, 3));
    return layer_conv(net, x, 3, 3);
}

static lt_node *normalised_chain(network *net, lt_node *x) {
    for (int layer = 0; layer < 3; layer++)
        x = layer_relu(net, layer_instance_norm(net, layer_conv(net, x, 16, 3)));
    return layer_conv(net, x, 3, 3);
}

static lt_node *shuffled_chain(network *net, lt_node *x) {
    x = layer_channel_shuffle(net, layer_group_norm(net, layer_conv(net, x, 16, 3), 4), 2);
    return layer_pixel_shuffle(net, layer_conv(net, x, 12, 3));
}

static lt_node *wide_layers(network *net, lt_node *x) {
    return layer_linear(net, layer_relu(net, layer_linear(net, x, 2048)), 16);
}

#define SMALL (4 * LT_MIB)

static void a_stream_does_not_grow_with_its_length(void **state) {
    (void)state;
    assert_true(floor_of(residual_chain, SHAPE(1, 3, 20000, 200), false) < SMALL);
    assert_true(floor_of(residual_chain, SHAPE(1, 3, 3000000), false) < SMALL);
}

static int64_t needs_asked;
static const lt_op *counted_op;

static void count_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    if (++needs_asked > 16 * LT_MOST_PARTS)
        fail_msg("planning takes too many steps");
    counted_op->needs(node, region, input, need);
}

/* The work of planning is counted in the questions that it asks of the last node. */
static void assert_planned_quickly(architecture build, const lt_shape *input) {
    rng random = {1};
    plan_trial trial;
    plan_trial_begin(&trial, 2);
    network net = {.graph = &trial.lowered, .random = &random, .weights = &trial.zone};
    layer_output(&net, build(&net, layer_input(&net, input)));
    assert_int_equal(lt_optimise(&trial.lowered, LT_PRECISION_OF_MODEL, &trial.optimised, NULL), LT_OK);
    lt_node *last = trial.optimised.outputs[0].node;
    counted_op = last->op;
    lt_op counting = *counted_op;
    counting.needs = count_needs;
    last->op = &counting;
    needs_asked = 0;
    lt_plan *plan;
    lt_floor floor;
    lt_plan_request request = {.machine = trial.machine, .smallest = true};
    assert_int_equal(lt_plan_make(&trial.optimised, &request, &trial.heap, &plan, &floor, NULL), LT_OK);
    assert_true(needs_asked > 0);
    lt_plan_free(plan);
    plan_trial_end(&trial);
}

static lt_node *one_layer(network *net, lt_node *x) {
    return layer_linear(net, x, x->shape.dims[x->shape.rank - 1]);
}

/* Each tile packs another part of the second operand, and then goes through the first like any other. */
static lt_node *square(network *net, lt_node *x) {
    return lt_matmul(net->graph, &(lt_matmul_spec){.left = x, .right = x});
}

static void vast_tensors_are_planned_in_few_steps(void **state) {
    (void)state;
    skip_if_quick();
    assert_planned_quickly(one_layer, SHAPE(3, INT64_C(1) << 34, 5));
    assert_planned_quickly(square, SHAPE(1, 1 << 20, 1 << 20));
}

static void a_wide_image_is_cut_into_strips(void **state) {
    (void)state;
    assert_true(floor_of(residual_chain, SHAPE(1, 3, 1000, 8000), false) < SMALL);
}

static void samples_go_one_at_a_time(void **state) {
    (void)state;
    assert_true(floor_of(normalised_chain, SHAPE(300, 3, 64, 64), false) < SMALL);
}

static void barriers_are_recomputed_or_spilled(void **state) {
    (void)state;
    assert_true(floor_of(normalised_chain, SHAPE(1, 3, 4000, 300), false) < SMALL);
    assert_true(floor_of(normalised_chain, SHAPE(1, 3, 4000, 300), true) < SMALL);
}

static void reshapes_do_not_stop_a_stream(void **state) {
    (void)state;
    assert_true(floor_of(shuffled_chain, SHAPE(1, 3, 4000, 300), true) < SMALL);
}

static void weights_stream_too(void **state) {
    (void)state;
    assert_true(floor_of(wide_layers, SHAPE(2, 2048), false) < SMALL);
}

static void each_failed_allocation_is_an_error_and_no_leak(void **state) {
    (void)state;
    rng random = {3};
    plan_trial trial;
    plan_trial_random(&trial, &random, (random_graph_options){.blocks = 2, .pixels = 100}, false);
    lt_plan_request request = {.machine = trial.machine, .smallest = true, .keep_weights = true};
    lt_status status = LT_ERROR_SYSTEM;
    for (int64_t attempt = 1; status != LT_OK; attempt++) {
        lt_heap heap = {.fail_at = attempt};
        lt_error error;
        lt_plan *plan;
        lt_floor floor;
        status = lt_plan_make(&trial.optimised, &request, &heap, &plan, &floor, &error);
        assert_int_equal(status, heap.allocations >= attempt ? LT_ERROR_SYSTEM : LT_OK);
        lt_plan_free(plan);
        assert_int_equal(heap.live, 0);
    }
    plan_trial_end(&trial);
}

static const lt_kernel *find_no_reduction(lt_op_kind kind) {
    return kind == LT_OP_REDUCE ? NULL : lt_cpu_backend.find_kernel(kind);
}

static void a_primitive_without_a_kernel_is_refused_by_name(void **state) {
    (void)state;
    plan_trial trial;
    plan_trial_begin(&trial, 1);
    lt_graph *graph = &trial.lowered;
    lt_node *input = lt_graph_input(graph, LT_F32, SHAPE(4, 5), (lt_port){.slot = 0});
    lt_graph_output(graph, lt_reduce(graph, LT_REDUCE_SUM, input, 1), (lt_port){.slot = 1});

    lt_backend partial = lt_cpu_backend;
    partial.name = "partial";
    partial.find_kernel = find_no_reduction;
    lt_plan_request request = {.machine = trial.machine, .limit_bytes = LT_NO_LIMIT};
    request.machine.backend = &partial;
    lt_plan *plan;
    lt_floor floor;
    lt_error error;
    assert_int_equal(lt_plan_make(graph, &request, &trial.heap, &plan, &floor, &error), LT_ERROR_DATA);
    assert_string_equal(error.message, "the backend 'partial' has no kernel for the primitive 'reduce'");
    plan_trial_end(&trial);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_graphs_are_exact_from_the_floor_upward),
        cmocka_unit_test(random_graphs_train_alike_at_every_budget),
        cmocka_unit_test(a_stream_does_not_grow_with_its_length),
        cmocka_unit_test(vast_tensors_are_planned_in_few_steps),
        cmocka_unit_test(a_wide_image_is_cut_into_strips),
        cmocka_unit_test(samples_go_one_at_a_time),
        cmocka_unit_test(barriers_are_recomputed_or_spilled),
        cmocka_unit_test(reshapes_do_not_stop_a_stream),
        cmocka_unit_test(weights_stream_too),
        cmocka_unit_test(each_failed_allocation_is_an_error_and_no_leak),
        cmocka_unit_test(a_primitive_without_a_kernel_is_refused_by_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
