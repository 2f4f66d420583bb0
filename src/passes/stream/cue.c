#include "passes/stream/cue.h"

#include <string.h>

#define ENDLESS (INT64_MAX / 4)

static int64_t end_of(const lt_timeline *timeline, int track, bool ended) {
    return ended ? timeline->tracks[track].length : ENDLESS;
}

static void write_mask(const lt_cue *cue, int64_t first, int64_t end, bool *inside) {
    int64_t count = cue->frames.count;
    int64_t lo = lt_clamp(-cue->before - first, 0, count), hi = lt_clamp(end + cue->after - first, lo, count);
    memset(inside, false, (size_t)lo);
    memset(inside + lo, true, (size_t)(hi - lo));
    memset(inside + hi, false, (size_t)(count - hi));
}

/* The frame that a slice's padding copies to this one. */
static int64_t padded_from(const lt_timeline *timeline, const lt_track *slice, bool ended, int64_t frame) {
    int64_t first = -slice->reach.first, last = first + end_of(timeline, slice->operands[0], ended) - 1;
    int64_t nearest = lt_clamp(frame, first, last);
    return slice->border == LT_BORDER_REFLECT ? 2 * nearest - frame : nearest;
}

/* A frame that no real one reads may come from outside the table. Any row will do for it. */
static int64_t row_for(const lt_cue *cue, const lt_timeline *timeline, bool ended, int64_t shift, int64_t frame) {
    int64_t end = end_of(timeline, cue->track, ended);
    if (frame < 0 && frame >= -cue->before)
        return cue->table.count + cue->before + frame;
    if (frame >= end && frame < end + cue->after)
        return cue->table.count + cue->before + frame - end;
    if (cue->clamps)
        frame = lt_clamp(frame, 0, end - 1);
    if (cue->padding != LT_NO_TRACK && frame >= 0 && frame < end)
        frame = padded_from(timeline, &timeline->tracks[cue->padding], ended, frame);
    return lt_clamp(frame - shift - cue->table.first, 0, cue->table.count - 1);
}

static void write_held_rows(const lt_cue *cue, const lt_timeline *timeline, int64_t shift, int64_t *rows) {
    const lt_track *track = &timeline->tracks[cue->track];
    for (int64_t frame = 0; frame < cue->frames.count; frame++) {
        bool padded = track->owed_padding != LT_NO_TRACK;
        int64_t source = padded ? padded_from(timeline, &timeline->tracks[track->owed_padding], false, frame) : frame;
        int64_t row = source - track->start - shift;
        rows[frame] = row >= 0 && row < track->chunk_frames ? row : track->chunk_frames + frame;
    }
}

void lt_write_cue(const lt_cue *cue, const lt_timeline *timeline, int64_t chunk, bool ended, void *values) {
    const lt_track *track = &timeline->tracks[cue->track];
    int64_t shift = chunk * track->chunk_frames, first = cue->frames.first + shift;
    if (cue->kind == LT_CUE_MASK)
        write_mask(cue, first, end_of(timeline, cue->track, ended), values);
    else if (cue->kind == LT_CUE_KNOWN)
        write_mask(cue, first, ended ? track->length : track->complete, values);
    else if (cue->kind == LT_CUE_HELD)
        write_held_rows(cue, timeline, shift, values);
    else if (cue->kind == LT_CUE_POSITION)
        *(int64_t *)values = first;
    else
        for (int64_t i = 0; i < cue->frames.count; i++)
            ((int64_t *)values)[i] = row_for(cue, timeline, ended, shift, first + i);
}
