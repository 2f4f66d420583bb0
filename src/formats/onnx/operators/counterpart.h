/* Lowers a node as the standard operators that it stands for. Fused, quantised and outdated operators are written so,
 * and the passes then see only one form of each. */
#ifndef LT_FORMATS_ONNX_OPERATORS_COUNTERPART_H
#define LT_FORMATS_ONNX_OPERATORS_COUNTERPART_H

#include "formats/onnx/lowering/operation.h"

/* Lowers the operator `name` on these operands, with the node's own attributes. Its results become the node's, and the
 * first is returned. The operands that it requires may be NULL only if the lowering has stopped. */
lt_node *lt_lower_as(lt_operation *op, const char *name, lt_node *const *operands, int count);

/* The same with other attributes. */
lt_node *lt_lower_with(lt_operation *op, const char *name, lt_node *const *operands, int count,
                       lt_onnx_attribute *attributes, int attribute_count);

#define LT_INT_ATTRIBUTE(name, value)                                                                                  \
    { name, &(int64_t){value}, 1, LT_ATTRIBUTE_INT }

/* Applies the function that the attribute `activation` names, if there is one, as ONNX Runtime's fused operators do. */
lt_node *lt_fused_activation(lt_operation *op, lt_node *x);

/* A convolution on the first three operands, then a sum with the node's fourth input, and then the activation. */
lt_node *lt_fused_conv(lt_operation *op, lt_node *const *operands);

#endif
