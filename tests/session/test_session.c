#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "session/open.h"
#include "support/onnx_writer.h"
#include "support/resident.h"

enum { ROWS = 300, COLUMNS = 200, ELEMENTS = ROWS * COLUMNS };

static float x[ELEMENTS], y[ELEMENTS];

/* y = relu(x) + x. With `counts`, a second phase reads that sum to give the squares of its elements that are not 0. */
static void write_model(scratch_file *f, bool counts) {
    onnx_writer w = start_model();
    put_input(&w, "x", ONNX_FLOAT, DIMS(-1, -1));
    put_node(&w, "Relu", "x", "positive");
    put_node(&w, "Add", "positive x", counts ? "sum" : "y");
    if (counts) {
        put_node(&w, "NonZero", "sum", "places");
        put_node(&w, "Transpose", "places", "pairs");
        put_node(&w, "GatherND", "sum pairs", "found");
        put_node(&w, "Mul", "found found", "y");
    }
    put_output(&w, "y");
    finish_model(&w, f);
    free_model(&w);
}

static lt_session *open_session(scratch_file *f, lt_session_options options) {
    lt_session *session;
    options.size = sizeof options;
    options.threads = 2;
    assert_ok(f, lt_session_open_on(&f->heap, LT_MODEL_AT(f->path), &options, &session, &f->error));
    return session;
}

static void draw_input(scratch_file *f, double share_of_zeros) {
    for (int i = 0; i < ELEMENTS; i++)
        x[i] = random_chance(&f->random, share_of_zeros) ? 0 : (float)random_int(&f->random, -9, 9);
    memset(y, 0xff, sizeof y);
}

static void bind_memory(scratch_file *f, lt_session *session, const lt_shape *shape) {
    assert_ok(f, lt_bind_input_memory(session, 0, LT_F32, shape, x, &f->error));
    assert_ok(f, lt_bind_output_memory(session, 0, y, sizeof y, &f->error));
}

static void assert_result(const lt_session *session, const float *result, int64_t inputs, bool counts) {
    int64_t count = 0;
    for (int64_t i = 0; i < inputs; i++) {
        float sum = x[i] > 0 ? 2 * x[i] : x[i];
        if ((!counts || sum != 0) && result[count++] != (counts ? sum * sum : sum))
            fail_msg("element %d is wrong", (int)count - 1);
    }
    assert_int_equal(lt_shape_elements(&lt_session_result(session, 0)->shape), count);
}

/* The heap's peak is within the promise, and the promise within the budget. Until a run has made its
 * promise, that of the run before it holds. */
static void run_within_promise(scratch_file *f, lt_session *session) {
    f->heap.peak = f->heap.live;
    int64_t before = lt_session_summary(session)->planned_bytes;
    assert_ok(f, lt_session_run(session, NULL, &f->error));
    const lt_summary *summary = lt_session_summary(session);
    assert_in_range(f->heap.peak, 0, lt_max(summary->planned_bytes, before));
    assert_true(f->heap.live <= summary->planned_bytes);
    assert_true(summary->planned_bytes <= summary->budget_bytes);
}

static int move_region(const lt_region *region, float *data, bool out) {
    size_t row_bytes = (size_t)(region->hi[1] - region->lo[1]) * sizeof(float);
    for (int64_t row = region->lo[0]; row < region->hi[0]; row++, data += row_bytes / sizeof(float)) {
        int64_t at = row * COLUMNS + region->lo[1];
        memcpy(out ? y + at : data, out ? data : x + at, row_bytes);
    }
    return 0;
}

static int read_region(void *fails, const lt_region *region, void *data) {
    return fails ? 1 : move_region(region, data, false);
}

static int write_region(void *fails, const lt_region *region, void *data) {
    return fails ? 1 : move_region(region, data, true);
}

static void *allocate(void *result, const lt_tensor_info *output, size_t bytes) {
    assert_int_equal(bytes, lt_shape_elements(&output->shape) * 4);
    return *(void **)result = test_malloc(bytes);
}

