/* What the parts of the lowering driver share.
 *
 * Every node of the model is lowered once, into one graph that grows from phase to phase: the whole. A node whose
 * lowering asks for values that only a run can give is left for the next sweep, and so is all that reads it. A phase is
 * the part of the whole that the open questions depend on, cut where earlier phases left their results. */
#ifndef LT_FORMATS_ONNX_DRIVER_H
#define LT_FORMATS_ONNX_DRIVER_H

#include "formats/onnx/processing.h"
#include "formats/training.h"

/* A known value without a tensor is an input that was left out. */
typedef struct lt_value {
    lt_node *tensor;
    bool known;
} lt_value;

typedef struct lt_frame lt_frame;

/* How far the lowering of a node has come. */
typedef struct lt_node_progress {
    lt_frame *frames; /* its branches, its call or its iterations */
    lt_node *padded;  /* see lt_ask_unpadded */
    lt_node *count;
    bool detached; /* what remains to do reads only the above, not the node's inputs */
    bool done;
} lt_node_progress;

/* One use of a graph. */
struct lt_frame {
    const lt_onnx_graph *graph;
    lt_frame *outer;          /* the frame around a subgraph */
    const lt_onnx_node *call; /* the node that called the enclosing function, */
    const lt_frame *caller;   /* and its frame */
    lt_frame *next;           /* of the same node */
    lt_value *values;
    lt_node_progress *progress; /* of each node, in the graph's order */
    int first_open;             /* all nodes before this one are done */
    int first_awaited;          /* the outputs before this one have been passed on */
};

typedef enum lt_asking { LT_NOT_ASKED, LT_ASKED, LT_UNANSWERED } lt_asking;

/* What is known of a node of the whole. */
typedef struct lt_fact {
    lt_node *literal; /* its values, once evaluated or answered */
    int slot;         /* where it is carried; 0 for nowhere */
    lt_asking asking;
    int parameter;                 /* the one that it is a value of, counted from 1; 0 for none */
    const lt_index_origin *origin; /* if it is the indices that a MaxPool gives */
} lt_fact;

typedef struct lt_question {
    lt_node *node;
    int slot;
} lt_question;

/* Of a lowering for training. */
typedef struct lt_training {
    const lt_training_request *request;
    lt_forward *forward;
} lt_training;

struct lt_lowering {
    const lt_model *model;
    lt_training *training; /* NULL for inference */
    bool eval;             /* layers in training mode run as in evaluation mode */
    bool shapes_only;      /* the graph will never run, so weights need no values */
    lt_zone zone;
    lt_graph whole; /* its error is the lowering's */
    lt_frame *main;
    int operation_count;
    bool blamed;          /* the error names its node */
    const char *conflict; /* between the inputs and their declared axes, to tell if lowering fails */
    const char *warning;
    lt_padding padding; /* that the outputs are cropped by */

    lt_port seed_port;
    lt_node *seed;  /* NULL until something draws random numbers */
    uint64_t draws; /* random tensors so far */

    lt_fact *facts; /* a block of the heap */
    int fact_capacity;
    lt_question *questions; /* of the current phase */
    int question_count, question_capacity;

    lt_graph phase;
    bool *produced; /* for each of the model's outputs */
    int slot_count, phase_count;
    bool finished;

    lt_layer_size *layer_sizes;
    int64_t weight_bytes, layerwise_peak;
    int *last_read; /* for each value of the main graph */

    /* For arrays that last while one node is lowered. Most fit the buffer. */
    lt_zone overflow;
    size_t buffer_used;
    _Alignas(16) char buffer[2048];
};

/* One try at lowering a node. An lt_operation is always the start of one. */
typedef struct lt_attempt {
    lt_operation op;
    lt_lowering *lowering;
    lt_frame *frame;
    const lt_onnx_node *node;
    lt_node_progress *progress;
    lt_value *results;     /* a call sets these, since it may pass on an input that was left out */
    int first_id;          /* of the nodes that it builds */
    bool *attributes_read; /* for each of the node's */
    bool deferred;
} lt_attempt;

