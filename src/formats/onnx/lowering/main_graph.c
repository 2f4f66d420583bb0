#include "formats/onnx/lowering/main_graph.h"

#include "formats/onnx/lowering/layer_sizes.h"
#include "formats/onnx/lowering/ports.h"
#include "formats/onnx/lowering/sweep.h"

/* An Identity whose output is a parameter of its own is not lowered. That output becomes a leaf when it is read. */
static void untie_parameters(lt_frame *frame, const lt_parameters *parameters) {
    const lt_onnx_graph *graph = frame->graph;
    for (int n = 0; n < graph->order_count; n++) {
        int index = graph->nodes[graph->order[n]].first_output - graph->first_value;
        if (lt_onnx_item_of(parameters, index) >= 0)
            frame->progress[n].done = frame->values[index].known = true;
    }
}

/* Returns the main frame, or NULL after a failure. */
static lt_frame *start(lt_lowering *lowering) {
    const lt_onnx_graph *graph = &lt_as_onnx(lowering->model)->graph;
    lt_onnx_state *state = lowering->state = lt_lowering_array(lowering, &lowering->zone, 1, sizeof *state);
    if (!state)
        return NULL;
    lt_layers_start(lowering);
    lt_frame *frame = state->main = lt_frame_start(lowering, graph, NULL);
    if (!frame)
        return NULL;
    for (int i = 0; i < graph->input_count; i++)
        frame->values[i] = (lt_value){.tensor = lt_value_of_input(lowering, i), .known = true};
    if (lowering->training)
        untie_parameters(frame, lowering->training->parameters);
    return frame;
}

bool lt_onnx_lower(lt_lowering *lowering) {
    lt_frame *frame = lowering->state ? lt_main_frame(lowering) : start(lowering);
    if (!frame)
        return false;
    bool finished = lt_frame_advance(lowering, frame);
    if (finished)
        lt_layers_find_peak(lowering);
    return finished;
}

lt_value lt_onnx_output(lt_lowering *lowering, int index) {
    lt_frame *frame = lt_main_frame(lowering);
    lt_value value = frame ? lt_frame_output(lowering, frame, index) : (lt_value){0};
    if (value.tensor)
        value.tensor = lt_tensor_for_output(lowering, index, value.tensor);
    return value;
}

void lt_onnx_mark_live(lt_lowering *lowering, bool *live) {
    lt_frame_mark_live(lowering, lt_main_frame(lowering), live);
}
