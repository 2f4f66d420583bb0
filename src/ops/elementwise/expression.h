/* The attributes of a map, shared by the file that builds them and the file that runs them. */
#ifndef LT_OPS_ELEMENTWISE_EXPRESSION_H
#define LT_OPS_ELEMENTWISE_EXPRESSION_H

#include "ops/elementwise/map.h"

#define LT_MAX_TERMS 20

/* Values are numbered: the node's inputs from 0, and the results of its terms from LT_FIRST_TERM. */
#define LT_FIRST_TERM LT_MAX_INPUTS
#define LT_MAX_VALUES (LT_FIRST_TERM + LT_MAX_TERMS)

typedef struct lt_term {
    uint8_t function, dtype; /* of the result */
    uint8_t operands[3];     /* earlier values; 0 beyond the function's arity */
    uint8_t buffer;          /* holds the result for as long as it is needed */
} lt_term;

/* The last term is the output. */
typedef struct lt_expression {
    uint8_t term_count, buffer_count;
    lt_term terms[LT_MAX_TERMS];
} lt_expression;

static inline lt_dtype lt_value_dtype(const lt_node *node, int value) {
    const lt_expression *expression = node->attrs;
    return value < LT_FIRST_TERM ? node->inputs[value]->dtype : expression->terms[value - LT_FIRST_TERM].dtype;
}

/* The type of a term's operands, apart from a condition. */
static inline lt_dtype lt_operand_dtype(const lt_node *node, const lt_term *term) {
    return lt_value_dtype(node, term->operands[term->function == LT_FN_SELECT]);
}

bool lt_map_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm, lt_cost *cost);
lt_status lt_map_run(const lt_call *call, lt_error *error);
lt_node *lt_map_gradient(lt_graph *graph, lt_node *node, lt_node *gradient, int input);

#endif
