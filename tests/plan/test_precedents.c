/* A plan that follows a precedent is as right, and as much within its limit, as one that was searched for. Random
 * graphs with one seed and other numbers of pixels stand for the shapes of one model. */
#include "plan/check.h"
#include "plan/follow.h"
#include "plan/planner.h"
#include "support/plan_trial.h"

typedef struct history {
    lt_heap heap;
    lt_precedents precedents;
    int followed, searched;
} history;

static void start_trial(plan_trial *trial, int seed, int64_t pixels, bool with_values) {
    rng random = {(uint64_t)seed};
    plan_trial_begin(trial, 1 + seed % 2);
    random_graph_options options = {.blocks = 4, .pixels = pixels, .in_memory = seed % 3 == 0, .weights = &trial->zone};
    trial->inputs = random_graph(&trial->lowered, &random, options);
    (with_values ? plan_trial_prepare : plan_trial_optimise)(trial, &random, false);
}

/* NULL if the limit is too small. */
static lt_plan *plan_next(history *past, plan_trial *trial, lt_plan_request request) {
    lt_error error;
    lt_plan *plan = NULL;
    int64_t taken = 0;
    request.machine = trial->machine;
    request.precedents = &past->precedents;
    assert_int_equal(lt_follow_precedent(&trial->optimised, &request, &trial->heap, &plan, &taken, &error), LT_OK);
    past->followed += plan != NULL;
    past->searched += !plan;
    lt_floor floor;
    if (!plan && lt_plan_make(&trial->optimised, &request, &trial->heap, &plan, &floor, &error) != LT_OK) {
        assert_int_equal(error.status, LT_ERROR_BUDGET);
        return NULL;
    }
    assert_true(plan->resident_bytes <= request.limit_bytes && plan->planning_bytes <= request.limit_bytes);
    assert_int_equal(lt_plan_check(plan, &trial->heap, &error), LT_OK);
    return plan;
}

static void forget(history *past) {
    assert_int_equal(lt_limit_precedents(&past->precedents, 0), 0);
    assert_int_equal(past->heap.live, 0);
}

static void a_plan_that_follows_gives_the_naive_result(void **state) {
    (void)state;
    history past = {.precedents.heap = &past.heap};
    for (int seed = 0; seed < case_count(24); seed++) {
        const int64_t sizes[] = {200, 230, 120, 330};
        for (int i = 0; i < LT_COUNT(sizes); i++) {
            plan_trial trial;
            start_trial(&trial, seed, sizes[i], true);
            lt_plan *plan =
                plan_next(&past, &trial, (lt_plan_request){.limit_bytes = LT_NO_LIMIT, .keep_weights = seed % 4 < 2});
            plan_trial_verify(&trial, plan);
            lt_plan_free(plan);
            plan_trial_end(&trial);
        }
        forget(&past);
    }
    assert_true(past.followed >= past.searched / 2);
}

static int64_t floor_of(plan_trial *trial, bool may_spill) {
    lt_plan_request request = {.machine = trial->machine, .smallest = true, .may_spill = may_spill};
    lt_error error;
    lt_plan *plan;
    lt_floor floor;
    assert_int_equal(lt_plan_make(&trial->optimised, &request, &trial->heap, &plan, &floor, &error), LT_OK);
    lt_plan_free(plan);
    return floor.bytes;
}

/* These graphs are too large for the naive evaluator, so only the checker sees their plans. */
static void a_tight_plan_that_follows_keeps_its_limit(void **state) {
    (void)state;
    history past = {.precedents.heap = &past.heap};
    for (int seed = 0; seed < lt_max(case_count(4), 2); seed++) {
        lt_plan_request request = {.may_spill = seed % 4 == 3};
        const int64_t sizes[] = {60000, 57000, 64000, 45000};
        for (int i = 0; i < LT_COUNT(sizes); i++) {
            plan_trial trial;
            start_trial(&trial, seed, sizes[i], false);
            if (i == 0)
                request.limit_bytes = floor_of(&trial, request.may_spill) * 5 / 4;
            lt_plan_free(plan_next(&past, &trial, request));
            plan_trial_end(&trial);
        }
        forget(&past);
    }
    assert_true(past.followed > 0);
}

static void a_plan_that_will_run_often_is_searched_for(void **state) {
    (void)state;
    history past = {.precedents.heap = &past.heap};
    plan_trial trial;
    start_trial(&trial, 1, 200, false);
    for (int attempt = 0; attempt < 3; attempt++) {
        past.precedents.runs = attempt == 2 ? 100000000 : 1;
        lt_plan_free(plan_next(&past, &trial, (lt_plan_request){.limit_bytes = LT_NO_LIMIT}));
        assert_int_equal(past.followed, attempt > 0);
    }
    plan_trial_end(&trial);
    forget(&past);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_plan_that_follows_gives_the_naive_result),
        cmocka_unit_test(a_tight_plan_that_follows_keeps_its_limit),
        cmocka_unit_test(a_plan_that_will_run_often_is_searched_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
