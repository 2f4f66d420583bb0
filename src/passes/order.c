/* The walk is depth first from the outputs, and takes the most demanding operand first, as in Sethi-Ullman numbering. A
 * node is placed ahead of its turn, as soon as its operands are ready, if it is a reduction or if it frees more bytes
 * than it takes.
 *
 * A graph with a backward pass keeps the order in which it was built, since that pass mirrors the forward one. */
#include "passes/order.h"

#include "ops/copy/copy.h"
#include "ops/reduce/reduce.h"

/* A constant that takes more nodes than this is shared, since repeating it for each reader could cost more than keeping
 * its result. */
#define MAX_PRIVATE_NODES 32

/* A reduction by at least this factor most likely runs along the streamed axis, and so counts as a barrier. */
#define BARRIER_RATIO 64

/* An operand this many times smaller than another is computed first. It is cheap to hold, and the larger operand can
 * then stream straight into their reader. */
#define SMALLER_RATIO 8

/* The backward pass's last operations on tensors this small wait until the end, where they interrupt no stream. */
#define TAIL_BYTES (64 * LT_KIB)

typedef struct entry {
    int64_t peak; /* The most bytes that are live while computing the node, if the graph were a tree. */
    int barriers; /* The most barriers on any path to the node. */

    /* For a constant that is repeated for each reader, the number of nodes that one repetition takes. Otherwise 0. */
    int chain;

    int served;       /* For such a constant, 1 + the number of the reader that its latest copy was made for. */
    int first_reader; /* Where the node's distinct readers start in order.readers. */
    int reader_count;
    int unread;  /* The number of readers that are not yet placed. */
    int waiting; /* The number of operands, other than constants, that are not yet placed. */
    bool placed, queued, output;
    bool claimed; /* True if an output has taken the node's replacement, so that a further output needs a copy. */
    bool shared;  /* True for a constant that is never repeated. */
    bool tail;    /* True for a small node of the backward pass that leads to nothing large. */
} entry;

typedef struct order {
    lt_rewrite *rewrite;
    entry *entries;
    const lt_node **readers;
    const lt_node **stack;
    const lt_node **queue;
    int queue_head, queue_tail;
    bool forward_done;
} order;

static entry *entry_of(const order *o, const lt_node *node) {
    return &o->entries[node->id];
}

/* Returns false if the same operand is also an earlier input of the node. */
static bool is_distinct(const lt_node *node, int input) {
    for (int i = 0; i < input; i++)
        if (node->inputs[i] == node->inputs[input])
            return false;
    return true;
}

/* Returns the bytes that holding the node's result takes. Leaves and constants can be read again, and so count as 0. */
static int64_t held_bytes(const lt_node *node) {
    if (node->constant || lt_node_source(node))
        return 0;
    return lt_node_bytes(node->op->packs ? node->inputs[0] : node);
}

static bool is_far_smaller(const lt_node *a, const lt_node *b) {
    return held_bytes(a) > 0 && SMALLER_RATIO * held_bytes(a) <= held_bytes(b);
}

static bool goes_before(const order *o, const lt_node *a, const lt_node *b) {
    const entry *first = entry_of(o, a), *second = entry_of(o, b);
    if (a->constant != b->constant)
        return b->constant;
    if (is_far_smaller(a, b) || is_far_smaller(b, a))
        return is_far_smaller(a, b);
    if (first->barriers != second->barriers)
        return first->barriers > second->barriers;
    return first->peak - held_bytes(a) > second->peak - held_bytes(b);
}

/* Fills `operands` with the node's distinct operands, in the order in which to compute them. Returns their number. */
static int sort_operands(const order *o, const lt_node *node, const lt_node **operands) {
    int count = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (!is_distinct(node, i))
            continue;
        int at = count++;
        for (; at > 0 && goes_before(o, node->inputs[i], operands[at - 1]); at--)
            operands[at] = operands[at - 1];
        operands[at] = node->inputs[i];
    }
    return count;
}

static bool is_reduction(const lt_node *node) {
    return node->op == &lt_op_reduce || node->op->kind == LT_OP_FUSED_SUMS;
}

static bool is_barrier(const lt_node *node) {
    return is_reduction(node) && !node->constant &&
           lt_shape_elements(&node->domain) >= BARRIER_RATIO * lt_shape_elements(&node->shape);
}

