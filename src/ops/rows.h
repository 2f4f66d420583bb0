/* What the primitives that are bound by memory share: dividing a region among threads, and walking it through
 * several views at once in rows that are as long as the views allow. */
#ifndef LT_OPS_ROWS_H
#define LT_OPS_ROWS_H

#include "backends/cpu/kernels/convert.h"
#include "graph/backend.h"

#define LT_MAX_OPERANDS (LT_MAX_INPUTS + 1)
#define LT_ALL_AXES (~0U)

/* The time of a call whose work takes `seconds` on one thread, if it is divided as lt_part_count says. */
double lt_call_seconds(const lt_machine *machine, double seconds);

/* What to add to that where `extent` cuts the last axis of `whole`: rows then seldom adjoin, and each is fetched and
 * handled by itself. */
double lt_cut_rows_seconds(const lt_shape *whole, const lt_shape *extent);

/* The part of a vector operation's time that falls on one element. */
static inline double lt_vector_share(const lt_machine *machine) {
    return machine->hardware.isa == LT_ISA_AVX512 ? 0.09
           : machine->hardware.isa == LT_ISA_AVX2 ? 0.125
           : machine->hardware.isa == LT_ISA_NEON ? 0.25
                                                  : 0.8;
}

/* How a call stores its results. */
static inline lt_narrowing lt_narrowing_of(const lt_call *call) {
    return (lt_narrowing){call->node->dtype, call->overflowed};
}

/* How many threads a call with that much work may use, or would with less: 1 where waking others does not pay. */
int lt_call_threads(const lt_machine *machine, double seconds);

/* Into how many parts to divide that much work. */
int64_t lt_part_count(const lt_call *call, double seconds);

/* A region in `count` parts, numbered in row-major order. None is twice as large as was asked for, if `axes` allow. */
typedef struct lt_division {
    const lt_region *region;
    int64_t count, pieces[LT_MAX_RANK];
} lt_division;

/* About `count` parts, cut only along `axes` (bit i for axis i), outermost first. */
lt_division lt_divide(const lt_region *region, unsigned axes, int64_t count);
lt_region lt_division_part(const lt_division *division, int64_t number);

typedef void (*lt_part_work)(void *context, const lt_region *part, int thread);

/* Runs `work` on the parts that lt_divide gives. A single part runs on the caller, as thread 0. */
void lt_for_parts(lt_threads *threads, const lt_region *region, unsigned axes, int64_t count, lt_part_work work,
                  void *context);

/* A view as the walk sees it. Its strides may be anything, on the last axis too. */
typedef struct lt_block_operand {
    const lt_view *view;
    unsigned broadcast; /* the axes on which it stays at index 0 */
} lt_block_operand;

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
