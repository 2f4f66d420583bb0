#ifndef LT_FORMATS_ONNX_OPERATORS_RECURRENT_H
#define LT_FORMATS_ONNX_OPERATORS_RECURRENT_H

#include "formats/onnx/lowering/operation.h"
#include "ops/recurrent/recurrent.h"

/* Lowers a node that has the attributes, inputs and outputs of RNN, GRU or LSTM, as `cell` says. `w` and `r` stand for
 * its second and third inputs. They are floating-point, and have the standard's shapes. */
void lt_lower_recurrent(lt_operation *op, lt_cell cell, lt_node *w, lt_node *r);

#endif
