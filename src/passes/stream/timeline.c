#include "passes/stream/timeline.h"

#include "passes/stream/lengths.h"
#include "passes/stream/motion.h"

#define LEAST_FRAMES 16
#define MOST_RATE (1 << 20) /* the frames that a tensor may gain in one tick */

#define DEPENDS "what it computes depends on the recording's length"

static lt_status refuse(lt_timeline *timeline, int layer, const char *reason, lt_error *error) {
    timeline->failed_layer = layer;
    return lt_fail(error, LT_ERROR_DATA, "%s", reason);
}

/* ---- Finding the tracks ---- */

static bool are_alike(const lt_node *a, const lt_graph *other) {
    const lt_node *b = a->id < other->node_count ? other->nodes[a->id] : NULL;
    return b && a->op == b->op && a->shape.rank == b->shape.rank && a->input_count == b->input_count;
}

bool lt_long_enough(const lt_graph *first, const lt_graph *second) {
    for (int id = 0; id < first->node_count && are_alike(first->nodes[id], second); id++) {
        const lt_node *node = first->nodes[id];
        for (int axis = 0; axis < node->shape.rank && !node->op->packs; axis++)
            if (node->shape.dims[axis] < LEAST_FRAMES && node->shape.dims[axis] != second->nodes[id]->shape.dims[axis])
                return false;
    }
    return true;
}

static void mark_used(lt_timeline *timeline, const lt_graph *graph) {
    for (int i = 0; i < graph->output_count; i++) {
        timeline->outputs[i] = graph->outputs[i].node->id;
        timeline->tracks[timeline->outputs[i]] = (lt_track){.motion = LT_FIXED, .is_output = true};
    }
    for (int id = graph->node_count - 1; id >= 0; id--)
        for (int i = 0; timeline->tracks[id].motion != LT_UNUSED && i < graph->nodes[id]->input_count; i++)
            timeline->tracks[graph->nodes[id]->inputs[i]->id].motion = LT_FIXED;
}

static lt_status find_axis(lt_track *track, const lt_node *node, const lt_graph *other, lt_error *error) {
    if (!are_alike(node, other))
        return lt_fail(error, LT_ERROR_DATA, DEPENDS);
    track->axis = -1;
    for (int axis = 0; axis < node->shape.rank; axis++) {
        if (node->shape.dims[axis] == other->nodes[node->id]->shape.dims[axis])
            continue;
        if (track->axis >= 0)
            return lt_fail(error, LT_ERROR_DATA, "it relates every frame to every other");
        track->axis = axis;
    }
    return LT_OK;
}

static lt_status list_operands(const lt_track *tracks, const lt_node *node, lt_track *track, lt_zone *zone,
                               lt_error *error) {
    int operands[LT_MAX_INPUTS];
    for (int i = 0; i < node->input_count; i++)
        if (lt_track_grows(&tracks[lt_unpacked_input(node, i)->id]))
            operands[track->operand_count++] = lt_unpacked_input(node, i)->id;
    if (track->operand_count == 0)
        return LT_OK;
    track->operands = lt_zone_copy(zone, operands, (size_t)track->operand_count * sizeof *operands);
    return track->operands ? LT_OK : lt_out_of_memory(error);
}

/* A track without operands has the rate that the two graphs show. */
static lt_status find_rate(lt_timeline *timeline, lt_track *track, int64_t gained, int64_t ticks, lt_error *error) {
    if (track->operand_count > 0) {
        const lt_track *operand = &timeline->tracks[track->operands[0]];
        bool moderate = track->reach.up <= MOST_RATE && track->reach.down <= LT_MOST_PERIOD;
        gained = moderate ? operand->rate_frames * track->reach.up : 0;
        ticks = moderate ? operand->rate_ticks * track->reach.down : 1;
    }
    if (gained <= 0)
        return lt_fail(error, LT_ERROR_DATA, "it does not advance steadily with the recording");
    int64_t common = lt_gcd(gained, ticks);
    track->rate_frames = gained / common;
    track->rate_ticks = ticks / common;
    timeline->period = timeline->period / lt_gcd(timeline->period, track->rate_ticks) * track->rate_ticks;
    if (timeline->period > LT_MOST_PERIOD || track->rate_frames > MOST_RATE)
        return lt_fail(error, LT_ERROR_DATA, "the strides up to it multiply to more than 2^20");
    return LT_OK;
}

