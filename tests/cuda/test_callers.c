/* A session that works on its caller's stream, in its caller's memory, and with callbacks that get the card's
 * addresses. The emulated card runs nothing until it is waited for, so work that is out of order gives a fault or a
 * wrong result. */
#include <math.h>
#include <string.h>

#include "backends/cuda/device/driver.h"
#include "cuda/emulator/control.h"
#include "formats/onnx/fields.h"
#include "support/onnx_writer.h"

enum { ROWS = 24, COLUMNS = 40, ELEMENTS = ROWS * COLUMNS, ROW_BYTES = COLUMNS * sizeof(float), WEIGHT = 2 };
#define BYTES (ELEMENTS * sizeof(float))
#define POOL_BYTES (8 * LT_MIB)

static lt_cuda_driver cu;
static lt_error error;

#define OK(call) assert_int_equal(cu.call, LT_CU_SUCCESS)
#define SUCCEEDS(call) assert_string_equal((call) == LT_OK ? "" : error.message, "")

typedef struct caller {
    lt_cu_stream stream, others[2];
    lt_cu_address x, y, pool;
    int64_t handed_out, held, room, misalignment;
    onnx_writer model;
    lt_session_options options;
    lt_session *session;
} caller;

/* As a caching allocator does, it hands out memory that earlier work on the stream has yet to write. */
static void *allocate(void *user, size_t bytes) {
    caller *c = user;
    if (c->handed_out + (int64_t)bytes > c->room)
        return NULL;
    lt_cu_address address = c->pool + (lt_cu_address)c->handed_out;
    OK(cuMemsetD8Async(address, 0xff, 4096, c->stream));
    c->handed_out += (int64_t)bytes;
    c->held++;
    return lt_cu_pointer_to(address) + c->misalignment;
}

static void release(void *user, void *address) {
    (void)address;
    ((caller *)user)->held--;
}

static int mirror_rows(void *user, int64_t number, const lt_array *operands, int count, const lt_array *result) {
    (void)number, (void)count;
    for (int64_t row = 0; row < ROWS; row++)
        OK(cuMemcpyDtoDAsync_v2(lt_cu_address_of(result->data) + (lt_cu_address)(row * result->strides[0]),
                                lt_cu_address_of(operands->data) +
                                    (lt_cu_address)((ROWS - 1 - row) * operands->strides[0]),
                                ROW_BYTES, ((caller *)user)->stream));
    return 0;
}

static void copy_region(const caller *c, lt_cu_address tensor, const lt_region *region, void *data, bool reads) {
    size_t width = (size_t)(region->hi[1] - region->lo[1]) * sizeof(float);
    lt_cu_address dense = lt_cu_address_of(data);
    for (int64_t row = region->lo[0]; row < region->hi[0]; row++, dense += width) {
        lt_cu_address stored = tensor + (lt_cu_address)(row * COLUMNS + region->lo[1]) * sizeof(float);
        OK(cuMemcpyDtoDAsync_v2(reads ? dense : stored, reads ? stored : dense, width, c->stream));
    }
}

static int read_region(void *user, const lt_region *region, void *data) {
    copy_region(user, ((caller *)user)->x, region, data, true);
    return 0;
}

static int write_region(void *user, const lt_region *region, void *data) {
    copy_region(user, ((caller *)user)->y, region, data, false);
    return 0;
}

/* y = x + mirrored(x * WEIGHT) */
static onnx_writer mirroring_model(void) {
    onnx_writer w = start_model();
    put_input(&w, "x", ONNX_FLOAT, DIMS(ROWS, COLUMNS));
    put_output(&w, "y");
    put_floats(&w, "weight", DIMS(1), (float[]){WEIGHT});
    put_node(&w, "Mul", "x weight", "a");
    open_node(&w, "Call", "a", "b");
    put_text(&w, NODE_DOMAIN, "lowtide");
    put_int_attribute(&w, "number", 0);
    put_int_attribute(&w, "dtype", ONNX_FLOAT);
    put_ints_attribute(&w, "shape", DIMS(ROWS, COLUMNS));
    close_message(&w);
    put_node(&w, "Add", "x b", "y");
    end_model(&w);
    return w;
}

static int set_up(void **state) {
    static caller c;
    lt_cu_context context;
    c = (caller){.room = POOL_BYTES, .model = mirroring_model()};
    SUCCEEDS(lt_cuda_load_driver(&cu, &error));
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxPushCurrent_v2(context));
    OK(cuStreamCreate(&c.others[0], LT_CU_STREAM_NON_BLOCKING));
    OK(cuStreamCreate(&c.others[1], LT_CU_STREAM_NON_BLOCKING));
    OK(cuMemAlloc_v2(&c.x, BYTES));
    OK(cuMemAlloc_v2(&c.y, BYTES));
    OK(cuMemAlloc_v2(&c.pool, POOL_BYTES));
    c.options = (lt_session_options){.size = sizeof c.options,
                                     .user = &c,
                                     .device = "cuda",
                                     .device_memory = true,
                                     .device_callbacks = true,
                                     .cuda_stream = LT_DEFAULT_CUDA_STREAM, /* NOLINT(performance-no-int-to-ptr) */
                                     .device_allocate = allocate,
                                     .device_free = release};
    *state = &c;
    return 0;
}

static int tear_down(void **state) {
    caller *c = *state;
    lt_cu_context context;
    lt_session_close(c->session);
    assert_int_equal(c->held, 0);
    free_model(&c->model);
    OK(cuMemFree_v2(c->x));
    OK(cuMemFree_v2(c->y));
    OK(cuMemFree_v2(c->pool));
    OK(cuStreamDestroy_v2(c->others[0]));
    OK(cuStreamDestroy_v2(c->others[1]));
    OK(cuCtxPopCurrent_v2(&context));
    OK(cuDevicePrimaryCtxRelease_v2(0));
    return 0;
}

