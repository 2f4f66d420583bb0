/* Remembers which MaxPool gave a tensor of indices, since a MaxUnpool cannot tell the size of that pool's input from
 * its own operands. */
#ifndef LT_FORMATS_ONNX_LOWERING_INDEX_ORIGINS_H
#define LT_FORMATS_ONNX_LOWERING_INDEX_ORIGINS_H

#include "formats/onnx/lowering/operation.h"
#include "ops/window/pool.h"

/* How a MaxPool's indices number the positions of its input. */
typedef struct lt_index_origin {
    lt_shape shape;    /* The shape of the pool's input. */
    bool column_major; /* true if the spatial axes are numbered in column-major order */
    lt_pool_attrs pool;
} lt_index_origin;

void lt_record_index_origin(lt_operation *op, const lt_node *indices, lt_index_origin origin);

/* The MaxPool whose own output `indices` is, or NULL. */
const lt_index_origin *lt_own_index_origin(const lt_operation *op, const lt_node *indices);

/* Finds the MaxPool that gave `indices`, or gave the tensor that they were computed from. The two have to agree in the
 * sizes of their last `spatial_axes` axes. NULL if there is no such pool. */
const lt_index_origin *lt_find_index_origin(lt_operation *op, const lt_node *indices, int spatial_axes);

#endif
