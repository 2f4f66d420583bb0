#include "formats/onnx/lowering/operation.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "formats/onnx/types.h"

bool lt_output_used(const lt_operation *op, int index) {
    const lt_onnx_graph *graph = op->frame->graph;
    return index < op->output_count && graph->used[op->node->first_output - graph->first_value + index];
}

int lt_named_output_count(const lt_operation *op) {
    return op->node->named_output_count;
}

lt_node *lt_refuse(lt_operation *op, const char *format, ...) {
    if (lt_stopped(op)) /* a deferred node may well find its values missing */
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
    return op->deferred || op->graph->error.status != LT_OK;
}

void *lt_operation_array(lt_operation *op, int64_t count, size_t size) {
    lt_lowering *lowering = op->lowering;
    lt_onnx_state *state = lt_state_of(lowering);
    size_t room = sizeof state->buffer - state->buffer_used;
    if (count <= 0 || size == 0 || (uint64_t)count > room / size)
        return count == 0 ? state->buffer : lt_lowering_array(lowering, &lowering->scratch, count, size);
    void *array = memset(state->buffer + state->buffer_used, 0, (size_t)count * size);
    state->buffer_used += (size_t)lt_round_up(count * (int64_t)size, 16);
    return array;
}

bool lt_dtype_from_onnx(lt_operation *op, int64_t onnx_type, lt_dtype *dtype) {
    if (lt_onnx_dtype(onnx_type, dtype))
        return true;
    lt_refuse(op, "lowtide does not support the type %s", lt_onnx_type_name(onnx_type));
    return false;
}
