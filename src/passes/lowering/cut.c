/* A phase has to compute the readbacks and the outputs that are known. For each tensor that is live, which means that
 * later layers will read it, there is a choice: to compute it now and carry it over, or to carry over what it is made
 * from and compute it later. The cut takes whichever carries fewer bytes. The least total would be a minimum cut;
 * instead, the bytes of a tensor with several readers are shared out among them, which takes a single pass. */
#include "passes/lowering/cut.h"

#include "ops/copy/copy.h"

typedef struct mark {
    bool now;      /* True if this phase computes the tensor. */
    bool kept;     /* the tensor is carried past this phase */
    bool wanted;   /* a later phase reads it, to compute a live tensor */
    int readers;   /* the number of its readers that could be left to a later phase */
    double carry;  /* the bytes to carry over if the tensor is left to a later phase */
    lt_node *copy; /* the node that stands for it in the phase's graph */
} mark;

typedef struct cutter {
    lt_lowering *lowering;
    lt_node **nodes; /* The nodes of the lowering's graph. */
    int count;
    lt_node_facts *facts; /* NULL in a model's only phase */
    mark *marks;          /* One for each node. */
    bool *live;           /* For each node, whether layers that are not lowered yet will read it. */
    lt_output *roots;     /* what the phase puts out */
    int root_count;
    lt_zone *lists; /* for the phase's results and retired slots */
} cutter;

static bool is_carried(const cutter *c, int id) {
    return c->facts && c->facts[id].slot != 0;
}

static void require_inputs(const cutter *c, int id) {
    for (int i = 0; c->marks[id].now && !is_carried(c, id) && i < c->nodes[id]->input_count; i++)
        c->marks[c->nodes[id]->inputs[i]->id].now = true;
}

/* Constants and the model's inputs are there in every phase. */
static bool is_free(const lt_node *node) {
    return node->constant || lt_node_source(node);
}

/* Whether a tensor has to be carried if a later phase reads it. A mere copy may be made again in that phase: a
 * broadcast is then never stored, and a transpose can cancel against its reader's. */
static bool is_settled(const cutter *c, int id) {
    const lt_op *op = c->nodes[id]->op;
    bool repeatable = op == &lt_op_transpose || op == &lt_op_reshape || op == &lt_op_slice || op->packs;
    return is_carried(c, id) || (c->marks[id].now && !repeatable);
}

static bool is_undecided(const cutter *c, int id) {
    return (c->live[id] || c->marks[id].readers > 0) && !is_free(c->nodes[id]) && !is_settled(c, id);
}

static bool better_kept(const cutter *c, int id) {
    const lt_node *node = c->nodes[id];
    return is_settled(c, id) || (!node->op->packs && (double)lt_node_bytes(node) < c->marks[id].carry);
}

/* The bytes that each reader of a tensor is charged for it. A tensor that is live anyway costs its readers nothing. */
static double share_of(const cutter *c, int id) {
    if (c->live[id] || is_free(c->nodes[id]))
        return 0;
    return (better_kept(c, id) ? (double)lt_node_bytes(c->nodes[id]) : c->marks[id].carry) / c->marks[id].readers;
}

static void weigh(const cutter *c) {
    for (int id = c->count - 1; id >= 0; id--)
        for (int i = 0; is_undecided(c, id) && i < c->nodes[id]->input_count; i++)
            c->marks[c->nodes[id]->inputs[i]->id].readers++;
    for (int id = 0; id < c->count; id++)
        for (int i = 0; is_undecided(c, id) && i < c->nodes[id]->input_count; i++)
            c->marks[id].carry += share_of(c, c->nodes[id]->inputs[i]->id);
}

static void choose_kept(const cutter *c) {
    c->lowering->model->ops->mark_live(c->lowering, c->live);
    weigh(c);
    for (int id = c->count - 1; id >= 0; id--) {
        mark *m = &c->marks[id];
        if ((m->wanted || c->live[id]) && !is_free(c->nodes[id])) {
            m->kept = better_kept(c, id);
            m->now |= m->kept && !is_carried(c, id);
            for (int i = 0; !m->kept && i < c->nodes[id]->input_count; i++)
                c->marks[c->nodes[id]->inputs[i]->id].wanted = true;
        }
        require_inputs(c, id);
    }
}

