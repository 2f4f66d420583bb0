/* Tells the constants of a trace that Python may have computed from the batch size. */
#ifndef LT_FORMATS_ONNX_BATCH_NUMBERS_H
#define LT_FORMATS_ONNX_BATCH_NUMBERS_H

#include "formats/onnx/driver.h"

/* True for a number that is commonly made of `size`, and for every table: tracing folds `table / len(x)` into one. */
bool lt_may_hold_size(lt_lowering *lowering, const lt_node *constant, int64_t size);

/* Below opset 20, exporters spell a GELU out, with numbers that are its own whatever they resemble. This sets the
 * entry of `in_gelu` for each node of the main graph that applies such a number. */
void lt_find_gelus(lt_lowering *lowering, bool *in_gelu);

#endif
