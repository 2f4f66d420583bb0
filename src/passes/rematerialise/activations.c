/* One mechanism does the work: a forward node that is chosen for recomputation is cloned directly before the first
 * backward node that reads it, together with the chosen nodes that it depends on. The mechanism runs up to three times.
 * The first run chooses the insides of the segments, the second chooses the cheap nodes, and the third only drops dead
 * nodes. */
#include "passes/rematerialise/activations.h"

#include "passes/rewrite.h"

typedef struct entry {
    int last_forward_reader;
    bool read_backward;
    bool recomputed; /* True if the node is computed again for the backward pass. */
    lt_node *copy;   /* The node's copy for the backward pass, once that has been made. */
} entry;

typedef struct recomputation {
    lt_rewrite rewrite;
    int segments;
    int64_t small_bytes;
    entry *entries;
    const lt_node **stack;
} recomputation;

typedef void (*chooser)(recomputation *r);

static bool is_activation(const lt_node *node) {
    return !node->backward && !node->constant && !node->op->packs && !lt_node_source(node);
}

static bool is_large(const recomputation *r, const lt_node *node) {
    return lt_node_bytes(node) > r->small_bytes;
}

static bool sums(const lt_node *node) {
    return !lt_shape_equal(&node->domain, &node->shape);
}

static bool may_be_dropped(const recomputation *r, const lt_node *node) {
    return is_activation(node) && is_large(r, node) && !sums(node);
}

static void find_readers(recomputation *r) {
    const lt_graph *graph = r->rewrite.from;
    for (int id = 0; id < graph->node_count; id++) {
        const lt_node *node = graph->nodes[id];
        r->entries[id].last_forward_reader = id;
        for (int i = 0; i < node->input_count; i++) {
            entry *operand = &r->entries[node->inputs[i]->id];
            operand->read_backward |= node->backward;
            operand->last_forward_reader = node->backward ? operand->last_forward_reader : id;
        }
    }
}

/* Chooses the cheap nodes. A node is cheap if it has no packed weights and at most one large operand. That operand must
 * be no larger than the node, and available to the backward pass anyway. */
static void choose_cheap(recomputation *r) {
    const lt_graph *graph = r->rewrite.from;
    for (int id = 0; id < graph->node_count; id++) {
        const lt_node *node = graph->nodes[id];
        bool cheap = may_be_dropped(r, node);
        int large_operands = 0;
        for (int i = 0; cheap && i < node->input_count; i++) {
            const lt_node *operand = node->inputs[i];
            const entry *e = &r->entries[operand->id];
            cheap = !operand->op->packs;
            if (!is_activation(operand) || !is_large(r, operand))
                continue;
            large_operands++;
            cheap = (e->read_backward || e->recomputed) && lt_node_bytes(operand) <= lt_node_bytes(node);
        }
        r->entries[id].recomputed = cheap && large_operands <= 1;
    }
}

/* Returns the bytes that the node would add to the saved activations if there were no segments. */
static int64_t saved_bytes(const recomputation *r, const lt_node *node) {
    const entry *e = &r->entries[node->id];
    return is_activation(node) && e->read_backward && !e->recomputed ? lt_node_bytes(node) : 0;
}

/* Returns the id after the last node of the segment that starts at `first` and may drop about `size` bytes. The segment
 * ends where the bytes that cross the cut are fewest, in proportion to the bytes that it drops. */
static int segment_end(const recomputation *r, const int64_t *crossing, int first, int64_t size) {
    const lt_graph *graph = r->rewrite.from;
    int64_t saved = 0;
    int best = -1;
    double least = 0;
    for (int id = first; id < graph->node_count && (saved < size || best < 0); id++) {
        if (!is_activation(graph->nodes[id]))
            continue;
        saved += saved_bytes(r, graph->nodes[id]);
        double ratio = (double)(crossing[id] + r->small_bytes) / (double)saved;
        if (saved > 0 && (best < 0 || ratio <= least)) {
            least = ratio;
            best = id;
        }
    }
    return best + 1;
}

static void choose_all(recomputation *r) {
    for (int id = 0; id < r->rewrite.from->node_count; id++)
        r->entries[id].recomputed = may_be_dropped(r, r->rewrite.from->nodes[id]);
}

static void choose_segments(recomputation *r) {
    const lt_graph *graph = r->rewrite.from;
    /* For each node, the bytes of activations that cross a cut after it, because the forward pass reads them later. */
    int64_t *crossing = LT_PER_NODE(&r->rewrite, int64_t);
    if (!crossing)
        return;
    choose_cheap(r);
    int64_t left = 0;
    for (int id = 0; id < graph->node_count; id++) {
        int64_t bytes = is_activation(graph->nodes[id]) ? lt_node_bytes(graph->nodes[id]) : 0;
        crossing[r->entries[id].last_forward_reader] -= bytes;
        crossing[id] += bytes + (id > 0 ? crossing[id - 1] : 0);
        left += saved_bytes(r, graph->nodes[id]);
    }
    int id = 0;
    for (int64_t size = left / r->segments; left > size;)
        for (int end = segment_end(r, crossing, id, size); id < end; id++) {
            const lt_node *node = graph->nodes[id];
            left -= saved_bytes(r, node);
            r->entries[id].recomputed = may_be_dropped(r, node) && r->entries[id].last_forward_reader < end;
        }
    for (; id < graph->node_count; id++)
        r->entries[id].recomputed = false;
}

