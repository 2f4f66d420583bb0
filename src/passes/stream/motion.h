/* What each primitive does along a time axis, and which of its attributes describe that axis. */
#ifndef LT_PASSES_STREAM_MOTION_H
#define LT_PASSES_STREAM_MOTION_H

#include "ops/conv/conv.h"
#include "ops/conv/integer_product.h"
#include "ops/window/pool.h"
#include "ops/window/resample.h"
#include "passes/stream/track.h"

/* Fills in the first group of a track's members, given its `axis`, its `operands` and the earlier tracks. The rate of
 * a track without operands is left alone. Fails, with the reason, for a node that cannot be streamed. */
lt_status lt_describe_motion(const lt_node *node, const lt_track *tracks, lt_track *track, lt_error *error);

/* The operand that a node reads at this place, which is the packing node's if there is one. */
static inline const lt_node *lt_unpacked_input(const lt_node *node, int input) {
    const lt_node *operand = node->inputs[input];
    return operand->op->packs ? operand->inputs[0] : operand;
}

/* Room for the attributes of any primitive that names sizes or positions along time. */
typedef union lt_timed_attrs {
    lt_shape shape;
    lt_slice_attrs slice;
    lt_conv_node_attrs conv;
    lt_conv_attrs double_conv;
    lt_integer_attrs integer;
    lt_pool_attrs pool;
    lt_resample_attrs resample;
} lt_timed_attrs;

/* Some frames of a node, and the first of the operand's frames that are given for them. */
typedef struct lt_placement {
    int64_t first, count;
    int64_t first_given;
    int64_t dilation; /* The distance between the taps in what is given. */
} lt_placement;

/* Returns the attributes with which the node computes just those frames, without padding. They may lie in `room`. */
const void *lt_placed_attrs(const lt_node *node, const lt_track *track, const lt_placement *placement,
                            lt_timed_attrs *room);

/* A hash of the node's primitive, operands, type and attributes, and of its sizes apart from time. */
uint64_t lt_fingerprint_node(const lt_node *node, const lt_track *track);

#endif
