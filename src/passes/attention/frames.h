/* Follows the axes of the scores along a chain, through its reshapes and transposes.
 *
 * The scores' elements are counted by a few factors, which are fine enough that every axis of every link is a run of
 * whole factors. If a chain views [samples * windows, heads, N, N] as [samples, windows, heads, N, N], there are five.
 * Each factor then counts queries or keys, or becomes a batch axis of the attention. */
#ifndef LT_PASSES_ATTENTION_FRAMES_H
#define LT_PASSES_ATTENTION_FRAMES_H

#include "passes/attention/chain.h"

#define LT_MAX_FACTORS (LT_MAX_RANK - 1)

/* How one link's result holds the factors. They come outermost first. */
typedef struct lt_score_frame {
    uint8_t factor[LT_MAX_FACTORS], axis[LT_MAX_FACTORS];
} lt_score_frame;

/* The factors are numbered in the attention's order: the batch axes, then those of the queries, then those of the keys.
 */
typedef struct lt_frames {
    int count, batch_axes, first_key;
    int64_t sizes[LT_MAX_FACTORS];
    bool keys_are_rows; /* True if the keys are the first product's left operand. */
    lt_score_frame of_link[LT_MAX_LINKS];
} lt_frames;

/* Returns false if there are no such factors, or if the softmax does not run over exactly the rows or the columns of
 * the first product. */
bool lt_find_frames(const lt_chain *chain, lt_frames *frames);

/* These return sets of factors, with a bit for each. */
unsigned lt_factors_on(const lt_frames *frames, const lt_score_frame *frame, int axis);
unsigned lt_query_factors(const lt_frames *frames);
unsigned lt_key_factors(const lt_frames *frames);

/* The product of the sizes of a set of factors. */
int64_t lt_factors_size(const lt_frames *frames, unsigned factors);

/* In place of an axis of a frame, this stands for a tensor's features. */
#define LT_FEATURES LT_MAX_RANK

/* Says for each axis of a tensor which axis of a frame it lies along. An axis of size 1 is broadcast, and its entry is
 * not read. */
typedef struct lt_alignment {
    const lt_score_frame *frame;
    int axis[LT_MAX_RANK];
} lt_alignment;

/* The alignment of a tensor that has the frame's own axes. */
lt_alignment lt_aligned_with(const lt_score_frame *frame);

/* The factors along which a tensor of this shape is not broadcast. */
unsigned lt_varying_factors(const lt_frames *frames, const lt_alignment *alignment, const lt_shape *shape);

/* Rearranges a tensor as an operand of the attention: [batch..., tokens, features] if `has_features`, and otherwise
 * [batch..., queries, keys]. */
lt_node *lt_to_attention(lt_graph *graph, const lt_frames *frames, const lt_alignment *alignment, lt_node *x,
                         bool has_features);

/* Rearranges the attention's result as a tensor with this alignment and shape. */
lt_node *lt_from_attention(lt_graph *graph, const lt_frames *frames, const lt_alignment *alignment, lt_node *result,
                           const lt_shape *shape);

#endif
