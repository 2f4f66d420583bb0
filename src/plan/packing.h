/* Gives offsets to blocks of memory, so that no two that are in use at the same time overlap. This is the dynamic
 * storage allocation problem, for which only heuristics are fast. */
#ifndef LT_PLAN_PACKING_H
#define LT_PLAN_PACKING_H

#include <stdint.h>

/* A live interval: a block of bytes that are in use from the time `first` to the time `last`, both included. */
typedef struct lt_interval {
    int first, last;
    int64_t bytes, offset;
    int64_t *result; /* The offset is also written here. */
} lt_interval;

typedef struct lt_interval_list {
    lt_interval *blocks;
    int count;
} lt_interval_list;

void lt_add_interval(lt_interval_list *list, int first, int last, int64_t bytes, int64_t *result);

/* The first `placed` blocks have their offsets, and are in that order. Puts each of the others, the largest first, in
 * the lowest gap that it fits. Leaves the list in order of offset, and returns the end of the highest new block. */
int64_t lt_fill_gaps(lt_interval_list *list, int placed);

/* Like lt_fill_gaps with no block placed, but tries many orders, until the blocks end near `goal`. `scratch` has room
 * for as many blocks as the list has. */
int64_t lt_pack_intervals(lt_interval_list *list, int64_t goal, lt_interval *scratch);

#endif
