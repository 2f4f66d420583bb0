/* The survey probes the model with stand-in sizes, and traces the axes through the resulting graph.
 *
 * For each tensor, the first of these that has an answer holds: a channel axis that the caller has set for it by name;
 * the graph; a channel axis that the caller has set without a name; for an output, what follows from the inputs' roles;
 * the declared shape. */
#include "passes/processing/axis_survey.h"

#include "ops/elementwise/map.h"
#include "passes/lowering/probe.h"
#include "passes/lowering/readback.h"
#include "passes/processing/axis_trace.h"

/* These stand in for a dynamic size and an unknown rank. If a model cannot take them, the roles of its outputs have to
 * wait for a run's own lowering. Those of its inputs are found all the same, since they show at the first layer. */
#define PROBE_SIZE 128
#define PROBE_RANK 4

typedef struct survey {
    const lt_model *model;
    lt_port_processing *found;
    lt_lowering *probe; /* NULL if the stand-in shapes are too large */
    lt_axis_trace trace;
} survey;

static bool is_known(lt_axis_roles roles) {
    return roles.certainty == LT_AXES_KNOWN;
}

static lt_axis_roles chosen_roles(const survey *s, int slot) {
    const lt_port_processing *found = &s->found[slot];
    lt_shape shape = lt_declared_with_rank(s->model, slot, found->rank);
    return found->choice.given ? lt_roles_around(&shape, found->choice.axis) : LT_UNKNOWN_ROLES;
}

static bool agrees(const survey *s, int slot) {
    lt_axis_roles chosen = chosen_roles(s, slot);
    return is_known(chosen) && chosen.channels == s->found[slot].roles.channels;
}

/* If the graph shows the same channel axis as the caller's choice, its roles are kept, since it knows the spatial axes
 * better. */
static void take_choice(survey *s, int slot) {
    s->found[slot].chosen = true;
    if (!agrees(s, slot))
        s->found[slot].roles = chosen_roles(s, slot);
}

/* Whether a channel axis that is set without a name could be meant for this tensor. It is never meant for a mask. */
static bool may_take_choice(const survey *s, int slot) {
    const lt_port_processing *found = &s->found[slot];
    lt_axis_roles roles = is_known(found->roles) ? found->roles : lt_roles_by_shape(s->model, slot, found->rank);
    bool is_map = is_known(roles) && roles.channels == LT_NO_CHANNELS;
    return found->choice.given && !found->choice.named && !is_map &&
           (found->rank < 0 || is_known(chosen_roles(s, slot)));
}

/* A channel axis that is set without a name is for the tensors that the graph leaves open. If there is no such tensor,
 * and the graph shows that axis for no tensor either, the caller can only mean to overrule the graph. */
static void take_choices(survey *s) {
    bool overrules = true;
    for (int slot = 0; slot < lt_port_count(s->model); slot++)
        overrules &= !may_take_choice(s, slot) || (is_known(s->found[slot].roles) && !agrees(s, slot));
    for (int slot = 0; slot < lt_port_count(s->model); slot++) {
        bool is_open = !is_known(s->found[slot].roles) && !s->found[slot].provisional;
        if (s->found[slot].choice.named || (may_take_choice(s, slot) && (overrules || is_open)))
            take_choice(s, slot);
    }
}

static void read_graph(survey *s) {
    bool ranks_declared = true;
    for (int slot = 0; slot < lt_port_count(s->model); slot++) {
        lt_port_processing *found = &s->found[slot];
        const lt_node *tensor = lt_probed_tensor(s->probe, slot);
        int declared_rank = lt_declared_at(s->model, slot)->shape.rank;
        bool is_input = slot < s->model->input_count;
        ranks_declared &= !is_input || declared_rank >= 0;
        found->rank = tensor ? tensor->shape.rank : declared_rank;
        found->provisional = !is_input && !(tensor && ranks_declared);
        found->chosen = false;
        if (!lt_traced_roles(&s->trace, tensor, &found->roles))
            found->roles = LT_UNKNOWN_ROLES;
    }
}

static void read_shapes(survey *s, int first, int end) {
    for (int slot = first; slot < end; slot++) {
        lt_port_processing *found = &s->found[slot];
        const lt_node *tensor = lt_probed_tensor(s->probe, slot);
        if (!found->chosen && !lt_traced_roles(&s->trace, tensor, &found->roles))
            found->roles = lt_roles_by_shape(s->model, slot, found->rank);
    }
}

/* Whether every node is elementwise, with no constant that varies along an axis. */
static bool treats_axes_alike(const lt_lowering *lowering) {
    for (int id = 0; id < lowering->graph.node_count; id++) {
        const lt_node *node = lowering->graph.nodes[id];
        if (node->constant ? lt_shape_elements(&node->shape) > 1 : node->op != &lt_op_map && !lt_node_source(node))
            return false;
    }
    return lt_lowering_ok(lowering);
}

