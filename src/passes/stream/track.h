/* How one node of a model's graph behaves along time. Frames are numbered from the start of the recording, in each
 * tensor by itself. A tick is the unit in which the inputs arrive: one frame, unless several inputs differ in rate. */
#ifndef LT_PASSES_STREAM_TRACK_H
#define LT_PASSES_STREAM_TRACK_H

#include "ops/copy/copy.h"

#define LT_NO_TRACK (-1)

typedef enum lt_motion {
    LT_UNUSED,    /* No output depends on the node. */
    LT_HELD,      /* A slice of the recording's first frames, which are kept from then on. */
    LT_FIXED,     /* Its shape is the same for a recording of any length. */
    LT_PUSHED,    /* A streamed input. */
    LT_GENERATED, /* It grows without an operand that does: a count, noise or a broadcast. */
    LT_PACKED,    /* A packing node, which its reader looks through. */
    LT_FRAMEWISE, /* Each frame is made from the same frame of the operands. */
    LT_RESHAPED,
    LT_SLICED,
    LT_JOINED, /* A concat that puts fixed frames before or after its operand. */
    LT_CONVOLVED,
    LT_POOLED,
    LT_RESAMPLED,
    LT_SCANNED /* Each frame also depends on a state that the frames before it have left. */
} lt_motion;

/* Frame i reads its operands' frames from (i * down + first) / up to (i * down + last) / up, both rounded down. */
typedef struct lt_reach {
    int64_t up, down, first, last;
} lt_reach;

static inline int64_t lt_first_read(const lt_reach *reach, int64_t frame) {
    return lt_floor_div(frame * reach->down + reach->first, reach->up);
}

static inline int64_t lt_last_read(const lt_reach *reach, int64_t frame) {
    return lt_floor_div(frame * reach->down + reach->last, reach->up);
}

/* The number of frames that read only the operands' first `frames`. */
static inline int64_t lt_frames_within(const lt_reach *reach, int64_t frames) {
    return lt_ceil_div(frames * reach->up - reach->last, reach->down);
}

/* A tensor is at least (length * up + offset) / down frames long, rounded down, if the track `like` has `length`.
 * With a `multiple`, its length always leaves `remainder` when it is divided by that. */
typedef struct lt_length_rule {
    int like;
    int64_t up, down, offset;
    int64_t multiple, remainder;
} lt_length_rule;

typedef struct lt_track {
    /* ---- From the graph ---- */
    lt_motion motion;
    int layer;
    uint64_t fingerprint; /* A hash of all about the node that must not depend on the recording's length. */
    int axis;
    int64_t outer; /* The axis holds this many whole tracks one after another, as where a batch is merged with time. */
    int *operands; /* The tracks of the operands that grow. */
    int operand_count;
    lt_reach reach;
    int64_t taps, dilation;          /* Of a convolution or a pool. */
    int64_t pad_after;               /* Of those too, and for LT_JOINED the fixed frames at the end. */
    int64_t rate_frames, rate_ticks; /* The tensor grows by so many frames in so many ticks. */
    int64_t held_frames;             /* LT_HELD reads none beyond so many. */
    bool is_output;
    bool uniform; /* True if it grows, but all its frames are equal. */

    /* ---- From comparing lengths ---- */
    lt_length_rule length_rule;
    bool crops;       /* True if it may end before its operand does, so that a frame must be certain to exist. */
    bool pads;        /* True if it may read outside its operand. */
    int64_t overhang; /* The most frames that it reads beyond its operand's end. */

    /* Padding that repeats or mirrors frames reads ahead at the start. It is left to the first reader with a window,
     * which has those frames at hand anyway. Until then the padded frames hold nothing, and this is the slice's track.
     */
    int owed_padding;
    lt_border border; /* Of that slice. */

    int64_t first_used;    /* No output depends on the frames before this one. */
    int64_t awaited;       /* That frame is not complete until its operands have this many, for their padding... */
    int64_t awaited_ticks; /* ...nor until the held frames that it reads have come. */
    int64_t lag; /* The frames by which it stays behind, so that the chunk with that frame comes after both. */

    /* ---- Chunk k holds the frames from `start` + k * `chunk_frames` on ---- */
    int64_t start, chunk_frames;

    /* ---- For the recording that was last asked about ---- */
    int64_t complete; /* The frames that no later input can change. */
    int64_t length;   /* The least that the tensor will have, or the exact number once the recording has ended. */
} lt_track;

#define LT_MOST_SAMPLES 10

/* The tracks of a whole graph. timeline.h fills this in. */
typedef struct lt_timeline {
    lt_track *tracks; /* Indexed by the ids of the graphs' nodes. */
    int track_count, output_count;
    int *outputs;        /* The track of each of the graphs' outputs. */
    int64_t period;      /* The fewest ticks in which every tensor gains a whole number of frames. */
    int64_t chunk_ticks; /* A multiple of the period. */
    int failed_layer;    /* The layer that the latest failure is about, or LT_NO_LAYER. */

    /* Private to passes/stream. Each sample has the length of every track. */
    int64_t *samples[LT_MOST_SAMPLES];
    int sample_count;
} lt_timeline;

static inline bool lt_track_grows(const lt_track *track) {
    return track->motion > LT_FIXED;
}

/* A uniform operand fits any frame, so a reader whose axis holds a batch too takes its chunk as it is. */
static inline bool lt_ignores_time_of(const lt_track *operand, int64_t outer) {
    return operand->uniform && outer > operand->outer;
}

/* The frames that a track gains in a whole number of periods. */
static inline int64_t lt_frames_in(const lt_track *track, int64_t ticks) {
    return ticks / track->rate_ticks * track->rate_frames;
}

#endif
