#include "plan/search/variant.h"

#include "passes/rematerialise/activations.h"
#include "passes/rematerialise/barriers.h"

/* The leanest plans hold no larger tensor from one stage to the next. */
#define LEAN_STORE_BYTES (256 * LT_KIB)

/* Keeping a tensor of this size for the backward pass is cheaper than another node to compute it again. */
#define SAVED_ANYWAY_BYTES (64 * LT_KIB)

const lt_variant lt_plain_variant = {{0, LT_NEVER}, {.spill_above = LT_NEVER}};

static void add(lt_variants *variants, int segments, int64_t kept_bytes, int64_t spill_above) {
    variants->items[variants->count++] = (lt_variant){{segments, kept_bytes}, {.spill_above = spill_above}};
}

lt_variants lt_variants_within(const lt_graph *graph, bool may_spill, bool pauses, int64_t room) {
    lt_variants variants = {0};
    /* Checkpointing with one segment costs next to nothing. */
    int least_segments = lt_graph_has_backward_pass(graph);
    add(&variants, least_segments, LT_NEVER, LT_NEVER);
    for (int64_t size = room / 2; may_spill && size >= lt_max(room / 32, 1); size /= 4)
        add(&variants, least_segments, LT_NEVER, size);
    for (int segments = 3; least_segments > 0 && segments <= 27; segments *= 3)
        add(&variants, segments, LT_NEVER, LT_NEVER);
    /* Only if the whole forward pass is repeated after the pause can a tile of samples go forward and backward in
     * one stage. */
    if (pauses)
        add(&variants, LT_RECOMPUTE_ALL, LT_NEVER, LT_NEVER);
    for (int64_t size = room / 2; size >= lt_max(room / 32, 1); size /= 4)
        add(&variants, 0, size, LT_NEVER);
    return variants;
}

lt_variants lt_leanest_variants(const lt_graph *graph, bool may_spill, bool pauses) {
    lt_variants variants = {0};
    int least_segments = lt_graph_has_backward_pass(graph);
    if (may_spill) {
        add(&variants, least_segments, LT_NEVER, LEAN_STORE_BYTES);
        /* This one helps where readers go through a tensor in different orders. */
        add(&variants, 0, LEAN_STORE_BYTES, LEAN_STORE_BYTES);
        return variants;
    }
    for (int segments = 9; least_segments > 0 && segments <= 27; segments *= 3)
        add(&variants, segments, LT_NEVER, LT_NEVER);
    add(&variants, pauses ? LT_RECOMPUTE_ALL : least_segments, LT_NEVER, LT_NEVER);
    add(&variants, 0, LEAN_STORE_BYTES, LT_NEVER);
    add(&variants, 0, 16 * LEAN_STORE_BYTES, LT_NEVER);
    return variants;
}

lt_status lt_rewrite_for(const lt_graph *graph, const lt_rewriting *rewriting, lt_graph *rewritten,
                         const lt_graph **result, lt_error *error) {
    *result = graph;
    if (rewriting->segments > 0) {
        LT_TRY(lt_recompute_activations(graph, rewriting->segments, SAVED_ANYWAY_BYTES, rewritten, error));
    } else if (rewriting->kept_bytes != LT_NEVER) {
        /* The nodes that this adds grow with the square of the number of barriers, and the planner's own memory with
         * them. */
        int64_t nodes = graph->node_count, limit = lt_max(nodes * 3 / 2, lt_min(12 * nodes, 2000));
        LT_TRY(lt_recompute_across_barriers(graph, rewriting->kept_bytes, (int)limit, rewritten, error));
    } else {
        return LT_OK;
    }
    *result = rewritten->node_count > 0 ? rewritten : NULL;
    return LT_OK;
}
