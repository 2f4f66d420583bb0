/* The same request gives the same plan, so nothing that the planner remembers may depend on addresses or on order. */
#include "plan/search/pacing.h"
#include "support/plan_trial.h"

static lt_analysis analysis_of(plan_trial *trial) {
    lt_analysis analysis;
    assert_int_equal(lt_analyse(&trial->optimised, &trial->machine, &trial->zone, &analysis, NULL), LT_OK);
    return analysis;
}

static void begin(plan_trial *trial) {
    plan_trial_random(trial, &(rng){1}, (random_graph_options){.blocks = 3, .pixels = 2000}, false);
}

static void an_answer_does_not_depend_on_earlier_queries(void **state) {
    (void)state;
    plan_trial trial;
    begin(&trial);
    lt_analysis analysis = analysis_of(&trial);
    const lt_node *node = trial.optimised.outputs[0].node;
    lt_pace_query query = {node, LT_COMPUTE, node->domain, LT_NO_AXIS, 1.05, .algorithm = LT_ANY_ALGORITHM};
    lt_pace_query similar = query;
    similar.tiles = 1.01;
    lt_pacer fresh, used;
    assert_int_equal(lt_pacer_make(&analysis, &trial.zone, &fresh, NULL), LT_OK);
    assert_int_equal(lt_pacer_make(&analysis, &trial.zone, &used, NULL), LT_OK);
    assert_true(lt_pace_for(&used, &similar, 0).seconds > 0);
    assert_true(lt_pace_for(&used, &query, 0).seconds == lt_pace_for(&fresh, &query, 0).seconds);
    plan_trial_end(&trial);
}

static void a_primitive_is_the_same_at_another_address(void **state) {
    (void)state;
    plan_trial trial;
    begin(&trial);
    lt_node *node = trial.optimised.outputs[0].node;
    uint64_t signature = analysis_of(&trial).facts[node->id].signature;
    lt_op moved = *node->op;
    node->op = &moved;
    assert_true(analysis_of(&trial).facts[node->id].signature == signature);
    plan_trial_end(&trial);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(an_answer_does_not_depend_on_earlier_queries),
                                       cmocka_unit_test(a_primitive_is_the_same_at_another_address)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
