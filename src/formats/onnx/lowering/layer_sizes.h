/* The sizes of the model's layers, and the memory that running them one by one would take. Reports show both. */
#ifndef LT_FORMATS_ONNX_LOWERING_LAYER_SIZES_H
#define LT_FORMATS_ONNX_LOWERING_LAYER_SIZES_H

#include "formats/onnx/lowering/operation.h"

/* Finds the last reader of each value, before any node is lowered. */
void lt_layers_start(lt_lowering *lowering);

/* Adds a node that has just been lowered to its layer's sizes. */
void lt_layers_record(const lt_operation *op);

/* Sets the lowering's `activation_peak`, for the nodes that have been lowered so far. */
void lt_layers_find_peak(lt_lowering *lowering);

#endif
