/* One session meets shape after shape of a seeded random network. Each result must be that of a fresh session with no
 * budget, although the plans follow earlier ones and take over their packed weights. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "session/open.h"
#include "session/session.h"
#include "support/onnx_writer.h"

enum { CHANNELS = 16, MOST_SIDE = 250, MOST_ELEMENTS = CHANNELS * MOST_SIDE * MOST_SIDE };

static float x[MOST_ELEMENTS], y[MOST_ELEMENTS], expected[MOST_ELEMENTS];

static void put_random(onnx_writer *w, rng *random, const char *name, const lt_shape *shape, double spread) {
    float values[CHANNELS * CHANNELS * 9];
    for (int64_t i = 0; i < lt_shape_elements(shape); i++)
        values[i] = (float)random_real(random, -spread, spread);
    put_floats(w, name, shape, values);
}

/* Tensor t0 is the input, and layer n makes tn from its predecessor. */
static void put_layer(onnx_writer *w, rng *random, int n) {
    char weight[16], inputs[64], output[16];
    snprintf(weight, sizeof weight, "w%d", n);
    snprintf(output, sizeof output, "t%d", n);
    int64_t kind = n % 2 ? 0 : random_int(random, 1, 3), taps = random_chance(random, 0.7) ? 3 : 1;
    if (kind == 0) {
        put_random(w, random, weight, DIMS(CHANNELS, CHANNELS, taps, taps), 0.4 / (double)taps);
        snprintf(inputs, sizeof inputs, "t%d w%d", n - 1, n);
        open_node(w, "Conv", inputs, output);
        put_ints_attribute(w, "pads", DIMS(taps / 2, taps / 2, taps / 2, taps / 2));
        close_message(w);
    } else if (kind == 1) {
        snprintf(inputs, sizeof inputs, "t%d t%d", n - 1, (int)random_int(random, 0, n - 2));
        put_node(w, "Add", inputs, output);
    } else {
        put_random(w, random, weight, DIMS(CHANNELS), 2);
        snprintf(inputs, sizeof inputs, "t%d w%d w%d", n - 1, n, n);
        put_node(w, "InstanceNormalization", inputs, output);
    }
}

static void write_network(scratch_file *f) {
    onnx_writer w = start_model();
    put_input(&w, "t0", ONNX_FLOAT, DIMS(1, CHANNELS, -1, -1));
    for (int n = 1; n <= 7; n++)
        put_layer(&w, &f->random, n);
    put_output(&w, "t7");
    finish_model(&w, f);
    free_model(&w);
    for (int i = 0; i < MOST_ELEMENTS; i++)
        x[i] = (float)random_real(&f->random, -1, 1);
}

static lt_session *open_session(scratch_file *f, lt_heap *heap, int64_t budget) {
    lt_session *session;
    lt_session_options options = {.size = sizeof options, .threads = 1, .budget_bytes = budget};
    assert_ok(f, lt_session_open_on(heap, LT_MODEL_AT(f->path), &options, &session, &f->error));
    return session;
}

static lt_status run(scratch_file *f, lt_session *session, const lt_shape *shape, float *result) {
    assert_ok(f, lt_bind_input_memory(session, 0, LT_F32, shape, x, &f->error));
    assert_ok(f, lt_bind_output_memory(session, 0, result, sizeof y, &f->error));
    return lt_session_run(session, NULL, &f->error);
}

static void assert_as_fresh(scratch_file *f, const lt_shape *shape) {
    lt_session *fresh = open_session(f, NULL, 0);
    assert_ok(f, run(f, fresh, shape, expected));
    lt_session_close(fresh);
    for (int64_t i = 0; i < lt_shape_elements(shape); i++)
        if (!(fabsf(y[i] - expected[i]) <= 1e-3F))
            fail_msg("element %d of %s is %g, not %g", (int)i, lt_shape_text(shape).text, y[i], expected[i]);
}

/* What the latest plans have shown. */
typedef struct tally {
    int inherited, followed, recomputed;
} tally;

static void count_latest_plan(const lt_session *session, const lt_precedent *newest_before, tally *seen) {
    const lt_plan *plan = session->cache.phases->plan;
    bool followed = newest_before && session->cache.precedents.newest == newest_before;
    bool recomputed = plan->graph.nodes[plan->graph.node_count - 1]->origin < plan->graph.node_count;
    seen->followed += followed;
    seen->recomputed += followed && recomputed;
    for (const lt_stage *stage = plan->stages; stage < plan->stages + plan->stage_count; stage++)
        for (int t = 0; t < stage->task_count; t++)
            seen->inherited += stage->tasks[t].inherited;
}

