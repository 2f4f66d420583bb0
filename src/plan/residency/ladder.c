/* The rungs are the stops of a few descents, since what a held tensor takes depends on stages that are not chosen yet.
 */
#include "plan/residency/ladder.h"

#include <math.h>

#include "passes/rematerialise/producers.h"
#include "plan/search/overwriting.h"

/* Inference is cheap enough to repeat far more often than a training step. */
#define MOST_SLOWDOWN 24
#define MOST_TRAINING_SLOWDOWN 6

/* A training step drops its cheap tensors for next to no time, so it needs no rung that stores them all. */
#define FREE_TRAINING_SLOWDOWN 1.03

/* Holding fewer bytes than this gains nothing. */
#define NEGLIGIBLE_BYTES 0.25e6

/* Readers that are out of step get producers of their own only for tensors of more bytes. */
#define DUPLICATED_BYTES (256 * LT_KIB)

/* Stages seldom end exactly where rounds do, so a plan may hold this share of what short stages would. */
#define SHORT_STAGE_SHARE 0.8

/* A stop for long stages is only worth a search if it holds at most this share of what short ones hold in its time. */
#define LONG_STAGE_SHARE 0.7

const lt_rung lt_plain_rung = {.slowdown = 1, .least_bytes = LT_LEAST_ARENA_BYTES};

typedef struct builder {
    const lt_ladder_options *options;
    lt_zone *zone;
    lt_ladder *ladder;
    int most_nodes;
    double ideal_seconds; /* That of the given graph. */

    /* The graph that the descents start from. */
    const lt_analysis *analysis;
    lt_rounds *rounds;
    bool duplicated;
} builder;

/* The time and the memory of planning grow with the nodes, and the copies grow with the square of the barriers. */
static int node_limit(const lt_graph *graph) {
    int64_t nodes = graph->node_count;
    return (int)lt_max(lt_max(nodes * 3 / 2, lt_min(3 * nodes, 12000)), lt_min(12 * nodes, 2000));
}

static lt_status start_from(builder *b, const lt_analysis *analysis, bool duplicated, lt_error *error) {
    b->analysis = analysis;
    b->duplicated = duplicated;
    if (!(b->rounds = LT_NEW(b->zone, lt_rounds, 1)))
        return lt_out_of_memory(error);
    return lt_find_rounds(analysis, (lt_round_options){b->options->pauses, duplicated}, b->zone, b->rounds, error);
}

static lt_status descend(const builder *b, lt_staging staging, bool may_spill, lt_descent *descent, lt_error *error) {
    const lt_graph *graph = b->analysis->graph;
    lt_descent_options options = {
        .staging = staging,
        .may_spill = may_spill,
        /* A device that is this short of memory does better to spill. */
        .modest = b->analysis->machine->backend->device && lt_graph_has_backward_pass(graph),
        .first_slowdown = lt_graph_has_backward_pass(graph) ? FREE_TRAINING_SLOWDOWN : 0,
        .most_slowdown = lt_graph_has_backward_pass(graph) ? MOST_TRAINING_SLOWDOWN : MOST_SLOWDOWN,
        .most_nodes = b->most_nodes,
        .least_bytes = NEGLIGIBLE_BYTES,
        .overwrites = !may_spill && lt_may_overwrite(b->analysis),
        .relaxes = staging == LT_SHORT_STAGES && !may_spill && !lt_graph_has_backward_pass(graph),
        .poll = b->options->poll,
    };
    return lt_descend(graph, b->rounds, &options, b->zone, descent, error);
}

static lt_rung *add_rung(const builder *b, const lt_descent *descent, const lt_stop *stop, bool spills, double bytes) {
    lt_rung rung = {
        .choice = {b->rounds, descent->moves, stop->move_count},
        .duplicates = b->duplicated,
        .spills = spills,
        .slowdown = stop->slowdown * b->analysis->ideal_seconds / b->ideal_seconds,
        .least_bytes = fmax(bytes, LT_LEAST_ARENA_BYTES),
    };
    int at = b->ladder->count++;
    for (; at > 0 && b->ladder->rungs[at - 1].slowdown > rung.slowdown; at--)
        b->ladder->rungs[at] = b->ladder->rungs[at - 1];
    b->ladder->rungs[at] = rung;
    return &b->ladder->rungs[at];
}

static lt_rung *add_short_rung(const builder *b, const lt_descent *descent, const lt_stop *stop, bool spills) {
    return add_rung(b, descent, stop, spills, fmin(SHORT_STAGE_SHARE * stop->held_bytes, stop->least_bytes));
}

