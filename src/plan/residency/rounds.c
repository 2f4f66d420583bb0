#include "plan/residency/rounds.h"

#include <float.h>
#include <math.h>

#include "passes/rematerialise/producers.h"
#include "passes/rewrite.h"
#include "plan/search/pacing.h"
#include "plan/search/schedule.h"

/* A round ends once its halos add up to this share of the streamed axis. */
#define MOST_LAG 0.125F

/* Beyond this many rounds, neighbours are merged, since every tensor has a bit for each round. */
#define MOST_ROUNDS 1024

/* A tensor is small if it has at most this many bytes, and is this many times smaller than the largest. */
#define SMALL_BYTES (64 * LT_KIB)
#define SMALL_RATIO 64

/* A reader that crosses a stream only gets its own round if its result is this many times smaller than the operand. */
#define CROSSWISE_RATIO 8

/* How a tensor comes into being during its round. */
typedef enum arrival {
    AT_START, /* It is a summary: it is computed from barriers alone, before anything streams. */
    IN_STEP,  /* It streams. */
    AT_END    /* It is a barrier. */
} arrival;

typedef struct entry {
    arrival arrival;
    int axis;          /* The axis of the node's domain along which it streams. */
    lt_wait wait;      /* What a reader waits for, if the tensor does not stream. */
    float lag;         /* How far a streaming tensor trails the start of its round. */
    bool deferred;     /* True for a summary that was put into the round after the current one. */
    bool feeds_stream; /* True if a tensor that is no summary is computed from this one. */
} entry;

typedef struct division {
    const lt_analysis *analysis;
    lt_round_options options;
    lt_rounds *rounds;
    entry *entries;
    float *lags; /* Room for those of the remaining nodes. */
    int64_t small_bytes;
    int current;
    bool after_crosswise; /* True if the current round belongs to a node that reads crosswise. */
    int first_backward;   /* The first round of the backward pass, or 0 until that is reached. */
} division;

/* What a node's operands ask of it. */
typedef struct readiness {
    bool blocked;   /* An operand is not ready before the current round has ended. */
    bool summaries; /* No operand streams, and none is a large input. */
    lt_wait wait;
    float lag;
    int64_t operand_bytes;
} readiness;

/* The first axis after the batch. A short one, such as that of a few heads, gives way to the next. */
static int inner_axis(const lt_analysis *analysis, const lt_node *node) {
    int first = lt_stream_axis(analysis, node, &node->domain, 1);
    if (first == LT_NO_AXIS || node->domain.dims[first] >= LT_SHORT_AXIS)
        return first;
    int second = lt_stream_axis(analysis, node, &node->domain, 2);
    return second != LT_NO_AXIS && node->domain.dims[second] >= LT_SHORT_AXIS * LT_SHORT_AXIS ? second : first;
}

static bool is_computed_data(const lt_node *node) {
    return !node->constant && !lt_node_source(node) && !node->op->packs;
}

/* A node streams with its largest streaming operand if it can. Otherwise it takes the axis after the batch, since
 * samples are easily taken one at a time. */
static int stream_axis(const division *d, const lt_node *node) {
    int best = LT_NO_AXIS;
    int64_t most = 0;
    for (int i = 0; i < node->input_count; i++) {
        const lt_node *operand = node->inputs[i];
        const entry *e = &d->entries[operand->id];
        if (!is_computed_data(operand) || e->arrival != IN_STEP || lt_node_bytes(operand) <= most)
            continue;
        int longest = LT_NO_AXIS;
        for (int axis = 0; axis < node->domain.rank; axis++)
            if (d->analysis->facts[node->id].links[i].axis[axis] == e->axis &&
                (longest == LT_NO_AXIS || node->domain.dims[axis] > node->domain.dims[longest]))
                longest = axis;
        best = longest == LT_NO_AXIS ? best : longest;
        most = longest == LT_NO_AXIS ? most : lt_node_bytes(operand);
    }
    if (best != LT_NO_AXIS && node->domain.dims[best] >= LT_SHORT_AXIS)
        return best;
    int inner = inner_axis(d->analysis, node);
    return inner != LT_NO_AXIS  ? inner
           : best != LT_NO_AXIS ? best
                                : lt_stream_axis(d->analysis, node, &node->domain, 0);
}

/* Rounds stream upwards. So a scan that descends waits for its operands, and its readers wait for it. */
static bool descends_along(const lt_node *node, int axis) {
    return lt_node_scans(node, axis) && node->op->scan(node).descends;
}

/* The share of an operand that one slice of the node reads, beyond its own part. It is 1 if the two do not advance
 * together. */
