/* The CPU's kernel for attention. A work item is a group of a few strips of queries. It goes through the keys block by
 * block with a running softmax, and all its strips share each block's copy of the keys and the values. */
#include <math.h>
#include <string.h>

#include "backends/cpu/attention/attention.h"
#include "backends/cpu/attention/head.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/product/cost.h"

#define BLOCK_KEYS 96
#define MOST_STRIPS 4
#define GROUP_FLOATS (128 * LT_KIB) /* A group's queries and sums should stay in the second cache. */
#define ITEM_SECONDS 0.2e-6

/* The members of one element's carry. */
enum { CARRIED_SUM, CARRIED_LARGEST, CARRIED_POWERS, CARRIED_UNMASKED, CARRIED_FLOATS };
_Static_assert(CARRIED_FLOATS * sizeof(float) == LT_ATTENTION_CARRY_BYTES, "the carry has room for its members");

/* How a region is cut up. */
typedef struct blocking {
    int64_t heads, queries, keys, width;
    int64_t strips, block_keys; /* The most that a group and a block have. */
} blocking;

typedef struct workspace {
    float *queries, *sums; /* Each has a strip for each of the group's strips. */
    float *keys, *values, *scores, *operand;
} workspace;

typedef struct job {
    const lt_call *call;
    blocking blocking;
    lt_scores scores;
    lt_range columns; /* The region's columns, without those of the statistics. */
    int64_t groups, thread_floats;
} job;

typedef struct group {
    const job *job;
    lt_head head;
    workspace space;
    lt_range queries;
    lt_softmax_lines softmax[MOST_STRIPS];
    float unmasked[MOST_STRIPS][LT_STRIP]; /* See lt_count_unmasked. */
    bool has_sums[MOST_STRIPS];
} group;

static blocking blocking_of(const lt_node *node, const lt_shape *extent) {
    const lt_attention_attrs *attrs = node->attrs;
    lt_attention_sizes sizes = lt_attention_sizes_of(node);
    blocking b = {.heads = lt_attention_batch(node, extent),
                  .queries = extent->dims[attrs->token_axis],
                  .keys = lt_attention_is_short(attrs) ? sizes.keys : extent->dims[attrs->sum_axis],
                  .width = lt_min(extent->dims[extent->rank - 1], sizes.width)};
    int64_t fitting = lt_clamp(GROUP_FLOATS / ((sizes.depth + sizes.width) * LT_STRIP), 1, MOST_STRIPS);
    b.strips = lt_min(fitting, lt_ceil_div(b.queries, LT_STRIP));
    b.block_keys = lt_min(b.keys, BLOCK_KEYS);
    return b;
}

static workspace carve_workspace(const lt_node *node, const blocking *b, lt_carver *carver) {
    int64_t depth = lt_attention_sizes_of(node).depth;
    workspace w;
    w.queries = lt_carve(carver, b->strips * depth * LT_STRIP);
    w.sums = lt_carve(carver, b->strips * b->width * LT_STRIP);
    w.keys = lt_carve(carver, b->block_keys * lt_feature_stride(depth));
    w.values = lt_carve(carver, b->block_keys * lt_feature_stride(b->width));
    w.scores = lt_carve(carver, b->block_keys * LT_STRIP);
    w.operand = lt_carve(carver, lt_operand_floats(node->attrs, b->block_keys));
    return w;
}

static int64_t thread_floats(const lt_node *node, const blocking *b) {
    lt_carver counter = {0};
    carve_workspace(node, b, &counter);
    return counter.floats;
}

/* ---- Costs ---- */

static double one_thread_seconds(const lt_node *node, const lt_machine *machine, const blocking *b) {
    double features = (double)(lt_attention_sizes_of(node).depth + b->width);
    double groups = (double)lt_ceil_div(b->queries, MOST_STRIPS * LT_STRIP);
    double score = features * lt_core_speed_of(machine->hardware.isa).multiply_add + lt_score_seconds(node, machine);
    double moved = features * ((double)b->queries + groups * (double)b->keys);
    return (double)b->heads * (lt_padded_scores(machine, b->queries, b->keys) * score +
                               lt_moving_seconds(machine, moved) + groups * ITEM_SECONDS);
}

