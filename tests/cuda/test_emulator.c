/* The emulated card computes what a card would, and catches the faults that are planted here. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "backends/cuda/device/driver.h"
#include "cuda/emulator/compiler.h"
#include "cuda/emulator/control.h"
#include "support/testing.h"

enum { COUNT = 256, BYTES = COUNT * sizeof(float) };

static const char kernels[] =
    "#define KERNEL(name) extern \"C\" __global__ void __launch_bounds__(128) name(float *x, float *y)\n"
    "#define I (blockIdx.x * blockDim.x + threadIdx.x)\n"
    "struct alignas(16) quad { float at[4]; };\n"
    "KERNEL(twice) { y[I] = x[I] + x[I]; }\n"
    "KERNEL(sum) {\n"
    "    __shared__ float warps[4];\n"
    "    float v = x[I];\n"
    "    for (int by = 16; by; by /= 2) v += __shfl_xor_sync(~0u, v, by);\n"
    "    if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = v;\n"
    "    __syncthreads();\n"
    "    if (threadIdx.x == 0) atomicAdd(y, warps[0] + warps[1] + warps[2] + warps[3]);\n"
    "}\n"
    "#define SWAP(by, barrier) __shared__ float s[128]; s[threadIdx.x] = x[I]; barrier; y[I] = s[threadIdx.x ^ by];\n"
    "KERNEL(swap_in_warp) { SWAP(1, __syncwarp()) }\n"
    "KERNEL(swap_across_warps) { SWAP(32, __syncwarp()) }\n"
    "KERNEL(swap_unguarded) { SWAP(1, ) }\n"
    "KERNEL(blocks_collide) { y[threadIdx.x] = x[I]; }\n"
    "KERNEL(quads) { if (I < 8) ((quad *)y)[I] = ((quad *)x)[I]; }\n"
    "KERNEL(hoard) { __shared__ float s[12400]; s[I] = x[I]; __syncthreads(); y[I] = s[255 - I]; }\n"
    "KERNEL(diverge) { if (I % 2) __syncthreads(); else y[I] = __shfl_sync(~0u, x[I], 0); }\n";

static lt_cuda_driver cu;
static lt_cu_context context;
static lt_cu_module module;
static lt_cu_stream first, second;
static lt_cu_event event;
static lt_cu_address x, y;
static float pinned[COUNT];
static emulated_card usual;

#define OK(call) assert_int_equal(cu.call, LT_CU_SUCCESS)

static int load(lt_cu_module *loaded, int architecture) {
    static char image[sizeof kernels + 64];
    snprintf(image, sizeof image, WRITTEN_IMAGE_HEADER "%s", "sm", architecture, kernels);
    return cu.cuModuleLoadData(loaded, image);
}

static int set_up(void **state) {
    (void)state;
    usual = *emulated_gpu_card();
    assert_int_equal(lt_cuda_load_driver(&cu, NULL), LT_OK);
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxPushCurrent_v2(context));
    assert_int_equal(load(&module, usual.capability), LT_CU_SUCCESS);
    OK(cuStreamCreate(&first, LT_CU_STREAM_NON_BLOCKING));
    OK(cuStreamCreate(&second, LT_CU_STREAM_NON_BLOCKING));
    OK(cuEventCreate(&event, LT_CU_EVENT_DISABLE_TIMING));
    OK(cuMemAlloc_v2(&x, BYTES));
    OK(cuMemAlloc_v2(&y, BYTES));
    OK(cuMemHostRegister_v2(pinned, BYTES, 0));
    for (int i = 0; i < COUNT; i++)
        pinned[i] = (float)i;
    OK(cuMemcpyHtoDAsync_v2(x, pinned, BYTES, first));
    OK(cuMemsetD8Async(y, 0, BYTES, first));
    OK(cuStreamSynchronize(first));
    emulated_gpu_restart_counts();
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    cu.cuModuleUnload(module);
    emulated_gpu_recover();
    *emulated_gpu_card() = usual;
    OK(cuMemHostUnregister(pinned));
    OK(cuMemFree_v2(x));
    OK(cuMemFree_v2(y));
    OK(cuEventDestroy_v2(event));
    OK(cuStreamDestroy_v2(first));
    OK(cuStreamDestroy_v2(second));
    OK(cuCtxPopCurrent_v2(NULL));
    OK(cuDevicePrimaryCtxRelease_v2(0));
    assert_int_equal(emulated_gpu_counts().held_bytes, 0);
    return 0;
}

static int launch_blocks(const char *name, unsigned blocks, unsigned threads, lt_cu_address from, lt_cu_address to) {
    lt_cu_function function;
    int result = cu.cuModuleGetFunction(&function, module, name);
    return result ? result
                  : cu.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, first, (void *[]){&from, &to}, NULL);
}

static void launch(const char *name, lt_cu_address from, lt_cu_address to) {
    assert_int_equal(launch_blocks(name, 2, 128, from, to), LT_CU_SUCCESS);
}

static void fetch(void) {
    OK(cuMemcpyDtoHAsync_v2(pinned, y, BYTES, first));
    OK(cuStreamSynchronize(first));
}

static void expect_fault(const char *words) {
    int result = cu.cuStreamSynchronize(first) | cu.cuStreamSynchronize(second);
    assert_int_not_equal(result, LT_CU_SUCCESS);
    assert_non_null(strstr(emulated_gpu_fault(), words));
    assert_int_not_equal(cu.cuMemsetD8Async(y, 0, 1, first), LT_CU_SUCCESS);
    emulated_gpu_recover();
}

static void work_happens_only_when_it_is_waited_for_and_is_counted(void **state) {
    (void)state;
    launch("twice", x, y);
    OK(cuMemcpyDtoHAsync_v2(pinned, y, BYTES, first));
    assert_true(pinned[7] == 7);
    assert_int_equal(emulated_gpu_counts().launches, 0);
    OK(cuStreamSynchronize(first));
    for (int i = 0; i < COUNT; i++)
        assert_true(pinned[i] == (float)(2 * i));
    emulated_counts counts = emulated_gpu_counts();
    assert_int_equal(counts.launches, 1);
    assert_int_equal(counts.moved_bytes, 2 * BYTES);
    assert_int_equal(counts.bytes_to_host, BYTES);
    assert_int_equal(counts.bytes_to_card, 0);
    assert_int_equal(counts.peak_bytes, 2 * BYTES);
}

static void threads_meet_at_barriers_and_shuffles(void **state) {
    (void)state;
    launch("sum", x, y);
    fetch();
    assert_true(2 * pinned[0] == COUNT * (COUNT - 1));
    launch("swap_in_warp", x, y);
    fetch();
    for (int i = 0; i < COUNT; i++)
        assert_true(pinned[i] == (float)(i ^ 1));
}

static void races_are_caught(void **state) {
    (void)state;
    launch("swap_unguarded", x, y);
    expect_fault("a race in swap_unguarded");
    launch("swap_across_warps", x, y);
    expect_fault("shared memory, which another thread");
    launch("blocks_collide", x, y);
    expect_fault("another block writes");
    launch("diverge", x, y);
    expect_fault("a deadlock");
}

static void bad_operands_are_caught(void **state) {
    (void)state;
    launch("quads", x + 16, y);
    OK(cuStreamSynchronize(first));
    launch("quads", x + 8, y);
    expect_fault("an unaligned operand");
    launch("twice", x, y + 4);
    expect_fault("outside all memory");
    static float pageable[COUNT];
    launch("twice", lt_cu_address_of(pageable), y);
    expect_fault("outside all memory");
}

/* A kernel reads x while a copy in the second stream refills it, in either order. */
static void overlap(bool copy_is_first, bool waits) {
    for (int turn = 0; turn < 2; turn++) {
        bool copies = (turn == 0) == copy_is_first;
        if (turn == 1 && waits)
            OK(cuStreamWaitEvent(copies ? second : first, event, 0));
        if (copies)
            OK(cuMemcpyHtoDAsync_v2(x, pinned, BYTES, second));
        else
            launch("twice", x, y);
        OK(cuEventRecord(event, copies ? second : first));
    }
}

