/* The members of lt_op that attention and its gradient have in common. */
#ifndef LT_OPS_ATTENTION_OPERANDS_H
#define LT_OPS_ATTENTION_OPERANDS_H

#include "ops/attention/attention.h"

/* Checks the attributes, and the first `count` inputs, which are those of the attention. Sets the node's type, and its
 * shape to that of a result without statistics. */
lt_status lt_attention_check(lt_node *node, int count, lt_error *error);

/* Sets `need` to these rows and columns of an input, for the batch of a region. An axis of size 1 broadcasts. */
void lt_attention_need(const lt_node *node, const lt_region *region, int input, lt_range rows, lt_range columns,
                       lt_region *need);

/* Sets `need` to the part of one of the attention's inputs that enters these scores, with all its features. */
void lt_scores_need(const lt_node *node, const lt_region *region, int input, lt_scores scores, lt_region *need);

/* Accepts any order of the axes that keeps the features last, and any factors of the batch axes. */
bool lt_attention_reorder(const lt_node *node, int rank, const int *axis_of, void *attrs);

#endif
