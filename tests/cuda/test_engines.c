/* What the products count, and what they do when cuDNN has no engine, a wrong one, or sums that overflow. */
#include <math.h>
#include <string.h>

#include "backends/cuda/kernels/compiler/nvrtc.h"
#include "backends/cuda/products/products.h"
#include "backends/cuda/products/state.h"
#include "backends/cuda/table.h"
#include "cuda/emulator/control.h"
#include "cuda/support/product_nodes.h"
#include "ops/matmul/matmul.h"
#include "support/awkward_buffer.h"
#include "support/checked_device.h"
#include "support/region_check.h"

#define AMPLE_SCRATCH (512 * LT_KIB)

static const test_device *card;
static test_device spy;
static int calls_compared, overflows;

static lt_cuda_device *device(void) {
    return (lt_cuda_device *)card->backend;
}

static int set_up(void **state) {
    lt_cuda_close_products(device());
    emulated_gpu_card()->has_engines = true;
    emulated_gpu_card()->wrong_engines = emulated_gpu_card()->broken_cudnn = false;
    emulated_gpu_restart_counts();
    spy = *card;
    return fixture_setup(state);
}

static void check(fixture *f, const lt_node *node, double error) {
    check_regions(&f->graph, node, &f->random, (check_options){.absolute = error, .always_float32 = true});
    lt_graph_release(&f->graph);
}

/* With ample scratch, no piece of a call goes to the plain kernel for want of room. */
static lt_status run_and_compare_counts(const lt_call *given, const call_memory *given_memory, lt_error *error) {
    const lt_kernel *kernel = lt_kernel_of(given->node, given->machine);
    if (!kernel->count || given->algorithm != LT_CUDA_BY_LIBRARY)
        return card->run(given, given_memory, error);
    atomic_bool overflowed = false;
    lt_call call = *given;
    call_memory memory = *given_memory;
    memory.scratch = (host_block){call.scratch = poisoned_memory(AMPLE_SCRATCH), call.scratch_bytes = AMPLE_SCRATCH};
    call.overflowed = &overflowed;
    lt_cost counted = {0};
    kernel->count(&call, &counted);
    emulated_gpu_restart_counts();
    lt_status status = card->run(&call, &memory, error);
    free_poisoned(call.scratch);
    /* Each trial of a new plan is one fill and one launch. */
    emulated_counts counts = emulated_gpu_counts();
    assert_int_equal(counts.launches - counts.device_copies, counted.launches);
    if (counts.library_calls > 0 && counts.device_copies == 0) {
        assert_int_equal(counts.moved_bytes, (int64_t)counted.moved_bytes);
        calls_compared++;
    }
    return status;
}

static void counts_are_those_of_the_card(void **state) {
    fixture *f = *state;
    spy.run = run_and_compare_counts;
    for (int i = 0; i < case_count(12); i++) {
        lt_dtype dtype = (lt_dtype[]){LT_F32, LT_BF16, LT_F16}[i / 4 % 3];
        conv_layer l = same_layer(2, 4, i % 4 == 3 ? 1 : 3, 8, 8);
        l.samples = 2;
        calls_compared = 0;
        /* The same calls come twice, and only the first time are their plans new. */
        rng start = f->random;
        for (int turn = 0; turn < 2; turn++) {
            f->random = start;
            check(f,
                  i % 4 == 0   ? typed_conv(f, &l, dtype)
                  : i % 4 == 1 ? typed_matmul(f, dtype)
                               : typed_filter_gradient(f, &l, dtype),
                  3e-2);
        }
        assert_true(calls_compared > 0);
    }
}

static void check_both_kinds(fixture *f) {
    for (int axes = 1; axes <= LT_CONV_MAX_AXES; axes++) {
        conv_layer l = same_layer(axes, 5, 3, 8, 8);
        check(f, typed_conv(f, &l, LT_F32), 5e-6);
        check(f, typed_filter_gradient(f, &l, LT_F32), 5e-6);
        check(f, typed_conv(f, &l, LT_BF16), 3e-2);
        check(f, typed_filter_gradient(f, &l, LT_BF16), 3e-2);
    }
}

static void the_plain_kernel_serves_without_an_engine(void **state) {
    emulated_gpu_card()->has_engines = false;
    check_both_kinds(*state);
    assert_int_equal(emulated_gpu_counts().library_calls, 0);
}

static int count_plans(int offers_seen) {
    int count = 0;
    for (int set = 0; set < LT_PLAN_SETS; set++)
        for (int way = 0; way < LT_PLAN_WAYS; way++)
            count += device()->products->sets[set].ways[way].plan.offers_seen == offers_seen;
    return count;
}

/* Of the emulator's eight engines, the last is its last resort. */
static void only_a_wrong_engine_gives_way_to_the_next(void **state) {
    check_both_kinds(*state);
    assert_int_equal(count_plans(8), 0);
    lt_cuda_close_products(device());
    emulated_gpu_card()->wrong_engines = true;
    check_both_kinds(*state);
    assert_true(count_plans(8) >= 12);
}

static lt_status run_and_note_overflows(const lt_call *given, const call_memory *memory, lt_error *error) {
    atomic_bool overflowed = false;
    lt_call call = *given;
    call.overflowed = &overflowed;
    if (given->algorithm == LT_CUDA_BY_LIBRARY && !given->node->op->packs && card->run(&call, memory, error) != LT_OK)
        overflows++;
    return card->run(given, memory, error);
}

