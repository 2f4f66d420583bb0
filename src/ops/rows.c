#include "ops/rows.h"

#define CALL_SECONDS 0.3e-6
#define FORK_SECONDS 2e-6
#define PART_SECONDS 4e-6 /* the least work that is worth handing to another thread */
#define CUT_ROW_SECONDS 2.5e-9
#define PARTS_PER_THREAD 4

static int64_t parts_for(const lt_machine *machine, double seconds) {
    if (machine->hardware.threads <= 1 || seconds < 2 * PART_SECONDS)
        return 1;
    int most = machine->hardware.threads * PARTS_PER_THREAD;
    if (seconds >= most * PART_SECONDS)
        return most;
    int parts = (int)(seconds / PART_SECONDS);
    return parts < machine->hardware.threads ? parts : parts - parts % machine->hardware.threads;
}

double lt_call_seconds(const lt_machine *machine, double seconds) {
    int64_t busy = lt_min(parts_for(machine, seconds), machine->hardware.threads);
    return CALL_SECONDS + (busy > 1 ? FORK_SECONDS + seconds / (double)busy : seconds);
}

double lt_cut_rows_seconds(const lt_shape *whole, const lt_shape *extent) {
    int last = extent->rank - 1;
    if (last < 1 || extent->dims[last] == whole->dims[last])
        return 0;
    double seconds = CUT_ROW_SECONDS;
    for (int axis = 0; axis < last; axis++)
        seconds *= (double)extent->dims[axis];
    return seconds;
}

int lt_call_threads(const lt_machine *machine, double seconds) {
    return parts_for(machine, seconds) > 1 ? machine->hardware.threads : 1;
}

int64_t lt_part_count(const lt_call *call, double seconds) {
    return call->threads ? parts_for(call->machine, seconds) : 1;
}

lt_division lt_divide(const lt_region *region, unsigned axes, int64_t count) {
    lt_division division = {.region = region, .count = 1};
    for (int axis = 0; axis < region->rank && division.count < count; axis++) {
        int64_t most = axes >> axis & 1 ? region->hi[axis] - region->lo[axis] : 1;
        division.pieces[axis] = lt_max(lt_min(lt_ceil_div(count, division.count), most), 1);
        division.count *= division.pieces[axis];
    }
    return division;
}

/* Where one of `pieces` nearly equal pieces starts. */
static int64_t piece_start(int64_t extent, int64_t pieces, int64_t piece) {
    return extent / pieces * piece + extent % pieces * piece / pieces;
}

lt_region lt_division_part(const lt_division *division, int64_t number) {
    lt_region part = *division->region;
    for (int axis = part.rank - 1; axis >= 0; axis--) {
        int64_t pieces = division->pieces[axis];
        if (pieces <= 1)
            continue;
        int64_t lo = part.lo[axis], extent = part.hi[axis] - lo, piece = number % pieces;
        part.lo[axis] = lo + piece_start(extent, pieces, piece);
        part.hi[axis] = lo + piece_start(extent, pieces, piece + 1);
        number /= pieces;
    }
    return part;
}

typedef struct shared_work {
    lt_division division;
    lt_part_work work;
    void *context;
} shared_work;

static void run_part(void *context, int64_t item, int thread) {
    const shared_work *shared = context;
    lt_region part = lt_division_part(&shared->division, item);
    shared->work(shared->context, &part, thread);
}

void lt_for_parts(lt_threads *threads, const lt_region *region, unsigned axes, int64_t count, lt_part_work work,
                  void *context) {
    shared_work shared = {lt_divide(region, axes, count), work, context};
    if (shared.division.count == 1)
        work(context, region, 0);
    else
        lt_parallel_for(threads, shared.division.count, run_part, &shared);
}

static int64_t stride_of(const lt_block_operand *operand, int axis) {
    return operand->broadcast >> axis & 1 ? 0 : operand->view->stride[axis];
}

static bool continues_last_axis(const lt_block *block, const lt_block_operand *operands, int axis, int64_t size) {
    for (int i = 0; i < block->operand_count; i++)
        if (block->stride[i][block->rank - 1] != size * stride_of(&operands[i], axis))
            return false;
    return true;
}

static void prepend_axis(lt_block *block) {
    block->size[1] = block->rank ? block->size[0] : 1;
    block->size[0] = 1;
    for (int i = 0; i < block->operand_count; i++) {
        block->stride[i][1] = block->rank ? block->stride[i][0] : 0;
        block->stride[i][0] = 0;
    }
    block->rank = 2;
}

static void make_block(const lt_region *box, const lt_block_operand *operands, int count, lt_block *block) {
    block->rank = 0;
    block->operand_count = count;
    for (int i = 0; i < count; i++) {
        const lt_view *view = operands[i].view;
        block->data[i] = view->data;
        for (int axis = 0; axis < box->rank; axis++)
            block->data[i] += lt_view_offset(view, axis, operands[i].broadcast >> axis & 1 ? 0 : box->lo[axis]);
    }
    for (int axis = 0; axis < box->rank; axis++) {
        int64_t size = box->hi[axis] - box->lo[axis];
        if (size == 1)
            continue;
        if (block->rank == 0 || !continues_last_axis(block, operands, axis, size))
            block->size[block->rank++] = 1;
        block->size[block->rank - 1] *= size;
        for (int i = 0; i < count; i++)
            block->stride[i][block->rank - 1] = stride_of(&operands[i], axis);
    }
    if (block->rank < 2)
        prepend_axis(block);
}

/* Extends `box` from its lower corner as far as no operand wraps. */
static void extend_box(lt_region *box, const lt_region *region, const lt_block_operand *operands, int count) {
    for (int axis = 0; axis < region->rank; axis++)
        box->hi[axis] = region->hi[axis];
    for (int i = 0; i < count; i++) {
        int axis = operands[i].view->ring_axis;
        if (axis < 0 || operands[i].broadcast >> axis & 1)
            continue;
        int64_t lo = box->lo[axis];
        box->hi[axis] = lo + lt_view_unbroken(operands[i].view, axis, lo, box->hi[axis] - lo);
    }
}

static bool next_box(lt_region *box, const lt_region *region) {
    for (int axis = region->rank - 1; axis >= 0; axis--) {
        bool more = box->hi[axis] < region->hi[axis];
        box->lo[axis] = more ? box->hi[axis] : region->lo[axis];
        if (more)
            return true;
    }
    return false;
}

void lt_for_blocks(const lt_region *region, const lt_block_operand *operands, int count, lt_block_work work,
                   void *context) {
    lt_region box = *region;
    do {
        lt_block block;
        extend_box(&box, region, operands, count);
        make_block(&box, operands, count, &block);
        work(context, &block);
    } while (next_box(&box, region));
}
