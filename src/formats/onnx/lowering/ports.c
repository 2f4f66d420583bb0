#include "formats/onnx/lowering/ports.h"

#include "formats/onnx/lowering/sequence.h"
#include "formats/onnx/types.h"
#include "ops/copy/arrange.h"
#include "ops/elementwise/check.h"

lt_node *lt_value_of_input(lt_lowering *lowering, int index) {
    const lt_declared *declared = &lowering->model->inputs[index];
    lt_node *x = lowering->inputs[index];
    if (!x || !declared->form)
        return x;
    bool optional = declared->form->kind == LT_VALUE_OPTIONAL;
    if (x->shape.rank == 0 || (optional && x->shape.dims[0] > 1))
        return lt_graph_fail(&lowering->graph, LT_ERROR_DATA, "input '%s' takes %s, stacked along a first axis",
                             declared->name, optional ? "no tensor or one" : "a sequence of tensors");
    if (!optional)
        return lt_unstacked(lowering, x, 0);
    return x->shape.dims[0] == 1 ? lt_drop_axes(&lowering->graph, x, 1) : lt_absent_value(lowering);
}

static bool is_as_declared(const lt_value_form *declared, lt_form form, const lt_sequence *sequence) {
    if (!declared)
        return form == LT_PLAIN && !sequence;
    if (declared->kind == LT_VALUE_STRINGS || declared->kind == LT_VALUE_MAPS)
        return form == (declared->kind == LT_VALUE_MAPS ? LT_MAPS : LT_ONNX_STRING);
    if (form != LT_PLAIN)
        return false;
    return declared->kind == LT_VALUE_OPTIONAL ? !sequence || sequence->absent : sequence && !sequence->absent;
}

static lt_node *stacked(lt_lowering *lowering, const lt_declared *declared, const lt_sequence *sequence) {
    if (sequence->count == 0)
        return lt_graph_literal(&lowering->graph, declared->dtype, &(lt_shape){1, {0}}, NULL);
    lt_node *stack = lt_joined_sequence(lowering, sequence, 0, true);
    if (!stack && lowering->graph.error.status == LT_ERROR_DATA)
        lt_error_context(&lowering->graph.error, "output '%.200s' has to be one stack", declared->name);
    return stack;
}

lt_node *lt_tensor_for_output(lt_lowering *lowering, int index, lt_node *value) {
    const lt_declared *declared = &lowering->model->outputs[index];
    const lt_sequence *sequence = lt_sequence_of(lowering, value);
    lt_frame *frame = lt_main_frame(lowering);
    lt_form form = lt_frame_form(frame, frame->graph->outputs[index]);
    if (!is_as_declared(declared->form, form, sequence))
        return lt_graph_fail(&lowering->graph, LT_ERROR_DATA, "output '%s' is not the kind of value that it declares",
                             declared->name);
    if (!declared->form || form == LT_MAPS)
        return value;
    if (!lt_lowering_ok(lowering))
        return NULL;
    lowering->graph.layer = value->layer;
    if (form == LT_ONNX_STRING) /* the caller looks these indices up unchecked */
        return lt_range_check(&lowering->graph, value, 0, declared->form->count - 1, "the index of a string");
    return sequence ? stacked(lowering, declared, sequence) : lt_insert_axis(&lowering->graph, value, 0);
}