/* One output, whose eight terms are each `x` times 100. */
static lt_node *sum_in_float16(fixture *f, double x) {
    double inputs[8], weights[8];
    for (int i = 0; i < 8; i++)
        inputs[i] = x, weights[i] = 100;
    lt_conv_spec spec = {literal_of(&f->graph, LT_F16, SHAPE(1, 1, 8), inputs),
                         literal_of(&f->graph, LT_F32, SHAPE(1, 8, 1), weights),
                         .attrs = {.groups = 1, .stride = {1}, .dilation = {1}}};
    lt_node *conv = lt_conv(&f->graph, &spec);
    conv->inputs[1]->dtype = LT_F16;
    return conv;
}

static int overflows_of(fixture *f, double x) {
    lt_node *conv = sum_in_float16(f, x);
    conv->dtype = LT_F16;
    overflows = 0;
    check(f, conv, 0);
    return overflows;
}

static void an_overflow_is_told_from_an_infinity_in_the_data(void **state) {
    spy.run = run_and_note_overflows;
    assert_int_equal(overflows_of(*state, 80), 0);
    assert_int_equal(overflows_of(*state, INFINITY), 0);
    assert_true(emulated_gpu_counts().library_calls > 0);
    assert_true(overflows_of(*state, 82) > 0);
}

static void a_float32_result_keeps_its_digits_and_its_range(void **state) {
    fixture *f = *state;
    check(f, sum_in_float16(f, 82.0625), 0);
    lt_matmul_spec spec = {.left = literal_of(&f->graph, LT_F32, SHAPE(1, 1), (double[]){0x1p17}),
                           .right = literal_of(&f->graph, LT_F32, SHAPE(1, 1), (double[]){3})};
    lt_node *product = lt_matmul(&f->graph, &spec);
    product->inputs[1]->dtype = LT_F16;
    check(f, product, 0);
    assert_true(emulated_gpu_counts().library_calls > 1);
}

static void a_broken_cudnn_is_not_taken_for_one_without_an_engine(void **state) {
    fixture *f = *state;
    emulated_gpu_card()->broken_cudnn = true;
    lt_product product;
    const lt_node *conv = sum_in_float16(f, 1);
    lt_conv_product(conv, &product);
    lt_region input = lt_region_whole(&conv->inputs[0]->shape), output = lt_region_whole(&conv->shape);
    lt_conv_problem problem = lt_conv_problem_of(device(), &product, &input, &output, LT_CONV_Y, LT_F16);
    lt_error error;
    assert_int_equal(lt_cuda_load_products(device(), NULL), LT_OK);
    lt_cudnn *cudnn = &device()->products->cudnn;
    assert_int_equal(lt_cudnn_begin(cudnn, device()->stream, NULL), LT_OK);
    assert_int_equal(lt_cudnn_next_plan(cudnn, &problem, &(lt_cudnn_plan){0}, &error), LT_ERROR_SYSTEM);
    assert_non_null(strstr(error.message, "cuDNN failed"));
}

/* Whole, the output has 2^32 elements. */
static void cudnn_gets_no_tensor_beyond_32_bits(void **state) {
    fixture *f = *state;
    lt_conv_spec spec = {lt_graph_input(&f->graph, LT_F32, SHAPE(4, 1 << 24, 8), (lt_port){0}),
                         lt_graph_input(&f->graph, LT_F32, SHAPE(64, 8, 1), (lt_port){.slot = 1}),
                         .attrs = {.groups = 1, .stride = {1}, .dilation = {1}}};
    const lt_node *conv = lt_conv(&f->graph, &spec);
    lt_machine machine = {.backend = card->backend};
    for (int64_t samples = 1; samples <= 2; samples++) {
        lt_cost plain, by_library;
        lt_extent_cost(conv, &machine, SHAPE(samples, 1 << 24, 64), LT_CUDA_BY_PLAIN_KERNEL, &plain);
        lt_extent_cost(conv, &machine, SHAPE(samples, 1 << 24, 64), LT_CUDA_BY_LIBRARY, &by_library);
        assert_int_equal(by_library.seconds < plain.seconds, samples == 1);
    }
}

static void kernels_are_compiled_for_the_card_or_for_the_first_of_its_generation(void **state) {
    (void)state;
    const struct {
        int card, target;
        bool portable;
    } cases[] = {{87, 87, false}, {88, 80, false}, {103, 100, false}, {110, 100, true}};
    for (int i = 0; i < LT_COUNT(cases); i++) {
        lt_nvrtc nvrtc;
        assert_int_equal(lt_nvrtc_open(&nvrtc, 13000, cases[i].card, NULL), LT_OK);
        assert_true(nvrtc.capability == cases[i].target && nvrtc.portable == cases[i].portable);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, fixture_teardown)

int main(void) {
    card = device_under_test;
    device_under_test = &spy;
    device()->backend.find_kernel = lt_cuda_find_kernel;
    const struct CMUnitTest tests[] = {
        TEST(counts_are_those_of_the_card),
        TEST(the_plain_kernel_serves_without_an_engine),
        TEST(only_a_wrong_engine_gives_way_to_the_next),
        TEST(an_overflow_is_told_from_an_infinity_in_the_data),
        TEST(a_float32_result_keeps_its_digits_and_its_range),
        TEST(a_broken_cudnn_is_not_taken_for_one_without_an_engine),
        TEST(cudnn_gets_no_tensor_beyond_32_bits),
        TEST(kernels_are_compiled_for_the_card_or_for_the_first_of_its_generation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