/* Groups are made smaller than they could be if that gives every thread an equal share. */
static int64_t groups_for(const blocking *b, int64_t threads) {
    int64_t strips = lt_ceil_div(b->queries, LT_STRIP), groups = lt_ceil_div(strips, b->strips);
    return b->heads < 4 * threads ? lt_min(lt_round_up(groups, threads), strips) : groups;
}

static bool attention_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                           lt_cost *cost) {
    (void)algorithm;
    blocking b = blocking_of(node, extent);
    double seconds = one_thread_seconds(node, machine, &b);
    int threads = lt_call_threads(machine, seconds);
    cost->seconds = lt_items_seconds(machine, seconds, b.heads * groups_for(&b, threads));
    if (b.keys < lt_attention_sizes_of(node).keys) /* The carry is read and written one float at a time. */
        cost->seconds += lt_waiting_seconds((double)(b.heads * b.queries) * (double)b.width * CARRIED_FLOATS) / threads;
    cost->multiply_adds =
        (double)(b.heads * b.queries) * (double)b.keys * (double)(lt_attention_sizes_of(node).depth + b.width);
    cost->scratch_bytes = threads * thread_floats(node, &b) * (int64_t)sizeof(float);
    return true;
}

/* ---- One strip of a group ---- */

static lt_range queries_of(const group *g, int64_t strip) {
    return lt_span_from(g->queries, g->queries.lo + strip * LT_STRIP, LT_STRIP);
}

static float *sums_of(const group *g, int64_t strip) {
    return g->space.sums + strip * g->job->blocking.width * LT_STRIP;
}

static float *scaled_queries_of(const group *g, int64_t strip) {
    return g->space.queries + strip * g->head.sizes.depth * LT_STRIP;
}

/* Returns the carry of the region's first column for one query. */
static float *carry_of(const group *g, int64_t query) {
    const lt_call *call = g->job->call;
    int64_t index[LT_MAX_RANK];
    memcpy(index, g->head.index, sizeof index);
    index[g->head.attrs->token_axis] = query;
    index[call->region.rank - 1] = call->region.lo[call->region.rank - 1];
    lt_view carry = lt_view_dense(call->carry, &call->carried, LT_ATTENTION_CARRY_BYTES);
    return lt_view_at(&carry, index);
}

static void load_carry(group *g, int64_t strip) {
    lt_range queries = queries_of(g, strip);
    int64_t width = lt_range_length(g->job->columns);
    float *sums = memset(sums_of(g, strip), 0, (size_t)(width * LT_STRIP) * sizeof(float));
    for (int64_t lane = 0; lane < lt_range_length(queries); lane++) {
        const float *carry = carry_of(g, queries.lo + lane);
        g->softmax[strip].largest[lane] = carry[CARRIED_LARGEST];
        g->softmax[strip].sum[lane] = carry[CARRIED_POWERS];
        g->unmasked[strip][lane] = carry[CARRIED_UNMASKED];
        for (int64_t column = 0; column < width; column++)
            sums[column * LT_STRIP + lane] = carry[column * CARRIED_FLOATS + CARRIED_SUM];
    }
}

/* Every element gets the statistics, since the next call's region may start at any column. */
static void store_carry(const group *g, int64_t strip) {
    const lt_region *region = &g->job->call->region;
    lt_range queries = queries_of(g, strip);
    int64_t width = lt_range_length(g->job->columns), columns = lt_range_length(lt_range_of(region, region->rank - 1));
    const float *sums = sums_of(g, strip);
    for (int64_t lane = 0; lane < lt_range_length(queries); lane++) {
        float *carry = carry_of(g, queries.lo + lane);
        for (int64_t column = 0; column < columns; column++, carry += CARRIED_FLOATS) {
            carry[CARRIED_SUM] = column < width ? sums[column * LT_STRIP + lane] : 0;
            carry[CARRIED_LARGEST] = g->softmax[strip].largest[lane];
            carry[CARRIED_POWERS] = g->softmax[strip].sum[lane];
            carry[CARRIED_UNMASKED] = g->unmasked[strip][lane];
        }
    }
}

