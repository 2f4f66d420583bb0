#include "plan/search/analysis.h"

#include "base/hash.h"
#include "ops/copy/arrange.h"
#include "ops/matmul/matmul.h"

#define PROBES 7

/* Where a spatial axis is split, as into windows, its outermost factor keeps its lane, and the others get this one. */
#define INNER_LANE (LT_LANE_CHANNELS - 1)

/* Nodes on tensors this small, such as the statistics of a norm, are not worth stages of their own. */
#define SLIGHT_BYTES (16 * LT_KIB)
#define MOST_UNCUT_NODES 128

/* A branch is narrow if its tensors are this many times smaller than the one that it came from. */
#define NARROW_RATIO 8

/* Asks `needs` what a few single slices, spread along one axis of the domain, read of one input. Returns the number
 * of slices that read anything. */
static int probe(const lt_node *node, int input, int axis, lt_region *needs) {
    lt_region region = lt_region_whole(&node->domain);
    int64_t size = node->domain.dims[axis];
    int count = 0;
    for (int p = 0; p < PROBES; p++) {
        region.lo[axis] = (size - 1) * p / (PROBES - 1);
        region.hi[axis] = region.lo[axis] + 1;
        node->op->needs(node, &region, input, &needs[count]);
        count += !lt_region_empty(&needs[count]);
    }
    return count;
}

/* How far the probed boxes move along one axis of the input, as a share of its size. The result is 0 if they turn
 * back by more than a reflected border would. */
static double travel(const lt_region *needs, int count, int axis, int64_t size) {
    int64_t forward = 0, back = 0;
    for (int p = 1; p < count; p++) {
        int64_t move = needs[p].lo[axis] + needs[p].hi[axis] - needs[p - 1].lo[axis] - needs[p - 1].hi[axis];
        forward += lt_max(move, 0);
        back += lt_max(-move, 0);
    }
    return back * 4 <= forward ? (double)forward / (double)size : 0;
}

static int linked_axis(const lt_node *node, int input, int axis) {
    if (node->domain.dims[axis] < 2 || lt_shape_elements(&node->domain) == 0)
        return LT_NO_AXIS;
    const lt_shape *shape = &node->inputs[input]->shape;
    if (node->op->kind == LT_OP_MAP) /* Most nodes are maps, for which probing can only find this. */
        return shape->dims[axis] > 1 ? axis : LT_NO_AXIS;
    lt_region needs[PROBES];
    int count = probe(node, input, axis, needs);
    int best = LT_NO_AXIS;
    double farthest = 0;
    for (int a = 0; count > 1 && a < shape->rank; a++) {
        double distance = travel(needs, count, a, shape->dims[a]);
        if (distance > farthest) {
            farthest = distance;
            best = a;
        }
    }
    return best;
}

static int largest_computed_input(const lt_node *node) {
    int best = -1;
    for (int i = 0; i < node->input_count; i++) {
        const lt_node *input = node->inputs[i];
        if (!input->constant && !lt_node_source(input) &&
            (best < 0 || lt_node_bytes(input) > lt_node_bytes(node->inputs[best])))
            best = i;
    }
    return best;
}

/* A backend may have left a convolution's filters unpacked. */
static bool is_product(const lt_node *node) {
    return lt_node_reads_packed(node) || node->op->kind == LT_OP_CONV;
}

/* A copy may add a short axis, as for the taps of a window, without changing what the other axes mean. */
static bool may_count_taps(const lt_node *node, int axis) {
    return !is_product(node) && node->domain.dims[axis] < LT_SHORT_AXIS && axis > 0 && axis < node->domain.rank - 1;
}

static bool inherit_lanes(const lt_analysis *analysis, const lt_node *node, lt_facts *facts) {
    int input = largest_computed_input(node);
    if (input < 0)
        return false;
    unsigned taken = 0;
    for (int axis = 0; axis < node->domain.rank; axis++) {
        int linked = facts->links[input].axis[axis];
        if (node->domain.dims[axis] < 2)
            continue;
        if (linked == LT_NO_AXIS && may_count_taps(node, axis)) {
            facts->lanes[axis] = INNER_LANE;
            continue;
        }
        if (linked == LT_NO_AXIS)
            return false;
        uint8_t lane = analysis->facts[node->inputs[input]->id].lanes[linked];
        bool inner = taken >> linked & 1;
        if (inner && (lane == 0 || lane == LT_LANE_CHANNELS))
            return false;
        taken |= 1U << linked;
        facts->lanes[axis] = inner ? INNER_LANE : lane;
    }
    return true;
}

/* A product's last axis always holds its channels. Elsewhere a very long one holds the samples of a signal. */
static bool ends_in_signal(const lt_node *node) {
    int last = node->domain.rank - 1;
    return last >= 0 && !is_product(node) && !node->constant &&
           lt_is_long_side(node->domain.dims[last], lt_elements_between(&node->domain, 0, last), 1);
}

