#include "backends/cpu/index/lookup.h"

#include "backends/cpu/blocks.h"
#include "backends/cpu/kernels/lookup.h"
#include "backends/cpu/parallel.h"

#define TABLE_SECONDS 0.4e-6
#define VECTOR_SECONDS 1.1e-9

enum { CODES, RESULTS };

typedef struct lookup {
    const lt_lookup_kernels *kernels;
    lt_block_operand operands[2];
    lt_byte_table table;
} lookup;

static double work_seconds(const lt_machine *machine, const lt_shape *extent) {
    return TABLE_SECONDS + (double)lt_shape_elements(extent) * VECTOR_SECONDS * lt_vector_share(machine);
}

double lt_lookup_seconds(const lt_node *node, const lt_machine *machine, const lt_shape *extent) {
    return lt_call_seconds(machine, work_seconds(machine, extent)) +
           lt_cut_rows_seconds(machine, &node->domain, extent);
}

static void look_up_block(void *context, lt_block *block) {
    const lookup *work = context;
    int axis = block->rank - 1;
    int64_t from_step = block->stride[CODES][axis], to_step = block->stride[RESULTS][axis], index[LT_MAX_RANK] = {0};
    do {
        const uint8_t *codes = (const uint8_t *)block->data[CODES];
        uint8_t *results = (uint8_t *)block->data[RESULTS];
        if (from_step == 1 && to_step == 1)
            work->kernels->look_up(&work->table, codes, results, block->size[axis]);
        else
            for (int64_t i = 0; i < block->size[axis]; i++)
                results[i * to_step] = work->table.values[codes[i * from_step]];
    } while (lt_block_next(block, axis, index));
}

static void look_up_part(void *context, const lt_region *part, int thread) {
    (void)thread;
    lookup *work = context;
    lt_for_blocks(part, work->operands, LT_COUNT(work->operands), look_up_block, work);
}

void lt_run_lookup(const lt_call *call) {
    lookup work = {LT_TABLE_FOR(lt_lookup_kernels, call->machine->hardware.isa),
                   .operands = {[CODES] = {&call->inputs[1], 0}, [RESULTS] = {&call->output, 0}}};
    int axis = lt_index_attrs_of(call->node)->axis;
    const lt_view table = call->inputs[0], across = lt_view_across(&table, axis);
    const uint8_t *values = lt_view_at(&across, (int64_t[LT_MAX_RANK]){0});
    for (int code = 0; code < LT_TABLE_SIZE; code++)
        work.table.values[code] = values[lt_view_offset(&table, axis, code)];
    work.kernels->prepare(&work.table);
    lt_shape extent = lt_region_extent(&call->region);
    int64_t parts = lt_part_count(call, work_seconds(call->machine, &extent));
    lt_for_parts(call->threads, &call->region, LT_ALL_AXES, parts, look_up_part, &work);
}
