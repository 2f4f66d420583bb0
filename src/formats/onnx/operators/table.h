/* The table of ONNX operators. It names one outside the default domain as DOMAIN.NAME. Constant, Identity, If and Loop
 * are not in it: lowering/control.h has those. */
#ifndef LT_FORMATS_ONNX_OPERATORS_TABLE_H
#define LT_FORMATS_ONNX_OPERATORS_TABLE_H

#include "formats/onnx/lowering/operation.h"

/* NULL if lowtide lacks the operator in this opset. */
const lt_operator *lt_operator_find(const char *name, int opset);

/* NULL past the last entry. */
const lt_operator *lt_operator_at(int index);

#endif