static void start_strip(group *g, int64_t strip) {
    lt_head *head = &g->head;
    lt_token_rows rows = lt_input_rows(head, LT_QUERIES, queries_of(g, strip), (lt_range){0, head->sizes.depth});
    head->kernels->load_strip(&rows, head->attrs->scale, scaled_queries_of(g, strip));
    lt_softmax_start(&g->softmax[strip]);
    memset(g->unmasked[strip], 0, sizeof *g->unmasked);
    g->has_sums[strip] = g->job->scores.keys.lo > 0;
    if (g->has_sums[strip])
        load_carry(g, strip);
}

static void take_block(group *g, int64_t strip, lt_scores block) {
    lt_head *head = &g->head;
    int64_t width = lt_range_length(g->job->columns);
    float decay[LT_STRIP];
    lt_strip weights =
        lt_compute_scores(head, block, scaled_queries_of(g, strip), g->space.keys, g->space.scores, NULL);
    head->kernels->take_scores(&weights, &g->softmax[strip], decay);
    lt_edit_weights(head, &weights);
    head->kernels->multiply(&(lt_block_product){width, weights.rows, weights.lanes, g->space.values, 1,
                                                lt_feature_stride(width), weights.data, LT_STRIP, sums_of(g, strip),
                                                LT_STRIP, g->has_sums[strip], decay, &head->upcoming});
    g->has_sums[strip] = true;
    if (lt_masks_weights(head->attrs))
        lt_count_unmasked(head, weights, g->unmasked[strip]);
}

static void store_statistics(group *g, int64_t strip) {
    const lt_region *region = &g->job->call->region;
    int64_t first = g->head.sizes.width;
    lt_range columns = lt_range_common(lt_range_of(region, region->rank - 1), (lt_range){first, first + LT_STATISTICS});
    lt_token_rows rows = lt_output_rows(&g->head, queries_of(g, strip), columns);
    float lines[LT_STATISTICS][LT_STRIP];
    memcpy(lines[LT_LARGEST_SCORE], g->softmax[strip].largest, sizeof *lines);
    memcpy(lines[LT_SUM_OF_POWERS], g->softmax[strip].sum, sizeof *lines);
    if (rows.count > 0)
        g->head.kernels->store_strip(&lines[0][0] + (columns.lo - first) * LT_STRIP, NULL, 1, false, &rows);
}

/* Undoes the NaN of the rows whose weights all end up as 0. If a row was wholly masked, its sums already are 0 times
 * the values, and only its factor is at fault. */
static void silence_rows(const group *g, int64_t strip, const lt_strip *sums, float *factors) {
    const float *powers = g->softmax[strip].sum;
    bool masks = lt_masks_weights(g->head.attrs), any_spoiled = false;
    float voids[LT_STRIP] = {0}, spoiled[LT_STRIP];
    lt_find_void_rows(g->head.attrs, &g->softmax[strip], voids);
    for (int lane = 0; lane < LT_STRIP; lane++) {
        bool silent = voids[lane] != 0 || (masks && g->unmasked[strip][lane] == 0);
        factors[lane] = silent ? 0 : factors[lane];
        spoiled[lane] = silent && isnan(powers[lane]);
        any_spoiled |= spoiled[lane] != 0;
    }
    if (any_spoiled)
        lt_clear_lanes(&g->head, sums, spoiled);
}