/* True if `reader` must read a copy of `node`. Packed operands and large constants serve one reader each, so the clone
 * of a forward node needs copies of those too. */
static bool needs_copy(const recomputation *r, const lt_node *node, const lt_node *reader) {
    bool private = node->op->packs || lt_is_large_computed_constant(node);
    return r->entries[node->id].recomputed || (private && !reader->backward);
}

/* Returns an operand of the node that still needs a copy, or NULL. Activations come first, so that weights stand
 * directly before their reader. */
static const lt_node *next_to_copy(const recomputation *r, const lt_node *node) {
    const lt_node *next = NULL;
    for (int i = 0; i < node->input_count; i++) {
        const lt_node *operand = node->inputs[i];
        bool goes_first = !next || (is_activation(operand) && !is_activation(next));
        if (!r->entries[operand->id].copy && goes_first && needs_copy(r, operand, node))
            next = operand;
    }
    return next;
}

static lt_node *clone_over_copies(recomputation *r, const lt_node *node) {
    lt_node *inputs[LT_MAX_INPUTS];
    lt_rewrite_inputs(&r->rewrite, node, inputs);
    for (int i = 0; i < node->input_count; i++)
        if (r->entries[node->inputs[i]->id].copy)
            inputs[i] = r->entries[node->inputs[i]->id].copy;
    return lt_graph_clone(r->rewrite.to, node, inputs);
}

static void copy_operands(recomputation *r, const lt_node *reader) {
    r->stack[0] = reader;
    for (int depth = 1; !lt_rewrite_failed(&r->rewrite);) {
        const lt_node *node = r->stack[depth - 1], *operand = next_to_copy(r, node);
        if (operand)
            r->stack[depth++] = operand;
        else if (--depth > 0)
            r->entries[node->id].copy = clone_over_copies(r, node);
        else
            return;
    }
}

/* Returns the first node from `node` on that is neither a constant nor a leaf. A backward node's weights must stand
 * directly before it, so the copies that it needs are emitted before those weights. */
static const lt_node *served_by(const lt_graph *graph, const lt_node *node) {
    while (node->id + 1 < graph->node_count && (node->constant || lt_node_source(node)))
        node = graph->nodes[node->id + 1];
    return node;
}

static void rebuild(recomputation *r) {
    lt_rewrite *rewrite = &r->rewrite;
    const lt_node *served = NULL;
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));) {
        if (!served || served->id < node->id) {
            served = served_by(rewrite->from, node);
            if (served->backward)
                copy_operands(r, served);
        }
        if (node->backward)
            rewrite->replacement[node->id] = clone_over_copies(r, node);
        else
            lt_rewrite_clone(rewrite, node);
    }
    lt_rewrite_outputs(rewrite);
}

static lt_status run(recomputation r, chooser choose, const lt_graph *graph, lt_graph *result, lt_error *error) {
    if (lt_rewrite_begin(&r.rewrite, graph, result)) {
        r.entries = LT_PER_NODE(&r.rewrite, entry);
        r.stack = LT_PER_NODE(&r.rewrite, const lt_node *);
    }
    if (!lt_rewrite_failed(&r.rewrite)) {
        find_readers(&r);
        choose(&r);
        rebuild(&r);
    }
    return lt_rewrite_end(&r.rewrite, error);
}

/* A run that chooses nothing still drops the nodes that have become dead, because the backward pass now reads their
 * copies. */
static void choose_none(recomputation *r) {
    (void)r;
}

lt_status lt_recompute_activations(const lt_graph *graph, int segments, int64_t small_bytes, lt_graph *result,
                                   lt_error *error) {
    const chooser choosers[] = {segments == LT_RECOMPUTE_ALL ? choose_all : choose_segments, choose_cheap, choose_none};
    int first = segments > 1 ? 0 : 1;
    lt_status status = LT_OK;
    for (int i = first; i < LT_COUNT(choosers) && status == LT_OK; i++) {
        lt_graph previous = *result;
        lt_graph_init(result, previous.zone.heap);
        status = run((recomputation){.segments = segments, .small_bytes = small_bytes}, choosers[i],
                     i == first ? graph : &previous, result, error);
        lt_graph_release(&previous);
    }
    if (status != LT_OK)
        lt_graph_release(result);
    return status;
}
