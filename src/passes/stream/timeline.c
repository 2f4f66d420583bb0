#include "passes/stream/timeline.h"

#include "passes/stream/lengths.h"
#include "passes/stream/motion.h"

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
            if (node->shape.dims[axis] < LT_LEAST_FRAMES &&
                node->shape.dims[axis] != second->nodes[id]->shape.dims[axis])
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

/* Lists the tracks whose frames the node has to wait for, and returns their number. */
static int find_operands(const lt_track *tracks, const lt_node *node, int *operands) {
    int64_t outer = 1;
    int count = 0;
    for (int i = 0; i < node->input_count; i++)
        outer = lt_max(outer, tracks[lt_unpacked_input(node, i)->id].outer);
    for (int i = 0; i < node->input_count; i++) {
        int id = lt_unpacked_input(node, i)->id;
        if (lt_track_grows(&tracks[id]) && !lt_ignores_time_of(&tracks[id], outer))
            operands[count++] = id;
    }
    return count;
}

static lt_status list_operands(const lt_track *tracks, const lt_node *node, lt_track *track, lt_zone *zone,
                               lt_error *error) {
    int operands[LT_MAX_INPUTS];
    track->operand_count = find_operands(tracks, node, operands);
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
    int operands[LT_MAX_INPUTS], count = find_operands(timeline->tracks, node, operands);
    for (int i = 0; i < lt_min(count, track->operand_count); i++)
        if (operands[i] != track->operands[i])
            return false;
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
    track->length = lt_floor_div(like * rule->up + rule->offset, rule->down);
    if (rule->multiple > 0)
        track->length = lt_ceil_div(track->length - rule->remainder, rule->multiple) * rule->multiple + rule->remainder;
    track->complete = track->length;
    if (track->operand_count == 0)
        return;
    int64_t computable = lt_frames_within(&track->reach, complete_in_operands(timeline, track));
    track->complete = track->crops ? lt_min(computable, track->length) : computable;
    track->length = lt_max(track->length, track->complete);
    track->complete -= track->lag;
}

static bool is_waiting(const lt_timeline *timeline, const lt_track *track, int64_t ticks) {
    return ticks < track->awaited_ticks ||
           (track->awaited > 0 && complete_in_operands(timeline, track) < track->awaited);
}

/* Advances the first `count` tracks. With `steadily`, none of them waits for the recording's first frames. */
static void advance(lt_timeline *timeline, int count, int64_t ticks, bool steadily) {
    for (lt_track *track = timeline->tracks; track < timeline->tracks + count; track++) {
        if (!has_frames(track))
            continue;
        advance_steadily(timeline, track, ticks);
        if (!steadily && is_waiting(timeline, track, ticks))
            track->complete = lt_min(track->complete, track->first_used);
    }
}

void lt_advance_timeline(lt_timeline *timeline, int64_t ticks) {
    advance(timeline, timeline->track_count, ticks, false);
}

int64_t lt_track_delay(lt_timeline *timeline, int track) {
    const lt_track *own = &timeline->tracks[track];
    int64_t delay = 0;
    for (int64_t ticks = 0; ticks < timeline->period; ticks++) {
        advance(timeline, track + 1, ticks, true);
        delay = lt_max(delay, ticks - lt_floor_div(own->complete * own->rate_ticks, own->rate_frames));
    }
    return delay;
}

/* ---- The start ---- */

/* A scan needs all earlier frames, and padding that is made from frames may copy any. */
static void find_first_used(lt_timeline *timeline) {
    for (int id = 0; id < timeline->track_count; id++)
        timeline->tracks[id].first_used =
            timeline->tracks[id].is_output || timeline->tracks[id].uniform ? 0 : INT32_MAX;
    for (int id = timeline->track_count - 1; id >= 0; id--) {
        const lt_track *track = &timeline->tracks[id];
        bool needs_all = track->motion == LT_HELD || track->motion == LT_SCANNED || track->motion == LT_RESAMPLED ||
                         track->border != LT_BORDER_FILL;
        for (int i = 0; i < track->operand_count; i++) {
            lt_track *operand = &timeline->tracks[track->operands[i]];
            int64_t first = needs_all ? 0 : lt_first_read(&track->reach, track->first_used);
            operand->first_used = lt_clamp(first, 0, operand->first_used);
        }
    }
}