static void missing_waits_are_caught(void **state) {
    (void)state;
    for (int copy_is_first = 0; copy_is_first < 2; copy_is_first++) {
        overlap(copy_is_first, true);
        OK(cuEventSynchronize(event));
        overlap(copy_is_first, false);
        expect_fault("a missing wait");
        OK(cuStreamSynchronize(first));
        OK(cuStreamSynchronize(second));
    }
}

static void limits_hold(void **state) {
    (void)state;
    assert_int_not_equal(launch_blocks("twice", 1, 256, x, y), LT_CU_SUCCESS);
    assert_int_not_equal(launch_blocks("twice", 0, 128, x, y), LT_CU_SUCCESS);
    assert_int_not_equal(launch_blocks("hoard", 2, 128, x, y), LT_CU_SUCCESS);
    assert_int_not_equal(cu.cuMemcpyDtoDAsync_v2(x + 4, x, 8, first), LT_CU_SUCCESS);
    assert_int_not_equal(cu.cuMemcpyHtoDAsync_v2(x + 4, pinned, BYTES, first), LT_CU_SUCCESS);
    lt_cu_module other;
    assert_int_not_equal(load(&other, usual.capability + 10), LT_CU_SUCCESS);
    emulated_gpu_card()->memory_bytes = 3 * BYTES - 1;
    lt_cu_address more;
    assert_int_equal(cu.cuMemAlloc_v2(&more, BYTES), LT_CU_ERROR_OUT_OF_MEMORY);
}

static void *synchronise(void *result) {
    *(int *)result = cu.cuStreamSynchronize(first);
    return NULL;
}

static void another_thread_has_no_context(void **state) {
    (void)state;
    pthread_t thread;
    int result = LT_CU_SUCCESS;
    assert_int_equal(pthread_create(&thread, NULL, synchronise, &result), 0);
    pthread_join(thread, NULL);
    assert_int_not_equal(result, LT_CU_SUCCESS);
}

static void the_host_cannot_read_the_card(void **state) {
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], pinned, 4), 4);
    assert_int_equal(write(ends[1], lt_cu_pointer_to(x), 4), -1);
    close(ends[0]);
    close(ends[1]);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(work_happens_only_when_it_is_waited_for_and_is_counted),
        TEST(threads_meet_at_barriers_and_shuffles),
        TEST(races_are_caught),
        TEST(bad_operands_are_caught),
        TEST(missing_waits_are_caught),
        TEST(limits_hold),
        TEST(another_thread_has_no_context),
        TEST(the_host_cannot_read_the_card),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
