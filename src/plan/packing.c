/* Some order of first fit gives the best packing, so the search is over orders. Taking the largest block first suits a
 * chain of layers, and the longest-lived first suits a backward pass. From the better of those it climbs: the highest
 * block moves ahead of one that is in its way, and the new order stays unless it is worse. */
#include "plan/packing.h"

#include <stdbool.h>
#include <string.h>

#include "base/hash.h"
#include "base/integers.h"

/* Only blocks of at least this share of the goal take part in the search. The others fill the gaps afterwards. */
#define SEARCHED_SHARE 256

/* The smallest blocks would chop up the gaps that large ones need. As many as fit in this share of the goal therefore
 * get the lowest bytes to themselves. */
#define FINE_SHARE 100

/* The search ends within this share of the goal. */
#define CLOSE_SHARE 200

/* Placing n blocks takes an effort of n * n. */
#define MOST_EFFORT 20000000
#define MOST_ATTEMPTS 600

void lt_add_interval(lt_interval_list *list, int first, int last, int64_t bytes, int64_t *result) {
    list->blocks[list->count++] = (lt_interval){first, last, lt_round_up(bytes, LT_ALIGNMENT), 0, result};
}

static bool goes_first(const lt_interval *a, const lt_interval *b, bool by_lifetime) {
    int longer = by_lifetime ? (a->last - a->first) - (b->last - b->first) : 0;
    return longer != 0 ? longer > 0 : a->bytes > b->bytes;
}

static void sort_blocks(lt_interval *blocks, int count, bool by_lifetime) {
    for (int gap = count / 2; gap > 0; gap = gap == 2 ? 1 : gap * 5 / 11)
        for (int i = gap; i < count; i++) {
            lt_interval moved = blocks[i];
            int at = i;
            for (; at >= gap && goes_first(&moved, &blocks[at - gap], by_lifetime); at -= gap)
                blocks[at] = blocks[at - gap];
            blocks[at] = moved;
        }
}

/* Moves a block to another index, and shifts those in between. */
static void move_block(lt_interval *blocks, int from, int to) {
    lt_interval moved = blocks[from];
    if (to < from)
        memmove(blocks + to + 1, blocks + to, (size_t)(from - to) * sizeof moved);
    else
        memmove(blocks + from, blocks + from + 1, (size_t)(to - from) * sizeof moved);
    blocks[to] = moved;
}

static bool coexist(const lt_interval *a, const lt_interval *b) {
    return a->first <= b->last && b->first <= a->last;
}

/* Places the blocks from `placed` on in their order. Returns the end of the highest. */
static int64_t first_fit(lt_interval *blocks, int placed, int count) {
    int64_t end = 0;
    for (; placed < count; placed++) {
        lt_interval *next = &blocks[placed];
        next->offset = 0;
        for (int i = 0; i < placed && blocks[i].offset < next->offset + next->bytes; i++)
            if (coexist(&blocks[i], next))
                next->offset = lt_max(next->offset, blocks[i].offset + blocks[i].bytes);
        *next->result = next->offset;
        end = lt_max(end, next->offset + next->bytes);
        int at = placed;
        while (at > 0 && blocks[at - 1].offset > next->offset)
            at--;
        move_block(blocks, placed, at);
    }
    return end;
}

int64_t lt_fill_gaps(lt_interval_list *list, int placed) {
    sort_blocks(list->blocks + placed, list->count - placed, false);
    return first_fit(list->blocks, placed, list->count);
}

/* Places the blocks without changing their order, so only their results have the offsets. */
static int64_t try_order(const lt_interval *blocks, int count, lt_interval *scratch) {
    memcpy(scratch, blocks, (size_t)count * sizeof *blocks);
    return first_fit(scratch, 0, count);
}

/* A block that coexists with the given one, or else that one itself. */
static int some_neighbour(const lt_interval *blocks, int count, int block, uint64_t random) {
    for (int i = 0, start = (int)(random % (uint64_t)count); i < count; i++)
        if ((start + i) % count != block && coexist(&blocks[(start + i) % count], &blocks[block]))
            return (start + i) % count;
    return block;
}

static int highest_block(const lt_interval *blocks, int count) {
    int highest = 0;
    for (int i = 1; i < count; i++)
        if (*blocks[i].result + blocks[i].bytes > *blocks[highest].result + blocks[highest].bytes)
            highest = i;
    return highest;
}

/* The results must be those of the present order, which ends at `end`. */
static void climb(lt_interval *blocks, int count, int64_t end, int64_t goal, lt_interval *scratch) {
    int highest = highest_block(blocks, count);
    int64_t attempts = lt_min(MOST_ATTEMPTS, MOST_EFFORT / count / count);
    for (uint64_t random = 0; attempts-- > 0 && end > goal + goal / CLOSE_SHARE;) {
        random = lt_hash_with(random, 1);
        /* What blocks a gap may lie further off, so every other attempt starts from a neighbour. */
        int from = attempts % 2 ? highest : some_neighbour(blocks, count, highest, random >> 40);
        int to = some_neighbour(blocks, count, from, random >> 16);
        move_block(blocks, from, to);
        int64_t now = try_order(blocks, count, scratch);
        if (now <= end)
            highest = highest_block(blocks, count);
        else
            move_block(blocks, to, from);
        end = lt_min(end, now);
    }
}

/* The list must be in descending order of size. */
static int64_t pack_coarse(lt_interval_list *list, int64_t goal, lt_interval *scratch) {
    lt_interval *blocks = list->blocks;
    int count = 0;
    while (count < list->count && blocks[count].bytes >= goal / SEARCHED_SHARE)
        count++;
    int64_t by_size = try_order(blocks, count, scratch);
    sort_blocks(blocks, count, true);
    if (try_order(blocks, count, scratch) > by_size)
        sort_blocks(blocks, count, false);
    if (count > 0)
        climb(blocks, count, try_order(blocks, count, scratch), goal, scratch);
    int64_t end = first_fit(blocks, 0, count);
    return lt_max(end, lt_fill_gaps(list, count));
}

int64_t lt_pack_intervals(lt_interval_list *list, int64_t goal, lt_interval *scratch) {
    lt_interval *blocks = list->blocks;
    sort_blocks(blocks, list->count, false);
    lt_interval_list coarse = *list;
    for (int64_t bytes = 0; coarse.count > 0 && (bytes += blocks[coarse.count - 1].bytes) <= goal / FINE_SHARE;)
        coarse.count--;
    int fine_count = list->count - coarse.count;
    int64_t base = first_fit(blocks + coarse.count, 0, fine_count), end = pack_coarse(&coarse, goal - base, scratch);
    for (int i = 0; i < coarse.count; i++)
        *blocks[i].result = blocks[i].offset += base;
    memcpy(scratch, blocks + coarse.count, (size_t)fine_count * sizeof *blocks);
    memmove(blocks + fine_count, blocks, (size_t)coarse.count * sizeof *blocks);
    memcpy(blocks, scratch, (size_t)fine_count * sizeof *blocks);
    return base + end;
}
