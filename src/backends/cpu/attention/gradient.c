/* The CPU's kernel for the gradient of attention. It cuts the scores into patches that threads can run side by side.
 *
 * A region has some tokens. Their gradients as queries need a band of rows of the scores, and their gradients as keys
 * need a band of columns. The square in which the bands cross is computed once for both. That square is cut into a
 * grid, which is run in rounds, one wrapped diagonal after another:
 *
 *     0 1 2 3
 *     3 0 1 2
 *     2 3 0 1
 *     1 2 3 0
 *
 * The patches of a round share no query and no key, so they add to the output without locks. The order of the terms
 * does not depend on the number of threads. */
#include <string.h>

#include "backends/cpu/attention/attention.h"
#include "backends/cpu/attention/gradient_patch.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/product/cost.h"

#define ITEMS_IN_ROUND 32 /* The grid is made finer until a round has this many patches, over all heads. */
#define LEAST_GRID_TOKENS 128
#define ITEM_SECONDS 0.3e-6

/* A rectangle of the scores of each head, cut into `cuts` patches for each of `rounds` rounds. */
typedef struct zone {
    lt_scores scores;
    unsigned parts;
    int64_t cuts, rounds;
} zone;

enum { MOST_ZONES = 5 }; /* The square, and the bands on its four sides. */

typedef struct job {
    const lt_call *call;
    const lt_node *node;
    int64_t heads, thread_floats;
    zone zones[MOST_ZONES];
    int zone_count;
    const zone *zone; /* The one that is running. */
    int64_t round;
} job;

/* ---- Cutting ---- */

/* A band of rows is cut between its queries, and a band of columns between its keys. */
static void add_zone(job *j, lt_range queries, lt_range keys, unsigned parts) {
    int64_t rows = lt_range_length(queries), columns = lt_range_length(keys);
    if (rows == 0 || columns == 0 || parts == 0)
        return;
    bool square = parts & LT_QUERY_PARTS && parts & LT_KEY_PARTS;
    int64_t most =
        square ? lt_min(rows, columns) / LEAST_GRID_TOKENS : (parts & LT_KEY_PARTS ? columns : rows) / LT_STRIP;
    int64_t cuts = 1;
    while (!lt_attention_is_short(j->node->attrs) && cuts * 2 <= most && cuts * j->heads < ITEMS_IN_ROUND)
        cuts *= 2;
    j->zones[j->zone_count++] = (zone){{queries, keys}, parts, cuts, square ? cuts : 1};
}

static void find_zones(job *j, const lt_region *region, unsigned parts) {
    const lt_attention_attrs *attrs = j->node->attrs;
    lt_shape extent = lt_region_extent(region);
    lt_scores all = lt_gradient_scores(j->node, region);
    j->heads = lt_attention_batch(j->node, &extent);
    j->thread_floats = lt_patch_floats(j->node, lt_range_length(all.keys));
    if (lt_attention_is_short(attrs) || !(attrs->parts & LT_QUERY_PARTS) || !(attrs->parts & LT_KEY_PARTS)) {
        add_zone(j, all.queries, all.keys, parts);
        return;
    }
    lt_range own = lt_range_of(region, attrs->token_axis);
    lt_range queries = lt_range_common(own, all.queries), keys = lt_range_common(own, all.keys);
    add_zone(j, queries, keys, parts);
    add_zone(j, queries, (lt_range){0, lt_min(own.lo, all.keys.hi)}, parts & LT_QUERY_PARTS);
    add_zone(j, queries, (lt_range){own.hi, all.keys.hi}, parts & LT_QUERY_PARTS);
    add_zone(j, (lt_range){0, lt_min(own.lo, all.queries.hi)}, keys, parts & LT_KEY_PARTS);
    add_zone(j, (lt_range){own.hi, all.queries.hi}, keys, parts & LT_KEY_PARTS);
}

static lt_patch patch_of(const zone *z, int64_t item, int64_t round) {
    lt_patch patch = {item / z->cuts, z->scores, z->parts};
    if (z->parts & LT_QUERY_PARTS)
        patch.scores.queries = lt_range_piece(z->scores.queries, LT_STRIP, z->cuts, item % z->cuts);
    if (z->parts & LT_KEY_PARTS)
        patch.scores.keys = lt_range_piece(z->scores.keys, LT_TILE_ROWS, z->cuts, (item + round) % z->cuts);
    return patch;
}

/* ---- Costs ---- */

/* The multiply-adds for each score. */
static double terms_of(const lt_node *node, unsigned parts) {
    lt_attention_sizes sizes = lt_attention_sizes_of(node);
    int64_t by_depth = 1 + (parts >> LT_OF_QUERIES & 1) + (parts >> LT_OF_KEYS & 1);
    int64_t by_width = (parts != 1U << LT_OF_VALUES) + (parts >> LT_OF_VALUES & 1);
    return (double)(by_depth * sizes.depth + by_width * sizes.width);
}

