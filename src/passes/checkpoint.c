/* Trades arithmetic for the activations that a backward pass reads.
 *
 * One mechanism runs twice: a forward node that is not saved is cloned, with all that it needs and is not saved either,
 * directly before the first backward node that reads it. The first time, only the ends of segments are saved; the
 * second time, all but the cheap nodes. */
#include "passes/rewrite.h"

typedef struct entry {
    int last_forward_reader;
    bool read_backward;
    bool again;    /* it is computed again for the backward pass */
    lt_node *copy; /* for that pass, once made */
} entry;

typedef struct checkpointer {
    lt_rewrite rewrite;
    int segments;
    int64_t small_bytes;
    entry *entries;
    const lt_node **stack;
} checkpointer;

typedef void (*chooser)(checkpointer *c);

static bool is_activation(const lt_node *node) {
    return !node->backward && !node->constant && !node->op->packs && !lt_node_source(node);
}

static bool is_large(const checkpointer *c, const lt_node *node) {
    return lt_node_bytes(node) > c->small_bytes;
}

static bool sums(const lt_node *node) {
    return !lt_shape_equal(&node->domain, &node->shape);
}

static void find_readers(checkpointer *c) {
    const lt_graph *graph = c->rewrite.from;
    for (int id = 0; id < graph->node_count; id++) {
        const lt_node *node = graph->nodes[id];
        c->entries[id].last_forward_reader = id;
        for (int i = 0; i < node->input_count; i++) {
            entry *operand = &c->entries[node->inputs[i]->id];
            operand->read_backward |= node->backward;
            operand->last_forward_reader = node->backward ? operand->last_forward_reader : id;
        }
    }
}

/* A node is cheap if it has no weights, and spreads or maps one large operand that the backward pass has anyway. */
static void choose_cheap(checkpointer *c) {
    const lt_graph *graph = c->rewrite.from;
    for (int id = 0; id < graph->node_count; id++) {
        const lt_node *node = graph->nodes[id];
        bool cheap = is_activation(node) && is_large(c, node) && !sums(node);
        int large_operands = 0;
        for (int i = 0; cheap && i < node->input_count; i++) {
            const lt_node *operand = node->inputs[i];
            const entry *e = &c->entries[operand->id];
            cheap = !operand->op->packs;
            if (!is_activation(operand) || !is_large(c, operand))
                continue;
            large_operands++;
            cheap = (e->read_backward || e->again) && lt_node_bytes(operand) <= lt_node_bytes(node);
        }
        c->entries[id].again = cheap && large_operands <= 1;
    }
}

/* What the node would add to the saved activations, were there no segments. */
static int64_t saved_bytes(const checkpointer *c, const lt_node *node) {
    const entry *e = &c->entries[node->id];
    return is_activation(node) && e->read_backward && !e->again ? lt_node_bytes(node) : 0;
}

/* Where the segment from `first` should end: at the place that needs the fewest bytes kept for each that it drops. */
static int segment_end(const checkpointer *c, const int64_t *crossing, int first, int64_t size) {
    const lt_graph *graph = c->rewrite.from;
    int64_t saved = 0;
    int best = -1;
    double least = 0;
    for (int id = first; id < graph->node_count && (saved < size || best < 0); id++) {
        if (!is_activation(graph->nodes[id]))
            continue;
        saved += saved_bytes(c, graph->nodes[id]);
        double ratio = (double)(crossing[id] + c->small_bytes) / (double)saved;
        if (saved > 0 && (best < 0 || ratio <= least)) {
            least = ratio;
            best = id;
        }
    }
    return best + 1;
}

static bool may_be_dropped(const checkpointer *c, const lt_node *node) {
    return is_activation(node) && is_large(c, node) && !sums(node);
}

static void choose_all(checkpointer *c) {
    for (int id = 0; id < c->rewrite.from->node_count; id++)
        c->entries[id].again = may_be_dropped(c, c->rewrite.from->nodes[id]);
}

static void choose_segments(checkpointer *c) {
    const lt_graph *graph = c->rewrite.from;
    int64_t *crossing = LT_PER_NODE(&c->rewrite, int64_t); /* read later in the forward pass, after each node */
    if (!crossing)
        return;
    choose_cheap(c);
    int64_t left = 0;
    for (int id = 0; id < graph->node_count; id++) {
        int64_t bytes = is_activation(graph->nodes[id]) ? lt_node_bytes(graph->nodes[id]) : 0;
        crossing[c->entries[id].last_forward_reader] -= bytes;
        crossing[id] += bytes + (id > 0 ? crossing[id - 1] : 0);
        left += saved_bytes(c, graph->nodes[id]);
    }
    int id = 0;
    for (int64_t size = left / c->segments; left > size;)
        for (int end = segment_end(c, crossing, id, size); id < end; id++) {
            const lt_node *node = graph->nodes[id];
            left -= saved_bytes(c, node);
            c->entries[id].again = may_be_dropped(c, node) && c->entries[id].last_forward_reader < end;
        }
    for (; id < graph->node_count; id++)
        c->entries[id].again = false;
}

