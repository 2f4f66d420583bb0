/* Gives an operator's lowering the values of a tensor: by evaluating a constant, or by deferring the node until a phase
 * has computed them. */
#ifndef LT_FORMATS_ONNX_LOWERING_VALUES_H
#define LT_FORMATS_ONNX_LOWERING_VALUES_H

#include "formats/onnx/lowering/operation.h"

#define LT_MAX_ASKED_ELEMENTS 65536

/* The values of one of the inputs, or of a constant that the operator has built, in row-major order. The first function
 * gives them in their own type, and the others convert them. They last until the operator returns. The result is NULL
 * if `x` is NULL, or if the node has failed or is deferred. The values of an empty tensor are always known. */
const void *lt_ask_values(lt_operation *op, lt_node *x);
const int64_t *lt_ask_ints(lt_operation *op, lt_node *x);
const double *lt_ask_reals(lt_operation *op, lt_node *x);

/* For a result whose length depends on the data. `padded` is an int64 vector: entries that are not negative, then -1.
 * Gives the vector without the -1s, or NULL if the lowering stops. The worst case keeps the whole length.
 *
 * `padded` is computed once, in the phase that finds the count. A lowering calls this at most once, and builds its
 * outputs from the result alone: the inputs' shapes stay known, but their values are not carried to the next phase. */
lt_node *lt_ask_unpadded(lt_operation *op, lt_node *padded);

/* As lt_ask_unpadded, for the row-major positions of the elements of `x` that are not zero. */
lt_node *lt_ask_true_positions(lt_operation *op, lt_node *x);

/* For an operator that has called one of the two functions above, but reads its inputs' values again: has those carried
 * to the next phase after all. */
void lt_keep_inputs(lt_operation *op);

typedef enum lt_verdict {
    LT_VERDICT_LATER, /* the node is deferred, or lowering has failed */
    LT_VERDICT_FALSE,
    LT_VERDICT_TRUE,
    LT_VERDICT_EITHER /* the condition was not supplied, so the worst case takes both branches */
} lt_verdict;

/* The value of the condition of an If or a Loop. */
lt_verdict lt_ask_condition(lt_operation *op, lt_node *condition);

#endif