static float lag_behind(const lt_analysis *analysis, const lt_node *node, int axis, int input) {
    int linked = axis == LT_NO_AXIS ? LT_NO_AXIS : analysis->facts[node->id].links[input].axis[axis];
    const lt_node *operand = node->inputs[input];
    if (linked == LT_NO_AXIS || descends_along(node, axis))
        return 1;
    lt_shape extent = node->domain;
    extent.dims[axis] = 1;
    lt_region slice = lt_middle_region(&node->domain, &extent), need;
    node->op->needs(node, &slice, input, &need);
    float own = fmaxf(1, (float)operand->shape.dims[linked] / (float)node->domain.dims[axis]);
    float lag = fmaxf(0, (float)(need.hi[linked] - need.lo[linked]) - own) / (float)operand->shape.dims[linked];
    return operand->op->packs ? fmaxf(lag, lag_behind(analysis, operand, linked, 0)) : lag;
}

static bool is_out_of_step(const division *d, const lt_node *node, int input) {
    return !node->inputs[input]->op->packs && lt_reads_out_of_step(node, input, d->small_bytes);
}

/* The node that an input really depends on: a packing node only passes its operand on. */
static const lt_node *unpacked(const lt_node *operand) {
    return operand->op->packs ? operand->inputs[0] : operand;
}

/* The first round in which a reader that does not stream with the tensor can use it. */
static int ready_round(const division *d, const lt_node *node) {
    return d->rounds->tensors[node->id].round + (d->entries[node->id].arrival != AT_START);
}

static void wait_for_operand(const division *d, const lt_node *node, int input, readiness *r) {
    const lt_node *operand = unpacked(node->inputs[input]);
    const entry *e = &d->entries[operand->id];
    r->operand_bytes = lt_max(r->operand_bytes, lt_node_bytes(operand));
    if (!is_computed_data(operand)) {
        r->summaries &= operand->constant || lt_node_bytes(operand) <= d->small_bytes;
        return;
    }
    r->summaries &= e->arrival != IN_STEP;
    if (ready_round(d, operand) <= d->current)
        return;
    float lag = e->arrival == IN_STEP ? d->rounds->tensors[node->id].lags[input] : 1;
    bool waits = lag >= 1 || (!d->options.duplicated && is_out_of_step(d, node, input));
    r->blocked |= waits;
    r->lag = fmaxf(r->lag, waits ? 1 : e->lag + lag);
    r->wait = e->wait > r->wait ? e->wait : r->wait;
}

static readiness readiness_of(const division *d, const lt_node *node) {
    readiness r = {.summaries = true};
    for (int i = 0; i < node->input_count; i++)
        wait_for_operand(d, node, i, &r);
    return r;
}

/* A tensor that is computed from barriers alone is still no summary if it starts a new stream, as a broadcast does. In
 * the backward pass, a large one is a weight's gradient on its way out. */
static bool is_summary(const division *d, const lt_node *node, const readiness *r) {
    bool grows = lt_node_bytes(node) > r->operand_bytes;
    return r->summaries && (lt_node_bytes(node) <= d->small_bytes ||
                            (!grows && (node->backward || inner_axis(d->analysis, node) == LT_NO_AXIS)));
}

static bool is_barrier(const division *d, const lt_node *node, int axis) {
    if (axis == LT_NO_AXIS || lt_node_sums(node, axis) || descends_along(node, axis))
        return true;
    /* A few rows from the far end of a tensor are cheap to hold, and take a pass of their own to compute. */
    return node->input_count == 1 && is_out_of_step(d, node, 0) &&
           lt_node_bytes(node) <= (int64_t)(MOST_LAG * (double)lt_node_bytes(node->inputs[0]));
}

static lt_wait barrier_wait(const division *d, const lt_node *node) {
    int batch_axis = lt_tile_axis(d->analysis, node, 0);
    bool joins_samples = d->rounds->samples == 1 || batch_axis == LT_NO_AXIS || lt_node_sums(node, batch_axis);
    return joins_samples ? LT_WAITS_FOR_BATCH : LT_WAITS_FOR_SAMPLE;
}

/* A round's wait is that of the strongest barrier that a later stream depends on. */
static void note_waits(const division *d, const lt_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        const lt_node *operand = unpacked(node->inputs[i]);
        if (!is_computed_data(operand) || d->entries[operand->id].arrival == IN_STEP)
            continue;
        lt_round *round = &d->rounds->items[ready_round(d, operand)];
        round->wait = d->entries[operand->id].wait > round->wait ? d->entries[operand->id].wait : round->wait;
    }
}

