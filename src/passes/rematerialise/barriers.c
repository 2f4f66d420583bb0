/* A node's level is the most barriers on any path to it. The new graph is emitted in rounds, one for each level. A
 * round emits the kept tensors and the outputs of its level, with fresh copies of all the nodes that they depend on and
 * that are not kept. Within a round the nodes keep their order. */
#include "passes/rematerialise/barriers.h"

#include "ops/copy/copy.h"
#include "ops/reduce/reduce.h"
#include "passes/rematerialise/producers.h"
#include "passes/rewrite.h"

/* A reader waits for an operand if the reader's first slice needs at least 1 / AWAITED_SHARE of that operand. */
#define AWAITED_SHARE 8

typedef struct entry {
    int level;
    int wanted_in; /* 1 + the last round that needed the node. */
    bool kept;     /* True if the node is emitted only once, and later rounds read that result. */
    bool root;     /* True if the node is emitted in the round of its level, even if nothing there reads it. */
    bool streams;  /* True if the node is large, or is computed bit by bit as a large tensor streams by. */
    bool emitted;
} entry;

/* The ids from `first` up to, but not including, `end`. */
typedef struct span {
    int first, end;
} span;

typedef struct recompute {
    lt_rewrite rewrite;
    int64_t kept_bytes;
    entry *entries;
    span *roots; /* For each level, the span of ids in which its roots lie. */
    int levels;
    int least_count;   /* A result with fewer nodes than this has recomputed nothing. */
    lt_node **results; /* The replacement that each node had in the round of its own level. */
} recompute;

/* True for a small reduction in which the terms of one element are spread over a large part of the operand. */
static bool sums_far(const recompute *r, const lt_node *node) {
    if (node->op != &lt_op_reduce || node->constant || lt_node_bytes(node) > r->kept_bytes)
        return false;
    int64_t spread = lt_node_bytes(node->inputs[0]);
    for (int axis = 0; axis < node->shape.rank && spread > 0 && !lt_node_sums(node, axis); axis++)
        spread /= node->shape.dims[axis];
    return spread > r->kept_bytes;
}

static bool waits_for(const lt_node *node, int input) {
    if (node->domain.rank == 0 || lt_shape_elements(&node->domain) == 0)
        return false;
    lt_region first = lt_region_whole(&node->domain), need;
    first.hi[lt_leading_axis(&node->domain)] = 1;
    node->op->needs(node, &first, input, &need);
    lt_shape extent = lt_region_extent(&need);
    return AWAITED_SHARE * lt_shape_elements(&extent) >= lt_shape_elements(&node->inputs[input]->shape);
}

/* True if this operand makes the node wait until much of a large tensor has streamed by. */
static bool is_barrier(const recompute *r, const lt_node *node, int input) {
    const lt_node *operand = node->inputs[input];
    if (operand->op->packs)
        operand = operand->inputs[0];
    const entry *e = &r->entries[operand->id];
    if (node->op->packs || !e->kept || lt_node_source(operand))
        return false;
    if (operand->op == &lt_op_slice && lt_reads_out_of_step(operand, 0, r->kept_bytes))
        return true;
    return sums_far(r, operand) || (e->streams && waits_for(node, input));
}

static void assign_levels(recompute *r) {
    const lt_graph *graph = r->rewrite.from;
    for (int i = 0; i < graph->output_count; i++)
        r->entries[graph->outputs[i].node->id].root = true;
    int backward_level = 0; /* A run may pause before the backward pass, so that pass starts in a round of its own. */
    for (int id = 0; id < graph->node_count; id++) {
        const lt_node *node = graph->nodes[id];
        entry *e = &r->entries[id];
        if (!r->rewrite.uses[id])
            continue;
        e->level = node->backward && !node->constant ? backward_level : 0;
        e->kept = lt_is_kept(node, r->kept_bytes);
        e->streams = !e->kept && !node->constant && !node->op->packs;
        for (int i = 0; i < node->input_count; i++) {
            const entry *operand = &r->entries[node->inputs[i]->id];
            bool barrier = is_barrier(r, node, i);
            e->level = (int)lt_max(e->level, operand->level + barrier);
            e->streams |= operand->streams && !barrier;
        }
        if (e->root && !node->backward)
            backward_level = (int)lt_max(backward_level, e->level + 1);
        e->root |= e->kept && !node->constant && !lt_node_source(node);
        if (!e->root)
            continue;
        span *roots = &r->roots[e->level];
        *roots = (span){roots->end ? roots->first : id, id + 1};
        r->levels = (int)lt_max(r->levels, e->level + 1);
    }
}