static void memory_and_callbacks_give_the_same(void **state) {
    scratch_file *f = *state;
    write_model(f, false);
    lt_session *session = open_session(f, (lt_session_options){.budget_bytes = LT_BUDGET_SMALLEST});
    assert_string_equal(lt_session_input(session, 0)->name, "x");
    for (int kinds = 0; kinds < 8; kinds++) {
        draw_input(f, 0);
        bind_memory(f, session, DIMS(ROWS, COLUMNS));
        if (kinds & 1)
            assert_ok(f, lt_bind_input_callback(session, 0, LT_F32, DIMS(ROWS, COLUMNS), read_region, NULL, &f->error));
        if (kinds & 2)
            assert_ok(f, lt_bind_output_callback(session, 0, write_region, NULL, &f->error));
        run_within_promise(f, session);
        assert_result(session, y, ELEMENTS, false);
    }
    lt_session_close(session);
}

static void an_output_takes_the_size_that_the_data_gives(void **state) {
    scratch_file *f = *state;
    write_model(f, true);
    lt_session *session = open_session(f, (lt_session_options){0});
    bind_memory(f, session, DIMS(ROWS, COLUMNS));
    const double shares[] = {0.5, 1, 0, 0.99, 0.5};
    for (int i = 0; i < LT_COUNT(shares); i++) {
        float *result = NULL;
        draw_input(f, shares[i]);
        assert_ok(f, lt_bind_output_allocator(session, 0, allocate, &result, &f->error));
        for (int again = 0; again < 2; again++) {
            run_within_promise(f, session);
            assert_true(lt_session_summary(session)->data_dependent);
            assert_result(session, result, ELEMENTS, true);
            test_free(result);
        }
    }
    assert_ok(f, lt_bind_output_memory(session, 0, y, 8, &f->error));
    assert_fails(f, lt_session_run(session, NULL, &f->error), LT_ERROR_USAGE, "its memory has 8");
    assert_null(lt_session_result(session, 0));
    lt_session_close(session);
}

static void check_smallest_budget(scratch_file *f, bool counts, const char *spill) {
    write_model(f, counts);
    draw_input(f, 0);
    lt_session_options options = {.spill_directory = spill, .reserved_bytes = 1000};
    lt_session *session = open_session(f, options);
    bind_memory(f, session, DIMS(ROWS, COLUMNS));
    assert_ok(f, lt_session_plan(session, NULL, &f->error));
    int64_t least = lt_session_summary(session)->min_bytes;
    lt_session_close(session);

    const int64_t budgets[] = {1, least - 1, least, least + least / 3, 3 * least};
    for (int i = 0; i < LT_COUNT(budgets); i++) {
        options.budget_bytes = budgets[i];
        session = open_session(f, options);
        bind_memory(f, session, DIMS(ROWS, COLUMNS));
        if (budgets[i] < least) {
            assert_fails(f, lt_session_run(session, NULL, &f->error), LT_ERROR_BUDGET, "smallest that works");
            assert_int_equal(lt_session_summary(session)->min_bytes, least);
        } else {
            run_within_promise(f, session);
            run_within_promise(f, session);
            assert_result(session, y, ELEMENTS, counts);
        }
        lt_session_close(session);
    }
}

static void the_smallest_budget_works_and_one_byte_less_does_not(void **state) {
    for (int kinds = 0; kinds < 4; kinds++)
        check_smallest_budget(*state, kinds & 1, kinds & 2 ? "." : NULL);
}

static void changing_shapes_leave_the_resident_size_flat(void **state) {
    scratch_file *f = *state;
    resident_bytes();
    write_model(f, false);
    draw_input(f, 0);
    lt_session *session = open_session(f, (lt_session_options){.budget_bytes = 16 * LT_MIB});
    int64_t early = 0, late = 0;
    for (int run = 0; run < 1000; run++) {
        lt_shape shape = *DIMS(random_int(&f->random, 1, ROWS), random_int(&f->random, 1, COLUMNS));
        bind_memory(f, session, &shape);
        run_within_promise(f, session);
        assert_result(session, y, lt_shape_elements(&shape), false);
        int64_t *most = run < 200 ? &early : &late;
        *most = run % 20 ? *most : lt_max(*most, resident_bytes());
    }
    if (late > early + 128 * LT_KIB)
        fail_msg("the resident size grew from %lld to %lld", (long long)early, (long long)late);
    lt_session_close(session);
}