static void measure(order *o, const lt_node *node) {
    const lt_node *operands[LT_MAX_INPUTS];
    int count = sort_operands(o, node, operands), chain = 1;
    entry *e = entry_of(o, node);
    int64_t held = 0;
    for (int i = 0; i < count; i++) {
        entry *operand = entry_of(o, operands[i]);
        e->peak = lt_max(e->peak, held + operand->peak);
        e->barriers = (int)lt_max(e->barriers, operand->barriers);
        e->waiting += !operands[i]->constant;
        held += held_bytes(operands[i]);
        chain += operand->chain;
        operand->unread++;
    }
    e->peak = lt_min(lt_max(e->peak, held + held_bytes(node)), INT64_MAX / 2);
    e->barriers += is_barrier(node);
    if (node->op->packs || (lt_is_large_computed_constant(node) && chain <= MAX_PRIVATE_NODES && !e->shared))
        e->chain = chain;
}

static void list_readers(order *o) {
    lt_rewrite *rewrite = o->rewrite;
    int edges = 0;
    for (int id = 0; id < rewrite->from->node_count; id++) {
        o->entries[id].first_reader = edges;
        edges += o->entries[id].unread;
    }
    o->readers = lt_rewrite_array(rewrite, edges, sizeof(lt_node *));
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));) {
        for (int i = 0; i < node->input_count; i++) {
            entry *operand = entry_of(o, node->inputs[i]);
            if (is_distinct(node, i))
                o->readers[operand->first_reader + operand->reader_count++] = node;
        }
    }
}

/* True for a reduction, and for a node that only reductions read. */
static bool summarises(const order *o, const lt_node *node) {
    const entry *e = entry_of(o, node);
    if (is_reduction(node))
        return true;
    for (int i = 0; i < e->reader_count; i++)
        if (!is_reduction(o->readers[e->first_reader + i]))
            return false;
    return !e->output;
}

static bool frees_bytes(const order *o, const lt_node *node) {
    int64_t freed = 0;
    for (int i = 0; i < node->input_count; i++) {
        const entry *operand = entry_of(o, node->inputs[i]);
        if (is_distinct(node, i) && operand->unread == 1 && !operand->output)
            freed += held_bytes(node->inputs[i]);
    }
    return freed > held_bytes(node);
}

/* Queues the node's readers that can run now and should be placed ahead of their turn. */
static void hasten_readers(order *o, const lt_node *node) {
    const entry *e = entry_of(o, node);
    for (int i = 0; i < e->reader_count; i++) {
        const lt_node *reader = o->readers[e->first_reader + i];
        entry *r = entry_of(o, reader);
        if (r->placed || r->queued || r->waiting > 0 || !(summarises(o, reader) || frees_bytes(o, reader)))
            continue;
        if (r->tail || (reader->backward && !o->forward_done))
            continue;
        r->queued = true;
        o->queue[o->queue_tail++] = reader;
    }
}

static void note_progress(order *o, const lt_node *node) {
    const entry *e = entry_of(o, node);
    for (int i = 0; i < e->reader_count; i++)
        entry_of(o, o->readers[e->first_reader + i])->waiting--;
    hasten_readers(o, node);
    for (int i = 0; i < node->input_count; i++) {
        const lt_node *operand = node->inputs[i];
        if (!operand->constant && is_distinct(node, i) && --entry_of(o, operand)->unread == 1)
            hasten_readers(o, operand);
    }
}

/* Returns an operand of `node` that is repeated for each reader and has no copy for `reader` yet, or NULL. A packing
 * node is returned last, so that it stands directly before the node that reads it. */
static const lt_node *missing_copy(const order *o, const lt_node *node, int reader) {
    const lt_node *missing = NULL;
    for (int i = 0; i < node->input_count; i++) {
        const entry *operand = entry_of(o, node->inputs[i]);
        if (operand->chain > 0 && operand->served != reader + 1 && (!missing || missing->op->packs))
            missing = node->inputs[i];
    }
    return missing;
}

/* Emits `last`, after fresh copies of the repeated constants that lead to it. `reader` is a number that identifies this
 * call, and marks the copies that were made for it. */
static void emit(order *o, const lt_node *last, int reader) {
    const lt_node *path[MAX_PRIVATE_NODES + 2] = {last};
    for (int depth = 1; depth > 0;) {
        const lt_node *node = path[depth - 1], *missing = missing_copy(o, node, reader);
        if (missing) {
            path[depth++] = missing;
            continue;
        }
        lt_rewrite_clone(o->rewrite, node);
        entry_of(o, node)->served = reader + 1;
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i]->op->packs) /* A packing node never serves two readers, even within one call. */
                entry_of(o, node->inputs[i])->served = 0;
        depth--;
    }
}

