#include "formats/onnx/lowering/attributes.h"

#include <inttypes.h>
#include <string.h>

/* Follows references to the attributes of the enclosing calls, or to their functions' defaults. */
static const lt_onnx_attribute *resolve(const lt_frame *frame, const lt_onnx_node *node, const char *name) {
    const lt_onnx_attribute *found = lt_onnx_attribute_named(&node->attributes, name);
    if (found && found->type == LT_ATTRIBUTE_REFERENCE)
        found = frame->call ? resolve(frame->caller, frame->call, found->data) : NULL;
    return found || !node->function ? found : lt_onnx_attribute_named(&node->function->defaults, name);
}

bool lt_attr_present(const lt_operation *op, const char *name) {
    return resolve(op->frame, op->node, name) != NULL;
}

void lt_attr_ignore(lt_operation *op, const char *name) {
    const lt_onnx_attributes *own = &op->node->attributes;
    const lt_onnx_attribute *found = lt_onnx_attribute_named(own, name);
    if (found)
        op->attributes_read[found - own->items] = true;
}

static const void *attribute(lt_operation *op, const char *name, lt_attribute_type type, int *count) {
    static const char *const wanted[] = {
        [LT_ATTRIBUTE_FLOAT] = "a float",   [LT_ATTRIBUTE_INT] = "an integer", [LT_ATTRIBUTE_STRING] = "a string",
        [LT_ATTRIBUTE_TENSOR] = "a tensor", [LT_ATTRIBUTE_FLOATS] = "floats",  [LT_ATTRIBUTE_INTS] = "integers",
        [LT_ATTRIBUTE_STRINGS] = "strings",
    };
    lt_attr_ignore(op, name);
    const lt_onnx_attribute *found = resolve(op->frame, op->node, name);
    if (found && found->type != (int)type) {
        lt_refuse(op, "attribute '%s' should be %s", name, wanted[type]);
        found = NULL;
    }
    if (count)
        *count = found ? found->count : 0;
    return found ? found->data : NULL;
}

int64_t lt_attr_int(lt_operation *op, const char *name, int64_t fallback) {
    const int64_t *value = attribute(op, name, LT_ATTRIBUTE_INT, NULL);
    return value ? *value : fallback;
}

bool lt_attr_flag(lt_operation *op, const char *name, bool fallback) {
    int64_t value = lt_attr_int(op, name, fallback);
    if (value != 0 && value != 1)
        lt_refuse(op, "%s is %" PRId64 ", but must be 0 or 1", name, value);
    return value == 1;
}

float lt_attr_float(lt_operation *op, const char *name, float fallback) {
    const float *value = attribute(op, name, LT_ATTRIBUTE_FLOAT, NULL);
    return value ? *value : fallback;
}

const char *lt_attr_string(lt_operation *op, const char *name, const char *fallback) {
    const char *value = attribute(op, name, LT_ATTRIBUTE_STRING, NULL);
    return value ? value : fallback;
}

const int64_t *lt_attr_ints(lt_operation *op, const char *name, int *count) {
    return attribute(op, name, LT_ATTRIBUTE_INTS, count);
}

const char *const *lt_attr_strings(lt_operation *op, const char *name, int *count) {
    return attribute(op, name, LT_ATTRIBUTE_STRINGS, count);
}

const float *lt_attr_floats(lt_operation *op, const char *name, int *count) {
    return attribute(op, name, LT_ATTRIBUTE_FLOATS, count);
}

lt_node *lt_attr_tensor(lt_operation *op, const char *name, lt_form *form) {
    const lt_onnx_tensor *tensor = attribute(op, name, LT_ATTRIBUTE_TENSOR, NULL);
    *form = tensor ? lt_form_of_type(tensor->type) : LT_PLAIN;
    return tensor ? lt_lower_tensor(op->lowering, tensor) : NULL;
}

lt_node *lt_attr_vector(lt_operation *op, const char *name, bool floats) {
    int count;
    const void *values = attribute(op, name, floats ? LT_ATTRIBUTE_FLOATS : LT_ATTRIBUTE_INTS, &count);
    lt_storage storage = {.memory = (void *)values};
    return values ? lt_graph_weight(op->graph, floats ? LT_F32 : LT_I64, &(lt_shape){1, {count}}, &storage) : NULL;
}

/* A subgraph is never taken through a reference to a call's attribute, since its names were linked in the scope where
 * it stands. */
const lt_onnx_graph *lt_attr_graph(lt_operation *op, const char *name) {
    lt_attr_ignore(op, name);
    const lt_onnx_attribute *found = lt_onnx_attribute_named(&op->node->attributes, name);
    if (found && found->type == LT_ATTRIBUTE_GRAPH)
        return found->data;
    lt_refuse(op, "attribute '%s' should be a graph", name);
    return NULL;
}

/* ---- Unread attributes and inputs ---- */

/* ONNX leaves names that begin with two underscores to tools, and consumed_inputs was a hint about memory. */
static bool is_annotation(const char *name) {
    return strncmp(name, "__", 2) == 0 || strcmp(name, "consumed_inputs") == 0;
}

void lt_refuse_unread(lt_operation *op) {
    const lt_onnx_attributes *own = &op->node->attributes;
    for (int i = 0; i < own->count && !lt_stopped(op); i++) {
        const char *name = own->items[i].name;
        if (op->attributes_read[i] || is_annotation(name))
            continue;
        if (lt_onnx_attribute_named(own, name) != &own->items[i])
            lt_refuse(op, "its attribute '%.200s' is given twice", name);
        else if (lt_attr_present(op, name))
            lt_refuse(op, "lowtide does not know what its attribute '%.200s' means here, in opset %d", name, op->opset);
    }
    /* An operator with any number of inputs treats them all alike. */
    for (int i = op->entry->min_inputs; op->entry->max_inputs != LT_ANY_COUNT && i < op->input_count; i++)
        if (op->inputs[i] && !op->inputs_read[i])
            lt_refuse(op, "lowtide does not know what its input %d means here, in opset %d", i, op->opset);
}
