/* Turns the links of a chain into the attributes and the operands of an attention. */
#ifndef LT_PASSES_ATTENTION_EDITS_H
#define LT_PASSES_ATTENTION_EDITS_H

#include "passes/attention/frames.h"

/* An attention that is being put together. Its inputs belong to the new graph. */
typedef struct lt_attention_draft {
    lt_rewrite *rewrite;
    const lt_frames *frames;
    lt_attention_attrs attrs;
    lt_node *inputs[LT_MAX_INPUTS];
    int input_count;
    bool past_softmax;
} lt_attention_draft;

/* Takes in the next link. The draft must have its queries. Returns false if the primitive cannot do what the link does.
 */
bool lt_take_link(lt_attention_draft *draft, const lt_chain_link *link, const lt_score_frame *frame);

#endif
