/* Works out from a timeline's sampled lengths how each tensor begins and ends. */
#ifndef LT_PASSES_STREAM_LENGTHS_H
#define LT_PASSES_STREAM_LENGTHS_H

#include "passes/stream/track.h"

/* Fills in how a track's length follows its operands', and its padding. The earlier tracks must have theirs. */
lt_status lt_fit_ends(lt_timeline *timeline, int id, lt_error *error);

/* The frames that a track must have before the padding that it owes at the start can be filled in. */
int64_t lt_frames_for_padding(const lt_timeline *timeline, const lt_track *track);

/* The track of the slice whose padding a track has to supply as it reads this operand, or LT_NO_TRACK. */
static inline int lt_padding_to_supply(const lt_track *track, const lt_track *operand) {
    return track->owed_padding == operand->owed_padding ? LT_NO_TRACK : operand->owed_padding;
}

#endif
