/* The limits on a model's size. They are checked before the model is read, and again while it is, since the file may
 * have changed in between. */
#ifndef LT_FORMATS_ONNX_READING_LIMITS_H
#define LT_FORMATS_ONNX_READING_LIMITS_H

#include "formats/onnx/structure.h"

#define LT_ONNX_MAX_ITEMS 2000000 /* nodes, their inputs, outputs and attributes, and tensors, all together */
#define LT_ONNX_MAX_TEXT 65536    /* the bytes of a name or a string */

/* Each fails `proto` if its argument is past the limit. A result is true if `proto` has not failed. */
bool lt_check_text(lt_proto *proto, int64_t bytes);
bool lt_check_rank(lt_proto *proto, int axes);
void lt_check_items(lt_proto *proto, int64_t items);
void lt_check_nesting(lt_proto *proto, int depth);

#endif
