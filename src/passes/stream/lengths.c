#include "passes/stream/lengths.h"

#include <stdlib.h>
#include <string.h>

typedef struct range {
    int64_t least, most;
} range;

/* The range, over the samples, of one track's length times `down` less another's times `up`. */
static range difference(const lt_timeline *timeline, int id, int other, int64_t up, int64_t down) {
    range found = {INT64_MAX, INT64_MIN};
    for (int i = 0; i < timeline->sample_count; i++) {
        int64_t value = timeline->samples[i][id] * down - timeline->samples[i][other] * up;
        found = (range){lt_min(found.least, value), lt_max(found.most, value)};
    }
    return found;
}

/* ---- Lengths ---- */

/* Looks for an earlier tensor whose length the model has used, as when it crops one branch to match another. */
static bool follow_earlier_track(const lt_timeline *timeline, int id, lt_length_rule *rule) {
    const lt_track *track = &timeline->tracks[id];
    for (int other = id - 1; other >= 0; other--) {
        const lt_track *earlier = &timeline->tracks[other];
        int64_t gained = track->rate_frames * earlier->rate_ticks, per = track->rate_ticks * earlier->rate_frames;
        if (per == 0 || gained % per != 0)
            continue;
        range offset = difference(timeline, id, other, gained / per, 1);
        if (offset.least == offset.most) {
            *rule = (lt_length_rule){other, gained / per, 1, .offset = offset.least};
            return true;
        }
    }
    return false;
}

/* Looks for a crop to a multiple, as before a cut into frames. If a period holds whole groups, each is certain to be
 * kept as soon as it is there. */
static bool follow_multiple(const lt_timeline *timeline, int id, range offset, lt_length_rule *rule) {
    int64_t multiple = 0, first = timeline->samples[0][id];
    for (int i = 1; i < timeline->sample_count; i++)
        multiple = lt_gcd(multiple, llabs(timeline->samples[i][id] - first));
    if (multiple == 0 || offset.most - offset.least >= multiple || rule->up > 1)
        return false;
    bool periodic = lt_frames_in(&timeline->tracks[id], timeline->period) % multiple == 0;
    *rule = (lt_length_rule){rule->like, 1, 1, offset.most - multiple + 1, periodic ? multiple : 0, first % multiple};
    return true;
}

/* A strided node rounds its length down, so its largest difference is the best guess that is not too high. Any other
 * whose difference varies may, for some length, add nothing at its end. */
static void fit_to_operand(const lt_timeline *timeline, int id, lt_track *track) {
    const lt_reach *reach = &track->reach;
    range offset = difference(timeline, id, track->operands[0], reach->up, reach->down);
    track->length_rule = (lt_length_rule){track->operands[0], reach->up, reach->down, .offset = offset.most};
    if (reach->down > 1 && track->motion != LT_SLICED && track->motion != LT_RESAMPLED)
        track->length_rule.offset = lt_max(offset.most, track->pad_after - reach->last + reach->down - 1);
    if (reach->down == 1 && offset.least != offset.most && !follow_earlier_track(timeline, id, &track->length_rule) &&
        (offset.least >= -reach->last || !follow_multiple(timeline, id, offset, &track->length_rule)))
        track->length_rule.offset = lt_min(offset.least, -reach->last);
}

/* ---- Padding ---- */

/* Where the overhang depends on the length, the sample may have missed the largest, so this leaves room. */
static void measure_overhang(const lt_timeline *timeline, int id, lt_track *track) {
    int operand = track->operands[0];
    range over = {INT64_MAX, INT64_MIN};
    for (int i = 0; i < timeline->sample_count; i++) {
        int64_t length = timeline->samples[i][id], given = timeline->samples[i][operand];
        int64_t frames = lt_last_read(&track->reach, length - 1) + 1 - given;
        over = (range){lt_min(over.least, frames), lt_max(over.most, frames)};
        track->crops |= length < lt_frames_within(&track->reach, given);
    }
    track->pads = over.most > 0 || lt_first_read(&track->reach, 0) < 0 || track->motion == LT_POOLED;
    int64_t doubt = track->reach.down - 1;
    if (track->motion == LT_SLICED && over.least != over.most)
        doubt += lt_max(lt_frames_in(&timeline->tracks[operand], timeline->period), over.most);
    track->overhang = track->pads ? lt_max(over.most, 0) + doubt : 0;
}

static bool passes_frames_on(const lt_track *track) {
    bool simple = track->motion == LT_FRAMEWISE || track->motion == LT_RESHAPED || track->motion == LT_SLICED;
    return simple && track->operand_count == 1 && track->outer == 1 && !track->pads && !track->crops &&
           !track->is_output && track->awaited_ticks == 0 &&
           memcmp(&track->reach, &(lt_reach){.up = 1, .down = 1}, sizeof track->reach) == 0;
}

int64_t lt_frames_for_padding(const lt_timeline *timeline, const lt_track *track) {
    if (track->owed_padding == LT_NO_TRACK)
        return 0;
    const lt_track *slice = &timeline->tracks[track->owed_padding];
    int64_t before = -slice->reach.first;
    return before <= 0 ? 0 : before * (slice->border == LT_BORDER_REFLECT ? 2 : 1) + 1;
}

static lt_status hand_on_padding(const lt_timeline *timeline, int id, lt_track *track, lt_error *error) {
    if (passes_frames_on(track)) {
        track->owed_padding = timeline->tracks[track->operands[0]].owed_padding;
        return LT_OK;
    }
    track->awaited = track->motion == LT_RESAMPLED && track->pads;
    for (int i = 0; i < track->operand_count; i++)
        track->awaited = lt_max(track->awaited, lt_frames_for_padding(timeline, &timeline->tracks[track->operands[i]]));
    if (track->motion != LT_SLICED || !track->pads || track->border == LT_BORDER_FILL)
        return LT_OK;
    track->owed_padding = id;
    if (track->border == LT_BORDER_WRAP || track->reach.down > 1)
        return lt_fail(error, LT_ERROR_DATA, "it pads one end of the recording with the other");
    return LT_OK;
}

lt_status lt_fit_ends(lt_timeline *timeline, int id, lt_error *error) {
    lt_track *track = &timeline->tracks[id];
    track->owed_padding = LT_NO_TRACK;
    if (track->motion == LT_PUSHED) {
        track->length_rule = (lt_length_rule){LT_NO_TRACK, track->rate_frames, .down = 1};
        return LT_OK;
    }
    if (track->motion == LT_GENERATED)
        return follow_earlier_track(timeline, id, &track->length_rule)
                   ? LT_OK
                   : lt_fail(error, LT_ERROR_DATA, "its length follows that of no other tensor");
    fit_to_operand(timeline, id, track);
    measure_overhang(timeline, id, track);
    return hand_on_padding(timeline, id, track, error);
}
