/* The sweep visits the nodes from the last to the first, so a node's gradient is complete when the node is visited. A
 * constant is visited early, as soon as all its readers have been. A layer's weight gradient is therefore finished
 * before the gradient of the layer's input begins. */
#include "passes/autodiff.h"

#include "ops/copy/copy.h"
#include "ops/elementwise/map.h"

typedef struct entry {
    bool active;       /* The node depends on a wanted tensor, through floating-point tensors only. */
    bool reached;      /* The node is active, and a seed depends on it. */
    bool visited;      /* The node has passed its gradient on to its operands. */
    int readers_left;  /* The number of reached readers that have yet to pass a gradient to the node. */
    lt_node *gradient; /* The sum of the gradients that the node has received so far. */
} entry;

typedef struct sweep {
    lt_graph *graph;
    entry *entries;
    lt_node **ready; /* A stack of the constants whose gradients are complete. */
    int ready_count;
} sweep;

static void mark_active(sweep *s, lt_node *const *wanted, int wanted_count) {
    for (int i = 0; i < wanted_count; i++)
        s->entries[wanted[i]->id].active = true;
    for (int id = 0; id < s->graph->node_count; id++) {
        const lt_node *node = s->graph->nodes[id];
        for (int i = 0; i < node->input_count; i++)
            s->entries[id].active |= s->entries[node->inputs[i]->id].active;
        s->entries[id].active &= node->op != &lt_op_detach && (node->op->packs || lt_dtype_is_float(node->dtype));
    }
}

static void mark_reached(sweep *s, const lt_seed *seeds, int seed_count) {
    for (int i = 0; i < seed_count; i++)
        s->entries[seeds[i].value->id].reached = s->entries[seeds[i].value->id].active;
    for (int id = s->graph->node_count - 1; id >= 0; id--) {
        const lt_node *node = s->graph->nodes[id];
        for (int i = 0; i < node->input_count && s->entries[id].reached; i++) {
            entry *operand = &s->entries[node->inputs[i]->id];
            operand->reached = operand->active;
            operand->readers_left++;
        }
    }
}

/* Adds a term to the node's gradient. The term is cast to the node's type, because reductions and products of 16-bit
 * tensors give float32. */
static void accumulate(sweep *s, const lt_node *node, lt_node *term) {
    lt_node **sum = &s->entries[node->id].gradient;
    if (term && !node->op->packs)
        term = lt_cast(s->graph, term, node->dtype);
    if (term)
        *sum = *sum ? lt_binary(s->graph, LT_FN_ADD, *sum, term) : term;
}

static void plant(sweep *s, const lt_seed *seed) {
    if (!lt_shape_equal(&seed->value->shape, &seed->gradient->shape)) {
        lt_graph_fail(s->graph, LT_ERROR_USAGE, "a tensor of shape %s is given a gradient of shape %s",
                      lt_shape_text(&seed->value->shape).text, lt_shape_text(&seed->gradient->shape).text);
    } else if (s->entries[seed->value->id].reached) {
        accumulate(s, seed->value, seed->gradient);
    }
}

/* Passes the node's gradient on to its constant operands if `to_constants` is set, and otherwise to its other
 * operands. */
static void pass_on(sweep *s, lt_node *node, bool to_constants) {
    lt_graph *graph = s->graph;
    lt_node *gradient = s->entries[node->id].gradient;
    s->entries[node->id].visited = true;
    for (int i = 0; i < node->input_count && graph->error.status == LT_OK; i++) {
        lt_node *operand = node->inputs[i];
        entry *e = &s->entries[operand->id];
        if (!e->reached || operand->constant != to_constants)
            continue;
        graph->layer = node->layer;
        graph->precision = node->precision;
        if (gradient && !node->op->grad)
            lt_graph_fail(graph, LT_ERROR_DATA, "%s has no gradient", node->op->name);
        else if (gradient)
            accumulate(s, operand, node->op->grad(graph, node, gradient, i));
        if (--e->readers_left == 0 && to_constants)
            s->ready[s->ready_count++] = operand;
    }
}

static void visit(sweep *s, lt_node *node) {
    pass_on(s, node, true);
    while (s->ready_count > 0)
        pass_on(s, s->ready[--s->ready_count], true);
    pass_on(s, node, false);
}

static void run_sweep(sweep *s, const lt_seed *seeds, int seed_count) {
    lt_graph *graph = s->graph;
    int forward_count = graph->node_count, layer = graph->layer;
    bool backward = graph->backward;
    graph->backward = true;
    for (int i = 0; i < seed_count && graph->error.status == LT_OK; i++) {
        graph->layer = seeds[i].value->layer;
        plant(s, &seeds[i]);
    }
    for (int id = forward_count - 1; id >= 0 && graph->error.status == LT_OK; id--)
        if (s->entries[id].reached && !s->entries[id].visited)
            visit(s, graph->nodes[id]);
    graph->backward = backward;
    graph->precision = LT_F32;
    if (graph->error.status == LT_OK)
        graph->layer = layer;
}

lt_status lt_differentiate(lt_graph *graph, const lt_seed *seeds, int seed_count, lt_node *const *wanted,
                           int wanted_count, lt_node **gradients, lt_error *error) {
    LT_TRY(lt_graph_status(graph, error));
    lt_zone zone = {.heap = graph->zone.heap};
    sweep s = {graph, LT_NEW(&zone, entry, graph->node_count), LT_NEW(&zone, lt_node *, graph->node_count), 0};
    if (s.entries && s.ready) {
        mark_active(&s, wanted, wanted_count);
        mark_reached(&s, seeds, seed_count);
        run_sweep(&s, seeds, seed_count);
        for (int i = 0; i < wanted_count; i++)
            gradients[i] = s.entries[wanted[i]->id].gradient;
    } else {
        lt_out_of_memory(&graph->error);
    }
    lt_zone_release(&zone);
    return lt_graph_status(graph, error);
}