static inline lt_attempt *lt_attempt_of(lt_operation *op) {
    return (lt_attempt *)op;
}

static inline bool lt_lowering_ok(const lt_lowering *lowering) {
    return lowering->whole.error.status == LT_OK;
}

/* Fails the lowering unless there is memory. */
void *lt_lowering_array(lt_lowering *lowering, lt_zone *zone, int64_t count, size_t size);

/* `training` may be NULL. */
lt_status lt_lowering_open(const lt_model *model, const lt_given *inputs, lt_training *training, lt_heap *heap,
                           lt_lowering **lowering, lt_error *error);

/* The lowering's status, with the model and any conflict named in its message. Call it once after a failure. */
lt_status lt_lowering_outcome(lt_lowering *lowering, lt_error *error);

/* ---- frames.c ---- */

/* Its inputs are not known yet. NULL after a failure. */
lt_frame *lt_frame_start(lt_lowering *lowering, const lt_onnx_graph *graph, lt_frame *outer);

/* Lowers all that can be lowered, and returns whether the outputs are known. */
bool lt_frame_advance(lt_lowering *lowering, lt_frame *frame);

lt_value lt_frame_value(lt_lowering *lowering, lt_frame *frame, int value);
lt_value lt_frame_output(lt_lowering *lowering, lt_frame *frame, int index);

/* Sets held[id] for the nodes of the whole that lowerings still to come will read. */
void lt_frame_hold(lt_lowering *lowering, lt_frame *frame, bool *held);

/* ---- operation.c ---- */

lt_node *lt_lower_stored(lt_lowering *lowering, const lt_stored *tensor);
lt_node *lt_lower_tensor(lt_lowering *lowering, const lt_onnx_tensor *tensor);
const lt_onnx_graph *lt_attr_graph(lt_operation *op, const char *name);

/* Refuses a node that has been lowered, if the lowering left an attribute or an optional input unread. */
void lt_refuse_unread(lt_operation *op);

/* ---- questions.c ---- */

/* NULL without memory. Valid until the next call. */
lt_fact *lt_fact_of(lt_lowering *lowering, const lt_node *node);

/* The literal that stands for a node whose values are known; else the node. */
lt_node *lt_best_known(const lt_lowering *lowering, lt_node *node);

typedef enum lt_verdict { LT_VERDICT_LATER, LT_VERDICT_FALSE, LT_VERDICT_TRUE, LT_VERDICT_EITHER } lt_verdict;

/* Asks for a condition. It is "either" in the worst case, and "later" also after a failure. */
lt_verdict lt_ask_condition(lt_operation *op, lt_node *condition);

/* Gives up on the questions that have no answer, before a new sweep. */
void lt_close_questions(lt_lowering *lowering);

/* ---- control.c, loop.c ---- */

void lt_lower_call(lt_operation *op);
void lt_lower_loop(lt_operation *op);

/* ---- training.c ---- */

/* The tensor for a value of the main graph, if the lowering is for training and the value is a parameter; or NULL. */
lt_node *lt_lower_parameter(lt_lowering *lowering, int value);

/* Refuses to train a node that needs the values of `asked`. */
void lt_refuse_question(lt_operation *op, const lt_node *asked);

/* ---- inputs.c, layers.c, phase.c ---- */

void lt_bind_inputs(lt_lowering *lowering, const lt_given *inputs);

void lt_layers_start(lt_lowering *lowering);
void lt_layers_record(const lt_attempt *attempt);
void lt_layers_find_peak(lt_lowering *lowering);

/* Fails the lowering if the value is not a tensor. */
lt_node *lt_output_tensor(lt_lowering *lowering, lt_value value, int index);

/* Makes the phase that computes the open questions, and the outputs that have become known. */
void lt_make_phase(lt_lowering *lowering, lt_phase *phase);

#endif
