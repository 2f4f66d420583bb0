#include "ops/checked_copy.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "backends/cpu/blocks.h"
#include "backends/cpu/strided_copy.h"

#define ELEMENT_SECONDS 1e-9
#define CHUNK_ELEMENTS 256

typedef struct job {
    const lt_call *call;
    lt_rule rule;
    atomic_bool failed;
    lt_number misfit; /* written by the thread that sets `failed` */
} job;

lt_status lt_checked_copy_infer(lt_node *node, lt_error *error) {
    (void)error;
    node->dtype = node->inputs[0]->dtype;
    node->shape = node->inputs[0]->shape;
    return LT_OK;
}

void lt_checked_copy_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    (void)node, (void)input;
    *need = *region;
}

static double work_seconds(const lt_node *node, const lt_shape *extent) {
    return (double)lt_shape_elements(extent) * ELEMENT_SECONDS + lt_pieces_seconds(node, extent);
}

bool lt_checked_copy_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                          lt_cost *cost) {
    (void)algorithm;
    cost->seconds = lt_call_seconds(machine, work_seconds(node, extent));
    return true;
}

static void check_chunk(job *work, const char *data, int64_t count) {
    lt_number numbers[CHUNK_ELEMENTS];
    lt_widen(work->call->node->dtype, data, numbers, count);
    int64_t first = work->rule(work->call->node, numbers, count);
    if (first < count && !atomic_exchange(&work->failed, true))
        work->misfit = numbers[first];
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

bool lt_checked_copy(const lt_call *call, lt_rule rule, lt_number *misfit) {
    job work = {.call = call, .rule = rule};
    lt_shape extent = lt_region_extent(&call->region);
    int64_t parts = lt_part_count(call, work_seconds(call->node, &extent));
    lt_for_parts(call->threads, &call->region, LT_ALL_AXES, parts, check_part, &work);
    *misfit = work.misfit;
    return !atomic_load(&work.failed);
}

lt_number_string lt_number_text(lt_dtype dtype, lt_number number) {
    lt_number_string result;
    if (lt_dtype_is_float(dtype))
        (void)snprintf(result.text, sizeof result.text, "%.*g", dtype == LT_F64 ? 17 : 9,
                       isnan(number.real) ? NAN : number.real);
    else if (dtype == LT_U64)
        (void)snprintf(result.text, sizeof result.text, "%" PRIu64, number.bits);
    else
        (void)snprintf(result.text, sizeof result.text, "%" PRId64, number.integer);
    return result;
}

lt_node *lt_checked_copy_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    (void)graph, (void)node, (void)input;
    return gradient;
}

bool lt_checked_copy_reorder(const lt_node *node, int rank, const int *axis_of, void *attrs) {
    (void)node, (void)rank, (void)axis_of, (void)attrs;
    return true;
}
