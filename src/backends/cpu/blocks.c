#include "backends/cpu/blocks.h"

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

/* Extends `box` from its lower corner, up to the end of the region or to where some operand's ring wraps. */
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
