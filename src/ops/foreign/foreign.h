/* The primitive for what lowtide cannot compute: it calls the program that has opened the model. */
#ifndef LT_OPS_FOREIGN_FOREIGN_H
#define LT_OPS_FOREIGN_FOREIGN_H

#include "graph/graph.h"

/* The callback gets every operand whole, and writes the whole result. It counts as pure, so a plan may repeat it, but
 * it only ever happens during a run: no pass folds it. Neither operands nor the result have 16-bit floats. It has no
 * gradient, unless custom_gradient.h gives it one. */
typedef struct lt_foreign_attrs {
    lt_foreign_callback callback;
    void *user;
    int64_t number; /* Tells the callback which of the model's calls this is. */
    int64_t dtype;  /* The result's lt_dtype. */
    lt_shape shape; /* The result's shape. */
} lt_foreign_attrs;

extern const lt_op lt_op_foreign;

lt_node *lt_foreign(lt_graph *graph, const lt_foreign_attrs *attrs, lt_node *const *operands, int count);

#endif
