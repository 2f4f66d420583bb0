/* The memory of a live stream. tests/python/test_streams.py checks its results on many networks. */
#include <string.h>

#include "session/open.h"
#include "support/onnx_writer.h"

enum { CHANNELS = 64, PUSH = 8, LOOKS_AHEAD = 300, LENGTH = 500 };

static float x[LENGTH][CHANNELS], y[LENGTH][CHANNELS];

/* y[t] = x[t] + x[t + LOOKS_AHEAD], with zeros beyond the end. */
static void write_model(scratch_file *f) {
    onnx_writer w = start_model();
    put_input(&w, "x", ONNX_FLOAT, DIMS(-1, CHANNELS));
    put_int64s(&w, "pads", DIMS(-LOOKS_AHEAD, 0, LOOKS_AHEAD, 0));
    put_node(&w, "Pad", "x pads", "later");
    put_node(&w, "Add", "x later", "y");
    put_output(&w, "y");
    finish_model(&w, f);
    free_model(&w);
    for (int i = 0; i < LENGTH * CHANNELS; i++)
        x[i / CHANNELS][i % CHANNELS] = (float)random_int(&f->random, -9, 9);
}

static const lt_stream_input input = {0, LT_F32, {2, {PUSH, CHANNELS}}};
static const lt_stream_options by_rows = {.size = sizeof by_rows, .inputs = &input};

static lt_status open_session(scratch_file *f, int64_t budget, lt_session **session) {
    lt_session_options options = {.size = sizeof options, .budget_bytes = budget, .threads = 1};
    return lt_session_open_on(&f->heap, LT_MODEL_AT(f->path), &options, session, &f->error);
}

static void take_result(const lt_stream *stream, int64_t *count) {
    const lt_stream_frames *frames = lt_stream_result(stream, 0);
    assert_in_range(*count + frames->shape.dims[frames->axis], 0, LENGTH);
    if (frames->bytes > 0)
        memcpy(y[*count], frames->data, frames->bytes);
    *count += frames->shape.dims[frames->axis];
}

static lt_status stream_recording(scratch_file *f, lt_stream *stream) {
    int64_t count = 0, allocations = f->heap.allocations;
    for (int64_t at = 0, frames; at < LENGTH; at += frames) {
        frames = lt_min(random_int(&f->random, 0, PUSH), LENGTH - at);
        assert_ok(f, lt_stream_push(stream, 0, (const void *[]){x[at]}, &frames, &f->error));
        take_result(stream, &count);
        assert_int_equal(count, lt_max(at + frames - LOOKS_AHEAD, 0));
    }
    assert_int_equal(f->heap.allocations, allocations);
    for (bool done = false; !done; take_result(stream, &count))
        LT_TRY(lt_stream_flush(stream, 0, &done, &f->error));
    assert_int_equal(count, LENGTH);
    for (int t = 0; t < LENGTH; t++)
        for (int c = 0; c < CHANNELS; c++)
            assert_true(y[t][c] == x[t][c] + (t + LOOKS_AHEAD < LENGTH ? x[t + LOOKS_AHEAD][c] : 0));
    return LT_OK;
}

static void pushes_allocate_nothing_and_the_smallest_budget_holds(void **state) {
    scratch_file *f = *state;
    write_model(f);
    lt_session *session;
    lt_stream *stream;
    assert_ok(f, open_session(f, 0, &session));
    assert_ok(f, lt_stream_plan(session, &by_rows, NULL, &f->error));
    int64_t floor = lt_session_summary(session)->min_bytes;
    assert_int_equal(lt_session_summary(session)->delay_frames, LOOKS_AHEAD);
    lt_session_close(session);

    assert_ok(f, open_session(f, floor - 1, &session));
    assert_fails(f, lt_stream_open(session, &by_rows, &stream, &f->error), LT_ERROR_BUDGET, "too small");
    lt_session_close(session);

    f->heap.peak = 0;
    assert_ok(f, open_session(f, floor, &session));
    for (int opened = 0; opened < 2; opened++) {
        assert_ok(f, lt_stream_open(session, &by_rows, &stream, &f->error));
        assert_ok(f, stream_recording(f, stream));
        lt_session_rest(session);
        assert_ok(f, stream_recording(f, stream));
        lt_stream_close(stream);
    }
    assert_in_range(f->heap.peak, 0, floor - lt_session_fixed_bytes(session));
    lt_session_close(session);
}

static void any_allocation_may_fail(void **state) {
    scratch_file *f = *state;
    write_model(f);
    for (lt_status status = LT_ERROR_SYSTEM; status != LT_OK;) {
        f->heap = (lt_heap){.fail_at = f->heap.fail_at + 1};
        lt_session *session;
        lt_stream *stream = NULL;
        status = open_session(f, 0, &session);
        if (status == LT_OK)
            status = lt_stream_open(session, &by_rows, &stream, &f->error);
        if (status == LT_OK)
            status = stream_recording(f, stream);
        if (status == LT_OK)
            status = f->heap.allocations < f->heap.fail_at ? LT_OK : LT_ERROR_SYSTEM;
        else
            assert_fails(f, status, LT_ERROR_SYSTEM, "out of memory");
        lt_stream_close(stream);
        lt_session_close(session);
        assert_int_equal(f->heap.live, 0);
    }
}

static void a_stream_has_its_session_to_itself(void **state) {
    scratch_file *f = *state;
    lt_error *e = &f->error;
    write_model(f);
    lt_session *session;
    lt_stream *stream, *second;
    bool done;
    assert_ok(f, open_session(f, 0, &session));
    assert_fails(f, lt_stream_open(session, NULL, &stream, e), LT_ERROR_USAGE, "needs its inputs");
    assert_ok(f, lt_stream_open(session, &by_rows, &stream, e));
    assert_fails(f, lt_stream_open(session, &by_rows, &second, e), LT_ERROR_USAGE, "no trainer or stream");
    assert_fails(f, lt_session_run(session, NULL, e), LT_ERROR_USAGE, "a stream");
    assert_fails(f, lt_stream_push(stream, 0, NULL, NULL, e), LT_ERROR_USAGE, "needs the inputs");
    assert_null(lt_stream_result(stream, 1));
    for (int i = 0; i < 50; i++)
        assert_ok(f, lt_stream_push(stream, 0, (const void *[]){x}, &(int64_t){PUSH}, e));
    assert_ok(f, lt_stream_flush(stream, 0, &done, e));
    assert_false(done);
    assert_fails(f, lt_stream_push(stream, 0, (const void *[]){x}, &(int64_t){1}, e), LT_ERROR_USAGE, "being flushed");
    assert_ok(f, lt_stream_reset(stream, 0, e));
    assert_ok(f, stream_recording(f, stream));
    lt_stream_close(stream);
    assert_ok(f, lt_bind_input_memory(session, 0, LT_F32, DIMS(LENGTH, CHANNELS), x, e));
    assert_ok(f, lt_session_run(session, NULL, e));
    lt_session_close(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        file_test(pushes_allocate_nothing_and_the_smallest_budget_holds),
        file_test(any_allocation_may_fail),
        file_test(a_stream_has_its_session_to_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