/* Lanes go by position. Outside a product an axis of size 1 takes no lane, since it may stand for a single channel. */
static void assign_lanes(const lt_analysis *analysis, const lt_node *node, lt_facts *facts) {
    /* A recurrent layer's axes have fixed roles, even if its input came with the time first. */
    bool has_roles = node->op->scan && node->op->scan(node).state_axis != LT_NO_AXIS;
    if (!has_roles && inherit_lanes(analysis, node, facts))
        return;
    int last = node->domain.rank - 1;
    for (int axis = 0, lane = 0; axis <= last; axis++) {
        facts->lanes[axis] = (uint8_t)(axis == last ? LT_LANE_CHANNELS : lane);
        lane += axis == 0 || node->domain.dims[axis] > 1 || is_product(node);
    }
    if (!ends_in_signal(node))
        return;
    for (int axis = 1; axis < last; axis++)
        facts->lanes[axis] = LT_LANE_CHANNELS;
    facts->lanes[last] = 1;
}

static uint64_t mix_tensor(uint64_t hash, const lt_node *node) {
    hash = lt_hash_with(lt_hash_with(lt_hash_with(hash, node->dtype), node->varies), (uint64_t)node->shape.rank);
    for (int axis = 0; axis < node->shape.rank; axis++)
        hash = lt_hash_with(hash, (uint64_t)node->shape.dims[axis]);
    return hash;
}

/* The hash takes the primitive's name and not its address, which differs from one process to the next. */
static uint64_t signature_of(const lt_analysis *analysis, const lt_node *node) {
    uint64_t hash = mix_tensor(0, node);
    for (const char *letter = node->op->name; *letter; letter++)
        hash = lt_hash_with(hash, (unsigned char)*letter);
    size_t attrs_bytes = node->op == &lt_op_source ? 0 : node->op->attrs_bytes;
    hash = lt_hash_bytes(hash, node->attrs, attrs_bytes);
    for (int i = 0; i < node->input_count; i++) {
        const lt_node *input = node->inputs[i];
        hash = input->op->packs ? lt_hash_with(hash, analysis->facts[input->id].signature) : mix_tensor(hash, input);
    }
    return hash;
}

static double best_seconds(const lt_node *node, const lt_machine *machine) {
    if (lt_node_source(node) || lt_shape_elements(&node->shape) == 0)
        return 0;
    double best = 0;
    for (int algorithm = 0; algorithm < lt_algorithm_count(node, machine); algorithm++) {
        lt_cost cost = {0};
        if (lt_extent_cost(node, machine, &node->domain, algorithm, &cost) && (algorithm == 0 || cost.seconds < best))
            best = cost.seconds;
    }
    return best;
}

static void analyse_node(const lt_analysis *analysis, const lt_node *node, lt_link *links) {
    lt_facts *facts = &analysis->facts[node->id];
    const lt_source *source = lt_node_source(node);
    *facts = (lt_facts){
        .links = links,
        .last_reader = node->id,
        .port = source ? source->port : (lt_port){.slot = LT_NO_SLOT},
        .seconds = best_seconds(node, analysis->machine),
        .signature = signature_of(analysis, node),
    };
    for (int i = 0; i < node->input_count; i++) {
        lt_facts *input = &analysis->facts[node->inputs[i]->id];
        input->last_reader = node->id;
        input->feeds_data |= !node->inputs[i]->varies && node->varies;
        for (int axis = 0; axis < node->domain.rank; axis++)
            links[i].axis[axis] = (int16_t)linked_axis(node, i, axis);
    }
    assign_lanes(analysis, node, facts);
}

static void find_waiting(const lt_analysis *analysis, const lt_node *node) {
    lt_facts *facts = &analysis->facts[node->id];
    if (node->constant || node->op->packs || is_product(node))
        return;
    for (int i = 0; i < node->input_count; i++) {
        const lt_node *operand = node->inputs[i], *inherited = analysis->facts[operand->id].waiting;
        const lt_node *wide = inherited ? inherited : operand;
        if (!wide->constant && !lt_node_source(wide) && analysis->facts[wide->id].last_reader > node->id &&
            lt_node_bytes(wide) / NARROW_RATIO >= lt_node_bytes(node))
            facts->waiting = wide;
    }
    if (facts->waiting)
        facts->signature = mix_tensor(facts->signature, facts->waiting);
}

static bool works_on_data(const lt_analysis *analysis, const lt_node *node) {
    return !lt_node_source(node) && (!node->constant || analysis->facts[node->id].port.slot != LT_NO_SLOT);
}

static bool is_slight(const lt_node *node, int64_t bytes) {
    for (int i = 0; i < node->input_count; i++)
        if (lt_node_bytes(node->inputs[i]) > bytes)
            return false;
    return lt_node_bytes(node) <= bytes && !is_product(node);
}

/* A slight node belongs with the node that follows it, so no cut comes after one. A small summary of a large tensor,
 * such as a mean, belongs with that tensor, so no cut comes before one. */
static bool is_worth_cutting(const lt_node *before, const lt_node *after, int64_t slight_bytes) {
    if (is_slight(before, slight_bytes))
        return false;
    if (after->input_count != 1 || lt_node_bytes(after) > slight_bytes || is_slight(after, slight_bytes))
        return true;
    const lt_node *terms = after->inputs[0];
    return terms != before && (before->input_count != 1 || terms != before->inputs[0]);
}