static void copy_nodes(const cutter *c, lt_graph *graph) {
    for (int id = 0; id < c->count; id++) {
        const lt_node *node = c->nodes[id];
        if (!c->marks[id].now)
            continue;
        if (is_carried(c, id)) {
            graph->layer = node->layer;
            c->marks[id].copy = lt_graph_input(graph, node->dtype, &node->shape, (lt_port){.slot = c->facts[id].slot});
            continue;
        }
        lt_node *inputs[LT_MAX_INPUTS];
        for (int i = 0; i < node->input_count; i++)
            inputs[i] = c->marks[node->inputs[i]->id].copy;
        c->marks[id].copy = lt_graph_clone(graph, node, inputs);
    }
}

/* A model with one phase needs no second graph: the lowering's own serves, less the nodes that only gave sizes. */
static void prune_nodes(const cutter *c, lt_graph *whole) {
    whole->node_count = 0;
    for (int id = 0; id < c->count; id++) {
        if (!c->marks[id].now)
            continue;
        lt_node *node = c->marks[id].copy = c->nodes[id];
        node->id = whole->node_count;
        whole->nodes[whole->node_count++] = node;
    }
}

static void add_result(lt_phase *phase, lt_phase_result *results, lt_node *node, int slot, bool readback) {
    lt_graph_output(phase->graph, node, (lt_port){.slot = slot});
    if (node)
        results[phase->result_count++] = (lt_phase_result){slot, node->dtype, node->shape, readback};
}

static void list_results(const cutter *c, lt_phase *phase) {
    lt_lowering *lowering = c->lowering;
    int changes = 0;
    for (int id = 0; id < c->count; id++)
        changes += c->marks[id].kept != is_carried(c, id);
    lt_phase_result *results = lt_lowering_array(lowering, c->lists, c->root_count + changes, sizeof *results);
    int *retired = lt_lowering_array(lowering, c->lists, changes, sizeof *retired);
    if (!results || !retired)
        return;
    phase->results = results;
    phase->retired = retired;

    int first_readback = c->root_count - lowering->readback_count;
    for (int i = 0; i < c->root_count; i++)
        add_result(phase, results, c->roots[i].node, c->roots[i].port.slot, i >= first_readback);
    for (int id = 0; c->facts && id < c->count; id++) {
        if (c->marks[id].kept && !is_carried(c, id)) {
            c->facts[id].slot = lowering->slot_count++;
            add_result(phase, results, c->marks[id].copy, c->facts[id].slot, false);
        } else if (!c->marks[id].kept && is_carried(c, id)) {
            retired[phase->retired_count++] = c->facts[id].slot;
            c->facts[id].slot = 0;
        }
    }
}

static void cut(cutter *c, lt_phase *phase) {
    lt_lowering *lowering = c->lowering;
    for (int i = 0; i < c->root_count; i++)
        c->marks[c->roots[i].node->id].now = true;
    for (int id = c->count - 1; id >= 0; id--)
        require_inputs(c, id);
    if (!phase->last)
        choose_kept(c);

    if (phase->graph == &lowering->graph) {
        prune_nodes(c, phase->graph);
    } else {
        copy_nodes(c, phase->graph);
        for (int i = 0; i < c->root_count; i++)
            c->roots[i].node = c->marks[c->roots[i].node->id].copy;
    }
    list_results(c, phase);
    if (lt_lowering_ok(lowering))
        lt_graph_status(phase->graph, &lowering->graph.error);
}

void lt_cut_phase(lt_lowering *lowering, lt_output *roots, int root_count, lt_zone *lists, lt_phase *phase) {
    lt_graph *whole = &lowering->graph;
    cutter c = {.lowering = lowering,
                .nodes = whole->nodes,
                .count = whole->node_count,
                .roots = roots,
                .root_count = root_count,
                .lists = lists};
    c.marks = lt_lowering_array(lowering, &lowering->scratch, c.count, sizeof *c.marks);
    c.live = lt_lowering_array(lowering, &lowering->scratch, c.count, sizeof *c.live);
    if (phase->graph != whole && lt_lowering_ok(lowering) && lt_edit_facts(lowering, c.nodes[c.count - 1]))
        c.facts = lowering->facts;
    if (lt_lowering_ok(lowering))
        cut(&c, phase);
}
