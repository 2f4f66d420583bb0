/* The attributes of a map: a short straight-line program in SSA form, which is evaluated once for each element. */
#ifndef LT_OPS_ELEMENTWISE_EXPRESSION_H
#define LT_OPS_ELEMENTWISE_EXPRESSION_H

#include "ops/elementwise/map.h"

#define LT_MAX_TERMS 20

/* Values are numbered. The node's inputs count from 0, and the results of its terms count from LT_FIRST_TERM. */
#define LT_FIRST_TERM LT_MAX_INPUTS
#define LT_MAX_VALUES (LT_FIRST_TERM + LT_MAX_TERMS)

/* One instruction of the program. */
typedef struct lt_term {
    uint8_t function;    /* An lt_function. */
    uint8_t dtype;       /* The lt_dtype of the result. */
    uint8_t operands[3]; /* The numbers of earlier values. Entries beyond the function's arity are 0. */

    /* The register that is allocated to the result, which is below `buffer_count`. Two results share a register only if
     * one is dead by the time the other is written. */
    uint8_t buffer;
} lt_term;

/* The result of the last term is the node's output. */
typedef struct lt_expression {
    uint8_t term_count, buffer_count;
    lt_term terms[LT_MAX_TERMS];
} lt_expression;

static inline lt_dtype lt_value_dtype(const lt_node *node, int value) {
    const lt_expression *expression = node->attrs;
    return value < LT_FIRST_TERM ? node->inputs[value]->dtype : expression->terms[value - LT_FIRST_TERM].dtype;
}

/* The type of a term's operands, not counting the condition of LT_FN_SELECT. */
static inline lt_dtype lt_operand_dtype(const lt_node *node, const lt_term *term) {
    return lt_value_dtype(node, term->operands[term->function == LT_FN_SELECT]);
}

#endif
