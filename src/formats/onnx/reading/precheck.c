#include "formats/onnx/reading/precheck.h"

#include "formats/onnx/reading/read_tensor.h"

typedef enum part {
    SKIPPED,
    TEXT,
    MODEL,
    FUNCTION,
    GRAPH,
    NODE,
    ATTRIBUTE,
    TENSOR,
    INPUT,
    OUTPUT,
    TYPE,
    TENSOR_OF_TYPE,
    SHAPE,
    AXIS,
    PART_COUNT
} part;

/* What a field holds, and how many items the reader counts for it. */
typedef struct content {
    unsigned char part, items;
} content;

static const content contents[PART_COUNT][MODEL_FUNCTION + 1] = {
    [MODEL] = {[MODEL_GRAPH] = {GRAPH, 0}, [MODEL_FUNCTION] = {FUNCTION, 1}},
    [FUNCTION] = {[FUNCTION_NAME] = {TEXT, 0},
                  [FUNCTION_INPUT] = {TEXT, 1},
                  [FUNCTION_OUTPUT] = {TEXT, 1},
                  [FUNCTION_NODE] = {NODE, 1},
                  [FUNCTION_DOMAIN] = {TEXT, 0},
                  [FUNCTION_DEFAULT] = {ATTRIBUTE, 1},
                  [FUNCTION_OVERLOAD] = {TEXT, 0}},
    [GRAPH] = {[GRAPH_NODE] = {NODE, 1},
               [GRAPH_INITIALIZER] = {TENSOR, 2},
               [GRAPH_INPUT] = {INPUT, 1},
               [GRAPH_OUTPUT] = {OUTPUT, 1}},
    [NODE] = {[NODE_INPUT] = {TEXT, 1},
              [NODE_OUTPUT] = {TEXT, 1},
              [NODE_NAME] = {TEXT, 0},
              [NODE_TYPE] = {TEXT, 0},
              [NODE_ATTRIBUTE] = {ATTRIBUTE, 1},
              [NODE_DOMAIN] = {TEXT, 0},
              [NODE_OVERLOAD] = {TEXT, 0}},
    [ATTRIBUTE] = {[ATTRIBUTE_NAME] = {TEXT, 0},
                   [ATTRIBUTE_STRING] = {TEXT, 0},
                   [ATTRIBUTE_TENSOR] = {TENSOR, 1},
                   [ATTRIBUTE_GRAPH] = {GRAPH, 1},
                   [ATTRIBUTE_REFERENCE] = {TEXT, 0}},
    [TENSOR] = {[TENSOR_NAME] = {TEXT, 0}},
    [INPUT] = {[VALUE_NAME] = {TEXT, 0}, [VALUE_TYPE] = {TYPE, 0}},
    [OUTPUT] = {[VALUE_NAME] = {TEXT, 0}, [VALUE_TYPE] = {TYPE, 0}},
    [TYPE] = {[TYPE_TENSOR] = {TENSOR_OF_TYPE, 0}},
    [TENSOR_OF_TYPE] = {[TENSOR_SHAPE] = {SHAPE, 0}},
    [SHAPE] = {[SHAPE_AXIS] = {AXIS, 0}},
    [AXIS] = {[AXIS_NAME] = {TEXT, 0}},
};

/* The parts that error messages call by name, and the field that holds that name. */
static const struct {
    const char *word;
    int field;
} titles[PART_COUNT] = {
    [TENSOR] = {"tensor", TENSOR_NAME}, [INPUT] = {"input", VALUE_NAME}, [OUTPUT] = {"output", VALUE_NAME}};

typedef struct counter {
    lt_reader *reader;
    int64_t items, nodes;
} counter;

/* Puts the part's name before the failure, if that name can still be read. */
static void blame(lt_reader *reader, part kind, lt_span message) {
    lt_proto *proto = &reader->proto;
    lt_error failure = proto->error;
    proto->error.status = LT_OK;
    proto->buffered = 0; /* the buffer is not valid if the failure was in reading */
    lt_field name;
    if (lt_proto_find(proto, &message, titles[kind].field, &name) && lt_read_text(reader, name.span, 0) > 0)
        lt_error_context(&failure, "%s '%s'", titles[kind].word, reader->text);
    proto->error = failure;
}

/* `depth` is the number of graphs around the message. */
static void visit(counter *c, part kind, lt_span message, int depth) {
    lt_proto *proto = &c->reader->proto;
    if (kind == TEXT) {
        lt_check_text(proto, lt_span_bytes(message));
        return;
    }
    if (kind == GRAPH)
        lt_check_nesting(proto, ++depth);
    if (kind == NODE && ++c->nodes > LT_ONNX_MAX_OPERATIONS)
        lt_proto_fail(proto, "the model has more than %d nodes", LT_ONNX_MAX_OPERATIONS);
    if (kind == TENSOR)
        lt_read_dims(proto, message);

    int axes = 0;
    lt_span rest = message;
    for (lt_field field; lt_proto_next(proto, &rest, &field);) {
        content inside = field.number < LT_COUNT(*contents) ? contents[kind][field.number] : (content){0};
        lt_check_items(proto, c->items += inside.items);
        if (inside.part == AXIS)
            lt_check_rank(proto, ++axes);
        if (inside.part != SKIPPED && lt_proto_ok(proto))
            visit(c, (part)inside.part, field.span, depth);
    }
    if (!lt_proto_ok(proto) && titles[kind].word)
        blame(c->reader, kind, message);
}

void lt_precheck_model(lt_reader *reader, lt_span model) {
    visit(&(counter){.reader = reader}, MODEL, model, 0);
}
