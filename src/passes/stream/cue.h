/* A cue is a small input of a chunk's graph, which the host writes anew for each chunk. */
#ifndef LT_PASSES_STREAM_CUE_H
#define LT_PASSES_STREAM_CUE_H

#include "passes/stream/track.h"

typedef enum lt_cue_kind {
    LT_CUE_MASK,    /* A bool for each frame: whether it lies inside the track. */
    LT_CUE_KNOWN,   /* The same, but false too for a frame that is not complete yet. */
    LT_CUE_HELD,    /* An int64 for each of the track's first frames: its row in the chunk, or else after the chunk. */
    LT_CUE_SOURCES, /* An int64 for each frame: which row of a table stands for it. */
    LT_CUE_POSITION /* One int64: the number of the first frame. */
} lt_cue_kind;

typedef struct lt_frame_range {
    int64_t first, count;
} lt_frame_range;

typedef struct lt_cue {
    lt_cue_kind kind;
    int slot, track;
    lt_frame_range frames; /* In chunk 0. */

    /* A mask counts this many frames before and after the track as inside. A table has this many rows of padding after
     * those of `table`: first for the frames before the track, and then for those after it. */
    int64_t before, after;

    /* The rest is for LT_CUE_SOURCES. */
    lt_frame_range table; /* The frames that the table begins with, in chunk 0. */
    bool clamps;          /* True if the nearest frame stands for one outside the track. */
    int padding;          /* The slice whose repeated or mirrored frames the track lacks, or LT_NO_TRACK. */
} lt_cue;

static inline lt_dtype lt_cue_dtype(const lt_cue *cue) {
    return cue->kind == LT_CUE_MASK || cue->kind == LT_CUE_KNOWN ? LT_BOOL : LT_I64;
}

/* With `ended`, the tracks' lengths are those of the recording. Otherwise it is taken to go on, and the timeline
 * must have been advanced to its present length. */
void lt_write_cue(const lt_cue *cue, const lt_timeline *timeline, int64_t chunk, bool ended, void *values);

#endif
