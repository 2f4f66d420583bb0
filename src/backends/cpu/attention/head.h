/* What the kernels of attention and of its gradient share. A head is one attention of a batch. Its scores are computed
 * a block at a time: one strip of queries, by a few keys. */
#ifndef LT_BACKENDS_CPU_ATTENTION_HEAD_H
#define LT_BACKENDS_CPU_ATTENTION_HEAD_H

#include "backends/cpu/kernels/attention.h"
#include "graph/backend.h"

#define LT_MOST_BLOCK_KEYS LT_SHORT_ATTENTION

/* One thread's view of one head. */
typedef struct lt_head {
    const lt_call *call;
    const lt_attention_attrs *attrs;
    const lt_attention_kernels *kernels;
    lt_attention_sizes sizes;
    int64_t index[LT_MAX_RANK]; /* The head's place on the batch axes. */

    lt_scores block;       /* The current block. */
    float *operand_room;   /* Holds the operand of one edit for that block. */
    const lt_edit *loaded; /* The edit whose operand that is, or NULL. */
    lt_edit_operand operand;

    lt_upcoming upcoming;
    void *rows[LT_MOST_BLOCK_KEYS]; /* Each lt_token_rows points here, and so lasts until the next is made. */
} lt_head;

/* Hands out the parts of a thread's scratch. With a `base` of NULL it only counts them. */
typedef struct lt_carver {
    float *base;
    int64_t floats;
} lt_carver;

static inline float *lt_carve(lt_carver *carver, int64_t floats) {
    float *part = carver->base ? carver->base + carver->floats : NULL;
    carver->floats += lt_round_up(floats, LT_PANEL);
    return part;
}

/* The stride of rows with this many features. It is never a large power of two, which would put a column of the rows
 * in few sets of the cache. */
static inline int64_t lt_feature_stride(int64_t features) {
    int64_t stride = lt_round_up(features, LT_PANEL);
    return stride + (stride % (2 * LT_STRIP) == 0 ? LT_PANEL : 0);
}

/* The floats that `operand_room` needs for blocks of this many keys. */
static inline int64_t lt_operand_floats(const lt_attention_attrs *attrs, int64_t keys) {
    return attrs->edit_count > 0 ? (keys + 1) * LT_STRIP : 0;
}

/* The piece of a span that starts at `lo` and is at most `length` long. */
static inline lt_range lt_span_from(lt_range span, int64_t lo, int64_t length) {
    return (lt_range){lo, lt_min(lo + length, span.hi)};
}

/* One of `count` nearly equal pieces of a span. Each is a multiple of `unit` long, but for the last. It may be empty.
 */
lt_range lt_range_piece(lt_range span, int64_t unit, int64_t count, int64_t piece);

/* `number` counts the heads of the call's region in row-major order. */
void lt_head_start(lt_head *head, const lt_call *call, int64_t number, float *operand_room);

lt_token_rows lt_input_rows(lt_head *head, int input, lt_range tokens, lt_range columns);
lt_token_rows lt_output_rows(lt_head *head, lt_range tokens, lt_range columns);

/* Has the next products fetch these rows, after those that were announced before. */
void lt_announce(lt_head *head, lt_token_rows rows);

/* Makes `block` the current one, and computes its scores with all their edits. `keys` has its rows lt_feature_stride
 * apart, and `queries` is a strip that is already scaled. `slopes` is as for lt_attention_kernels.cap. */
lt_strip lt_compute_scores(lt_head *head, lt_scores block, const float *queries, const float *keys, float *scores,
                           float *slopes);

/* Applies the edits of the weights to the current block. Being linear, they also serve for the weights' gradients. */
void lt_edit_weights(lt_head *head, const lt_strip *strip);

/* Adds a positive number to each lane that has a weight in the current block which the masks of the weights let pass.
 * It overwrites `room`, a strip of the block's size. */
void lt_count_unmasked(lt_head *head, lt_strip room, float *counts);

/* Takes the gradients of the current block's scores back through their edits, from `end` down to `first`. */
void lt_reverse_edits(lt_head *head, const lt_strip *gradients, int first, int end);

/* True if a diagonal hides the whole block, so that its weights are 0 whatever the queries and the keys hold. */
bool lt_block_is_hidden(const lt_attention_attrs *attrs, lt_scores block);

/* Sets each lane's entry to 1 if its row is void, and otherwise to 0. Returns true if any is void. */
bool lt_find_void_rows(const lt_attention_attrs *attrs, const lt_softmax_lines *softmax, float *voids);

/* Sets the lanes of the void rows to 0. */
void lt_clear_lanes(const lt_head *head, const lt_strip *strip, const float *voids);

void lt_softmax_start(lt_softmax_lines *softmax);

/* ---- Costs, for one thread ---- */

/* The number of scores that a rectangle of this size takes, with the lanes that only fill up its vectors. */
double lt_padded_scores(const lt_machine *machine, int64_t queries, int64_t keys);

/* The time of one score, apart from its products. */
double lt_score_seconds(const lt_node *node, const lt_machine *machine);

/* The time to move floats between a tensor and the scratch. */
double lt_moving_seconds(const lt_machine *machine, double floats);

#endif
