/* `y[:, 2:5, ::2] = x` exports as a ScatterND, which would hold all its updates, since they might land anywhere. */
#ifndef LT_FORMATS_ONNX_OPERATORS_ASSIGNMENT_H
#define LT_FORMATS_ONNX_OPERATORS_ASSIGNMENT_H

#include "formats/onnx/lowering/operation.h"

/* Exporters expand indices to the shape of what they move. This undoes that, on all axes but `along`. */
lt_node *lt_unexpanded(lt_graph *graph, lt_node *indices, int along);

/* The result of a checked ScatterND that replaces, as pads and selections, which stream. NULL unless its indices are
 * constant and form an evenly spaced grid. */
lt_node *lt_assign_to_slice(lt_operation *op);

#endif