/* Marks the nodes of one round, and returns the span of ids in which they lie. */
static span mark_round(recompute *r, int level) {
    span round = r->roots[level];
    for (int id = round.end - 1; id >= round.first; id--) {
        const lt_node *node = r->rewrite.from->nodes[id];
        entry *e = &r->entries[id];
        if (e->root && e->level == level)
            e->wanted_in = level + 1;
        for (int i = 0; i < node->input_count && e->wanted_in == level + 1; i++) {
            entry *operand = &r->entries[node->inputs[i]->id];
            if (operand->kept && operand->emitted)
                continue;
            operand->wanted_in = level + 1;
            round.first = (int)lt_min(round.first, node->inputs[i]->id);
        }
    }
    return round;
}

/* Returns the number of nodes in all rounds, but stops counting once it is above `limit`. With `build`, also emits the
 * nodes. */
static int run_rounds(recompute *r, int limit, bool build) {
    const lt_graph *graph = r->rewrite.from;
    for (int id = 0; id < graph->node_count; id++) {
        r->entries[id].wanted_in = 0;
        r->entries[id].emitted = false;
    }
    int64_t count = 0;
    for (int level = 0; level < r->levels && count <= limit; level++) {
        span round = mark_round(r, level);
        for (int id = round.first; id < round.end; id++) {
            entry *e = &r->entries[id];
            if (e->wanted_in != level + 1)
                continue;
            e->emitted = true;
            count++;
            lt_node *clone = build ? lt_rewrite_clone(&r->rewrite, graph->nodes[id]) : NULL;
            if (e->level == level)
                r->results[id] = clone;
        }
    }
    return (int)lt_min(count, INT32_MAX);
}

static void rewrite_levels(recompute *r, int node_limit) {
    lt_rewrite *rewrite = &r->rewrite;
    r->entries = LT_PER_NODE(rewrite, entry);
    r->roots = LT_PER_NODE(rewrite, span);
    r->results = LT_PER_NODE(rewrite, lt_node *);
    if (lt_rewrite_failed(rewrite))
        return;
    assign_levels(r);
    int count = run_rounds(r, node_limit, false);
    if (count < r->least_count || count > node_limit)
        return;
    run_rounds(r, node_limit, true);
    rewrite->replacement = r->results;
    lt_rewrite_outputs(rewrite);
}

static lt_status run_levels(recompute r, const lt_graph *graph, int node_limit, lt_graph *result, lt_error *error) {
    if (lt_rewrite_begin(&r.rewrite, graph, result))
        rewrite_levels(&r, node_limit);
    lt_status status = lt_rewrite_end(&r.rewrite, error);
    if (status != LT_OK)
        lt_graph_release(result);
    return status;
}

lt_status lt_recompute_across_barriers(const lt_graph *graph, int64_t kept_bytes, int node_limit, lt_graph *result,
                                       lt_error *error) {
    recompute r = {.kept_bytes = kept_bytes, .least_count = graph->node_count + 1};
    lt_graph duplicated;
    lt_graph_init(&duplicated, result->zone.heap);
    lt_status status = lt_duplicate_producers(graph, kept_bytes, node_limit, &duplicated, error);
    if (duplicated.node_count > 0)
        status = run_levels(r, &duplicated, node_limit, result, error);
    lt_graph_release(&duplicated);
    return status != LT_OK || result->node_count > 0 ? status : run_levels(r, graph, node_limit, result, error);
}
