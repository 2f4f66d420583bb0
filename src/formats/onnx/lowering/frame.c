#include "formats/onnx/lowering/frame.h"

#include "formats/onnx/lowering/sequence.h"
#include "formats/onnx/types.h"
#include "ops/elementwise/narrow_integers.h"
#include "passes/lowering/parameters.h"
#include "passes/lowering/readback.h"

static void count_operations(lt_lowering *lowering, int count) {
    lt_state_of(lowering)->operation_count += count;
    if (lt_state_of(lowering)->operation_count > LT_ONNX_MAX_OPERATIONS)
        lt_graph_fail(&lowering->graph, LT_ERROR_DATA,
                      "the model has more than %d nodes, with calls and loops unrolled", LT_ONNX_MAX_OPERATIONS);
}

lt_frame *lt_frame_start(lt_lowering *lowering, const lt_onnx_graph *graph, lt_frame *outer) {
    /* A frame with no nodes, or with far more values than nodes, takes memory too, and so counts towards the limit. */
    count_operations(lowering, 1 + (int)lt_max(graph->order_count, graph->value_count / 8));
    if (!lt_lowering_ok(lowering))
        return NULL;
    lt_zone *zone = &lowering->zone;
    lt_frame *frame = lt_lowering_array(lowering, zone, 1, sizeof *frame);
    lt_value *values = lt_lowering_array(lowering, zone, graph->value_count, sizeof *values);
    lt_form *forms = lt_lowering_array(lowering, zone, graph->value_count, sizeof *forms);
    lt_node_progress *progress = lt_lowering_array(lowering, zone, graph->order_count, sizeof *progress);
    if (!lt_lowering_ok(lowering))
        return NULL;
    *frame = (lt_frame){.graph = graph, .outer = outer, .values = values, .forms = forms, .progress = progress};
    if (outer) {
        frame->call = outer->call;
        frame->caller = outer->caller;
    }
    for (int i = 0; i < graph->initializer_count; i++) {
        values[graph->input_count + i].known = true;
        forms[graph->input_count + i] = lt_form_of_type(graph->initializers[i].type);
    }
    return frame;
}

static lt_frame *frame_of(lt_frame *frame, int value) {
    while (value < frame->graph->first_value)
        frame = frame->outer;
    return frame;
}

/* A value as it stands, in which an initializer or a parameter that has not been read yet has no tensor. */
static lt_value peek(lt_frame *frame, int value) {
    if (value == LT_NO_VALUE)
        return (lt_value){.known = true};
    frame = frame_of(frame, value);
    return frame->values[value - frame->graph->first_value];
}

lt_form lt_frame_form(lt_frame *frame, int value) {
    if (value == LT_NO_VALUE)
        return LT_PLAIN;
    frame = frame_of(frame, value);
    return frame->forms[value - frame->graph->first_value];
}

lt_form lt_form_of_type(int64_t onnx_type) {
    return onnx_type == LT_ONNX_STRING || lt_onnx_narrow_bits(onnx_type) ? (lt_form)onnx_type : LT_PLAIN;
}

/* Narrow integers stay packed in their file, and are unpacked a part at a time, like any other work on weights. */
static lt_node *unpacked(lt_graph *graph, lt_node *bytes, const lt_onnx_tensor *tensor) {
    int bits = lt_onnx_narrow_bits(tensor->type);
    lt_shape shape = {.rank = tensor->rank};
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = tensor->dims[axis];
    return bits ? lt_unpack_tensor(graph, bytes, bits, lt_onnx_narrow_dtype(tensor->type), &shape) : bytes;
}

lt_node *lt_lower_tensor(lt_lowering *lowering, const lt_onnx_tensor *tensor) {
    lt_stored stored;
    lowering->unpacks_weights |= lt_onnx_narrow_bits(tensor->type) && tensor->rank > 1;
    if (lt_onnx_stored(tensor, &stored))
        return unpacked(&lowering->graph, lt_lower_weight(lowering, &stored), tensor);
    return lt_graph_fail(&lowering->graph, LT_ERROR_DATA, "a constant's type is %s, which lowtide does not support",
                         lt_onnx_type_name(tensor->type));
}

/* The tensor for a value of the main graph that lt_onnx_parameters has listed; NULL for others, and for inference. */
static lt_node *lower_listed(lt_lowering *lowering, int index) {
    const lt_parameters *parameters = lowering->training ? lowering->training->parameters : NULL;
    int item = parameters ? lt_onnx_item_of(parameters, index) : -1;
    if (item < 0)
        return NULL;
    return item < parameters->count ? lt_lower_parameter(lowering, item)
                                    : lt_lower_weight(lowering, &parameters->items[item].tensor);
}

lt_value lt_frame_value(lt_lowering *lowering, lt_frame *frame, int value) {
    if (value == LT_NO_VALUE)
        return peek(frame, value);
    frame = frame_of(frame, value);
    const lt_onnx_graph *graph = frame->graph;
    lt_value *found = &frame->values[value - graph->first_value];
    int initializer = value - graph->first_value - graph->input_count;
    if (!found->tensor && frame == lt_main_frame(lowering))
        found->tensor = lower_listed(lowering, value - graph->first_value);
    if (!found->tensor && initializer >= 0 && initializer < graph->initializer_count)
        found->tensor = lt_lower_tensor(lowering, &graph->initializers[initializer]);
    found->tensor = lt_best_known(lowering, found->tensor);
    return *found;
}

lt_value lt_frame_output(lt_lowering *lowering, lt_frame *frame, int index) {
    return lt_frame_value(lowering, frame, frame->graph->outputs[index]);
}

bool lt_frame_knows(lt_frame *frame, const int *values, int count) {
    for (int i = 0; i < count; i++)
        if (!peek(frame, values[i]).known)
            return false;
    return true;
}

static void mark_values(lt_lowering *lowering, lt_frame *frame, const int *values, int count, bool *live) {
    for (int i = 0; i < count; i++) {
        lt_value value = peek(frame, values[i]);
        const lt_sequence *sequence = lt_sequence_of(lowering, value.tensor);
        for (int item = 0; sequence && item < sequence->count; item++)
            live[lt_sequence_item(lowering, sequence, item)->id] = true;
        if (value.tensor)
            live[lt_best_known(lowering, value.tensor)->id] = true;
    }
}

void lt_frame_mark_live(lt_lowering *lowering, lt_frame *frame, bool *live) {
    const lt_onnx_graph *graph = frame->graph;
    for (int n = frame->first_open; n < graph->order_count; n++) {
        const lt_onnx_node *node = &graph->nodes[graph->order[n]];
        const lt_node_progress *progress = &frame->progress[n];
        if (progress->done)
            continue;
        if (!progress->detached)
            mark_values(lowering, frame, node->reads, node->read_count, live);
        if (progress->padded)
            live[progress->padded->id] = true;
        for (lt_frame *inner = progress->frames; inner; inner = inner->next) {
            int first = inner->first_awaited;
            mark_values(lowering, inner, inner->graph->outputs + first, inner->graph->output_count - first, live);
            lt_frame_mark_live(lowering, inner, live);
        }
    }
}
