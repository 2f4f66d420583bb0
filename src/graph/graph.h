/* A graph of primitives, for concrete shapes. Every node has one output, so a node also stands for its tensor. */
#ifndef LT_GRAPH_GRAPH_H
#define LT_GRAPH_GRAPH_H

#include "graph/op.h"
#include "graph/storage.h"

#define LT_NO_LAYER (-1)
#define LT_NO_SLOT (-1)

struct lt_node {
    const lt_op *op;
    const void *attrs;
    lt_node **inputs;
    int input_count;
    int id;        /* its place in graph->nodes, after all its inputs */
    int layer;     /* the model's node that it came from, for reports and messages */
    bool constant; /* depends on no data: on weights and literals only */
    bool varies; /* depends on a slot, so it cannot be computed before a run; a trained weight is constant and varies */
    bool backward;      /* belongs to the backward pass */
    lt_dtype precision; /* the 16-bit type in which its layer is to keep activations and weights, or else float32 */
    lt_dtype dtype;
    int origin; /* 1 + its id in the optimised graph, which the planner's copies of it share; else 0 */
    lt_shape shape;

    /* What regions are taken from. It is `shape`, except on summed axes: there the output has size 1, and the domain
     * has the number of terms. */
    lt_shape domain;
};

/* Slots are the tensors that a run is given or gives back. The executor gets an lt_storage for each. */
typedef struct lt_port {
    int slot;
    bool in_memory; /* its storage will be memory, which steps use in place */
    bool weight;    /* an input that is no data, and is treated as a weight from the model's file is */

    /* Its storage is a stream. An output, which then has no reader, is written in row-major order; an input is
     * decoded anew whenever a read goes back. */
    bool sequential;

    /* An output without storage. The plan holds it in the arena or the spill file, and hands it over once it is
     * complete and the last reader of the input slot `after` has run; with LT_NO_SLOT there, when the run ends. */
    bool handed;
    int after;

    float decode_byte_seconds; /* For a sequential input, the estimated time to decode one byte of the tensor. */
} lt_port;

/* The attributes of a leaf: a slot, or a constant with its storage. */
typedef struct lt_source {
    lt_dtype dtype;
    lt_shape shape;
    lt_port port; /* LT_NO_SLOT for a constant */
    lt_storage storage;
    bool literal; /* its memory is the graph's */
} lt_source;

extern const lt_op lt_op_source;

typedef struct lt_output {
    lt_node *node;
    lt_port port;
} lt_output;

/* Building fails softly: the first failure is kept in `error`, and from then on every builder returns NULL and accepts
 * NULL operands. Check once, at the end. */
struct lt_graph {
    lt_zone zone;
    lt_node **nodes;
    int node_count, node_capacity;
    lt_output *outputs;
    int output_count, output_capacity;
    int layer;          /* given to new nodes */
    bool backward;      /* likewise */
    lt_dtype precision; /* likewise */
    lt_error error;
};

void lt_graph_init(lt_graph *graph, lt_heap *heap);
void lt_graph_release(lt_graph *graph);

/* Keeps the graph's first failure, and returns NULL. */
lt_node *lt_graph_fail(lt_graph *graph, lt_status status, const char *format, ...) LT_PRINTF(3, 4);

/* The graph's first failure, which is also copied to `error`; or LT_OK. */
lt_status lt_graph_status(const lt_graph *graph, lt_error *error);

/* `result` is initialised and empty. Its nodes get the same ids. */
lt_status lt_graph_copy(const lt_graph *graph, lt_graph *result, lt_error *error);

/* Appends a node. `attrs` is copied, and holds no pointers into the graph. */
lt_node *lt_graph_add(lt_graph *graph, const lt_op *op, const void *attrs, lt_node *const *inputs, int input_count);

/* Appends a node like `model`, which may belong to another graph, but with other inputs. It has the same layer, pass
 * and precision, and if it converts an operand of the same type, the same type. */
lt_node *lt_graph_clone(lt_graph *graph, const lt_node *model, lt_node *const *inputs);

lt_node *lt_graph_input(lt_graph *graph, lt_dtype dtype, const lt_shape *shape, lt_port port);

/* A constant that stays where it is. Its storage must outlive the graph and every graph cloned from it. */
lt_node *lt_graph_weight(lt_graph *graph, lt_dtype dtype, const lt_shape *shape, const lt_storage *storage);

/* A constant whose values the graph copies, and a clone copies again. */
lt_node *lt_graph_literal(lt_graph *graph, lt_dtype dtype, const lt_shape *shape, const void *values);

void lt_graph_output(lt_graph *graph, lt_node *node, lt_port port);

bool lt_graph_has_backward_pass(const lt_graph *graph);

/* Gives new nodes the layer, the pass and the precision of `origin`. */
static inline void lt_graph_attribute(lt_graph *graph, const lt_node *origin) {
    graph->layer = origin->layer;
    graph->backward = origin->backward;
    graph->precision = origin->precision;
}

/* NULL unless the node is a leaf. */
static inline const lt_source *lt_node_source(const lt_node *node) {
    return node->op == &lt_op_source ? node->attrs : NULL;
}

static inline bool lt_node_sums(const lt_node *node, int axis) {
    return node->domain.dims[axis] != node->shape.dims[axis];
}

/* Of the whole output. Meaningless for a packing node. */
int64_t lt_node_bytes(const lt_node *node);

#endif
