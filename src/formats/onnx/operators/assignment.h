/* Lowers an assignment to a slice. `y[:, 2:5, ::2] = x` is exported as a ScatterND, and a general scatter would have to
 * hold all its updates, since they might land anywhere. */
#ifndef LT_FORMATS_ONNX_OPERATORS_ASSIGNMENT_H
#define LT_FORMATS_ONNX_OPERATORS_ASSIGNMENT_H

#include "formats/onnx/lowering/operation.h"

/* Exporters expand indices to the shape of what they move. This undoes that, on all axes but `along`. */
lt_node *lt_unexpanded(lt_graph *graph, lt_node *indices, int along);

/* Builds a ScatterND without a reduction from pads and selections, which stream. Its operands have been checked.
 * Returns NULL unless its indices are constant and form an evenly spaced grid. */
lt_node *lt_assign_to_slice(lt_operation *op);

#endif