static lt_status find_track(lt_timeline *timeline, const lt_node *node, const lt_graph *other, int64_t ticks,
                            lt_zone *zone, lt_error *error) {
    lt_track *track = &timeline->tracks[node->id];
    LT_TRY(find_axis(track, node, other, error));
    LT_TRY(list_operands(timeline->tracks, node, track, zone, error));
    LT_TRY(lt_describe_motion(node, timeline->tracks, track, error));
    track->fingerprint = lt_fingerprint_node(node, track);
    if (track->is_output && !lt_track_grows(track))
        return lt_fail(error, LT_ERROR_DATA, "it is an output without a time axis");
    if (track->is_output && track->outer > 1)
        return lt_fail(error, LT_ERROR_DATA, "it is an output whose time axis is merged with another");
    if (!lt_track_grows(track) || track->motion == LT_PACKED)
        return LT_OK;
    int64_t gained = other->nodes[node->id]->shape.dims[track->axis] - node->shape.dims[track->axis];
    return find_rate(timeline, track, gained, ticks, error);
}

lt_status lt_start_timeline(lt_timeline *timeline, lt_recording_graph first, lt_recording_graph second, lt_zone *zone,
                            lt_error *error) {
    const lt_graph *graph = first.graph;
    *timeline = (lt_timeline){.tracks = LT_NEW(zone, lt_track, graph->node_count),
                              .track_count = graph->node_count,
                              .output_count = graph->output_count,
                              .outputs = LT_NEW(zone, int, graph->output_count),
                              .period = 1,
                              .failed_layer = LT_NO_LAYER};
    if (!timeline->tracks || !timeline->outputs)
        return lt_out_of_memory(error);
    mark_used(timeline, graph);
    for (int id = 0; id < graph->node_count; id++) {
        timeline->failed_layer = timeline->tracks[id].layer = graph->nodes[id]->layer;
        if (timeline->tracks[id].motion != LT_UNUSED)
            LT_TRY(find_track(timeline, graph->nodes[id], second.graph, second.ticks - first.ticks, zone, error));
    }
    timeline->failed_layer = LT_NO_LAYER;
    return LT_OK;
}

/* ---- Other lengths ---- */

static bool matches(const lt_timeline *timeline, const lt_node *node, lt_track *track) {
    if (track->axis >= node->shape.rank)
        return false;
    /* Describing a node presumes that its operands are the same tracks. */
    int count = 0;
    for (int i = 0; i < node->input_count; i++) {
        int operand = lt_unpacked_input(node, i)->id;
        if (lt_track_grows(&timeline->tracks[operand]) &&
            (count >= track->operand_count || track->operands[count++] != operand))
            return false;
    }
    lt_track other = *track;
    lt_error ignored;
    if (count != track->operand_count || lt_describe_motion(node, timeline->tracks, &other, &ignored) != LT_OK ||
        lt_fingerprint_node(node, &other) != track->fingerprint)
        return false;
    track->length = track->axis < 0 ? 0 : node->shape.dims[track->axis] / track->outer;
    track->pad_after = lt_min(track->pad_after, other.pad_after);
    return true;
}

lt_status lt_match_graph(lt_timeline *timeline, const lt_graph *graph, lt_error *error) {
    for (int id = 0; id < timeline->track_count; id++) {
        lt_track *track = &timeline->tracks[id];
        if (track->motion != LT_UNUSED && (id >= graph->node_count || !matches(timeline, graph->nodes[id], track)))
            return refuse(timeline, track->layer, DEPENDS, error);
    }
    return LT_OK;
}

bool lt_sample_lengths(lt_timeline *timeline, lt_zone *zone) {
    int64_t *lengths = LT_NEW(zone, int64_t, timeline->track_count);
    for (int id = 0; lengths && id < timeline->track_count; id++)
        lengths[id] = timeline->tracks[id].length;
    if (lengths)
        timeline->samples[timeline->sample_count++] = lengths;
    return lengths != NULL;
}

/* ---- Complete frames ---- */

static bool has_frames(const lt_track *track) {
    return lt_track_grows(track) && track->motion != LT_PACKED;
}

/* The complete frames of the operand that is furthest behind. */
static int64_t complete_in_operands(const lt_timeline *timeline, const lt_track *track) {
    int64_t frames = INT64_MAX;
    for (int i = 0; i < track->operand_count; i++)
        frames = lt_min(frames, timeline->tracks[track->operands[i]].complete);
    return frames;
}