static void a_shape_that_comes_again_is_not_planned_again(void **state) {
    scratch_file *f = *state;
    write_model(f, false);
    lt_session *session = open_session(f, (lt_session_options){0});
    for (int run = 0; run < 6; run++) {
        bind_memory(f, session, DIMS(10, 10 + run % 3));
        int64_t before = f->heap.allocations;
        run_within_promise(f, session);
        assert_int_equal(f->heap.allocations == before, run >= 3);
    }
    lt_session_close(session);
}

typedef struct watcher {
    double latest;
    int calls_left;
} watcher;

static bool watch(void *user, double done) {
    watcher *w = user;
    assert_true(done >= w->latest && done <= 1);
    w->latest = done;
    return --w->calls_left != 0;
}

static void a_session_runs_again_after_a_cancel_or_a_failed_callback(void **state) {
    scratch_file *f = *state;
    write_model(f, true);
    draw_input(f, 0.5);
    lt_session *session = open_session(f, (lt_session_options){0});
    assert_ok(f, lt_bind_input_callback(session, 0, LT_F32, DIMS(ROWS, COLUMNS), read_region, f, &f->error));
    assert_fails(f, lt_session_run(session, NULL, &f->error), LT_ERROR_SYSTEM, "callback");
    bind_memory(f, session, DIMS(ROWS, COLUMNS));
    int calls = 1;
    for (lt_status status = LT_ERROR_CANCELLED; status != LT_OK; calls *= 2) {
        lt_run_options options = {.size = sizeof options, .progress = watch, .user = &(watcher){0, calls}};
        status = lt_session_run(session, &options, NULL);
        assert_true(status == LT_OK || status == LT_ERROR_CANCELLED);
    }
    assert_true(calls > 4);
    assert_result(session, y, ELEMENTS, true);
    lt_session_close(session);
}

static void progress_waits_for_its_interval(void **state) {
    scratch_file *f = *state;
    write_model(f, true);
    draw_input(f, 0.5);
    lt_session *session = open_session(f, (lt_session_options){0});
    bind_memory(f, session, DIMS(ROWS, COLUMNS));
    watcher w = {.calls_left = 2};
    lt_run_options options = {.size = sizeof options, .progress = watch, .user = &w, .progress_seconds = 1e9};
    assert_ok(f, lt_session_run(session, &options, &f->error));
    assert_int_equal(w.calls_left, 1);
    lt_session_close(session);
}

static void planning_can_be_cancelled(void **state) {
    scratch_file *f = *state;
    write_model(f, true);
    draw_input(f, 0.5);
    lt_session *session = open_session(f, (lt_session_options){0});
    bind_memory(f, session, DIMS(ROWS, COLUMNS));
    watcher w = {.calls_left = 1};
    lt_run_options options = {.size = sizeof options, .progress = watch, .user = &w, .progress_seconds = 1e-9};
    assert_fails(f, lt_session_run(session, &options, &f->error), LT_ERROR_CANCELLED, "planning");
    assert_ok(f, lt_session_run(session, &options, &f->error));
    assert_result(session, y, ELEMENTS, true);
    lt_session_close(session);
}

