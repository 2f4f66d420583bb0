/* What a lowering can find out about its node. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "formats/onnx/driver.h"

static const lt_attempt *attempt_of(const lt_operation *op) {
    return (const lt_attempt *)op;
}

bool lt_output_used(const lt_operation *op, int index) {
    const lt_onnx_graph *graph = attempt_of(op)->frame->graph;
    return index < op->output_count && graph->used[attempt_of(op)->node->first_output - graph->first_value + index];
}

int lt_named_output_count(const lt_operation *op) {
    return attempt_of(op)->node->named_output_count;
}

lt_node *lt_refuse(lt_operation *op, const char *format, ...) {
    if (lt_stopped(op)) /* a lowering that has been put off may well find its values missing */
        return NULL;
    lt_error *error = &op->graph->error;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = LT_ERROR_DATA;
    return NULL;
}

bool lt_stopped(const lt_operation *op) {
    return attempt_of(op)->deferred || op->graph->error.status != LT_OK;
}

void *lt_operation_array(lt_operation *op, int64_t count, size_t size) {
    lt_lowering *lowering = attempt_of(op)->lowering;
    size_t room = sizeof lowering->buffer - lowering->buffer_used;
    if (count <= 0 || size == 0 || (uint64_t)count > room / size)
        return count == 0 ? lowering->buffer : lt_lowering_array(lowering, &lowering->overflow, count, size);
    void *array = memset(lowering->buffer + lowering->buffer_used, 0, (size_t)count * size);
    lowering->buffer_used += (size_t)lt_round_up(count * (int64_t)size, 16);
    return array;
}

lt_node *lt_lower_stored(lt_lowering *lowering, const lt_stored *tensor) {
    lowering->weight_bytes += lt_stored_bytes(tensor);
    if (lowering->shapes_only && !lt_stored_has_values(tensor)) /* as a slot, which no operator tries to evaluate */
        return lt_graph_input(&lowering->whole, tensor->dtype, &tensor->shape,
                              (lt_port){.slot = lowering->slot_count++, .weight = true});
    if (lt_lowering_ok(lowering))
        lt_stored_require_values(tensor, &lowering->whole.error);
    return lt_graph_weight(&lowering->whole, tensor->dtype, &tensor->shape, &tensor->storage);
}

lt_node *lt_lower_tensor(lt_lowering *lowering, const lt_onnx_tensor *tensor) {
    lt_stored stored;
    if (lt_onnx_stored(tensor, &stored))
        return lt_lower_stored(lowering, &stored);
    return lt_graph_fail(&lowering->whole, LT_ERROR_DATA, "a constant's type is %s, which lowtide does not support",
                         lt_onnx_type_name(tensor->type));
}

bool lt_dtype_from_onnx(lt_operation *op, int64_t onnx_type, lt_dtype *dtype) {
    if (lt_onnx_dtype(onnx_type, dtype))
        return true;
    lt_refuse(op, "lowtide does not support the type %s", lt_onnx_type_name(onnx_type));
    return false;
}

/* ---- Attributes ---- */

static const lt_onnx_attribute *named(const lt_onnx_attributes *attributes, const char *name) {
    for (int i = 0; i < attributes->count; i++)
        if (strcmp(attributes->items[i].name, name) == 0)
            return &attributes->items[i];
    return NULL;
}

/* Follows references to the attributes of the enclosing calls, or to their functions' defaults. */
static const lt_onnx_attribute *resolve(const lt_frame *frame, const lt_onnx_node *node, const char *name) {
    const lt_onnx_attribute *found = named(&node->attributes, name);
    if (found && found->type == LT_ATTRIBUTE_REFERENCE)
        found = frame->call ? resolve(frame->caller, frame->call, found->data) : NULL;
    return found || !node->function ? found : named(&node->function->defaults, name);
}

bool lt_attr_present(const lt_operation *op, const char *name) {
    return resolve(attempt_of(op)->frame, attempt_of(op)->node, name) != NULL;
}

void lt_attr_ignore(lt_operation *op, const char *name) {
    const lt_onnx_attributes *own = &attempt_of(op)->node->attributes;
    const lt_onnx_attribute *found = named(own, name);
    if (found)
        lt_attempt_of(op)->attributes_read[found - own->items] = true;
}

static const void *attribute(lt_operation *op, const char *name, lt_attribute_type type, int *count) {
    static const char *const wanted[] = {
        [LT_ATTRIBUTE_FLOAT] = "a float",   [LT_ATTRIBUTE_INT] = "an integer", [LT_ATTRIBUTE_STRING] = "a string",
        [LT_ATTRIBUTE_TENSOR] = "a tensor", [LT_ATTRIBUTE_FLOATS] = "floats",  [LT_ATTRIBUTE_INTS] = "integers",
    };
    lt_attr_ignore(op, name);
    const lt_onnx_attribute *found = resolve(attempt_of(op)->frame, attempt_of(op)->node, name);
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

const float *lt_attr_floats(lt_operation *op, const char *name, int *count) {
    return attribute(op, name, LT_ATTRIBUTE_FLOATS, count);
}

lt_node *lt_attr_tensor(lt_operation *op, const char *name) {
    const lt_onnx_tensor *tensor = attribute(op, name, LT_ATTRIBUTE_TENSOR, NULL);
    return tensor ? lt_lower_tensor(attempt_of(op)->lowering, tensor) : NULL;
}

/* Never through a reference: a subgraph's names were linked where it stands. */
const lt_onnx_graph *lt_attr_graph(lt_operation *op, const char *name) {
    lt_attr_ignore(op, name);
    const lt_onnx_attribute *found = named(&attempt_of(op)->node->attributes, name);
    if (found && found->type == LT_ATTRIBUTE_GRAPH)
        return found->data;
    lt_refuse(op, "attribute '%s' should be a graph", name);
    return NULL;
}

/* ---- The account ---- */

/* ONNX leaves names that begin with two underscores to tools, and consumed_inputs was a hint about memory. */
static bool is_annotation(const char *name) {
    return strncmp(name, "__", 2) == 0 || strcmp(name, "consumed_inputs") == 0;
}

void lt_refuse_unread(lt_operation *op) {
    const lt_attempt *attempt = attempt_of(op);
    const lt_onnx_attributes *own = &attempt->node->attributes;
    for (int i = 0; i < own->count && !lt_stopped(op); i++) {
        const char *name = own->items[i].name;
        if (attempt->attributes_read[i] || is_annotation(name))
            continue;
        if (named(own, name) != &own->items[i])
            lt_refuse(op, "its attribute '%.200s' is given twice", name);
        else if (lt_attr_present(op, name))
            lt_refuse(op, "lowtide does not know what its attribute '%.200s' means here, in opset %d", name, op->opset);
    }
    /* An operator with any number of inputs treats them all alike. */
    for (int i = op->entry->min_inputs; op->entry->max_inputs != LT_ANY_COUNT && i < op->input_count; i++)
        if (op->inputs[i] && !op->inputs_read[i])
            lt_refuse(op, "lowtide does not know what its input %d means here, in opset %d", i, op->opset);
}