/* Packed operands and large constants serve one reader each, so a clone needs its own. */
static bool needs_copy(const checkpointer *c, const lt_node *node, const lt_node *reader) {
    bool private =
        node->op->packs || (node->constant && node->input_count > 0 && lt_node_bytes(node) > LT_SMALL_CONSTANT_BYTES);
    return c->entries[node->id].again || (private && !reader->backward);
}

/* Data comes first, so that weights stand directly before their reader. */
static const lt_node *next_to_copy(const checkpointer *c, const lt_node *node) {
    const lt_node *next = NULL;
    for (int i = 0; i < node->input_count; i++) {
        const lt_node *operand = node->inputs[i];
        bool goes_first = !next || (is_activation(operand) && !is_activation(next));
        if (!c->entries[operand->id].copy && goes_first && needs_copy(c, operand, node))
            next = operand;
    }
    return next;
}

static lt_node *clone_over_copies(checkpointer *c, const lt_node *node) {
    lt_node *inputs[LT_MAX_INPUTS];
    lt_rewrite_inputs(&c->rewrite, node, inputs);
    for (int i = 0; i < node->input_count; i++)
        if (c->entries[node->inputs[i]->id].copy)
            inputs[i] = c->entries[node->inputs[i]->id].copy;
    return lt_graph_clone(c->rewrite.to, node, inputs);
}

static void copy_operands(checkpointer *c, const lt_node *reader) {
    c->stack[0] = reader;
    for (int depth = 1; !lt_rewrite_failed(&c->rewrite);) {
        const lt_node *node = c->stack[depth - 1], *operand = next_to_copy(c, node);
        if (operand)
            c->stack[depth++] = operand;
        else if (--depth > 0)
            c->entries[node->id].copy = clone_over_copies(c, node);
        else
            return;
    }
}

/* A backward node's weights stand directly before it, so the copies that it needs go before those. */
static const lt_node *served_by(const lt_graph *graph, const lt_node *node) {
    while (node->id + 1 < graph->node_count && (node->constant || lt_node_source(node)))
        node = graph->nodes[node->id + 1];
    return node;
}

static void rebuild(checkpointer *c) {
    lt_rewrite *rewrite = &c->rewrite;
    const lt_node *served = NULL;
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));) {
        if (!served || served->id < node->id) {
            served = served_by(rewrite->from, node);
            if (served->backward)
                copy_operands(c, served);
        }
        if (node->backward)
            rewrite->image[node->id] = clone_over_copies(c, node);
        else
            lt_rewrite_clone(rewrite, node);
    }
    lt_rewrite_outputs(rewrite);
}

static lt_status run(checkpointer c, chooser choose, const lt_graph *graph, lt_graph *result, lt_error *error) {
    if (lt_rewrite_begin(&c.rewrite, graph, result)) {
        c.entries = LT_PER_NODE(&c.rewrite, entry);
        c.stack = LT_PER_NODE(&c.rewrite, const lt_node *);
    }
    if (!lt_rewrite_failed(&c.rewrite)) {
        find_readers(&c);
        choose(&c);
        rebuild(&c);
    }
    return lt_rewrite_end(&c.rewrite, error);
}

/* Drops the nodes that only the backward pass read, now that it reads their copies. */
static void choose_none(checkpointer *c) {
    (void)c;
}

lt_status lt_checkpoint(const lt_graph *graph, int segments, int64_t small_bytes, lt_graph *result, lt_error *error) {
    const chooser choosers[] = {segments == LT_ALL_AGAIN ? choose_all : choose_segments, choose_cheap, choose_none};
    int first = segments > 1 ? 0 : 1;
    lt_status status = LT_OK;
    for (int i = first; i < LT_COUNT(choosers) && status == LT_OK; i++) {
        lt_graph previous = *result;
        lt_graph_init(result, previous.zone.heap);
        status = run((checkpointer){.segments = segments, .small_bytes = small_bytes}, choosers[i],
                     i == first ? graph : &previous, result, error);
        lt_graph_release(&previous);
    }
    if (status != LT_OK)
        lt_graph_release(result);
    return status;
}
