/* The intermediate representation: a dataflow graph of primitives, in which every shape is concrete. Every node has one
 * output, so a node also stands for its tensor. Nodes are only appended, and so are always in topological order. */
#ifndef LT_GRAPH_GRAPH_H
#define LT_GRAPH_GRAPH_H

#include "graph/op.h"
#include "graph/storage.h"

#define LT_NO_LAYER (-1)
#define LT_NO_SLOT (-1)

struct lt_node {
    const lt_op *op;
    const void *attrs; /* The primitive's own struct of attributes, such as a convolution's strides. */
    lt_node **inputs;
    int input_count;
    int id; /* The node's index in graph->nodes. It is larger than the ids of all the node's inputs. */

    /* The index of the model's layer that the node came from, or LT_NO_LAYER. Reports and messages name that layer. */
    int layer;

    /* True if the node depends only on weights and literals, and not on the data of a run. */
    bool constant;

    /* True if the node depends on a slot (see lt_port), and so cannot be computed before a run. A weight that is being
     * trained is both `constant` and `varies`. */
    bool varies;

    bool backward; /* True if the node belongs to the backward pass. */

    /* The type in which the node's layer should store activations and weights: float16, bfloat16, or else float32. It
     * is a request to the passes; `dtype` is the type that the node's elements really have. */
    lt_dtype precision;

    lt_dtype dtype; /* The type of the output's elements. */

    /* In an optimised graph, this is 1 + `id`. The copies that rematerialisation makes inherit it, so that a report can
     * tell which nodes are computed more than once. It is 0 before the graph is optimised. */
    int origin;

    lt_shape shape; /* The shape of the output. */

    /* The iteration space, from which the regions that steps compute are taken. It equals `shape` except on summed
     * axes: there the output has size 1, and the domain has the number of terms. A sum over the rows of a 100x8 tensor
     * has the shape 1x8 and the domain 100x8. */
    lt_shape domain;
};

/* A slot is a numbered tensor that a run is given or gives back, and the executor gets an lt_storage for each slot. A
 * port ties an input or an output of the graph to its slot, and tells the planner what kind of storage to expect. */
typedef struct lt_port {
    int slot;
    bool in_memory; /* True if the slot's storage will be memory. Steps can then use it in place, without a copy. */

    bool in_file;   /* True if it will be a plain file, which any thread may read and write. */
    bool on_device; /* True if that memory is the device's. Steps on a device can use no other in place. */

    /* True for an input that is a weight and not data, such as a weight that is being trained. The passes and the
     * planner treat it as they treat a weight in the model's file. */
    bool weight;

    /* True if the storage is an encoded stream, such as a PNG file. Such an input is decoded again from its start
     * whenever a read goes backwards. Such an output is written in row-major order, and no other node may read its
     * node. */
    bool sequential;

    /* True for an output that has no storage of its own, such as a weight's gradient. The plan holds it in the arena or
     * the spill file, and hands it over to the caller as soon as it is complete and `after` allows. */
    bool handed;

    /* For a handed output, this is an input slot whose last reader must run before the handover, because the caller
     * will then overwrite that input. With LT_NO_SLOT, the output is handed over when the run ends. */
    int after;

    float decode_byte_seconds; /* For a sequential input, the estimated time to decode one byte of the tensor. */
} lt_port;

/* The attributes of a leaf. A leaf is an input of the run, or a constant with storage of its own. */
typedef struct lt_source {
    lt_dtype dtype;
    lt_shape shape;
    lt_port port; /* A constant's port has the slot LT_NO_SLOT. */
    lt_storage storage;
    bool literal; /* True if the values lie in memory that the graph owns. */
} lt_source;

extern const lt_op lt_op_source;

typedef struct lt_output {
    lt_node *node;
    lt_port port;
} lt_output;

/* Errors are sticky. The first failure is kept in `error`, and from then on every function that adds a node returns
 * NULL and accepts NULL operands. So a caller builds all its nodes, and then checks lt_graph_status once. */