static const lt_node *next_operand(const order *o, const lt_node *node) {
    const lt_node *best = NULL;
    for (int i = 0; i < node->input_count; i++)
        if (!entry_of(o, node->inputs[i])->placed && (!best || goes_before(o, node->inputs[i], best)))
            best = node->inputs[i];
    return best;
}

static void place(order *o, const lt_node *root) {
    o->stack[0] = root;
    for (int depth = 1; depth > 0;) {
        const lt_node *node = o->stack[depth - 1], *operand = next_operand(o, node);
        entry *e = entry_of(o, node);
        if (operand) {
            o->stack[depth++] = operand;
            continue;
        }
        depth--;
        if (e->placed)
            continue;
        e->placed = true;
        if (e->chain == 0)
            emit(o, node, node->id);
        if (node->constant)
            continue;
        note_progress(o, node);
        if (o->queue_head < o->queue_tail)
            o->stack[depth++] = o->queue[o->queue_head++];
    }
}

static void emit_output(order *o, int index) {
    lt_rewrite *rewrite = o->rewrite;
    const lt_output *output = &rewrite->from->outputs[index];
    entry *e = entry_of(o, output->node);
    place(o, output->node);
    if (e->chain > 0)
        emit(o, output->node, rewrite->from->node_count + index);
    lt_node *node = rewrite->replacement[output->node->id];
    if (lt_node_source(output->node) || e->claimed) {
        lt_slice_attrs whole = lt_slice_whole(&output->node->shape);
        lt_graph_attribute(rewrite->to, output->node);
        node = lt_graph_add(rewrite->to, &lt_op_slice, &whole, &node, 1);
    }
    e->claimed = e->chain == 0;
    lt_graph_output(rewrite->to, node, output->port);
}

static bool is_tail(const order *o, const lt_node *node) {
    const entry *e = entry_of(o, node);
    bool tail = node->backward && lt_node_bytes(node) <= TAIL_BYTES;
    for (int i = 0; i < node->input_count; i++)
        tail &= lt_node_bytes(node->inputs[i]) <= TAIL_BYTES;
    for (int i = 0; i < e->reader_count; i++)
        tail &= entry_of(o, o->readers[e->first_reader + i])->tail;
    return tail;
}

/* Places the forward pass and then the backward pass, in the old graph's order. Tail nodes are left until an output
 * needs them. */
static void place_as_built(order *o) {
    const lt_rewrite *rewrite = o->rewrite;
    for (int id = rewrite->from->node_count - 1; id >= 0; id--)
        o->entries[id].tail = rewrite->uses[id] && is_tail(o, rewrite->from->nodes[id]);
    for (int pass = 0; pass < 2; pass++) {
        o->forward_done = pass == 1;
        for (const lt_node *node = NULL; (node = lt_rewrite_next(o->rewrite, node));)
            if (node->backward == o->forward_done && !node->constant && !lt_node_source(node) &&
                !entry_of(o, node)->tail)
                place(o, node);
        for (int i = 0; i < rewrite->from->output_count && !lt_rewrite_failed(rewrite); i++)
            if (rewrite->from->outputs[i].node->backward == o->forward_done)
                emit_output(o, i);
    }
}

void lt_order(lt_rewrite *rewrite) {
    const lt_graph *graph = rewrite->from;
    order o = {
        .rewrite = rewrite,
        .entries = LT_PER_NODE(rewrite, entry),
        /* A node is on the stack at most twice: once as an operand, and once from the queue. */
        .stack = lt_rewrite_array(rewrite, 2 * (int64_t)graph->node_count, sizeof(lt_node *)),
        .queue = LT_PER_NODE(rewrite, const lt_node *),
    };
    if (lt_rewrite_failed(rewrite))
        return;
    for (int i = 0; i < graph->output_count; i++)
        entry_of(&o, graph->outputs[i].node)->output = true;
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));)
        if (node->op->kind == LT_OP_CONV && !lt_node_reads_packed(node))
            entry_of(&o, node->inputs[1])->shared = true;
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));)
        measure(&o, node);
    list_readers(&o);
    if (lt_graph_has_backward_pass(graph))
        place_as_built(&o);
    else
        for (int i = 0; i < graph->output_count && !lt_rewrite_failed(rewrite); i++)
            emit_output(&o, i);
}
