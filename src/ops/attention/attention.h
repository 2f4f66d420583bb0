/* Attention as one primitive, which never holds its scores:
 *
 *     scores  = edits(scale * queries x keys transposed)
 *     weights = edits(softmax(scores)) * weight_scale
 *     result  = weights x values
 *
 * All operands and the result have one rank. One axis counts tokens, the last counts features, and the others are batch
 * axes, on which a size of 1 broadcasts. The tokens may lie on any axis but the last, so [samples, tokens, heads,
 * features] needs no transpose. With the tokens on the last axis but one, the shapes are:
 *
 *     queries  [batch..., M, D]        values  [batch..., N, E]        an edit's operand  [batch..., M or 1, N or 1]
 *     keys     [batch..., N, D]        result  [batch..., M, E]
 *
 * No size is 0. Queries, keys, values and the result are float32, or stored in 16 bits. */
#ifndef LT_OPS_ATTENTION_ATTENTION_H
#define LT_OPS_ATTENTION_ATTENTION_H

#include "graph/graph.h"

/* The first inputs. The operands of the edits follow them, in the order of the edits. */
enum { LT_QUERIES, LT_KEYS, LT_VALUES, LT_FIRST_EDIT_INPUT };

#define LT_MAX_EDITS 8

/* Attention is short if it has at most this many queries and keys. A kernel then takes all the keys as one block, so
 * the gradient needs nothing from the forward pass but its operands. */
#define LT_SHORT_ATTENTION 256

/* What an edit does to each score or weight x, given its operand's element. */
typedef enum lt_edit_action {
    LT_EDIT_ADD,        /* x + operand, for a floating-point operand. Only scores take it. */
    LT_EDIT_ADD_EITHER, /* x + (operand ? if_true : fill), for a bool operand. Only scores take it. */
    LT_EDIT_KEEP,       /* operand ? x : fill, for a bool operand. */
    LT_EDIT_HIDE,       /* operand ? fill : x, for a bool operand. */
    LT_EDIT_DROP        /* Dropout: x * (ratio <= a random number). The operand is the seed. Only weights take it. */
} lt_edit_action;

/* A bool operand may be a diagonal, which is not stored. It is true where key - query > offset. A causal mask is the
 * diagonal with offset 0, and LT_EDIT_HIDE. */
typedef struct lt_edit {
    int action; /* An lt_edit_action. */
    int input;  /* The index of the operand among the node's inputs, or 0 for a diagonal. */
    int64_t offset;
    float fill; /* It is 0 in an edit of the weights. */
    union {
        float if_true, ratio;
    };
} lt_edit;

static inline bool lt_edit_adds(const lt_edit *edit) {
    return edit->action == LT_EDIT_ADD || edit->action == LT_EDIT_ADD_EITHER;
}

/* A softmax gives NaN for a whole row if its scores are all -inf, or if one is NaN or +inf. These are the rows that get
 * weights of 0 instead, and pass no gradient to their scores. */
typedef enum lt_void_rows { LT_VOID_NONE, LT_VOID_IF_MASKED, LT_VOID_IF_NAN } lt_void_rows;

/* The columns that `statistics` appends to the result: each query's largest score, and its sum of exp(score - largest).
 * One logarithm could not stand for both, since a mask of -1e9 would absorb the sum. */
enum { LT_LARGEST_SCORE, LT_SUM_OF_POWERS, LT_STATISTICS };

typedef struct lt_attention_attrs {
    lt_edit edits[LT_MAX_EDITS];

    /* Dropout draws as the random primitive does. A weight's position is the sum of its indices times these strides,
     * with its query on the token axis and its key on the last axis. */
    uint64_t stream;
    int64_t strides[LT_MAX_RANK];

    int edit_count;
    int score_edits; /* This many of the edits come before the softmax. */
    int token_axis;

    /* -1 for short attention. Otherwise this is an axis on which all tensors have size 1. The domain counts the keys
     * along it, so that they too can stream. */
    int sum_axis;

    float scale, weight_scale;
    float cap;      /* Unless it is 0, each scaled product p becomes cap * tanh(p) before the edits. */
    int void_rows;  /* An lt_void_rows. */
    int statistics; /* True if the result has the columns for the gradient. No gradient flows into them. */

    /* These are for lt_op_attention_gradient, and 0 otherwise. */
    unsigned parts;
    int later_edits;
    int unused; /* Attributes may have no padding. */
} lt_attention_attrs;

/* The carry holds four floats for each element: its weighted sum so far, the row's two statistics, and whether any
 * weight of the row has passed the masks. */
#define LT_ATTENTION_CARRY_BYTES 16

extern const lt_op lt_op_attention;

typedef struct lt_attention_sizes {
    int64_t queries, keys;
    int64_t depth, width; /* The features of a query or a key, and those of a value. */
} lt_attention_sizes;

/* This and the functions below serve the gradient's nodes too. */
static inline lt_attention_sizes lt_attention_sizes_of(const lt_node *node) {
    const lt_shape *queries = &node->inputs[LT_QUERIES]->shape, *values = &node->inputs[LT_VALUES]->shape;
    int tokens = ((const lt_attention_attrs *)node->attrs)->token_axis, last = queries->rank - 1;
    return (lt_attention_sizes){queries->dims[tokens], values->dims[tokens], queries->dims[last], values->dims[last]};
}

static inline bool lt_attention_is_short(const lt_attention_attrs *attrs) {
    return attrs->sum_axis < 0;
}

/* True if a mask comes after the softmax. Where it hides all of a row, that row's result is 0 even if its weights were
 * NaN. */
static inline bool lt_masks_weights(const lt_attention_attrs *attrs) {
    for (int i = attrs->score_edits; i < attrs->edit_count; i++)
        if (attrs->edits[i].action != LT_EDIT_DROP)
            return true;
    return false;
}

/* The indices from `lo` up to, but not including, `hi`. */
typedef struct lt_range {
    int64_t lo, hi;
} lt_range;

static inline lt_range lt_range_of(const lt_region *region, int axis) {
    return (lt_range){region->lo[axis], region->hi[axis]};
}

static inline int64_t lt_range_length(lt_range span) {
    return lt_max(span.hi - span.lo, 0);
}

static inline lt_range lt_range_common(lt_range a, lt_range b) {
    return (lt_range){lt_max(a.lo, b.lo), lt_min(a.hi, b.hi)};
}

/* A rectangle of scores. */
typedef struct lt_scores {
    lt_range queries, keys;
} lt_scores;

/* The scores that a region of lt_op_attention's domain depends on. */
lt_scores lt_attention_scores(const lt_node *node, const lt_region *region);

/* The number of separate attentions in a region with this extent. */
int64_t lt_attention_batch(const lt_node *node, const lt_shape *extent);

/* Appends attention on operands whose tokens lie on the last axis but one. It sets the attributes' axes and
 * `statistics` itself. With `differentiated`, it prepares for the gradient, which then need not repeat the forward
 * pass. The operands' rank must be below LT_MAX_RANK. */
lt_node *lt_attention(lt_graph *graph, const lt_attention_attrs *attrs, lt_node *const *inputs, int input_count,
                      bool differentiated);

#endif
