/* An ONNX model as it is held once it is read: its structure, with numbers in place of names, and the places of its
 * weights.
 *
 * Values are numbered across the whole model. Those of one graph are consecutive: its inputs, its initializers, then
 * its nodes' outputs. They come after the values of the graphs around it. */
#ifndef LT_FORMATS_ONNX_STRUCTURE_H
#define LT_FORMATS_ONNX_STRUCTURE_H

#include <string.h>

#include "formats/onnx/protobuf.h"
#include "graph/model.h"

/* The attribute that makes an Identity stop the gradient. ONNX has no operator for that, but lets a node have any
 * attribute that begins with two underscores. */
#define LT_ONNX_STOP_GRADIENT "__stop_gradient"

#define LT_ONNX_MAX_NESTING 32        /* of subgraphs and calls */
#define LT_ONNX_MAX_OPERATIONS 250000 /* nodes, with calls and loops unrolled */
#define LT_NO_VALUE (-1)              /* an input that is left out */

/* The elements are in `memory`, or else in `file`. With neither, the caller has opened the model without them. */
typedef struct lt_onnx_tensor {
    const int64_t *dims;
    const void *memory;
    const lt_file *file;
    int64_t offset;
    int16_t rank;
    int16_t role; /* the lt_tensor_role that the caller has stated */
    int type;     /* a TensorProto.DataType; if lowtide lacks that type, the elements are not located */
} lt_onnx_tensor;

/* The types of attributes, with the numbers that AttributeProto gives them. */
typedef enum lt_attribute_type {
    LT_ATTRIBUTE_REFERENCE = -1, /* the name of an attribute of the enclosing function */
    LT_ATTRIBUTE_FLOAT = 1,
    LT_ATTRIBUTE_INT = 2,
    LT_ATTRIBUTE_STRING = 3,
    LT_ATTRIBUTE_TENSOR = 4,
    LT_ATTRIBUTE_GRAPH = 5,
    LT_ATTRIBUTE_FLOATS = 6,
    LT_ATTRIBUTE_INTS = 7,
    LT_ATTRIBUTE_STRINGS = 8
} lt_attribute_type;

typedef struct lt_onnx_attribute {
    const char *name;
    const void *data; /* NULL for a type that is not listed above */
    int count;
    int type;
} lt_onnx_attribute;

typedef struct lt_onnx_attributes {
    lt_onnx_attribute *items;
    int count;
} lt_onnx_attributes;

typedef struct lt_onnx_function lt_onnx_function;
typedef struct lt_operator lt_operator; /* defined in lowering/operation.h */

typedef struct lt_onnx_node {
    const char *name;           /* the name of its first output, if the node has none */
    const char *type;           /* "Conv"; outside the default domain, "org.example.Fused" */
    const lt_operator *entry;   /* NULL for a call, and for a node that no output needs */
    lt_onnx_function *function; /* NULL unless the node calls a local function */
    lt_onnx_attributes attributes;
    int *reads; /* values: its inputs, then those from outside that its subgraphs read */
    int input_count, read_count;
    int first_output, output_count;
    int named_output_count; /* the number of outputs that are not left out */
} lt_onnx_node;

/* An output of a Loop's body, as it is declared. */
typedef struct lt_onnx_item {
    int64_t type; /* a TensorProto.DataType, or 0 */
    lt_shape shape;
} lt_onnx_item;

typedef struct lt_onnx_graph {
    lt_onnx_node *nodes; /* in the file's order */
    lt_onnx_tensor *initializers;
    int *names;          /* while the model is read: the symbols of the inputs, then of the initializers */
    int *outputs;        /* values */
    int *order;          /* the nodes that lead to the outputs, sorted topologically */
    bool *used;          /* for each of its values, whether an output needs it */
    lt_onnx_item *items; /* for each output; NULL unless the graph is the body of a Loop */
    int node_count, initializer_count, input_count, output_count, order_count;
    int first_value, value_count;
    int opset; /* The version of the default domain. */
} lt_onnx_graph;

/* The depth of nesting and the number of nodes of a graph, together with all that is nested in it or called from it. */
typedef struct lt_onnx_extent {
    int depth;
    int64_t nodes;
} lt_onnx_extent;

struct lt_onnx_function {
    lt_onnx_graph body;
    lt_onnx_attributes defaults;
    bool resolving;        /* true while its operators are resolved, which detects recursion */
    lt_onnx_extent extent; /* zeros until its operators are resolved */
};

/* A tensor whose elements lie in another file. */
typedef struct lt_external {
    int64_t at; /* the offset of its TensorProto in the model's file */
    const lt_onnx_tensor *tensor;
} lt_external;

typedef struct lt_onnx_model {
    lt_model base;
    lt_zone zone;
    int newest_opset; /* among those of the main graph and the functions */
    lt_onnx_graph graph;
    lt_span graph_message; /* where the main graph lies in the first file */
    int value_count;
    lt_file **files; /* the model's own, and then those of its external data */
    int file_count, file_capacity;
    lt_external *externals;
    int external_count, external_capacity;
    lt_value_form strings;       /* the table of the strings in tensors and class lists, which hold indices into it */
    int channel_block;           /* of ONNX Runtime's NCHWc layout; 0 unless the model is in that layout */
    lt_foreign_callback foreign; /* as in lt_model_source */
    void *foreign_user;
} lt_onnx_model;

static inline const lt_onnx_model *lt_as_onnx(const lt_model *model) {
    return (const lt_onnx_model *)model;
}

/* The index in `parameters->items` of the main graph's `index`th value, or -1. The items go on past `count`: there lie
 * the floating-point initializers that turned out to be constants. */
static inline int lt_onnx_item_of(const lt_parameters *parameters, int index) {
    return ((const int *)parameters->lookup)[index];
}

/* NULL if the list has no attribute of this name. */
static inline const lt_onnx_attribute *lt_onnx_attribute_named(const lt_onnx_attributes *attributes, const char *name) {
    for (int i = 0; i < attributes->count; i++)
        if (strcmp(attributes->items[i].name, name) == 0)
            return &attributes->items[i];
    return NULL;
}

#endif
