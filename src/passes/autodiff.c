/* The sweep visits the nodes from the last to the first, so a node's gradient is complete when the node is visited. A
 * constant is visited early, as soon as all its readers have been. A layer's weight gradient is therefore finished
 * before the gradient of the layer's input begins. */
#include "passes/autodiff.h"

#include "ops/compose.h"
#include "ops/copy/copy.h"
#include "ops/elementwise/map.h"
#include "ops/foreign/custom_gradient.h"

typedef struct entry {
    bool active;       /* The node depends on a wanted tensor, through floating-point tensors only. */
    bool reached;      /* The node is active, and a seed depends on it. */
    bool visited;      /* The node has passed its gradient on to its operands. */
    int readers_left;  /* The number of reached readers that have yet to pass a gradient to the node. */
    lt_node *gradient; /* The sum of the gradients that the node has received so far. */

    /* These serve custom gradients. */
    bool forward;  /* The forward pass needs the node's value. */
    bool pending;  /* The node is about to be copied. */
    lt_node *copy; /* What stands for the node in the backward pass. */
} entry;

typedef struct sweep {
    lt_graph *graph;
    entry *entries;
    lt_node **ready; /* A stack of the constants whose gradients are complete. */
    int ready_count;
    lt_node *scale; /* See lt_differentiate. */
} sweep;

/* True if the node may pass a gradient to this operand. */
static bool reaches(const lt_node *node, int input) {
    switch (lt_custom_role_of(node)) {
    case LT_INCOMING_GRADIENT:
        return false;
    case LT_OUTGOING_GRADIENT:
        return input < 2;
    case LT_WITH_BACKWARD:
        return input == 1;
    default:
        return node->op != &lt_op_detach;
    }
}

static void mark_active(sweep *s, lt_node *const *wanted, int wanted_count) {
    for (int i = 0; i < wanted_count; i++)
        s->entries[wanted[i]->id].active = true;
    for (int id = 0; id < s->graph->node_count; id++) {
        const lt_node *node = s->graph->nodes[id];
        for (int i = 0; i < node->input_count; i++)
            s->entries[id].active |= s->entries[node->inputs[i]->id].active && reaches(node, i);
        s->entries[id].active &= node->op->packs || lt_dtype_is_float(node->dtype);
    }
}

static void mark_reached(sweep *s, const lt_seed *seeds, int seed_count) {
    for (int i = 0; i < seed_count; i++)
        s->entries[seeds[i].value->id].reached = s->entries[seeds[i].value->id].active;
    for (int id = s->graph->node_count - 1; id >= 0; id--) {
        const lt_node *node = s->graph->nodes[id];
        for (int i = 0; i < node->input_count && s->entries[id].reached; i++) {
            entry *operand = &s->entries[node->inputs[i]->id];
            operand->reached |= operand->active && reaches(node, i);
            operand->readers_left += reaches(node, i);
        }
    }
}

/* ---- Custom gradients ---- */

/* The number of the node's first operands that its value is computed from. */
static int value_operands(const lt_node *node) {
    return lt_custom_role_of(node) ? 1 : node->input_count;
}

static void mark_forward(sweep *s, const lt_seed *seeds, int seed_count) {
    for (int i = 0; i < seed_count; i++)
        s->entries[seeds[i].value->id].forward = true;
    for (int id = s->graph->node_count - 1; id >= 0; id--) {
        const lt_node *node = s->graph->nodes[id];
        for (int i = 0; i < value_operands(node) && s->entries[id].forward; i++)
            s->entries[node->inputs[i]->id].forward = true;
    }
}

static lt_node *in_backward_pass(const sweep *s, lt_node *node) {
    return s->entries[node->id].copy ? s->entries[node->id].copy : node;
}

/* Returns 1 if the node has yet to be copied, and was not marked so before. */
static int mark_pending(sweep *s, const lt_node *node) {
    entry *e = &s->entries[node->id];
    bool is_new = !e->forward && !e->copy && !e->pending && !lt_node_source(node);
    e->pending |= is_new;
    return is_new;
}