struct lt_graph {
    lt_zone zone;
    lt_node **nodes;
    int node_count, node_capacity;
    lt_output *outputs;
    int output_count, output_capacity;

    /* Each new node gets these three values in its members of the same names. */
    int layer;
    bool backward;
    lt_dtype precision;

    /* True if lt_slice adds its node even where that changes nothing. A model that pads or crops for some sizes only
     * then has the same nodes for all of them. */
    bool keeps_slices;

    lt_error error;
};

void lt_graph_init(lt_graph *graph, lt_heap *heap);
void lt_graph_release(lt_graph *graph);

/* Records a failure, unless the graph has failed already. Always returns NULL. */
lt_node *lt_graph_fail(lt_graph *graph, lt_status status, const char *format, ...) LT_PRINTF(3, 4);

/* Returns LT_OK, or the status of the graph's first failure. A failure is also copied to `error`, which may be NULL. */
lt_status lt_graph_status(const lt_graph *graph, lt_error *error);

/* Copies the graph into `result`, which must be initialised and empty. The nodes keep their ids. */
lt_status lt_graph_copy(const lt_graph *graph, lt_graph *result, lt_error *error);

/* Appends a node, and infers its shape and type. `attrs` is copied, and must hold no pointers into the graph. */
lt_node *lt_graph_add(lt_graph *graph, const lt_op *op, const void *attrs, lt_node *const *inputs, int input_count);

/* Appends a copy of the node `model`, which may belong to another graph, with other inputs. The copy has the same
 * `layer`, `backward`, `precision` and `origin`. If a pass has chosen that node's output type (see LT_TYPES_CONVERTED),
 * the copy has that type too, provided that the type of the first operand has not changed. */
lt_node *lt_graph_clone(lt_graph *graph, const lt_node *model, lt_node *const *inputs);

/* Appends a leaf whose values each run supplies through the port's slot. */
lt_node *lt_graph_input(lt_graph *graph, lt_dtype dtype, const lt_shape *shape, lt_port port);

/* Appends a constant whose values stay in `storage`, which must outlive this graph and every graph cloned from it. */
lt_node *lt_graph_weight(lt_graph *graph, lt_dtype dtype, const lt_shape *shape, const lt_storage *storage);

/* Appends a constant whose values are copied into the graph. Each clone of the node copies them again. */
lt_node *lt_graph_literal(lt_graph *graph, lt_dtype dtype, const lt_shape *shape, const void *values);

void lt_graph_output(lt_graph *graph, lt_node *node, lt_port port);

bool lt_graph_has_backward_pass(const lt_graph *graph);

/* Makes the nodes that are added from now on inherit `layer`, `backward` and `precision` from `origin`. */
static inline void lt_graph_attribute(lt_graph *graph, const lt_node *origin) {
    graph->layer = origin->layer;
    graph->backward = origin->backward;
    graph->precision = origin->precision;
}

/* Returns the attributes of a leaf, or NULL for any other node. */
static inline const lt_source *lt_node_source(const lt_node *node) {
    return node->op == &lt_op_source ? node->attrs : NULL;
}

/* True for a convolution or a matrix product, whose second input is a packing node. */
static inline bool lt_node_reads_packed(const lt_node *node) {
    return node->input_count > 1 && node->inputs[1]->op->packs;
}

static inline bool lt_node_sums(const lt_node *node, int axis) {
    return node->domain.dims[axis] != node->shape.dims[axis];
}

static inline bool lt_node_scans(const lt_node *node, int axis) {
    return node->op->scan && node->op->scan(node).axis == axis;
}

/* True if a region of a scan begins with the scan's first index, so that no state is carried into it. */
static inline bool lt_starts_scan(const lt_node *node, const lt_region *region) {
    lt_scan scan = node->op->scan(node);
    return scan.descends ? region->hi[scan.axis] == node->shape.dims[scan.axis] : region->lo[scan.axis] == 0;
}

/* Returns the size of the node's whole output. It does not apply to a packing node, whose size the backend decides. */
int64_t lt_node_bytes(const lt_node *node);

#endif
