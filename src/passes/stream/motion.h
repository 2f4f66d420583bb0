/* What each primitive does along a time axis, and which of its attributes describe that axis. */
#ifndef LT_PASSES_STREAM_MOTION_H
#define LT_PASSES_STREAM_MOTION_H

#include "passes/part_attrs.h"
#include "passes/stream/track.h"

/* Fills in the first group of a track's members, given its `axis`, its `operands` and the earlier tracks. The rate of
 * a track without operands is left alone. Fails, with the reason, for a node that cannot be streamed. */
lt_status lt_describe_motion(const lt_node *node, const lt_track *tracks, lt_track *track, lt_error *error);

/* Some frames of a node, and the first of the operand's frames that are given for them. */
typedef struct lt_frames_given {
    int64_t first, count;
    int64_t first_given;
    int64_t dilation; /* The distance between the taps in what is given. */
} lt_frames_given;

/* Returns the attributes with which the node computes just those frames, without padding. They may lie in `room`. */
const void *lt_placed_attrs(const lt_node *node, const lt_track *track, const lt_frames_given *placement,
                            lt_part_attrs *room);

/* A hash of the node's primitive, operands, type and attributes, and of its sizes apart from time. */
uint64_t lt_fingerprint_node(const lt_node *node, const lt_track *track);

#endif