/* The id of the last output of the forward pass, or -1 if there is none. Every later node serves only the backward
 * pass, even one that is a copy of a forward node. */
static int last_forward_output(const lt_graph *graph) {
    int last = -1;
    for (const lt_output *output = graph->outputs; output < graph->outputs + graph->output_count; output++)
        last = output->node->backward ? last : (int)lt_max(last, output->node->id);
    return last;
}

/* Weights are prepared in the stage that uses them, so a cut comes directly after a node that works on the data. */
static void list_cuts(lt_analysis *analysis, int64_t largest_bytes) {
    const lt_graph *graph = analysis->graph;
    int64_t slight_bytes = lt_min(SLIGHT_BYTES, largest_bytes / 64);
    const lt_node *before = NULL;
    /* No cut may part a packing node from its reader. These are the last reader of any packing node so far, and of
     * any up to `before`. */
    int packed_until = -1, packed_before = -1;
    int forward_end = last_forward_output(graph);
    analysis->forward_cuts = -1;
    analysis->cuts[analysis->cut_count++] = 0;
    for (int id = 0; id < graph->node_count; id++) {
        const lt_node *node = graph->nodes[id];
        if (node->op->packs)
            packed_until = (int)lt_max(packed_until, analysis->facts[id].last_reader);
        if (!works_on_data(analysis, node))
            continue;
        bool turns = id > forward_end && analysis->forward_cuts < 0;
        bool due = turns || id - analysis->cuts[analysis->cut_count - 1] > MOST_UNCUT_NODES;
        if (before && before->id >= packed_before && (due || is_worth_cutting(before, node, slight_bytes)))
            analysis->cuts[analysis->cut_count++] = before->id + 1;
        if (turns)
            analysis->forward_cuts = analysis->cut_count - 1;
        before = node;
        packed_before = packed_until;
    }
    if (graph->node_count > 0)
        analysis->cuts[analysis->cut_count++] = graph->node_count;
    if (analysis->forward_cuts < 0)
        analysis->forward_cuts = analysis->cut_count - 1;
}

int lt_cut_after(const lt_analysis *analysis, int id) {
    int low = 0, high = analysis->cut_count - 1;
    while (low < high) {
        int middle = (low + high) / 2;
        if (analysis->cuts[middle] > id)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void note_output(const lt_analysis *analysis, const lt_output *output) {
    const lt_graph *graph = analysis->graph;
    lt_facts *facts = &analysis->facts[output->node->id];
    facts->port = output->port;
    if (output->port.handed && output->port.after == LT_NO_SLOT)
        facts->last_reader = graph->node_count - 1;
    for (int id = 0; output->port.handed && output->port.after != LT_NO_SLOT && id < graph->node_count; id++)
        if (lt_node_source(graph->nodes[id]) && analysis->facts[id].port.slot == output->port.after)
            facts->last_reader = (int)lt_max(facts->last_reader, analysis->facts[id].last_reader);
}

lt_status lt_analyse(const lt_graph *graph, const lt_machine *machine, lt_zone *zone, lt_analysis *analysis,
                     lt_error *error) {
    const lt_node *lacking;
    LT_TRY(lt_check_kernels(machine->backend, graph, &lacking, error));
    int64_t edges = 0;
    for (int id = 0; id < graph->node_count; id++)
        edges += graph->nodes[id]->input_count;
    *analysis = (lt_analysis){.graph = graph, .machine = machine, .edge_count = edges, .ideal_seconds = 1e-9};
    analysis->facts = LT_NEW(zone, lt_facts, graph->node_count);
    analysis->cuts = LT_NEW(zone, int, graph->node_count + 1);
    lt_link *links = LT_NEW(zone, lt_link, edges);
    if (!analysis->facts || !analysis->cuts || !links)
        return lt_out_of_memory(error);

    double seconds = 1e-9, squares = 0;
    int64_t largest_bytes = 0;
    for (int id = 0; id < graph->node_count; id++) {
        analyse_node(analysis, graph->nodes[id], links);
        links += graph->nodes[id]->input_count;
        seconds += analysis->facts[id].seconds;
        squares += analysis->facts[id].seconds * analysis->facts[id].seconds;
        analysis->ideal_seconds += graph->nodes[id]->constant ? 0 : analysis->facts[id].seconds;
        const lt_source *source = lt_node_source(graph->nodes[id]);
        if (source && !source->literal && !graph->nodes[id]->varies)
            analysis->keepable_bytes += lt_node_bytes(graph->nodes[id]);
        largest_bytes = lt_max(largest_bytes, lt_node_bytes(graph->nodes[id]));
        analysis->total_bytes = lt_min(analysis->total_bytes + lt_node_bytes(graph->nodes[id]), INT64_C(1) << 56);
    }
    analysis->typical_seconds = squares / seconds;
    for (int id = 0; id < graph->node_count; id++)
        find_waiting(analysis, graph->nodes[id]);
    for (int i = 0; i < graph->output_count; i++)
        note_output(analysis, &graph->outputs[i]);
    list_cuts(analysis, largest_bytes);
    return LT_OK;
}