static double one_thread_seconds(const job *j, const lt_machine *machine, const zone *z) {
    int64_t queries = lt_range_length(z->scores.queries), keys = lt_range_length(z->scores.keys);
    double terms = terms_of(j->node, z->parts);
    double score =
        terms * lt_core_speed_of(machine->hardware.isa).multiply_add + 1.5 * lt_score_seconds(j->node, machine);
    /* Queries are moved once for each block of keys, and keys once for each cut between the queries. */
    int64_t blocks = lt_max(lt_ceil_div(keys, lt_patch_block_keys(j->node)), z->parts & LT_KEY_PARTS ? z->cuts : 1);
    double moved =
        terms * ((double)queries * (double)blocks + (double)(keys * (z->parts & LT_QUERY_PARTS ? z->cuts : 1)));
    return (double)j->heads * (lt_padded_scores(machine, queries, keys) * score + lt_moving_seconds(machine, moved) +
                               (double)(z->cuts * z->rounds) * ITEM_SECONDS);
}

/* A region with this extent needs at most as many threads as the whole of its heads would. */
static int threads_for(const job *j, const lt_machine *machine) {
    lt_attention_sizes sizes = lt_attention_sizes_of(j->node);
    zone whole = {{{0, sizes.queries}, {0, sizes.keys}}, ((const lt_attention_attrs *)j->node->attrs)->parts, 1, 1};
    return lt_call_threads(machine, one_thread_seconds(j, machine, &whole));
}

static bool gradient_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                          lt_cost *cost) {
    (void)algorithm;
    job j = {.node = node};
    lt_region region = lt_region_whole(extent);
    find_zones(&j, &region, ((const lt_attention_attrs *)node->attrs)->parts);
    for (const zone *z = j.zones; z < j.zones + j.zone_count; z++) {
        double rounds = (double)z->rounds;
        cost->seconds +=
            rounds * lt_items_seconds(machine, one_thread_seconds(&j, machine, z) / rounds, j.heads * z->cuts);
        cost->multiply_adds += (double)(j.heads * lt_range_length(z->scores.queries)) *
                               (double)lt_range_length(z->scores.keys) * terms_of(node, z->parts);
    }
    cost->scratch_bytes = threads_for(&j, machine) * j.thread_floats * (int64_t)sizeof(float);
    return true;
}

/* ---- Running ---- */

/* Long attention adds to its output, and short attention does not write the zeros after a shorter part. */
static bool starts_from_zeros(const lt_call *call) {
    const lt_attention_attrs *attrs = call->node->attrs;
    lt_attention_sizes sizes = lt_attention_sizes_of(call->node);
    if (!lt_attention_is_short(attrs))
        return call->region.lo[attrs->sum_axis] == 0;
    return sizes.queries != sizes.keys && attrs->parts & LT_QUERY_PARTS && attrs->parts & LT_KEY_PARTS;
}

static void clear_part(void *context, const lt_region *part, int thread) {
    (void)thread;
    const lt_call *call = context;
    int last = part->rank - 1;
    lt_region at = *part;
    do
        memset(lt_view_at(&call->output, at.lo), 0, (size_t)(part->hi[last] - part->lo[last]) * sizeof(float));
    while (lt_region_next(part, last, at.lo));
}

static void clear_output(const lt_call *call) {
    int sum_axis = ((const lt_attention_attrs *)call->node->attrs)->sum_axis;
    lt_region output = call->region;
    if (sum_axis >= 0)
        output.hi[sum_axis] = 1;
    lt_shape extent = lt_region_extent(&output);
    int64_t parts = lt_part_count(call, lt_moving_seconds(call->machine, (double)lt_shape_elements(&extent)));
    lt_for_parts(call->threads, &output, LT_ALL_AXES, parts, clear_part, (void *)call);
}

static unsigned parts_in_region(const lt_call *call) {
    lt_range columns = lt_range_of(&call->region, call->region.rank - 1);
    unsigned parts = 0;
    for (lt_gradient_part part = 0; part < LT_PARTS; part++)
        parts |= (unsigned)(lt_range_length(lt_range_common(columns, lt_part_columns(call->node, part))) > 0) << part;
    return parts;
}

static void run_item(void *context, int64_t item, int thread) {
    const job *j = context;
    lt_patch patch = patch_of(j->zone, item, j->round);
    lt_run_patch(j->call, &patch, (float *)j->call->scratch + thread * j->thread_floats);
}

static lt_status gradient_run(const lt_call *call, lt_error *error) {
    (void)error;
    job j = {.call = call, .node = call->node};
    find_zones(&j, &call->region, parts_in_region(call));
    lt_threads *threads = threads_for(&j, call->machine) > 1 ? call->threads : NULL;
    if (starts_from_zeros(call))
        clear_output(call);
    for (j.zone = j.zones; j.zone < j.zones + j.zone_count; j.zone++)
        for (j.round = 0; j.round < j.zone->rounds; j.round++)
            lt_parallel_for(threads, j.heads * j.zone->cuts, run_item, &j);
    return LT_OK;
}

const lt_kernel lt_cpu_attention_gradient = {.cost = gradient_cost, .run = gradient_run};
