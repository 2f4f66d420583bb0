/* Reads the attributes of the node that is being lowered, and keeps account of which have been read. */
#ifndef LT_FORMATS_ONNX_LOWERING_ATTRIBUTES_H
#define LT_FORMATS_ONNX_LOWERING_ATTRIBUTES_H

#include "formats/onnx/lowering/operation.h"

/* An attribute that is absent gives the fallback, or NULL with a count of 0. So does one of the wrong type, which also
 * fails the graph. A list that is present but empty is not NULL. */
bool lt_attr_present(const lt_operation *op, const char *name);
int64_t lt_attr_int(lt_operation *op, const char *name, int64_t fallback);
float lt_attr_float(lt_operation *op, const char *name, float fallback);
const char *lt_attr_string(lt_operation *op, const char *name, const char *fallback);
const int64_t *lt_attr_ints(lt_operation *op, const char *name, int *count);
const float *lt_attr_floats(lt_operation *op, const char *name, int *count);
const char *const *lt_attr_strings(lt_operation *op, const char *name, int *count);
lt_node *lt_attr_tensor(lt_operation *op, const char *name, lt_form *form);

/* A list of floats, or else of integers, as a vector that stays in the model's memory. NULL if it is absent. */
lt_node *lt_attr_vector(lt_operation *op, const char *name, bool floats);

/* An integer attribute that is 0 or 1. Any other value fails the graph. */
bool lt_attr_flag(lt_operation *op, const char *name, bool fallback);

/* Counts an attribute as read: the lowering knows that it has no effect here, whatever its value. */
void lt_attr_ignore(lt_operation *op, const char *name);

/* Refuses the node, and returns NULL, unless the attribute is a subgraph. */
const lt_onnx_graph *lt_attr_graph(lt_operation *op, const char *name);

/* Refuses a node whose lowering has left an attribute or an optional input unread. */
void lt_refuse_unread(lt_operation *op);

#endif