static void any_allocation_may_fail(void **state) {
    scratch_file *f = *state;
    write_model(f, true);
    draw_input(f, 0.5);
    lt_session_options options = {.size = sizeof options, .threads = 1, .spill_directory = "."};
    for (lt_status status = LT_ERROR_SYSTEM; status != LT_OK;) {
        f->heap = (lt_heap){.fail_at = f->heap.fail_at + 1};
        lt_session *session;
        status = lt_session_open_on(&f->heap, LT_MODEL_AT(f->path), &options, &session, &f->error);
        if (status == LT_OK) {
            bind_memory(f, session, DIMS(4, 5));
            status = lt_session_run(session, NULL, &f->error);
        }
        if (status == LT_OK) {
            assert_result(session, y, 20, true);
            status = f->heap.allocations < f->heap.fail_at ? LT_OK : LT_ERROR_SYSTEM;
        } else {
            assert_fails(f, status, LT_ERROR_SYSTEM, "out of memory");
        }
        lt_session_close(session);
        assert_int_equal(f->heap.live, 0);
    }
}

static void wrong_calls_are_refused(void **state) {
    scratch_file *f = *state;
    lt_error *e = &f->error;
    write_model(f, false);
    lt_session *s = open_session(f, (lt_session_options){0});
    assert_null(lt_session_input(s, 1));
    assert_fails(f, lt_session_run(s, NULL, e), LT_ERROR_USAGE, "no data is given for input 'x'");
    assert_fails(f, lt_session_plan(s, NULL, e), LT_ERROR_USAGE, "dynamic axes");
    assert_fails(f, lt_session_run(NULL, NULL, e), LT_ERROR_USAGE, "needs a session");
    assert_fails(f, lt_bind_input_file(s, -1, "x.npy", e), LT_ERROR_USAGE, "no input -1");
    assert_fails(f, lt_bind_output_file(s, 0, NULL, e), LT_ERROR_USAGE, "NULL");
    assert_fails(f, lt_bind_input_shape(s, 0, DIMS(2, -2), e), LT_ERROR_USAGE, "negative");
    assert_fails(f, lt_bind_input_memory(s, 0, (lt_dtype)15, DIMS(2, 2), x, e), LT_ERROR_USAGE, "not a type");
    assert_fails(f, lt_bind_input_memory(s, 0, LT_F32, DIMS(2, 2), NULL, e), LT_ERROR_USAGE, "NULL");
    assert_fails(f, lt_bind_input_memory(s, 0, LT_F32, DIMS(2, 2), (char *)x + 1, e), LT_ERROR_USAGE, "aligned");
    bind_memory(f, s, DIMS(2, 2));
    assert_ok(f, lt_bind_output_memory(s, 0, x + 3, 16, e));
    assert_fails(f, lt_session_run(s, NULL, e), LT_ERROR_USAGE, "overlaps input 'x'");
    lt_session_close(s);
}

static void options_may_be_older_or_newer_than_the_library(void **state) {
    scratch_file *f = *state;
    write_model(f, false);
    lt_session *session;
    struct {
        lt_session_options known;
        int64_t later;
    } options = {.known = {.threads = -5}};
    assert_fails(f, lt_session_open(f->path, &options.known, &session, &f->error), LT_ERROR_USAGE, "its size");

    options.known.size = offsetof(lt_session_options, threads);
    assert_ok(f, lt_session_open(f->path, &options.known, &session, &f->error));
    lt_session_close(session);

    options.known = (lt_session_options){.size = sizeof options};
    assert_ok(f, lt_session_open(f->path, &options.known, &session, &f->error));
    lt_session_close(session);
    options.later = 1;
    assert_fails(f, lt_session_open(f->path, &options.known, &session, &f->error), LT_ERROR_USAGE, "does not have");
    assert_null(session);
}

