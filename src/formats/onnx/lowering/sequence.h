/* Sequences and optional values. A sequence exists only while the model is lowered: its length is known then, and its
 * items are ordinary tensors, which stream like any others.
 *
 * An empty literal stands in for it, with the list as its note. So calls, branches and loops pass it on as they would
 * a tensor. An optional value that is present is that value itself, and one that is absent is a marked sequence. */
#ifndef LT_FORMATS_ONNX_LOWERING_SEQUENCE_H
#define LT_FORMATS_ONNX_LOWERING_SEQUENCE_H

#include "passes/lowering/lowering.h"

#define LT_MAX_SEQUENCE 16384

typedef struct lt_sequence {
    /* Sequences share the array for as long as they only append to it. A NULL entry follows the longest. */
    lt_node **items;
    int count, capacity;
    bool absent; /* true for an optional that has no value */
} lt_sequence;

/* NULL unless the node, which may be NULL, stands for a sequence or an absent value. */
const lt_sequence *lt_sequence_of(const lt_lowering *lowering, const lt_node *node);

lt_node *lt_sequence_item(const lt_lowering *lowering, const lt_sequence *sequence, int index);

/* Makes a stand-in. Unless that fails and gives NULL, `*sequence` has `count` items for the caller to set. */
lt_node *lt_new_sequence(lt_lowering *lowering, int64_t count, lt_sequence **sequence);

lt_node *lt_absent_value(lt_lowering *lowering);

/* A sequence with `item` inserted before `position`; or, if `item` is NULL, without the item at that position. */
lt_node *lt_edited_sequence(lt_lowering *lowering, const lt_sequence *old, int position, lt_node *item);

/* The items, which must be one or more, joined along an axis. With `stacks`, that axis is a new one. */
lt_node *lt_joined_sequence(lt_lowering *lowering, const lt_sequence *sequence, int axis, bool stacks);

/* The slices of `x` along an axis, which they lack. */
lt_node *lt_unstacked(lt_lowering *lowering, lt_node *x, int axis);

#endif
