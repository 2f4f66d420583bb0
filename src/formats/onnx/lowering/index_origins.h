/* Remembers which MaxPool gave a tensor of indices, since a MaxUnpool cannot tell the size of that pool's input from
 * its own operands. */
#ifndef LT_FORMATS_ONNX_LOWERING_INDEX_ORIGINS_H
#define LT_FORMATS_ONNX_LOWERING_INDEX_ORIGINS_H

#include "formats/onnx/lowering/operation.h"

/* What a MaxPool's indices count in. */
typedef struct lt_index_origin {
    lt_shape shape;    /* of its input */
    bool column_major; /* along the spatial axes */
} lt_index_origin;

void lt_record_index_origin(lt_operation *op, const lt_node *indices, lt_index_origin origin);

/* Finds the MaxPool that gave `indices`, or gave those that they were computed from, with the same sizes along the last
 * `spatial_axes`. NULL if there is none. */
const lt_index_origin *lt_find_index_origin(lt_operation *op, const lt_node *indices, int spatial_axes);

#endif