static bool fixes_only_batches(const lt_model *model) {
    for (int i = 0; i < model->input_count; i++)
        for (int axis = 1; axis < model->inputs[i].shape.rank; axis++)
            if (model->inputs[i].shape.dims[axis] >= 0)
                return false;
    return true;
}

static void assume_channels_first(survey *s) {
    for (int slot = 0; slot < lt_port_count(s->model); slot++) {
        lt_port_processing *found = &s->found[slot];
        if (is_known(found->roles) || found->chosen || found->rank < 3)
            continue;
        lt_shape shape = lt_declared_with_rank(s->model, slot, found->rank);
        found->roles = lt_roles_around(&shape, 1);
        found->roles.certainty = LT_AXES_ASSUMED;
    }
}

static void settle(survey *s) {
    int inputs = s->model->input_count;
    read_graph(s);
    take_choices(s);
    read_shapes(s, 0, inputs);
    if (s->probe) {
        for (int slot = 0; slot < inputs; slot++)
            lt_trace_add(&s->trace, lt_probed_tensor(s->probe, slot), s->found[slot].roles);
        lt_trace_spread(&s->trace);
    }
    read_shapes(s, 0, lt_port_count(s->model));
    if (s->probe && fixes_only_batches(s->model) && treats_axes_alike(s->probe))
        assume_channels_first(s);
}

static lt_shape probe_shape(const lt_model *model, int input) {
    int rank = model->inputs[input].shape.rank;
    lt_shape shape = lt_declared_with_rank(model, input, rank < 0 ? PROBE_RANK : rank);
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = shape.dims[axis] < 0 ? PROBE_SIZE : shape.dims[axis];
    return shape;
}

static lt_status trace_probe(survey *s, lt_zone *zone, lt_error *error) {
    lt_shape *shapes = LT_NEW(zone, lt_shape, s->model->input_count);
    if (!shapes)
        return lt_out_of_memory(error);
    for (int i = 0; i < s->model->input_count; i++)
        shapes[i] = probe_shape(s->model, i);
    LT_TRY(lt_probe_model(s->model, shapes, zone->heap, &s->probe, error));
    return !s->probe || lt_trace_axes(&s->trace, s->probe, zone) ? LT_OK : lt_out_of_memory(error);
}

lt_status lt_survey_axes(const lt_model *model, lt_heap *heap, lt_port_processing *ports, lt_error *error) {
    survey s = {.model = model, .found = ports};
    lt_zone zone = {.heap = heap};
    lt_status status = trace_probe(&s, &zone, error);
    if (status == LT_OK)
        settle(&s);
    lt_lowering_free(s.probe);
    lt_zone_release(&zone);
    return status;
}

lt_axis_roles lt_output_roles(lt_processor *processor, const lt_node *y, int index) {
    lt_lowering *lowering = processor->lowering;
    const lt_processing *processing = processor->processing;
    const lt_model *model = lowering->model;
    int slot = model->input_count + index;
    const lt_port_processing *found = &processing->ports[slot];
    lt_axis_roles roles = lt_model_roles(processing, slot, y->shape.rank), traced = LT_UNKNOWN_ROLES;
    if (found->chosen || (!found->provisional && found->rank == y->shape.rank))
        return roles;

    lt_axis_trace trace;
    if (!lt_trace_axes(&trace, lowering, &lowering->scratch)) {
        lt_out_of_memory(&lowering->graph.error);
        return roles;
    }
    bool shown = lt_traced_roles(&trace, y, &traced) && is_known(traced);
    if (!shown && found->choice.given && is_known(lt_roles_around(&y->shape, found->choice.axis)))
        return lt_roles_around(&y->shape, found->choice.axis);
    for (int i = 0; i < model->input_count; i++) {
        const lt_node *x = lt_best_known(lowering, lowering->inputs[i]);
        lt_trace_add(&trace, x, lt_model_roles(processing, i, x->shape.rank));
    }
    lt_trace_spread(&trace);
    return lt_traced_roles(&trace, y, &traced) ? traced : roles;
}

lt_node *lt_refuse_unknown_roles(lt_lowering *lowering, int slot, const char *purpose) {
    const lt_model *model = lowering->model;
    return lt_graph_fail(&lowering->graph, LT_ERROR_DATA,
                         "%s needs the channel axis of %s '%.200s', and the graph does not show which it is: name it "
                         "with --channel-axis (channel_axis= in Python, lt_set_channel_axis in C)",
                         purpose, slot < model->input_count ? "input" : "output", lt_declared_at(model, slot)->name);
}