static void meet_shapes(scratch_file *f, int64_t budget, int least_side, int most_side, int count, tally *seen) {
    write_network(f);
    lt_session *session = open_session(f, &f->heap, budget);
    f->heap.peak = 0;
    for (int i = 0; i < count; i++) {
        lt_shape shape = *DIMS(1, CHANNELS, random_int(&f->random, least_side, most_side),
                               random_int(&f->random, least_side, most_side));
        const lt_precedent *newest = session->cache.precedents.newest;
        assert_ok(f, run(f, session, &shape, y));
        assert_true(f->heap.live <= lt_session_summary(session)->planned_bytes && f->heap.peak <= budget);
        count_latest_plan(session, newest, seen);
        assert_as_fresh(f, &shape);
    }
    lt_session_close(session);
}

/* Small images change the convolutions' algorithms, so that some packed weights move and others are packed again. */
static void new_shapes_take_over_the_packed_weights(void **state) {
    tally seen = {0};
    for (int seed = 0; seed < case_count(6); seed++)
        meet_shapes(*state, 256 * LT_MIB, 2, 24, 20, &seen);
    assert_true(seen.inherited > 0 && seen.followed > 0);
}

static void new_shapes_follow_a_plan_that_computes_tensors_again(void **state) {
    skip_if_quick();
    tally seen = {0};
    for (int seed = 0; seed < lt_max(case_count(4), 2); seed++)
        meet_shapes(*state, 3 * LT_MIB, MOST_SIDE - 20, MOST_SIDE, 4, &seen);
    assert_true(seen.recomputed > 0);
}

static void any_allocation_for_a_new_shape_may_fail(void **state) {
    scratch_file *f = *state;
    write_network(f);
    const lt_shape *shape = DIMS(1, CHANNELS, 9, 12);
    lt_status status = LT_ERROR_SYSTEM;
    for (int failing = 1; status != LT_OK; failing++) {
        f->heap.fail_at = 0;
        lt_session *session = open_session(f, &f->heap, 0);
        assert_ok(f, run(f, session, DIMS(1, CHANNELS, 8, 8), y));
        f->heap.fail_at = f->heap.allocations + failing;
        if ((status = run(f, session, shape, y)) != LT_OK) {
            assert_fails(f, status, LT_ERROR_SYSTEM, "out of memory");
            assert_ok(f, run(f, session, shape, y));
        }
        lt_session_close(session);
        assert_int_equal(f->heap.live, 0);
        assert_as_fresh(f, shape);
    }
}

/* A new shape moves the packed weights, which the earlier plan must then not take for its own. */
static void an_earlier_shape_survives_a_failure_at_a_new_one(void **state) {
    skip_if_quick();
    scratch_file *f = *state;
    write_network(f);
    const lt_shape *earlier = DIMS(1, CHANNELS, 3, 3);
    lt_status status = LT_ERROR_SYSTEM;
    for (int failing = 1; status != LT_OK; failing++) {
        lt_session *session = open_session(f, &f->heap, 0);
        assert_ok(f, run(f, session, earlier, y));
        f->heap.fail_at = f->heap.allocations + failing;
        status = run(f, session, DIMS(1, CHANNELS, 24, 24), y);
        f->heap.fail_at = 0;
        assert_ok(f, run(f, session, earlier, y));
        lt_session_close(session);
        assert_as_fresh(f, earlier);
    }
}

/* A report is always searched for, and the run then takes its plan. */
static void a_shape_that_is_planned_first_does_not_depend_on_earlier_ones(void **state) {
    scratch_file *f = *state;
    write_network(f);
    const lt_shape *shape = DIMS(1, CHANNELS, 30, 41);
    lt_session *session = open_session(f, &f->heap, 0);
    assert_ok(f, run(f, session, DIMS(1, CHANNELS, 70, 50), y));
    assert_ok(f, lt_bind_input_memory(session, 0, LT_F32, shape, x, &f->error));
    assert_ok(f, lt_session_plan(session, NULL, &f->error));
    int64_t planned = lt_session_summary(session)->planned_bytes;
    assert_ok(f, run(f, session, shape, y));
    assert_int_equal(lt_session_summary(session)->planned_bytes, planned);
    lt_session_close(session);
    assert_as_fresh(f, shape);
    assert_memory_equal(y, expected, (size_t)lt_shape_elements(shape) * sizeof *y);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        file_test(new_shapes_take_over_the_packed_weights),
        file_test(new_shapes_follow_a_plan_that_computes_tensors_again),
        file_test(any_allocation_for_a_new_shape_may_fail),
        file_test(an_earlier_shape_survives_a_failure_at_a_new_one),
        file_test(a_shape_that_is_planned_first_does_not_depend_on_earlier_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
