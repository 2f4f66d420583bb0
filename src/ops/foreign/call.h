/* What the kernels of a foreign call have in common. The callback computes the whole result or nothing. For a smaller
 * region it therefore writes to the scratch, so a plan gains neither time nor memory by dividing the node. */
#ifndef LT_OPS_FOREIGN_CALL_H
#define LT_OPS_FOREIGN_CALL_H

#include "graph/backend.h"

/* The operands and the result together. */
int64_t lt_foreign_bytes(const lt_node *node);

int64_t lt_foreign_scratch_bytes(const lt_node *node, const lt_shape *extent);

/* False if the kernel has to copy its region out of the result. */
bool lt_foreign_writes_in_place(const lt_call *call);

/* Calls back with the views' addresses, which it does not follow itself. Sets `result` to the whole result. */
lt_status lt_call_foreign(const lt_call *call, lt_view *result, lt_error *error);

#endif