static lt_status open_session(caller *c) {
    lt_model_source source = {
        .size = sizeof source, .data = c->model.bytes, .bytes = c->model.count, .foreign = mirror_rows, .user = c};
    LT_TRY(lt_session_open_from(&source, &c->options, &c->session, &error));
    LT_TRY(lt_bind_input_memory(c->session, 0, LT_F32, DIMS(ROWS, COLUMNS), lt_cu_pointer_to(c->x), &error));
    return lt_bind_output_memory(c->session, 0, lt_cu_pointer_to(c->y), BYTES, &error);
}

/* The input's upload is only queued when the run starts. */
static void run_and_check(caller *c, float phase) {
    float x[ELEMENTS], y[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++)
        x[i] = sinf((float)i + phase);
    OK(cuMemcpyHtoDAsync_v2(c->x, x, BYTES, c->stream));
    OK(cuMemsetD8Async(c->y, 0xff, BYTES, c->stream));
    SUCCEEDS(lt_session_run(c->session, NULL, &error));
    OK(cuMemcpyDtoHAsync_v2(y, c->y, BYTES, c->others[1]));
    for (int i = 0; i < ELEMENTS; i++)
        assert_true(fabsf(y[i] - x[i] - WEIGHT * x[(ROWS - 1 - i / COLUMNS) * COLUMNS + i % COLUMNS]) < 1e-6F);
}

static void run_on_two_streams(caller *c) {
    run_and_check(c, 0);
    run_and_check(c, 1);
    c->stream = c->others[0];
    SUCCEEDS(lt_session_set_cuda_stream(c->session, c->stream, &error));
    run_and_check(c, 2);
}

static void a_run_follows_the_work_on_the_callers_stream(void **state) {
    SUCCEEDS(open_session(*state));
    run_on_two_streams(*state);
}

static void region_callbacks_queue_their_copies_on_the_card(void **state) {
    caller *c = *state;
    SUCCEEDS(open_session(c));
    SUCCEEDS(lt_bind_input_callback(c->session, 0, LT_F32, DIMS(ROWS, COLUMNS), read_region, c, &error));
    SUCCEEDS(lt_bind_output_callback(c->session, 0, write_region, c, &error));
    run_on_two_streams(c);
}

static void all_that_is_promised_comes_from_the_callers_allocator(void **state) {
    caller *c = *state;
    emulated_gpu_restart_counts();
    int64_t before = emulated_gpu_counts().held_bytes;
    SUCCEEDS(open_session(c));
    run_and_check(c, 0);
    assert_int_equal(emulated_gpu_counts().peak_bytes, before);
    assert_int_equal(c->handed_out, lt_session_summary(c->session)->planned_bytes);
    lt_session_rest(c->session);
    assert_int_equal(c->held, 1);
}

static void no_other_stream_is_waited_for(void **state) {
    caller *c = *state;
    float sent = 1, received = 0;
    lt_cu_stream busy;
    lt_cu_address spare = c->pool + POOL_BYTES - sizeof sent;
    SUCCEEDS(open_session(c));
    OK(cuStreamCreate(&busy, LT_CU_STREAM_NON_BLOCKING));
    OK(cuMemHostRegister_v2(&received, sizeof received, 0));
    OK(cuMemcpyHtoDAsync_v2(spare, &sent, sizeof sent, busy));
    OK(cuMemcpyDtoHAsync_v2(&received, spare, sizeof received, busy));
    run_and_check(c, 0);
    lt_session_rest(c->session);
    run_and_check(c, 1);
    assert_true(received == 0);
    OK(cuMemHostUnregister(&received));
    assert_true(received == sent);
    OK(cuStreamDestroy_v2(busy));
}

static void assert_refused(lt_status status, lt_status expected, const char *cause) {
    assert_int_equal(status, expected);
    assert_non_null(strstr(error.message, cause));
}

static void an_allocator_may_fail(void **state) {
    caller *c = *state;
    c->misalignment = 16;
    assert_refused(open_session(c), LT_ERROR_SYSTEM, "aligned to 256");
    c->misalignment = c->handed_out = 0;
    c->room = 2 * LT_MIB;
    SUCCEEDS(open_session(c));
    assert_refused(lt_session_run(c->session, NULL, &error), LT_ERROR_SYSTEM, "device_allocate has not given 2 MiB");
    c->room = POOL_BYTES;
    run_and_check(c, 0);
}

static void options_that_do_not_go_together_are_refused(void **state) {
    caller *c = *state;
    c->options.device_free = NULL;
    assert_refused(open_session(c), LT_ERROR_USAGE, "need each other");
    c->options.device_allocate = NULL;
    c->options.cuda_stream = NULL;
    assert_refused(open_session(c), LT_ERROR_USAGE, "need a CUDA stream");
    c->options.device_callbacks = false;
    assert_refused(open_session(c), LT_ERROR_USAGE, "set device_callbacks");
    c->options = (lt_session_options){.size = sizeof c->options, .cuda_stream = c->others[0]};
    assert_refused(open_session(c), LT_ERROR_USAGE, "a CUDA stream is for a GPU");
    c->options.cuda_stream = NULL;
    SUCCEEDS(open_session(c));
    assert_refused(lt_session_set_cuda_stream(c->session, c->others[0], &error), LT_ERROR_USAGE,
                   "opened with a CUDA stream");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_run_follows_the_work_on_the_callers_stream),
        TEST(region_callbacks_queue_their_copies_on_the_card),
        TEST(all_that_is_promised_comes_from_the_callers_allocator),
        TEST(no_other_stream_is_waited_for),
        TEST(an_allocator_may_fail),
        TEST(options_that_do_not_go_together_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