static bool can_follow(const lt_analysis *analysis, const lt_node *node, int input, int operand_axis) {
    for (int axis = 0; axis < node->domain.rank; axis++)
        if (analysis->facts[node->id].links[input].axis[axis] == operand_axis)
            return true;
    return false;
}

/* True if each slice of the node sums a far larger operand along the axis that it streams on, as a product with
 * transposed scores does. The operand can only be computed again along another axis, so the node needs its own round.
 */
static bool reads_crosswise(const division *d, const lt_node *node) {
    for (int i = 0; i < node->input_count; i++) {
        const lt_node *operand = unpacked(node->inputs[i]);
        const entry *e = &d->entries[operand->id];
        if (!is_computed_data(operand) || e->arrival != IN_STEP || lt_node_bytes(operand) <= d->small_bytes ||
            lt_node_bytes(operand) / CROSSWISE_RATIO < lt_node_bytes(node))
            continue;
        bool packed = operand != node->inputs[i];
        if (!can_follow(d->analysis, packed ? node->inputs[i] : node, packed ? 0 : i, e->axis))
            return true;
    }
    return false;
}

static void place_stream(division *d, const lt_node *node, const readiness *r) {
    bool crosswise = reads_crosswise(d, node);
    bool opens = r->blocked || r->lag > MOST_LAG || crosswise || d->after_crosswise;
    d->after_crosswise = crosswise;
    lt_round *round = &d->rounds->items[d->current];
    round->lag = fmaxf(round->lag, fminf(r->lag, 1));
    d->current += opens;
    note_waits(d, node);
    bool barrier = crosswise || is_barrier(d, node, d->entries[node->id].axis);
    entry *e = &d->entries[node->id];
    e->arrival = barrier ? AT_END : IN_STEP;
    e->wait = barrier ? barrier_wait(d, node) : LT_WAITS_FOR_HALOS;
    e->lag = opens ? 0 : r->lag;
    d->rounds->tensors[node->id].round = d->current;
    d->rounds->tensors[node->id].recurrence = barrier ? LT_PINNED : LT_STREAMED;
}

/* A summary that must wait goes to the start of the next round, so that it does not end the current one. */
static void place(division *d, const lt_node *node) {
    readiness r = readiness_of(d, node);
    if (!is_summary(d, node, &r)) {
        place_stream(d, node, &r);
        return;
    }
    d->entries[node->id].wait = r.wait;
    d->rounds->tensors[node->id].round = d->current + r.blocked;
    d->entries[node->id].deferred = r.blocked;
    d->rounds->tensors[node->id].recurrence = LT_PINNED;
}

/* The forward pass may have left summaries for one more round. */
static void start_backward_pass(division *d) {
    d->first_backward = d->current += 2;
    d->rounds->items[d->current].wait = d->options.pauses ? LT_WAITS_FOR_BATCH : LT_WAITS_FOR_HALOS;
}

static void describe_tensor(division *d, const lt_node *node) {
    const lt_machine *machine = d->analysis->machine;
    const lt_facts *facts = &d->analysis->facts[node->id];
    bool borrowed = lt_borrows(machine->backend, &facts->port);
    int64_t bytes = is_computed_data(node) && !borrowed ? lt_node_bytes(node) : 0;
    int axis = d->entries[node->id].axis = is_computed_data(node) ? stream_axis(d, node) : LT_NO_AXIS;
    for (int i = 0; is_computed_data(node) && i < node->input_count; i++)
        d->lags[i] = lag_behind(d->analysis, node, axis, i);
    d->rounds->tensors[node->id] = (lt_tensor_facts){
        .lags = d->lags,
        .slice = axis == LT_NO_AXIS ? 1 : 1 / (float)node->domain.dims[axis],
        .round = LT_NO_ROUND,
        .recurrence = node->op->packs || lt_is_large_computed_constant(node) ? LT_PRIVATE : LT_SHARED,
        .output = !lt_node_source(node) && facts->port.slot != LT_NO_SLOT,
        .handed = facts->port.handed,
        .until_end = facts->port.handed && facts->port.after == LT_NO_SLOT,
        .inert = node->constant || lt_node_source(node),
        .nodes = 1,
        .bytes = bytes,
        .compute_seconds = (float)facts->seconds,
        .store_seconds = (float)lt_traffic_seconds(machine, (double)bytes, (double)bytes),
        .spill_seconds = (float)lt_spill_seconds(machine, (double)bytes) / 2,
    };
    d->lags += node->input_count;
    lt_tensor_facts *tensor = &d->rounds->tensors[node->id];
    for (int i = 0; i < node->input_count; i++) {
        const lt_tensor_facts *operand = &d->rounds->tensors[node->inputs[i]->id];
        if (operand->inert && operand->recurrence == LT_PRIVATE) {
            tensor->nodes = (int)lt_min(tensor->nodes + operand->nodes, d->analysis->graph->node_count);
            tensor->compute_seconds = fminf(tensor->compute_seconds + operand->compute_seconds, FLT_MAX);
        }
    }
}

