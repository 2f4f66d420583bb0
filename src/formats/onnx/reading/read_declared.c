#include "formats/onnx/reading/read_declared.h"

#include <string.h>

#include "formats/onnx/reading/strings.h"
#include "formats/onnx/types.h"

static void read_shape(lt_reader *reader, lt_span tensor_type, lt_declared *declared) {
    lt_shape *shape = &declared->shape;
    lt_proto *proto = &reader->proto;
    lt_field axes = lt_proto_last(proto, tensor_type, TENSOR_SHAPE);
    shape->rank = axes.number ? 0 : -1;
    for (lt_field axis; lt_proto_find(proto, &axes.span, SHAPE_AXIS, &axis); shape->rank++) {
        if (!lt_check_rank(proto, shape->rank + 1))
            return;
        lt_field size = lt_proto_last(proto, axis.span, AXIS_SIZE);
        shape->dims[shape->rank] = size.number && size.integer >= 0 ? size.integer : -1;
        /* Converters write these for "any size", and do not mean that all such axes agree. */
        const char *name = lt_read_constant(reader, lt_proto_last(proto, axis.span, AXIS_NAME).span);
        bool named = name[0] && strcmp(name, "?") != 0 && strcmp(name, "None") != 0 && strcmp(name, "-1") != 0;
        declared->axis_names[shape->rank] = named ? name : NULL;
    }
}

/* Takes a sequence or an optional off a type, and returns whether there was one. */
static bool unwrap(lt_proto *proto, lt_span *type, int container) {
    lt_field field = lt_proto_last(proto, *type, container);
    if (field.number)
        *type = lt_proto_last(proto, field.span, CONTAINER_ELEMENT).span;
    return field.number != 0;
}

/* Takes the containers off a type. An optional sequence counts as a sequence, and so can never be absent. */
static const lt_value_form *read_containers(lt_proto *proto, lt_span *type) {
    static const lt_value_form sequence = {.kind = LT_VALUE_SEQUENCE}, optional = {.kind = LT_VALUE_OPTIONAL};
    bool is_optional = unwrap(proto, type, TYPE_OPTIONAL);
    return unwrap(proto, type, TYPE_SEQUENCE) ? &sequence : is_optional ? &optional : NULL;
}

static void refuse_other_than_tensors(lt_reader *reader, lt_span type) {
    static const char *const kinds[] = {[TYPE_SEQUENCE] = "a nested sequence",
                                        [TYPE_MAP] = "a map",
                                        [TYPE_SPARSE] = "a sparse tensor",
                                        [TYPE_OPTIONAL] = "a nested optional value"};
    for (lt_field field; lt_proto_next(&reader->proto, &type, &field);)
        if (field.number < LT_COUNT(kinds) && kinds[field.number])
            lt_proto_fail(&reader->proto, "it is %s, which lowtide neither takes nor gives", kinds[field.number]);
}

/* Puts the axis along which a container's tensors are stacked before the others. */
static void add_stack_axis(lt_proto *proto, lt_declared *declared) {
    if (declared->shape.rank < 0 || !lt_check_rank(proto, declared->shape.rank + 1))
        return;
    for (int axis = declared->shape.rank++; axis > 0; axis--) {
        declared->shape.dims[axis] = declared->shape.dims[axis - 1];
        declared->axis_names[axis] = declared->axis_names[axis - 1];
    }
    declared->shape.dims[0] = -1;
    declared->axis_names[0] = NULL;
}

