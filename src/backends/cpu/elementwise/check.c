/* The CPU's kernel for the type check and the range check. It applies the rule to a part, and then copies the part. */
#include "ops/elementwise/check.h"
#include "backends/cpu/blocks.h"
#include "backends/cpu/elementwise/elementwise.h"
#include "backends/cpu/strided_copy.h"

#define ELEMENT_SECONDS 1e-9
#define CHUNK_ELEMENTS 256

typedef struct job {
    const lt_call *call;
    atomic_bool failed;
    lt_number violation; /* Only the thread that sets `failed` writes this. */
} job;

static double work_seconds(const lt_node *node, const lt_shape *extent) {
    return (double)lt_shape_elements(extent) * ELEMENT_SECONDS + lt_pieces_seconds(node, extent);
}

static bool check_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                       lt_cost *cost) {
    (void)algorithm;
    cost->seconds = lt_call_seconds(machine, work_seconds(node, extent));
    return true;
}

static void check_chunk(job *work, const char *data, int64_t count) {
    lt_number numbers[CHUNK_ELEMENTS];
    lt_widen(work->call->node->dtype, data, numbers, count);
    int64_t first = lt_first_violation(work->call->node, numbers, count);
    if (first < count && !atomic_exchange(&work->failed, true))
        work->violation = numbers[first];
}

static void check_block(void *context, lt_block *block) {
    job *work = context;
    const int row = block->rank - 1;
    const int64_t step = block->stride[0][row];
    const int64_t chunk = step == lt_dtype_bytes(work->call->node->dtype) ? CHUNK_ELEMENTS : 1;
    int64_t index[LT_MAX_RANK] = {0};
    do {
        for (int64_t at = 0; at < block->size[row]; at += chunk)
            check_chunk(work, block->data[0] + at * step, lt_min(chunk, block->size[row] - at));
    } while (lt_block_next(block, row, index));
}

static void check_part(void *context, const lt_region *part, int thread) {
    (void)thread;
    const lt_call *call = ((job *)context)->call;
    lt_for_blocks(part, &(lt_block_operand){&call->inputs[0], 0}, 1, check_block, context);
    lt_copy_region(call, part, &call->inputs[0]);
}

static lt_status check_run(const lt_call *call, lt_error *error) {
    job work = {.call = call};
    lt_shape extent = lt_region_extent(&call->region);
    int64_t parts = lt_part_count(call, work_seconds(call->node, &extent));
    lt_for_parts(call->threads, &call->region, LT_ALL_AXES, parts, check_part, &work);
    return atomic_load(&work.failed) ? lt_fail_check(call->node, work.violation, error) : LT_OK;
}

const lt_kernel lt_cpu_check = {.cost = check_cost, .run = check_run};
