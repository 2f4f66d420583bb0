/* Makes the first card the device_under_test of the program that it is linked into. It checks lowtide's own kernels. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "backends/cuda/backend.h"
#include "backends/cuda/kernels/evaluate.h"
#include "backends/cuda/kernels/kernels.h"
#include "cuda/emulator/control.h"
#include "ops/attention/attention.h"
#include "ops/recurrent/recurrent.h"
#include "ops/reduce/reduce.h"
#include "support/checked_device.h"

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

static bool has_diagonal(const lt_attention_attrs *attrs) {
    bool found = false;
    for (int i = 0; i < attrs->score_edits; i++)
        found |= !attrs->edits[i].input && attrs->edits[i].fill == -INFINITY;
    return found;
}

/* What the others read depends on their data, so they count the most that it can be. A map of the
 * tests may have an operand that cannot change its result, and whose load the compiler drops. */
static bool counts_exactly(const lt_node *node) {
    static const bool bounded[LT_OP_KINDS] = {
        [LT_OP_GATHER] = true, [LT_OP_SCATTER] = true,   [LT_OP_SUPPRESS] = true,
        [LT_OP_MAP] = true,    [LT_OP_ROI_ALIGN] = true, [LT_OP_ROI_ALIGN_GRADIENT] = true};
    if (node->op == &lt_op_reduce)
        return ((const lt_reduce_attrs *)node->attrs)->reduction <= LT_REDUCE_VARIANCE;
    if (node->op == &lt_op_recurrent)
        return !((const lt_recurrent_attrs *)node->attrs)->mask;
    if (node->op->kind == LT_OP_ATTENTION || node->op->kind == LT_OP_ATTENTION_GRADIENT)
        return !has_diagonal(node->attrs);
    return !bounded[node->op->kind];
}

/* On the emulated card, one of lowtide's own kernels must do what it counts. */
static lt_status run_counted(const lt_call *call, lt_error *error) {
    const lt_kernel *kernel = lt_kernel_of(call->node, call->machine);
    LT_TRY(wait_for_card(call->node, error));
    emulated_counts before = read_counts ? read_counts() : (emulated_counts){0};
    LT_TRY(kernel->run(call, error));
    LT_TRY(wait_for_card(call->node, error));
    if (!read_counts || kernel != lt_cuda_own_kernel(call->node->op->kind))
        return LT_OK;
    emulated_counts after = read_counts();
    lt_cost cost = {0};
    kernel->count(call, &cost);
    double launches = (double)(after.launches - before.launches),
           moved = (double)(after.moved_bytes - before.moved_bytes);
    double sent = (double)(after.bytes_to_card - before.bytes_to_card);
    bool moved_right =
        moved == 0 || moved == cost.moved_bytes || (moved < cost.moved_bytes && !counts_exactly(call->node));
    if (launches == cost.launches && sent == cost.link_bytes && moved_right)
        return LT_OK;
    return lt_fail(error, LT_ERROR_SYSTEM,
                   "it counts %d launches, %.0f bytes moved and %.0f sent, not %.0f, %.0f and %.0f", cost.launches,
                   cost.moved_bytes, cost.link_bytes, launches, moved, sent);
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
    card->backend.find_kernel = lt_cuda_own_kernel;
    lt_cuda_library emulator = {"the emulator", {"libcuda.so.1"}, "", (const char *[]){"emulated_gpu_counts", NULL}};
    (void)lt_cuda_load(&emulator, &read_counts, NULL);
    device.finds_races = read_counts != NULL;
    device_under_test = &device;
}