/* An incoming gradient that is still a placeholder belongs to a result that no gradient has reached. */
static lt_node *copy_of(sweep *s, const lt_node *node) {
    if (lt_custom_role_of(node) == LT_INCOMING_GRADIENT)
        return lt_filled(s->graph, node->dtype, &node->shape, 0);
    if (lt_custom_role_of(node))
        return in_backward_pass(s, node->inputs[0]);
    lt_node *inputs[LT_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = in_backward_pass(s, node->inputs[i]);
    lt_node *copy = lt_graph_clone(s->graph, node, inputs);
    if (copy)
        copy->backward = true;
    return copy;
}

/* Copies the nodes that only a custom backward pass needs for `last` to the end of the graph. */
static lt_node *copy_backward_pass(sweep *s, lt_node *last) {
    int id = last->id + 1;
    for (int left = mark_pending(s, last); left > 0;) {
        const lt_node *node = s->graph->nodes[--id];
        int count = lt_custom_role_of(node) == LT_INCOMING_GRADIENT ? 0 : value_operands(node);
        for (int i = 0; i < count && s->entries[id].pending; i++)
            left += mark_pending(s, node->inputs[i]);
        left -= s->entries[id].pending;
    }
    for (; id <= last->id; id++) {
        if (s->entries[id].pending)
            s->entries[id].copy = copy_of(s, s->graph->nodes[id]);
        s->entries[id].pending = false;
    }
    return in_backward_pass(s, last);
}

static lt_node *rescaled(const sweep *s, lt_function function, lt_node *gradient) {
    if (!s->scale || !gradient)
        return gradient;
    lt_dtype wide = gradient->dtype == LT_F64 ? LT_F64 : LT_F32;
    lt_node *result =
        lt_binary(s->graph, function, lt_cast(s->graph, gradient, wide), lt_cast(s->graph, s->scale, wide));
    return lt_cast(s->graph, result, gradient->dtype);
}

/* The chain of outgoing gradients is passed a scalar, which only says that some gradient has arrived. */
static lt_node *custom_term(sweep *s, lt_node *node, lt_node *gradient, int input) {
    if (lt_custom_role_of(node) == LT_OUTGOING_GRADIENT)
        return input == 0 ? gradient : rescaled(s, LT_FN_MUL, copy_backward_pass(s, node->inputs[2]));
    s->entries[node->inputs[2]->id].copy = rescaled(s, LT_FN_DIV, gradient);
    return lt_scalar(s->graph, LT_F32, 0);
}

/* ---- The sweep ---- */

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
        if (!e->reached || !reaches(node, i) || operand->constant != to_constants)
            continue;
        graph->layer = node->layer;
        graph->precision = node->precision;
        if (gradient && lt_custom_role_of(node))
            accumulate(s, operand, custom_term(s, node, gradient, i));
        else if (gradient && !node->op->grad)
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

lt_status lt_differentiate(lt_graph *graph, const lt_seed *seeds, int seed_count, lt_node *scale,
                           lt_node *const *wanted, int wanted_count, lt_node **gradients, lt_error *error) {
    LT_TRY(lt_graph_status(graph, error));
    lt_zone zone = {.heap = graph->zone.heap};
    sweep s = {graph, LT_NEW(&zone, entry, graph->node_count), LT_NEW(&zone, lt_node *, graph->node_count), 0, scale};
    if (s.entries && s.ready) {
        mark_active(&s, wanted, wanted_count);
        mark_reached(&s, seeds, seed_count);
        mark_forward(&s, seeds, seed_count);
        run_sweep(&s, seeds, seed_count);
        for (int i = 0; i < wanted_count; i++)
            gradients[i] = s.entries[wanted[i]->id].gradient;
    } else {
        lt_out_of_memory(&graph->error);
    }
    lt_zone_release(&zone);
    return lt_graph_status(graph, error);
}
