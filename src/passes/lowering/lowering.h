/* The state of one translation of a model into primitives, for inputs of concrete shapes.
 *
 * The model appends its layers to one graph. Where a size or a branch depends on the data it stops early and requests a
 * readback (readback.h), and the graph grows further once those values are known. phases.h drives that for inference,
 * and forward.h lowers a model for training.
 *
 * Slots are numbered: the model's inputs, then its outputs, then the seed of its random numbers, which is an int64 in
 * memory, then readbacks and tensors that are carried from phase to phase. */
#ifndef LT_PASSES_LOWERING_LOWERING_H
#define LT_PASSES_LOWERING_LOWERING_H

#include "passes/lowering/training.h"

typedef enum lt_readback_state {
    LT_NOT_REQUESTED,
    LT_REQUESTED, /* the current phase puts the tensor out */
    LT_PAST       /* an earlier phase did; unless its values were supplied, the worst case is assumed */
} lt_readback_state;

/* What a lowering knows about one node of its graph. */
typedef struct lt_node_facts {
    lt_node *literal; /* holds the node's values, once they have been evaluated or read back */
    int slot;         /* the slot that carries the tensor between phases; 0 for none */
    lt_readback_state readback;
    int parameter;    /* 1 + the index of the parameter that the node is a value of; 0 for none */
    const void *note; /* for the model's own use */
} lt_node_facts;

/* A small tensor that a phase puts out, so that lowering can go on with its values. */
typedef struct lt_readback {
    lt_node *node;
    int slot;
} lt_readback;

struct lt_lowering {
    /* ---- What the model reads ---- */
    const lt_model *model;
    lt_node **inputs;                    /* in the declared types and layouts, and with concrete shapes */
    bool eval;                           /* layers in training mode run as in evaluation mode */
    const lt_training_request *training; /* NULL for inference */

    /* ---- What the model writes ---- */
    lt_graph graph;  /* The graph's error serves the whole lowering. Set `graph.layer` before each layer. */
    lt_zone zone;    /* lasts as long as the lowering */
    lt_zone scratch; /* for memory that one layer needs; released between phases, and by the model when it likes */
    void *state;     /* the model's own, which is NULL at first */
    lt_layer_size *layer_sizes; /* one for each layer, for reports */
    int64_t activation_peak;    /* the most bytes of activations if the layers ran one by one, for reports */
    bool unpacks_weights;       /* some weights have less than a byte each, and should not be kept in a wider type */

    /* ---- Private to passes/lowering ---- */
    lt_forward *forward; /* NULL for inference */
    bool shapes_only;    /* the graph will never run, so weights need no values */

    /* Describes a mismatch between the inputs and their declarations that is no error in itself. If lowering fails, it
     * is put before the message as the likely cause. */
    const char *conflict;

    int64_t weight_bytes;
    int slot_count;
    lt_port seed_port;
    lt_node *seed;  /* NULL until something draws random numbers */
    uint64_t draws; /* the number of random tensors so far */

    lt_node_facts *facts; /* Indexed by node. This block of the heap may be shorter than the graph. */
    int fact_capacity;
    lt_readback *readbacks; /* The readbacks of the current phase. */
    int readback_count, readback_capacity;
};

/* Starts a lowering whose graph is empty, and whose inputs are still to be set. NULL without memory. */
lt_lowering *lt_lowering_new(const lt_model *model, lt_heap *heap);

/* `lowering` may be NULL. */
void lt_lowering_free(lt_lowering *lowering);

static inline bool lt_lowering_ok(const lt_lowering *lowering) {
    return lowering->graph.error.status == LT_OK;
}

/* Returns the lowering's status, and puts the model's name and any conflict before its message. Call it only once after
 * a failure. */
lt_status lt_lowering_outcome(lt_lowering *lowering, lt_error *error);

/* A zeroed array in `zone`. Without memory it fails the lowering and returns NULL. */
void *lt_lowering_array(lt_lowering *lowering, lt_zone *zone, int64_t count, size_t size);

/* The facts about a node, to be changed. They stay in place until the next call. NULL without memory. */
lt_node_facts *lt_edit_facts(lt_lowering *lowering, const lt_node *node);

static inline lt_node_facts lt_facts_of(const lt_lowering *lowering, const lt_node *node) {
    return node->id < lowering->fact_capacity ? lowering->facts[node->id] : (lt_node_facts){0};
}

/* The peak of running the layers that have been lowered one by one, with all their weights held. */
static inline int64_t lt_layerwise_peak(const lt_lowering *lowering) {
    return lowering->activation_peak + lowering->weight_bytes;
}

/* A leaf for a weight, which stays in its storage. */
lt_node *lt_lower_weight(lt_lowering *lowering, const lt_stored *tensor);

/* Float32 numbers that are uniform in [0, 1), and new in every run and every step of training. Within one of those,
 * equal streams give equal numbers. With LT_NEXT_STREAM the lowering counts the streams itself. */
#define LT_NEXT_STREAM (-1)
lt_node *lt_draw(lt_lowering *lowering, int64_t stream, const lt_shape *shape);

#endif