static void processing_adds_up_between_runs_and_a_refusal_changes_nothing(void **state) {
    scratch_file *f = *state;
    write_model(f, false);
    lt_session *session = open_session(f, (lt_session_options){0});
    bind_memory(f, session, &(lt_shape){2, {1, 2}});
    x[0] = 5, x[1] = 3;
    run_within_promise(f, session);

    double values[] = {4, 1};
    lt_input_processing centring = {.size = sizeof centring, .mean = {values, 2}};
    assert_ok(f, lt_process_input(session, 0, &centring, &f->error));
    values[0] = values[1] = 0;
    lt_input_processing wrong = {.size = sizeof wrong, .mean = {values, 2}, .std = {values, 1}};
    assert_fails(f, lt_process_input(session, 0, &wrong, &f->error), LT_ERROR_USAGE, "std cannot be 0");
    assert_fails(f, lt_process_input(session, 1, &centring, &f->error), LT_ERROR_USAGE, "no input 1");
    run_within_promise(f, session);
    assert_true(y[0] == 2 && y[1] == 4);

    lt_output_processing labelling = {.size = sizeof labelling, .argmax = true};
    assert_ok(f, lt_process_output(session, LT_EVERY_TENSOR, &labelling, &f->error));
    run_within_promise(f, session);
    assert_int_equal(lt_session_result(session, 0)->dtype, LT_U8);
    assert_int_equal(*(uint8_t *)y, 1);
    lt_session_close(session);
}

/* ---- Files of other formats ---- */

static int64_t measure_count(void *user, const lt_tensor_info *output) {
    (void)user;
    return output->dtype == LT_U8 ? (int64_t)sizeof(int64_t) : -1;
}

/* Writes the bare elements, and keeps their count so far in the workspace. */
static int encode_bare(void *error, const lt_encoding *encoding, const void *data, size_t bytes) {
    int64_t *written = encoding->workspace;
    *written += (int64_t)bytes;
    return lt_file_write(encoding->file, *written - (int64_t)bytes, data, (int64_t)bytes, error) != LT_OK;
}

static void an_encoder_gets_bytes_in_order_and_an_open_file_is_not_replaced(void **state) {
    scratch_file *f = *state;
    char path[sizeof f->path + 8];
    snprintf(path, sizeof path, "%s.bare", f->path);
    write_model(f, false);
    draw_input(f, 0);
    lt_session *session = open_session(f, (lt_session_options){.budget_bytes = LT_BUDGET_SMALLEST});
    lt_encoder encoder = {.size = sizeof encoder, .measure = measure_count, .encode = encode_bare, .user = &f->error};
    assert_ok(f, lt_bind_input_memory(session, 0, LT_F32, DIMS(ROWS, COLUMNS), x, &f->error));
    assert_ok(f, lt_bind_output_file(session, 0, path, &f->error));
    assert_ok(f, lt_set_output_encoder(session, 0, &encoder, &f->error));
    assert_fails(f, lt_session_run(session, NULL, &f->error), LT_ERROR_DATA, "refuses output 'y'");

    encoder.byte_scale = 20;
    assert_ok(f, lt_set_output_encoder(session, 0, &encoder, &f->error));
    run_within_promise(f, session);
    run_within_promise(f, session);
    const lt_file *file;
    assert_ok(f, lt_session_open_file(session, path, &file, &f->error));
    assert_int_equal(lt_file_size(file), ELEMENTS);
    assert_ok(f, lt_file_read(file, 0, y, ELEMENTS, &f->error));
    for (int i = 0; i < ELEMENTS; i++)
        assert_int_equal(((uint8_t *)y)[i], lt_clamp(40 * (int)x[i], 0, UINT8_MAX));
    assert_fails(f, lt_session_run(session, NULL, &f->error), LT_ERROR_USAGE, "would replace");
    lt_session_close(session);
    assert_int_equal(remove(path), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        file_test(memory_and_callbacks_give_the_same),
        file_test(an_output_takes_the_size_that_the_data_gives),
        file_test(the_smallest_budget_works_and_one_byte_less_does_not),
        file_test(changing_shapes_leave_the_resident_size_flat),
        file_test(a_shape_that_comes_again_is_not_planned_again),
        file_test(a_session_runs_again_after_a_cancel_or_a_failed_callback),
        file_test(progress_waits_for_its_interval),
        file_test(planning_can_be_cancelled),
        file_test(any_allocation_may_fail),
        file_test(wrong_calls_are_refused),
        file_test(processing_adds_up_between_runs_and_a_refusal_changes_nothing),
        file_test(an_encoder_gets_bytes_in_order_and_an_open_file_is_not_replaced),
        file_test(options_may_be_older_or_newer_than_the_library),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