/* Sets the facts that come from the largest tensors. */
static void measure_graph(division *d) {
    const lt_graph *graph = d->analysis->graph;
    int64_t largest = 0;
    d->rounds->samples = 1;
    for (int id = 0; id < graph->node_count; id++) {
        const lt_node *node = graph->nodes[id];
        int axis = is_computed_data(node) ? inner_axis(d->analysis, node) : LT_NO_AXIS;
        if (axis == LT_NO_AXIS || !lt_shape_equal(&node->shape, &node->domain))
            continue;
        int batch_axis = lt_tile_axis(d->analysis, node, 0);
        int64_t bytes = lt_node_bytes(node), samples = batch_axis == LT_NO_AXIS ? 1 : node->shape.dims[batch_axis];
        d->rounds->samples = largest == 0 ? samples : lt_min(samples, d->rounds->samples);
        largest = lt_max(largest, bytes);
    }
    d->small_bytes = lt_min(SMALL_BYTES, largest / SMALL_RATIO);
}

/* A stage takes its tiles from its last node, so a round must not end in summaries that no stream needs. */
static void defer_loose_ends(const division *d) {
    const lt_graph *graph = d->analysis->graph;
    for (int id = graph->node_count - 1; id >= 0; id--) {
        const lt_node *node = graph->nodes[id];
        const entry *e = &d->entries[id];
        bool streams = e->feeds_stream || e->arrival != AT_START;
        for (int i = 0; i < node->input_count; i++)
            d->entries[node->inputs[i]->id].feeds_stream |= streams;
        d->rounds->tensors[id].round += is_computed_data(node) && !streams && !e->deferred;
    }
}

/* The backward pass still starts a round afterwards. */
static void merge_rounds(const division *d) {
    lt_rounds *rounds = d->rounds;
    int factor = (int)lt_ceil_div(rounds->count, MOST_ROUNDS);
    int shift = (int)lt_round_up(d->first_backward, factor) - d->first_backward;
    for (int r = 0; r < rounds->count; r++) {
        lt_round round = rounds->items[r], *merged = &rounds->items[(r + shift) / factor];
        if (r == 0 || (r + shift) % factor == 0)
            *merged = round;
        else
            *merged = (lt_round){round.wait > merged->wait ? round.wait : merged->wait, merged->lag + round.lag};
    }
    for (int id = 0; id < d->analysis->graph->node_count; id++)
        if (rounds->tensors[id].round != LT_NO_ROUND)
            rounds->tensors[id].round = (rounds->tensors[id].round + shift) / factor;
    rounds->count = (rounds->count - 1 + shift) / factor + 1;
}

static void divide(division *d) {
    const lt_graph *graph = d->analysis->graph;
    measure_graph(d);
    for (int id = 0; id < graph->node_count; id++) {
        const lt_node *node = graph->nodes[id];
        describe_tensor(d, node);
        lt_tensor_facts *tensor = &d->rounds->tensors[id];
        if (node->backward && !d->first_backward && (is_computed_data(node) || tensor->output))
            start_backward_pass(d);
        if (is_computed_data(node))
            place(d, node);
        else if (tensor->output)
            tensor->round = d->current;
        tensor->inert |= tensor->recurrence == LT_PINNED && tensor->bytes <= d->small_bytes;
    }
    d->rounds->count = d->current + 2;
    defer_loose_ends(d);
    merge_rounds(d);
}

lt_status lt_find_rounds(const lt_analysis *analysis, lt_round_options options, lt_zone *zone, lt_rounds *rounds,
                         lt_error *error) {
    int nodes = analysis->graph->node_count;
    lt_zone work = {.heap = zone->heap};
    *rounds = (lt_rounds){.items = LT_NEW(zone, lt_round, nodes + 4), .tensors = LT_NEW(zone, lt_tensor_facts, nodes)};
    division d = {.analysis = analysis, .options = options, .rounds = rounds, .entries = LT_NEW(&work, entry, nodes)};
    d.lags = LT_NEW(zone, float, analysis->edge_count);
    bool ready = rounds->items && rounds->tensors && d.entries && d.lags;
    if (ready)
        divide(&d);
    lt_zone_release(&work);
    return ready ? LT_OK : lt_out_of_memory(error);
}