/* Holds for any number of ticks, even a negative one, as if the recording had begun long before. */
static void advance_steadily(const lt_timeline *timeline, lt_track *track, int64_t ticks) {
    const lt_length_rule *rule = &track->length_rule;
    int64_t like = track->motion == LT_PUSHED ? ticks : timeline->tracks[rule->like].length;
    track->length = track->complete = lt_floor_div(like * rule->up + rule->offset, rule->down);
    if (track->operand_count == 0)
        return;
    int64_t computable = lt_frames_within(&track->reach, complete_in_operands(timeline, track));
    track->complete = track->crops ? lt_min(computable, track->length) : computable;
    track->length = lt_max(track->length, track->complete);
    track->complete -= track->lag;
}

void lt_advance_timeline(lt_timeline *timeline, int64_t ticks) {
    for (lt_track *track = timeline->tracks; track < timeline->tracks + timeline->track_count; track++) {
        if (!has_frames(track))
            continue;
        advance_steadily(timeline, track, ticks);
        if (track->awaited > 0 && complete_in_operands(timeline, track) < track->awaited)
            track->complete = lt_min(track->complete, 0);
    }
}

/* A chunk ends with the last frame that is complete when its inputs are. */
static void place_chunks(lt_timeline *timeline, lt_track *track) {
    track->chunk_frames = lt_frames_in(track, timeline->chunk_ticks);
    advance_steadily(timeline, track, 0);
    if (track->awaited > 0) {
        int64_t missing = track->awaited - complete_in_operands(timeline, track);
        int64_t chunks = lt_ceil_div(missing, timeline->tracks[track->operands[0]].chunk_frames) - 1;
        track->lag = lt_max(track->complete + chunks * track->chunk_frames, 0);
        track->complete -= track->lag;
    }
    track->start = track->complete;
}

lt_status lt_finish_timeline(lt_timeline *timeline, int64_t ticks, lt_error *error) {
    timeline->chunk_ticks = lt_round_up(ticks, timeline->period);
    for (int id = 0; id < timeline->track_count; id++) {
        timeline->failed_layer = timeline->tracks[id].layer;
        if (!has_frames(&timeline->tracks[id]))
            continue;
        LT_TRY(lt_fit_ends(timeline, id, error));
        place_chunks(timeline, &timeline->tracks[id]);
    }
    timeline->failed_layer = LT_NO_LAYER;
    return LT_OK;
}

int64_t lt_track_delay(lt_timeline *timeline, int track) {
    const lt_track *own = &timeline->tracks[track];
    int64_t delay = 0;
    for (int64_t ticks = 0; ticks < timeline->period; ticks++) {
        for (lt_track *each = timeline->tracks; each <= own; each++)
            if (has_frames(each))
                advance_steadily(timeline, each, ticks);
        delay = lt_max(delay, ticks - lt_floor_div(own->complete * own->rate_ticks, own->rate_frames));
    }
    return delay;
}

/* ---- The end ---- */

/* Returns NULL, or why the chunks cannot give this track the end that it has. */
static const char *flaw_at_end(const lt_timeline *timeline, const lt_track *track) {
    const char *unusual = "it ends such a recording in another way than it ends others";
    if (track->complete > lt_max(track->length, 0))
        return unusual;
    if (track->operand_count == 0 || track->length <= 0)
        return NULL;
    int64_t given = timeline->tracks[track->operands[0]].length;
    int64_t overhang = lt_last_read(&track->reach, track->length - 1) + 1 - given;
    if (given < track->awaited ||
        (track->border == LT_BORDER_REFLECT && lt_max(overhang, -track->reach.first) >= given))
        return "the recording is shorter than the padding that is made from it";
    bool copies = track->motion == LT_RESAMPLED || track->border != LT_BORDER_FILL;
    return overhang <= track->overhang || (track->pads && !copies) ? NULL : unusual;
}

lt_status lt_end_timeline(lt_timeline *timeline, int64_t ticks, lt_recording_graph ending, lt_error *error) {
    lt_advance_timeline(timeline, ticks);
    LT_TRY(lt_match_graph(timeline, ending.graph, error));
    for (lt_track *track = timeline->tracks; track < timeline->tracks + timeline->track_count; track++) {
        if (!has_frames(track))
            continue;
        track->length += lt_frames_in(track, ticks - ending.ticks);
        const char *flaw = flaw_at_end(timeline, track);
        if (flaw)
            return refuse(timeline, track->layer, flaw, error);
    }
    return LT_OK;
}
