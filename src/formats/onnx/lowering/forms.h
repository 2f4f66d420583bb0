/* Keeps account of the tensors that stand for something else: strings, narrow integers, maps, blocked channels and
 * sequences. Most operators would compute nonsense from those, so only the ones that are listed here may read them. */
#ifndef LT_FORMATS_ONNX_LOWERING_FORMS_H
#define LT_FORMATS_ONNX_LOWERING_FORMS_H

#include "formats/onnx/lowering/operation.h"

/* Sets the node's `input_forms`, and refuses an input that its operator cannot take. The outputs of an operator that
 * keeps a form get that of its inputs. An operator that makes or ends a form sets `output_forms` itself. */
void lt_pass_forms(lt_operation *op);

#endif
