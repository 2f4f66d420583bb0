/* Lowers a Gather whose indices are evenly spaced. Exporters write the frames of an STFT, `unfold` and im2col that way,
 * and a general gather would have to hold the whole axis, since it might read anywhere. */
#ifndef LT_FORMATS_ONNX_OPERATORS_STRIDED_H
#define LT_FORMATS_ONNX_OPERATORS_STRIDED_H

#include "formats/onnx/lowering/operation.h"

/* Builds the Gather of `data` along `axis` from copies, which stream. Returns NULL unless the data is large, and the
 * indices are constant, in range, and evenly spaced along each of at most two axes. */
lt_node *lt_gather_strided(lt_operation *op, lt_node *data, const lt_node *indices, int axis);

#endif
