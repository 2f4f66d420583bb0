/* The descriptor of a primitive: all that the planner and the executor know of it. */
#ifndef LT_GRAPH_OP_H
#define LT_GRAPH_OP_H

#include <stdatomic.h>

#include "base/cpu.h"
#include "base/threads.h"
#include "graph/view.h"

#define LT_MAX_INPUTS 16

typedef struct lt_node lt_node;
typedef struct lt_graph lt_graph;
typedef struct lt_replay lt_replay;

typedef struct lt_machine {
    lt_isa isa;
    int threads;
    bool direct_sums;     /* no Winograd */
    bool no_dot_products; /* of bytes, even where the processor has them */
    bool replayed;        /* a device runs the steps, from a script: see graph/replay.h */
} lt_machine;

typedef struct lt_cost {
    double seconds;        /* of one call on all threads, its fixed costs included, with its activations in cache */
    double multiply_adds;  /* that the call carries out; set by primitives that these dominate */
    int64_t scratch_bytes; /* for all threads; enough for any region of this extent or less, wherever it lies */
    int64_t element_bytes; /* set by packing primitives only: the size of one output element */
} lt_cost;

/* One step: a request to compute `region` of a node's domain. */
typedef struct lt_call {
    const lt_node *node;
    const lt_machine *machine;
    int algorithm;
    lt_region region;      /* never empty, unless on a summed axis of size 0 */
    const lt_view *inputs; /* each is valid on what `needs` asks for, and on nothing else */
    lt_view output;
    void *scratch; /* aligned to LT_ALIGNMENT, with arbitrary contents */
    int64_t scratch_bytes;
    lt_threads *threads; /* NULL, or a pool of at most machine->threads */

    /* NULL when the region covers the summed axes whole. Otherwise `carry_bytes` for each element of the whole
     * output, row-major, kept between calls. The calls for one element cover its summed axes exactly once: the first
     * starts them all at 0, and the last, which must write the output, ends them all at their size. */
    void *carry;

    atomic_bool *overflowed; /* NULL, or to be set if a finite result is too large for float16 */
} lt_call;

/* What a primitive can do with tensors that are kept in 16 bits. */
typedef enum lt_typing {
    LT_TYPES_FIXED,    /* nothing */
    LT_TYPES_COPIED,   /* it only moves elements, so its output has the type of its floating-point operands */
    LT_TYPES_WIDENED,  /* it reads them as float32 */
    LT_TYPES_CONVERTED /* likewise, and the type that `infer` gives its output may be changed to any of the three */
} lt_typing;

typedef struct lt_op {
    const char *name;
    size_t attrs_bytes; /* they compare as bytes, so `make lint` refuses padding in them */

    /* The names of the ways to compute it, ending with NULL; or NULL for one way. The first always applies. */
    const char *const *algorithms;

    /* A packing primitive lays out an operand for its only reader, and is given that reader's algorithm. Its output
     * is an array of opaque blocks, whose size `cost` gives. */
    bool packs;

    lt_typing typing;

    /* Above 0 where summed axes may be split over several calls. */
    int carry_bytes;

    /* Summed axes may be split without a carry: a call that does not start them all at 0 adds to the output. */
    bool adds_in_place;

    /* Checks the inputs and attributes, and sets node->dtype and node->shape. Sets node->domain if it sums. */
    lt_status (*infer)(lt_node *node, lt_error *error);

    /* The region of one input that a region of the domain reads: inside the input, possibly empty, and never smaller
     * for a larger region. It does not depend on the algorithm. */
    void (*needs)(const lt_node *node, const lt_region *region, int input, lt_region *need);

    /* The cost of a region with this extent, or false where the algorithm does not apply to the node. `cost` comes
     * zeroed. The planner calls this very often. */
    bool (*cost)(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm, lt_cost *cost);

    /* Computes any region, and writes nothing outside it. Fails only on bad data, such as an index out of range. */
    lt_status (*run)(const lt_call *call, lt_error *error);

    /* Optional. Appends the nodes that compute one input's gradient from the output's, and returns the last; or NULL,
     * without failing the graph, where none flows. The gradient of a packed operand has the shape of what was packed.
     */
    lt_node *(*grad)(lt_graph *graph, lt_node *node, lt_node *gradient, int input);

    /* Optional, for a primitive whose inputs and output have one rank and whose axes have no fixed roles. Rewrites
     * `attrs`, a copy of the node's, for operands whose axis i is (a factor of) the node's axis `axis_of[i]`. Returns
     * false if it cannot, as when an axis that it acts along comes in several factors. */
    bool (*reorder)(const lt_node *node, int rank, const int *axis_of, void *attrs);

    /* What a replayer needs to know of it; NULL if it cannot be replayed. */
    const lt_replay *replay;
} lt_op;

int lt_op_algorithm_count(const lt_op *op);

#endif
