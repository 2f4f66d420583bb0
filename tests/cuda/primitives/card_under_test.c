/* Makes the first card the device_under_test of the program that it is linked into. It checks lowtide's own kernels, or
 * with LOWTIDE_TEST_LIBRARIES=1 those that the backend chooses, which use cuDNN and cuBLAS. */
#include <stdio.h>
#include <stdlib.h>

#include "backends/cuda/backend.h"
#include "backends/cuda/kernels/evaluate.h"
#include "backends/cuda/kernels/kernels.h"
#include "base/shared_library.h"
#include "cuda/emulator/control.h"
#include "support/test_device.h"

static lt_heap heap;
static lt_cuda_device *card;
static emulated_counts (*read_counts)(void); /* NULL on a real card. */

/* Each block is an allocation of its own, so that the emulator catches an access outside it. */
static lt_status copy_in(host_block block, lt_cu_address *copy, lt_error *error) {
    if (block.bytes == 0)
        return LT_OK;
    LT_TRY(LT_CU(&card->driver, error, cuMemAlloc_v2, copy, (size_t)block.bytes));
    return LT_CU(&card->driver, error, cuMemcpyHtoDAsync_v2, *copy, block.memory, (size_t)block.bytes, card->stream);
}

static lt_status copy_out(host_block block, lt_cu_address copy, lt_error *error) {
    return copy ? LT_CU(&card->driver, error, cuMemcpyDtoHAsync_v2, block.memory, copy, (size_t)block.bytes,
                        card->stream)
                : LT_OK;
}

static char *moved(const void *address, host_block block, lt_cu_address copy) {
    return lt_cu_pointer_to(copy + ((uintptr_t)address - (uintptr_t)block.memory));
}

static lt_status wait_for_card(const lt_node *node, lt_error *error) {
    lt_cuda_fault fault;
    LT_TRY(lt_cuda_take_fault(card, &fault, error));
    return fault.kind ? lt_cuda_explain_fault(node, &fault, error) : LT_OK;
}

/* On the emulated card, lowtide's own kernels must make exactly the launches that their cost states. */
static lt_status run_counted(const lt_call *call, lt_error *error) {
    const lt_kernel *kernel = lt_kernel_of(call->node, call->machine);
    int64_t before = read_counts ? read_counts().launches : 0;
    LT_TRY(kernel->run(call, error));
    LT_TRY(wait_for_card(call->node, error));
    lt_cost cost;
    lt_region_cost(call->node, call->machine, &call->region, call->algorithm, &cost);
    int64_t launches = read_counts ? read_counts().launches - before : cost.launches;
    if (launches != cost.launches && kernel == lt_cuda_own_kernel(call->node->op->kind))
        return lt_fail(error, LT_ERROR_SYSTEM, "it made %d launches, and not %d", (int)launches, cost.launches);
    return LT_OK;
}

enum { OUTPUT, SCRATCH, CARRY, FIRST_INPUT, BLOCKS = FIRST_INPUT + LT_MAX_INPUTS };

static lt_status run_on_copies(lt_call call, const call_memory *memory, lt_cu_address *copies, lt_error *error) {
    const host_block written[] = {[OUTPUT] = memory->output, [SCRATCH] = memory->scratch, [CARRY] = memory->carry};
    lt_view inputs[LT_MAX_INPUTS];
    for (int i = 0; i < call.node->input_count; i++) {
        LT_TRY(copy_in(memory->inputs[i], &copies[FIRST_INPUT + i], error));
        inputs[i] = call.inputs[i];
        inputs[i].data = moved(inputs[i].data, memory->inputs[i], copies[FIRST_INPUT + i]);
    }
    for (int i = 0; i < LT_COUNT(written); i++)
        LT_TRY(copy_in(written[i], &copies[i], error));
    call.inputs = inputs;
    call.output.data = moved(call.output.data, memory->output, copies[OUTPUT]);
    call.scratch = lt_cu_pointer_to(copies[SCRATCH]);
    call.carry = lt_cu_pointer_to(copies[CARRY]);
    LT_TRY(run_counted(&call, error));
    for (int i = 0; i < LT_COUNT(written); i++)
        LT_TRY(copy_out(written[i], copies[i], error));
    return LT_CU(&card->driver, error, cuStreamSynchronize, card->stream);
}

static lt_status run(const lt_call *call, const call_memory *memory, lt_error *error) {
    lt_cu_address copies[BLOCKS] = {0};
    lt_status status = run_on_copies(*call, memory, copies, error);
    for (int i = 0; i < BLOCKS; i++)
        if (copies[i])
            card->driver.cuMemFree_v2(copies[i]);
    return status;
}

static lt_status evaluate(const lt_node *node, lt_zone *zone, void **elements, lt_error *error) {
    return lt_cuda_evaluate(card, node, zone, elements, error);
}

__attribute__((constructor)) static void open_card(void) {
    static test_device device = {.run = run, .evaluate = evaluate};
    lt_error error = {0};
    if (lt_cuda_open(&(lt_device_options){0}, &heap, &device.backend, &error) != LT_OK ||
        lt_cuda_enter(card = (lt_cuda_device *)device.backend, &error) != LT_OK) {
        fprintf(stderr, "%s\n", error.message);
        exit(EXIT_FAILURE);
    }
    if (!getenv("LOWTIDE_TEST_LIBRARIES"))
        card->backend.find_kernel = lt_cuda_own_kernel;
    void *driver = lt_library_if_loaded("libcuda.so.1");
    *(void **)&read_counts = driver ? lt_library_symbol(driver, "emulated_gpu_counts") : NULL;
    device.finds_races = read_counts != NULL;
    device_under_test = &device;
}