static void store_results(group *g, int64_t strip) {
    lt_head *head = &g->head;
    lt_range queries = queries_of(g, strip);
    lt_strip sums = {sums_of(g, strip), lt_range_length(g->job->columns), lt_range_length(queries)};
    float factors[LT_STRIP];
    for (int lane = 0; lane < LT_STRIP; lane++)
        factors[lane] = 1 / g->softmax[strip].sum[lane];
    if (head->attrs->void_rows != LT_VOID_NONE || lt_masks_weights(head->attrs))
        silence_rows(g, strip, &sums, factors);
    lt_token_rows rows = lt_output_rows(head, queries, g->job->columns);
    head->kernels->store_strip(sums.data, factors, head->attrs->weight_scale, false, &rows);
    store_statistics(g, strip);
}

/* ---- Groups ---- */

/* A hidden block is left out only if its values are finite, since a weight of 0 does not hide NaN or infinity. */
static void take_keys(group *g, int64_t strips, lt_range keys, lt_range next) {
    lt_head *head = &g->head;
    lt_token_rows rows = lt_input_rows(head, LT_VALUES, keys, g->job->columns);
    bool finite = head->kernels->load_rows(&rows, 1, g->space.values, lt_feature_stride(rows.columns)), loaded = false;
    for (int64_t strip = 0; strip < strips; strip++) {
        lt_scores block = {queries_of(g, strip), keys};
        if (finite && g->has_sums[strip] && lt_block_is_hidden(head->attrs, block))
            continue;
        if (!loaded) {
            rows = lt_input_rows(head, LT_KEYS, keys, (lt_range){0, head->sizes.depth});
            head->kernels->load_rows(&rows, 1, g->space.keys, lt_feature_stride(rows.columns));
            lt_announce(head, lt_input_rows(head, LT_VALUES, next, g->job->columns));
            lt_announce(head, lt_input_rows(head, LT_KEYS, next, (lt_range){0, head->sizes.depth}));
            loaded = true;
        }
        take_block(g, strip, block);
    }
}

static void run_group(void *context, int64_t item, int thread) {
    const job *j = context;
    const lt_call *call = j->call;
    group g;
    g.job = j;
    g.queries = lt_range_piece(j->scores.queries, LT_STRIP, j->groups, item % j->groups);
    g.space =
        carve_workspace(call->node, &j->blocking, &(lt_carver){(float *)call->scratch + thread * j->thread_floats, 0});
    lt_head_start(&g.head, call, item / j->groups, g.space.operand);
    int64_t strips = lt_ceil_div(lt_range_length(g.queries), LT_STRIP);
    int64_t blocks = lt_ceil_div(j->blocking.keys, BLOCK_KEYS);
    for (int64_t strip = 0; strip < strips; strip++)
        start_strip(&g, strip);
    for (int64_t block = 0; block < blocks; block++)
        take_keys(&g, strips, lt_range_piece(j->scores.keys, LT_TILE_ROWS, blocks, block),
                  lt_range_piece(j->scores.keys, LT_TILE_ROWS, blocks, block + 1));
    for (int64_t strip = 0; strip < strips; strip++) {
        if (j->scores.keys.hi == g.head.sizes.keys)
            store_results(&g, strip);
        else
            store_carry(&g, strip);
    }
}

static lt_status attention_run(const lt_call *call, lt_error *error) {
    (void)error;
    const lt_node *node = call->node;
    lt_shape extent = lt_region_extent(&call->region);
    job j = {call, blocking_of(node, &extent), .scores = lt_attention_scores(node, &call->region)};
    j.columns =
        lt_range_common(lt_range_of(&call->region, extent.rank - 1), (lt_range){0, lt_attention_sizes_of(node).width});
    int threads = lt_call_threads(call->machine, one_thread_seconds(node, call->machine, &j.blocking));
    j.groups = groups_for(&j.blocking, threads);
    j.thread_floats = thread_floats(node, &j.blocking);
    lt_parallel_for(threads > 1 ? call->threads : NULL, j.blocking.heads * j.groups, run_group, &j);
    return LT_OK;
}

const lt_kernel lt_cpu_attention = {.cost = attention_cost, .run = attention_run};
