/* The gradient of attention. It computes the scores again block by block, so it never holds them either.
 *
 * Its attributes and its first inputs are those of the attention. Then comes the gradient of the result. Unless the
 * attention is short, two more inputs follow: the result's columns of statistics, and for each query the sum of its
 * result times the result's gradient.
 *
 * One pass over the scores gives the gradients of several operands, so the output has one or more parts side by side on
 * its last axis. A part is not summed over the batch axes on which its operand is broadcast. The token axis is as long
 * as the longest part, and a shorter part is followed by zeros. */
#ifndef LT_OPS_ATTENTION_GRADIENT_H
#define LT_OPS_ATTENTION_GRADIENT_H

#include "ops/attention/attention.h"

/* The parts, in the order of their columns. Each has a bit in lt_attention_attrs.parts. The last has a column for each
 * key, and is the gradient of the scores before the last `later_edits` of their edits. */
typedef enum lt_gradient_part { LT_OF_QUERIES, LT_OF_KEYS, LT_OF_VALUES, LT_OF_SCORES, LT_PARTS } lt_gradient_part;

/* The parts that have a row for each query, and those that have a row for each key. */
#define LT_QUERY_PARTS (1U << LT_OF_QUERIES | 1U << LT_OF_SCORES)
#define LT_KEY_PARTS (1U << LT_OF_KEYS | 1U << LT_OF_VALUES)

/* The inputs that follow those of the attention. */
enum { LT_RESULT_GRADIENT, LT_SAVED_STATISTICS, LT_RESULT_PRODUCTS };

/* On `sum_axis`, the domain counts the queries if all parts are of keys and values. It counts the keys if the only part
 * is of the queries. With other parts it has size 1. */
extern const lt_op lt_op_attention_gradient;

/* The index of the input LT_RESULT_GRADIENT. */
static inline int lt_first_gradient_input(const lt_node *node) {
    return node->input_count - (lt_attention_is_short(node->attrs) ? 1 : 3);
}

/* The columns of a part. The span is empty if the node lacks that part. */
lt_range lt_part_columns(const lt_node *node, lt_gradient_part part);

/* The bounding box of the scores that a region of the domain depends on. */
lt_scores lt_gradient_scores(const lt_node *node, const lt_region *region);

/* Appends the slice of a node that has exactly one part. */
lt_node *lt_gradient_part_of(lt_graph *graph, lt_node *node, lt_gradient_part part);

/* The `grad` of lt_op_attention. It appends a node with one part, and lt_join_attention_gradients joins such nodes. */
lt_node *lt_attention_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input);

#endif