static void add_short_rungs(const builder *b, const lt_descent *descent, int first, bool spills) {
    for (int s = first; s < descent->stop_count; s++) {
        add_short_rung(b, descent, &descent->stops[s], spills);
        if (descent->relaxed[s].move_count > 0)
            add_short_rung(b, descent, &descent->relaxed[s], spills)->relaxed = true;
    }
}

static bool beats_short_stages(const lt_stop *stop, const lt_descent *by_short) {
    for (const lt_stop *other = by_short->stops + 1; other < by_short->stops + by_short->stop_count; other++)
        if (other->slowdown <= 1.1 * stop->slowdown && LONG_STAGE_SHARE * other->bytes < stop->bytes)
            return false;
    return true;
}

/* Long stages are much the same as short ones if most rounds wait for the whole batch. */
static bool may_fuse_rounds(const lt_rounds *rounds) {
    int fusable = 0;
    for (int r = 0; r < rounds->count; r++)
        fusable += rounds->items[r].wait != LT_WAITS_FOR_BATCH;
    return 3 * fusable > rounds->count;
}

/* The first stop for long stages serves arenas of every size, and so stands in for the first stop for short ones. */
static lt_status add_resident_rungs(const builder *b, lt_error *error) {
    lt_descent by_short, by_long;
    LT_TRY(descend(b, LT_SHORT_STAGES, false, &by_short, error));
    add_short_rungs(b, &by_short, may_fuse_rounds(b->rounds), false);
    if (!may_fuse_rounds(b->rounds))
        return LT_OK;
    LT_TRY(descend(b, LT_LONG_STAGES, false, &by_long, error));
    for (const lt_stop *stop = by_long.stops; stop < by_long.stops + by_long.stop_count; stop++)
        if (stop == by_long.stops || beats_short_stages(stop, &by_short))
            add_rung(b, &by_long, stop, false, fmin(stop->held_bytes, stop->least_bytes));
    return LT_OK;
}

static lt_status add_spilling_rungs(const builder *b, lt_error *error) {
    lt_descent descent;
    LT_TRY(descend(b, LT_SHORT_STAGES, true, &descent, error));
    add_short_rungs(b, &descent, 0, true);
    return LT_OK;
}

/* Producers of their own are for the leanest plans, so one rung of each kind is enough. */
static lt_status add_duplicating_rungs(builder b, const lt_analysis *analysis, lt_error *error) {
    LT_TRY(start_from(&b, analysis, true, error));
    for (int spills = 0; spills <= b.options->may_spill; spills++) {
        lt_descent descent;
        LT_TRY(descend(&b, LT_LONG_STAGES, spills, &descent, error));
        const lt_stop *last = &descent.stops[descent.stop_count - 1];
        add_rung(&b, &descent, last, spills, last->held_bytes);
    }
    return LT_OK;
}

static lt_status duplicate(const lt_graph *given, lt_graph *result, lt_error *error) {
    return lt_duplicate_producers(given, DUPLICATED_BYTES, node_limit(given), result, error);
}

static lt_status consider_duplicating(const builder *b, const lt_analysis *given, lt_error *error) {
    lt_zone work = {.heap = b->zone->heap};
    lt_graph graph;
    lt_analysis analysis;
    lt_graph_init(&graph, work.heap);
    lt_status status = duplicate(given->graph, &graph, error);
    if (status == LT_OK && graph.node_count > 0)
        status = lt_analyse(&graph, given->machine, &work, &analysis, error);
    if (status == LT_OK && graph.node_count > 0)
        status = add_duplicating_rungs(*b, &analysis, error);
    lt_zone_release(&work);
    lt_graph_release(&graph);
    return status;
}

lt_status lt_ladder_make(const lt_analysis *analysis, const lt_ladder_options *options, lt_zone *zone,
                         lt_ladder *ladder, lt_error *error) {
    *ladder = (lt_ladder){LT_NEW(zone, lt_rung, LT_MAX_RUNGS), 0};
    if (!ladder->rungs)
        return lt_out_of_memory(error);
    builder b = {options, zone, ladder, node_limit(analysis->graph), .ideal_seconds = analysis->ideal_seconds};
    LT_TRY(start_from(&b, analysis, false, error));
    LT_TRY(add_resident_rungs(&b, error));
    if (options->may_spill)
        LT_TRY(add_spilling_rungs(&b, error));
    return consider_duplicating(&b, analysis, error);
}

lt_status lt_unroll_rung(const lt_graph *given, const lt_rung *rung, lt_unrolled *result, lt_error *error) {
    lt_graph duplicated;
    lt_graph_init(&duplicated, result->graph.zone.heap);
    lt_status status = rung->duplicates ? duplicate(given, &duplicated, error) : LT_OK;
    if (status == LT_OK)
        status = lt_unroll(rung->duplicates ? &duplicated : given, &rung->choice, result, error);
    lt_graph_release(&duplicated);
    return status;
}
