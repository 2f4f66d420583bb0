/* The meaning of a primitive: its shapes, the part of each input that a part of its output depends on, and its
 * gradient. How a primitive is computed, and at what cost, is a backend's business: see graph/backend.h. */
#ifndef LT_GRAPH_OP_H
#define LT_GRAPH_OP_H

#include "base/error.h"
#include "graph/shape.h"

#define LT_MAX_INPUTS 16

typedef struct lt_node lt_node;
typedef struct lt_graph lt_graph;

/* Backends look their kernels up by kind. The groups are the folders of src/ops. */
typedef enum lt_op_kind {
    LT_OP_SOURCE, /* A leaf of the graph, which is read and not computed. */

    /* Convolution */
    LT_OP_CONV,
    LT_OP_PACK_FILTERS,
    LT_OP_FILTER_GRADIENT,
    LT_OP_INTEGER_PRODUCT,
    LT_OP_PACK_INTEGERS,
    LT_OP_DOUBLE_CONV,

    /* Matrix products */
    LT_OP_MATMUL,
    LT_OP_PACK_MATRIX,
    LT_OP_DOUBLE_MATMUL,

    /* Attention */
    LT_OP_ATTENTION,
    LT_OP_ATTENTION_GRADIENT,

    /* Elementwise */
    LT_OP_MAP,
    LT_OP_RANDOM,
    LT_OP_IOTA,
    LT_OP_TYPE_CHECK,
    LT_OP_RANGE_CHECK,

    /* Reductions */
    LT_OP_REDUCE,
    LT_OP_CUMULATIVE_SUM,

    /* Recurrent layers */
    LT_OP_RECURRENT,
    LT_OP_RECURRENT_GRADIENT,

    /* Windows */
    LT_OP_POOL,
    LT_OP_MAX_POOL_GRADIENT,
    LT_OP_RESAMPLE,
    LT_OP_SPREAD,

    /* Copies */
    LT_OP_RESHAPE,
    LT_OP_DETACH,
    LT_OP_TRANSPOSE,
    LT_OP_SLICE,
    LT_OP_UNSLICE,
    LT_OP_CONCAT,

    /* Indexing */
    LT_OP_GATHER,
    LT_OP_SCATTER,
    LT_OP_TOP_INDICES,
    LT_OP_TRUE_POSITIONS,

    /* Detection */
    LT_OP_ROI_ALIGN,
    LT_OP_ROI_ALIGN_GRADIENT,
    LT_OP_SUPPRESS,

    /* Foreign code */
    LT_OP_FOREIGN,
    LT_OP_CUSTOM_GRADIENT,

    /* Only the CUDA backend's own passes make these. */
    LT_OP_FUSED_MAP,
    LT_OP_FUSED_SUMS,
    LT_OP_FUSED_COPY,

    LT_OP_KINDS,
    LT_OP_COMMON_KINDS = LT_OP_FUSED_MAP
} lt_op_kind;

/* What a primitive can do with tensors that are kept in 16 bits. */
typedef enum lt_typing {
    LT_TYPES_FIXED,    /* It takes no 16-bit tensors. */
    LT_TYPES_COPIED,   /* It only moves elements, so its output has the type of its floating-point operands. */
    LT_TYPES_WIDENED,  /* It reads 16-bit operands as float32. */
    LT_TYPES_CONVERTED /* It widens its operands, and a pass may set its output to float32, float16 or bfloat16. */
} lt_typing;

/* A scan's result at one index of an axis depends on a state that all earlier indices have shaped. `needs` does not
 * show that dependence: it gives only what a region reads on top of the state. A plan therefore computes a scan from
 * the start of its axis and in order, and carries the state from one step to the next. */
typedef struct lt_scan {
    int axis;
    bool descends; /* True if it starts at the last index. The axis is then not the tensor's last. */

    /* A line is the elements that share one state. They lie along `axis`, and along `state_axis` unless that is -1. */
    int state_axis;
    int64_t state_bytes; /* The room that the state of one line takes in the carry. */
} lt_scan;

typedef struct lt_op {
    lt_op_kind kind;
    const char *name;

    /* The size of a node's attributes. Passes compare attributes byte by byte, so `make lint` refuses padding. */
    size_t attrs_bytes;

    /* True for a primitive that lays out weights for their only reader, such as a convolution. Its output is an array
     * of opaque blocks. The backend chooses a block's layout and size, for the algorithm of that reader. */
    bool packs;

    /* True if a node counts as data of the run, whatever its operands are. Nothing then computes it in advance. */
    bool varies;

    lt_typing typing;

    /* A sum may be split over several steps in one of two ways. With `carry_bytes` above 0, each element of the output
     * has that much room for its partial result between the steps. With `adds_in_place`, the partial result is the
     * output itself, and every step but the first adds to it. With neither, a step covers the summed axes whole. */
    int carry_bytes;
    bool adds_in_place;

    /* Checks the inputs and attributes, and sets node->dtype and node->shape. Sets node->domain if the node sums. */
    lt_status (*infer)(lt_node *node, lt_error *error);

    /* Bounds inference, as in Halide: sets `need` to the box of one input that a region of the domain reads. The box
     * lies inside the input, may be empty, and never shrinks when the region grows. */
    void (*needs)(const lt_node *node, const lt_region *region, int input, lt_region *need);

    /* NULL unless the primitive is a scan. A scan sums over no axis. */
    lt_scan (*scan)(const lt_node *node);

    /* Optional. Appends the nodes that compute one input's gradient from the output's gradient, and returns the last.
     * Returns NULL, without failing the graph, where no gradient flows. The gradient of a packed operand has the shape
     * of the weights before packing. */
    lt_node *(*grad)(lt_graph *graph, lt_node *node, lt_node *gradient, int input);

    /* Optional. Lets the layout pass run the node on permuted operands, and so save a transpose. It is for a primitive
     * whose inputs and output have one rank, and whose axes have no fixed roles. `attrs` is a copy of the node's
     * attributes, to be rewritten for operands whose axis i is the node's axis `axis_of[i]`, or a factor of that axis.
     * Returns false if that cannot be done, as when the node acts along an axis that comes in several factors. */
    bool (*reorder)(const lt_node *node, int rank, const int *axis_of, void *attrs);
} lt_op;

#endif
