#include "backends/cpu/strided_copy.h"

#include <stdlib.h>

#include "backends/cpu/blocks.h"
#include "backends/cpu/kernels/plane.h"

#define BYTE_SECONDS 0.06e-9
#define SHORT_RUN_SECONDS 0.4e-9
#define LONG_RUN_SECONDS 3e-9
#define LINE_SECONDS 4e-9 /* The time to reach a cache line that does not follow the previous one. */
#define LONG_RUN_BYTES 128
#define LONG_AXIS 16 /* This many iterations pay for starting a loop. */
#define FEW_BYTES 8  /* Below this many bytes, partial vectors are slower than copying byte by byte. */

enum { TO, FROM };

typedef struct copier {
    const lt_transpose_kernels *kernels;
    int64_t element_bytes;
} copier;

/* Reads an axis's size and strides, and then sets its size to 1 so that lt_block_next skips it. */
static void take_axis(lt_block *block, int axis, int64_t *size, int64_t *to, int64_t *from) {
    *size = block->size[axis];
    *to = block->stride[TO][axis];
    *from = block->stride[FROM][axis];
    block->size[axis] = 1;
}

/* Returns the axis other than `except` that has the smallest stride in the source. It has size 1 only if they all
 * do. */
static int nearest_axis(const lt_block *block, int except) {
    int best = except == 0;
    for (int axis = 0; axis < block->rank; axis++)
        if (axis != except && block->size[axis] > 1 &&
            (block->size[best] == 1 || llabs(block->stride[FROM][axis]) <= llabs(block->stride[FROM][best])))
            best = axis;
    return best;
}

/* Returns the innermost long axis, or the longest axis if none is long. */
static int loop_axis(const lt_block *block) {
    int best = block->rank - 1;
    for (int axis = best - 1; axis >= 0 && block->size[best] < LONG_AXIS; axis--)
        if (block->size[axis] > block->size[best])
            best = axis;
    return best;
}

static bool suits_vectors(const copier *m, const lt_block *block, int rows, int columns) {
    int64_t unit = m->element_bytes;
    if (unit == 1 && lt_min(block->size[rows], block->size[columns]) < FEW_BYTES)
        return false;
    return unit <= 4 && block->stride[TO][columns] == unit && block->stride[FROM][rows] == unit &&
           lt_min(block->size[rows], block->size[columns]) >= m->kernels->least_side &&
           lt_max(block->size[rows], block->size[columns]) >= LONG_AXIS;
}

static void copy_block(void *context, lt_block *block) {
    const copier *m = context;
    lt_plane plane = {.unit_bytes = m->element_bytes};
    int columns = block->rank - 1, rows = nearest_axis(block, columns);
    bool vectors = suits_vectors(m, block, rows, columns);
    if (block->stride[TO][columns] == plane.unit_bytes && block->stride[FROM][columns] == plane.unit_bytes) {
        vectors = false;
        plane.unit_bytes *= block->size[columns];
        block->size[columns] = 1;
    }
    if (!vectors) {
        /* Long contiguous runs are copied in the order of the output. */
        columns = plane.unit_bytes > LONG_RUN_BYTES ? block->rank - 2 : loop_axis(block);
        rows = plane.unit_bytes > LONG_RUN_BYTES && columns > 0 ? columns - 1 : nearest_axis(block, columns);
    }
    take_axis(block, rows, &plane.rows, &plane.to_row, &plane.from_row);
    take_axis(block, columns, &plane.columns, &plane.to_column, &plane.from_column);
    int64_t index[LT_MAX_RANK] = {0};
    do {
        plane.to = block->data[TO];
        plane.from = block->data[FROM];
        if (vectors)
            (plane.unit_bytes < 4 ? m->kernels->transpose_short : m->kernels->transpose)(&plane);
        else
            lt_copy_plane(&plane);
    } while (lt_block_next(block, block->rank, index));
}

static void convert_block(void *context, lt_block *block) {
    const lt_call *call = context;
    lt_plane plane = {0};
    take_axis(block, nearest_axis(block, block->rank - 1), &plane.rows, &plane.to_row, &plane.from_row);
    take_axis(block, block->rank - 1, &plane.columns, &plane.to_column, &plane.from_column);
    int64_t index[LT_MAX_RANK] = {0};
    do {
        plane.to = block->data[TO];
        plane.from = block->data[FROM];
        LT_TABLE_FOR(lt_transpose_table, call->machine->hardware.isa)
            ->convert(&plane, call->node->inputs[0]->dtype, lt_narrowing_of(call));
    } while (lt_block_next(block, block->rank, index));
}

void lt_convert_region(const lt_call *call, const lt_region *region, const lt_view *from) {
    lt_block_operand operands[] = {[TO] = {.view = &call->output}, [FROM] = {.view = from}};
    if (call->node->dtype == call->node->inputs[0]->dtype)
        lt_copy_region(call, region, from);
    else
        lt_for_blocks(region, operands, LT_COUNT(operands), convert_block, (void *)call);
}

void lt_copy_region(const lt_call *call, const lt_region *region, const lt_view *from) {
    copier m = {LT_TABLE_FOR(lt_transpose_table, call->machine->hardware.isa), lt_dtype_bytes(call->node->dtype)};
    lt_block_operand operands[] = {[TO] = {.view = &call->output}, [FROM] = {.view = from}};
    lt_for_blocks(region, operands, LT_COUNT(operands), copy_block, &m);
}

void lt_zero_region(const lt_call *call, const lt_region *region) {
    uint64_t zero = 0;
    lt_copy_region(call, region, &(lt_view){.data = (char *)&zero, .rank = region->rank, .ring_axis = -1});
}

double lt_strided_copy_seconds(const lt_node *node, const lt_shape *extent, int run_axis) {
    int64_t runs = 1, run_bytes = lt_dtype_bytes(node->dtype);
    for (int axis = 0; axis < extent->rank; axis++)
        *(axis < run_axis ? &runs : &run_bytes) *= extent->dims[axis];
    double start = run_bytes > LONG_RUN_BYTES ? LONG_RUN_SECONDS : SHORT_RUN_SECONDS;
    return (double)runs * (start + (double)run_bytes * BYTE_SECONDS);
}

double lt_pieces_seconds(const lt_node *node, const lt_shape *extent) {
    int64_t pitch = lt_dtype_bytes(node->dtype), pieces = 1;
    int axis = extent->rank - 1;
    for (bool whole = true; axis >= 0 && whole; axis--) {
        whole = extent->dims[axis] >= node->shape.dims[axis];
        pitch *= node->shape.dims[axis];
    }
    for (; axis >= 0; axis--)
        pieces *= extent->dims[axis];
    double line_share = (double)lt_min(pitch, LT_ALIGNMENT) / LT_ALIGNMENT;
    return pieces > 1 ? (double)pieces * (SHORT_RUN_SECONDS + line_share * LINE_SECONDS) : 0;
}

void lt_for_call_parts(const lt_call *call, unsigned axes, double seconds, lt_part_work work) {
    lt_for_parts(call->threads, &call->region, axes, lt_part_count(call, seconds), work, (void *)call);
}
