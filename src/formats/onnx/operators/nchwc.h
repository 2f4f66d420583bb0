/* ONNX Runtime's NCHWc layout, in which its highest level of optimisation saves a convolutional model. Channels are
 * padded to whole blocks, a block's channels lie next to each other, and filters are reordered to match.
 *
 * lowtide keeps such a tensor as plain NCHW with the padded channels, and marks it as LT_BLOCKED. So only the filters
 * have to be put back in order. */
#ifndef LT_FORMATS_ONNX_OPERATORS_NCHWC_H
#define LT_FORMATS_ONNX_OPERATORS_NCHWC_H

#include "formats/onnx/structure.h"

/* Sets the model's `channel_block`, and its warning if the file leaves that in doubt. */
void lt_find_channel_block(lt_onnx_model *model);

#endif
