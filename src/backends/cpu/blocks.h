/* Iterates over a region through several strided views at once, in rows that are as long as the views allow. It does
 * for memory-bound kernels what PyTorch's TensorIterator does, and also handles views that are ring buffers. */
#ifndef LT_BACKENDS_CPU_BLOCKS_H
#define LT_BACKENDS_CPU_BLOCKS_H

#include "graph/graph.h"

#define LT_MAX_OPERANDS (LT_MAX_INPUTS + 1)

/* One operand of the iteration. Its view may have any strides, even on the last axis. */
typedef struct lt_block_operand {
    const lt_view *view;
    unsigned broadcast; /* Bit i is set if the operand stays at index 0 along axis i. */
} lt_block_operand;

/* Returns a mask of the axes that have size 1. */
static inline unsigned lt_unit_axes(const lt_shape *shape) {
    unsigned axes = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        axes |= (unsigned)(shape->dims[axis] == 1) << axis;
    return axes;
}

/* Returns the view with stride 0 along `axis`, for a kernel that does its own indexing along that axis. To reach an
 * index there, add the lt_view_offset of the original view. */
static inline lt_view lt_view_across(const lt_view *view, int axis) {
    lt_view across = *view;
    across.stride[axis] = 0;
    if (across.ring_axis == axis)
        across.ring_axis = -1;
    return across;
}

/* A box of the region in which no ring buffer wraps, so that every operand is a plain strided array. Axes of size 1 are
 * dropped, and neighbouring axes are coalesced where every operand allows it. The rank is then padded at the front to
 * at least 2. The last axis is called the row, and need not be contiguous. */
typedef struct lt_block {
    int rank, operand_count;
    int64_t size[LT_MAX_RANK];
    char *data[LT_MAX_OPERANDS];
    int64_t stride[LT_MAX_OPERANDS][LT_MAX_RANK]; /* In bytes. */
} lt_block;

/* The function may modify the block. */
typedef void (*lt_block_work)(void *context, lt_block *block);

/* Runs `work` on blocks that together cover `region`, which must not be empty. */
void lt_for_blocks(const lt_region *region, const lt_block_operand *operands, int count, lt_block_work work,
                   void *context);

/* Advances the block's `data` pointers to the next index over its first `axes` axes. Returns false after the last
 * index. `index` must start as all zeros. */
static inline bool lt_block_next(lt_block *block, int axes, int64_t *index) {
    for (int axis = axes - 1; axis >= 0; axis--) {
        bool more = ++index[axis] < block->size[axis];
        int64_t steps = more ? 1 : 1 - block->size[axis];
        for (int i = 0; i < block->operand_count; i++)
            block->data[i] += steps * block->stride[i][axis];
        if (more)
            return true;
        index[axis] = 0;
    }
    return false;
}

#endif
