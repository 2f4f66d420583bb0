/* Iterates over a region through several strided views at once, in rows that are as long as the views allow. It does
 * for memory-bound kernels what PyTorch's TensorIterator does, and also handles views that are ring buffers. */
#ifndef LT_BACKENDS_CPU_BLOCKS_H
#define LT_BACKENDS_CPU_BLOCKS_H

#include "graph/graph.h"

#define LT_MAX_OPERANDS (LT_MAX_INPUTS + 1)

/* A view as the walk sees it. Its strides may be anything, on the last axis too. */
typedef struct lt_block_operand {
    const lt_view *view;
    unsigned broadcast; /* the axes on which it stays at index 0 */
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

/* A box in which no operand wraps. Axes of size 1 are dropped, and neighbours that every operand crosses evenly are
 * merged; then axes of size 1 are put in front until there are two. The last axis is the row. It need not be dense. */
typedef struct lt_block {
    int rank, operand_count;
    int64_t size[LT_MAX_RANK];
    char *data[LT_MAX_OPERANDS];
    int64_t stride[LT_MAX_OPERANDS][LT_MAX_RANK]; /* bytes */
} lt_block;

/* It may change the block. */
typedef void (*lt_block_work)(void *context, lt_block *block);

/* Runs `work` on blocks that together are `region`, which is not empty. */
void lt_for_blocks(const lt_region *region, const lt_block_operand *operands, int count, lt_block_work work,
                   void *context);

/* Moves `data` to the next index over the block's first `axes` axes; false after the last. `index` starts as zeros. */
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
