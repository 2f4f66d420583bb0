/* Seeded random graphs in 16 bits: the naive results within rounding, from fewer bytes, on every instruction set. */
#include "plan/planner.h"
#include "support/plan_trial.h"

static int64_t computed_bytes(const lt_graph *graph) {
    int64_t bytes = 0;
    for (int id = 0; id < graph->node_count; id++)
        bytes += graph->nodes[id]->constant || graph->nodes[id]->op->packs ? 0 : lt_node_bytes(graph->nodes[id]);
    return bytes;
}

static void verify_plan(plan_trial *trial, lt_plan_request request) {
    lt_error error;
    lt_plan *plan;
    lt_floor floor;
    request.machine = trial->machine;
    if (lt_plan_make(&trial->optimised, &request, &trial->heap, &plan, &floor, &error) != LT_OK)
        fail_msg("%s", error.message);
    plan_trial_verify(trial, plan);
    lt_plan_free(plan);
}

static void try_seeds(int seeds, int64_t pixels, bool backward) {
    int64_t wide_bytes = 0, narrow_bytes = 0;
    for (int seed = 0; seed < case_count(seeds); seed++) {
        rng random = {(uint64_t)seed};
        plan_trial trial;
        plan_trial_random(&trial, &random, (random_graph_options){.blocks = 3, .pixels = pixels}, backward);
        wide_bytes += computed_bytes(&trial.optimised);
        plan_trial_narrow(&trial, seed % 2 ? LT_PRECISION_FP16 : LT_PRECISION_BF16);
        narrow_bytes += computed_bytes(&trial.optimised);
        verify_plan(&trial, (lt_plan_request){.smallest = true, .may_spill = seed % 4 < 2});
        for (lt_isa isa = 0; isa < LT_ISA_COUNT; isa++) {
            trial.machine.hardware = lt_typical_hardware(isa, trial.machine.hardware.threads);
            if (lt_isa_available(isa))
                verify_plan(&trial, (lt_plan_request){.limit_bytes = LT_NO_LIMIT, .keep_weights = !backward});
        }
        plan_trial_end(&trial);
    }
    /* Inputs and outputs stay wide, and one graph alone may have little else. */
    assert_in_range(narrow_bytes, wide_bytes / 2, case_count(seeds) < seeds ? wide_bytes : wide_bytes * 9 / 10);
}

static void random_graphs_run(void **state) {
    (void)state;
    try_seeds(24, 300, false);
    try_seeds(2, 20000, false);
}

static void random_graphs_train(void **state) {
    (void)state;
    try_seeds(10, 600, true);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(random_graphs_run), cmocka_unit_test(random_graphs_train)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
