/* Works out from a timeline's sampled lengths how each tensor begins and ends. */
#ifndef LT_PASSES_STREAM_LENGTHS_H
#define LT_PASSES_STREAM_LENGTHS_H

#include "passes/stream/track.h"

/* Fills in the second group of a track's members, but for `lag`. The earlier tracks must have theirs. */
lt_status lt_fit_ends(lt_timeline *timeline, int id, lt_error *error);

/* The track of the slice whose padding a track has to supply as it reads this operand, or LT_NO_TRACK. */
static inline int lt_padding_to_supply(const lt_track *track, const lt_track *operand) {
    return track->owed_padding == operand->owed_padding ? LT_NO_TRACK : operand->owed_padding;
}

#endif
