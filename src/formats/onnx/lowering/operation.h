/* What the lowering of one ONNX operator sees.
 *
 * An operator's `lower` appends primitives to `graph` and stores its results in `outputs`. Like the graph's builders it
 * fails softly: it may pass NULL nodes on after a failure, but never read through one. The sweep puts the name of the
 * node before the message.
 *
 * An operator that asks for values which only a run can give (values.h) gets NULL, and returns. The node is then
 * deferred: `lower` is called again, from the start, in a later phase. It may ask for several tensors before it
 * returns, and they then share a phase.
 *
 * The attributes and optional inputs that `lower` reads are recorded. One that it leaves unread may change the node's
 * meaning, so such a node is refused. */
#ifndef LT_FORMATS_ONNX_LOWERING_OPERATION_H
#define LT_FORMATS_ONNX_LOWERING_OPERATION_H

#include "formats/onnx/lowering/frame.h"

/* One attempt to lower a node of the model. */
typedef struct lt_operation {
    lt_graph *graph;
    lt_lowering *lowering; /* The lowering that owns `graph`. */
    const lt_operator *entry;
    int opset;              /* The version of the operator's domain. */
    lt_node *const *inputs; /* NULL where left out; the first `min_inputs` never are */
    int input_count;
    lt_node **outputs; /* all NULL at first; those that are not used may stay so */
    int output_count;  /* at least 1 */
    bool *inputs_read; /* for each input, whether lt_operand has given it to the lowering */

    /* What each input stands for, and then each output. forms.h says which outputs inherit a form. */
    const lt_form *input_forms;
    lt_form *output_forms;

    /* Operators leave the rest to the functions of this folder. */
    lt_frame *frame;
    const lt_onnx_node *node;
    lt_node_progress *progress;
    lt_value *results; /* the frame's values for the outputs; a call sets them, since it may pass on an omitted input */
    int first_id;      /* the id of the first primitive that this attempt builds */
    bool *attributes_read; /* for each of the node's attributes, whether the lowering has read it */
    bool deferred;         /* true if the node waits for a readback */
} lt_operation;

#define LT_ANY_COUNT INT32_MAX

struct lt_operator {
    const char *name;
    int first_opset, last_opset; /* inclusive; LT_ANY_COUNT for no last */
    int min_inputs, max_inputs;  /* checked before `lower` is called; LT_ANY_COUNT for no limit */
    void (*lower)(lt_operation *op);
    int variant;      /* for a function that serves several entries, such as an lt_function */
    const char *note; /* for the docs: what is left out; may be NULL */
};

/* NULL for an input that is left out or past the last. */
static inline lt_node *lt_operand(const lt_operation *op, int index) {
    if (index >= op->input_count)
        return NULL;
    op->inputs_read[index] = true;
    return op->inputs[index];
}

/* Counts an optional input as read: the lowering knows that it has no effect here. */
static inline void lt_operand_ignore(const lt_operation *op, int index) {
    (void)lt_operand(op, index);
}

/* Whether anything reads this output. False for an index past the last. */
bool lt_output_used(const lt_operation *op, int index);

/* The number of the node's outputs that are not left out, whether or not anything reads them. */
int lt_named_output_count(const lt_operation *op);

/* Fails the graph because the model cannot be used, and returns NULL. The message need not name the node. */
lt_node *lt_refuse(lt_operation *op, const char *format, ...) LT_PRINTF(2, 3);

/* Whether the graph has failed or the node has been deferred. */
bool lt_stopped(const lt_operation *op);

/* A zeroed array that lasts until the lowering returns. Without memory it fails the graph and gives NULL. */
void *lt_operation_array(lt_operation *op, int64_t count, size_t size);

/* Translates a TensorProto.DataType, such as Cast's `to`. Fails the graph, naming the type, if there is none for it. */
bool lt_dtype_from_onnx(lt_operation *op, int64_t onnx_type, lt_dtype *dtype);

/* Whether the model is lowered for training. */
static inline bool lt_trains(const lt_operation *op) {
    return op->lowering->training != NULL;
}

/* Whether the caller wants layers that were saved in training mode to run as in evaluation mode. */
static inline bool lt_evaluates(const lt_operation *op) {
    return op->lowering->eval;
}

#endif
