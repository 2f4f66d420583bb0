/* The layout pass rearranges the operands of an attention once for the attention, and again for its gradient. The
 * gradient needs whole heads, so it would hold its own copies beside the tensors that they were made from. This pass
 * lets it read the attention's copies instead:
 *
 *     a = reshape(k), attention(.., a, ..)                   a = reshape(k), attention(.., a, ..)
 *     b = reshape(k), attention_gradient(.., b, ..)    =>    attention_gradient(.., a, ..)
 */
#ifndef LT_PASSES_ATTENTION_SHARE_OPERANDS_H
#define LT_PASSES_ATTENTION_SHARE_OPERANDS_H

#include "passes/rewrite.h"

void lt_share_attention_operands(lt_rewrite *rewrite);

#endif