/* The fewest ticks after which a held slice has all its frames, and at least one. */
static int64_t ticks_until_held(lt_timeline *timeline, const lt_track *held) {
    int operand = held->operands[0];
    int64_t frames = lt_max(held->held_frames, lt_frames_for_padding(timeline, &timeline->tracks[operand]));
    int64_t too_few = 0, enough = 0;
    for (int64_t ticks = 1; enough == 0 || too_few + 1 < enough; ticks = enough ? (too_few + enough) / 2 : 2 * ticks) {
        advance(timeline, operand + 1, ticks, false);
        if (timeline->tracks[operand].complete >= frames)
            enough = ticks;
        else
            too_few = ticks;
    }
    advance(timeline, operand + 1, 0, true);
    return enough;
}

/* The frames of any other operand are late by themselves. */
static void await_held_frames(lt_timeline *timeline, const lt_node *node, lt_track *track) {
    track->awaited_ticks = track->motion == LT_HELD ? ticks_until_held(timeline, track) : 0;
    for (int i = 0; i < node->input_count; i++) {
        const lt_track *operand = &timeline->tracks[lt_unpacked_input(node, i)->id];
        if (!lt_track_grows(operand) || operand->uniform)
            track->awaited_ticks = lt_max(track->awaited_ticks, operand->awaited_ticks);
    }
}

/* A chunk ends with the last frame that is complete when its inputs are. The chunks before the one that brings what the
 * track awaits must hold no frame that is used. */
static void place_chunks(lt_timeline *timeline, lt_track *track) {
    track->chunk_frames = lt_frames_in(track, timeline->chunk_ticks);
    advance_steadily(timeline, track, 0);
    int64_t chunks = track->awaited_ticks > 0 ? lt_ceil_div(track->awaited_ticks, timeline->chunk_ticks) : INT64_MIN;
    if (track->awaited > 0) {
        int64_t missing = track->awaited - complete_in_operands(timeline, track);
        chunks = lt_max(chunks, lt_ceil_div(missing, timeline->tracks[track->operands[0]].chunk_frames));
    }
    if (chunks > INT64_MIN)
        track->lag = lt_max(track->complete + (chunks - 1) * track->chunk_frames - track->first_used, 0);
    track->start = track->complete -= track->lag;
}

lt_status lt_finish_timeline(lt_timeline *timeline, const lt_graph *first, int64_t ticks, lt_error *error) {
    timeline->chunk_ticks = lt_round_up(ticks, timeline->period);
    find_first_used(timeline);
    for (int id = 0; id < timeline->track_count; id++) {
        lt_track *track = &timeline->tracks[id];
        if (track->motion != LT_UNUSED)
            await_held_frames(timeline, first->nodes[id], track);
        if (!has_frames(track))
            continue;
        timeline->failed_layer = track->layer;
        LT_TRY(lt_fit_ends(timeline, id, error));
        place_chunks(timeline, track);
    }
    timeline->failed_layer = LT_NO_LAYER;
    return LT_OK;
}

/* ---- The end ---- */

/* Padding that is made from the last frames comes too late to be held. */
static bool has_held_frames(const lt_timeline *timeline, const lt_track *held) {
    const lt_track *operand = &timeline->tracks[held->operands[0]];
    if (operand->owed_padding == LT_NO_TRACK)
        return operand->length >= held->held_frames;
    const lt_track *slice = &timeline->tracks[operand->owed_padding];
    return timeline->tracks[slice->operands[0]].length - slice->reach.first >= held->held_frames;
}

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
        if (track->motion == LT_HELD && !has_held_frames(timeline, track))
            return refuse(timeline, track->layer, "the recording is shorter than the start that it picks", error);
        if (!has_frames(track))
            continue;
        track->length += lt_frames_in(track, ticks - ending.ticks);
        const char *flaw = flaw_at_end(timeline, track);
        if (flaw)
            return refuse(timeline, track->layer, flaw, error);
    }
    return LT_OK;
}