/* An output's type may be left out: it follows from the nodes. */
static void read_type(lt_reader *reader, lt_span type, bool input, lt_declared *declared) {
    lt_proto *proto = &reader->proto;
    declared->form = read_containers(proto, &type);
    if (!input && declared->form && lt_proto_last(proto, type, TYPE_MAP).number) {
        declared->form = &lt_maps_without_keys;
        declared->shape = (lt_shape){2, {-1, -1}};
        return;
    }
    refuse_other_than_tensors(reader, type);
    lt_span tensor_type = lt_proto_last(proto, type, TYPE_TENSOR).span;
    int64_t element = lt_proto_last(proto, tensor_type, TENSOR_ELEMENT).integer;
    read_shape(reader, tensor_type, declared);
    if (declared->form)
        add_stack_axis(proto, declared);
    if (element == LT_ONNX_STRING && !input && !declared->form) {
        declared->dtype = LT_I64;
        declared->form = &reader->model->strings;
    } else if (!lt_onnx_dtype(element, &declared->dtype) && (input || element != 0)) {
        lt_proto_fail(proto, "its type is %s, which lowtide does not support", lt_onnx_type_name(element));
    }
}

static void declare(lt_reader *reader, lt_span value_info, bool input, lt_declared *declared) {
    lt_proto *proto = &reader->proto;
    lt_span name = lt_proto_last(proto, value_info, VALUE_NAME).span;
    declared->name = lt_read_constant(reader, name);
    if (!lt_proto_ok(proto))
        return;
    if ((int64_t)strlen(declared->name) != lt_span_bytes(name))
        lt_proto_fail(proto, "its name has a zero byte");
    read_type(reader, lt_proto_last(proto, value_info, VALUE_TYPE).span, input, declared);
    if (!lt_proto_ok(proto))
        lt_error_context(&proto->error, "%s '%s'", input ? "input" : "output", declared->name);
}

static void declare_inputs(lt_reader *reader, lt_span message) {
    lt_onnx_model *model = reader->model;
    const lt_onnx_graph *graph = &model->graph;
    lt_declared *inputs = lt_reader_array(reader, &model->zone, graph->input_count, sizeof *inputs);
    model->base.inputs = inputs;
    model->base.input_count = graph->input_count;
    lt_field field;
    for (int i = 0; i < graph->input_count && lt_proto_find(&reader->proto, &message, GRAPH_INPUT, &field);) {
        if (lt_read_value_name(reader, field.span) != graph->names[i])
            continue; /* an initializer */
        declare(reader, field.span, true, &inputs[i]);
        i++;
    }
}

static void declare_outputs(lt_reader *reader, lt_span message) {
    lt_onnx_model *model = reader->model;
    int count = model->graph.output_count;
    lt_declared *outputs = lt_reader_array(reader, &model->zone, count, sizeof *outputs);
    model->base.outputs = outputs;
    model->base.output_count = count;
    lt_field field;
    for (int i = 0; i < count && lt_proto_find(&reader->proto, &message, GRAPH_OUTPUT, &field); i++) {
        declare(reader, field.span, false, &outputs[i]);
        if (outputs[i].dtype == LT_BF16)
            outputs[i].dtype = LT_F32; /* NumPy has no bfloat16 */
    }
}

void lt_read_declared(lt_reader *reader, lt_span message) {
    declare_inputs(reader, message);
    declare_outputs(reader, message);
}

void lt_read_items(lt_reader *reader, lt_span message, lt_onnx_graph *body) {
    lt_proto *proto = &reader->proto;
    body->items = lt_reader_array(reader, &reader->model->zone, body->output_count, sizeof *body->items);
    lt_field field;
    for (int i = 0; i < body->output_count && lt_proto_find(proto, &message, GRAPH_OUTPUT, &field); i++) {
        lt_span tensor_type = lt_proto_last(proto, lt_proto_last(proto, field.span, VALUE_TYPE).span, TYPE_TENSOR).span;
        lt_declared declared = {0};
        read_shape(reader, tensor_type, &declared);
        body->items[i] = (lt_onnx_item){lt_proto_last(proto, tensor_type, TENSOR_ELEMENT).integer, declared.shape};
    }
}

int lt_read_value_name(lt_reader *reader, lt_span value_info) {
    return lt_read_name(reader, lt_proto_last(&reader->proto, value_info, VALUE_NAME).span);
}
