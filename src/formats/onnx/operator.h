/* What the lowering of one ONNX operator sees.
 *
 * A lowering appends primitives to `graph` and stores its results in `outputs`. Like the builders it fails softly: it
 * may pass NULL nodes on after a failure, but never read through one. The driver puts the name of the node before
 * the message.
 *
 * A lowering that asks for values which only a run can give gets NULL, and returns. It is called again, from the
 * start, in a later phase. It may ask for several things before it returns, and they then share a phase.
 *
 * The driver keeps account of the attributes and optional inputs that a lowering reads. One that is left unread may
 * change the node's meaning, so the driver refuses the node. */
#ifndef LT_FORMATS_ONNX_OPERATOR_H
#define LT_FORMATS_ONNX_OPERATOR_H

#include "graph/graph.h"

typedef struct lt_operator lt_operator;

/* One use of an operator: a node of the model. */
typedef struct lt_operation {
    lt_graph *graph;
    const lt_operator *entry;
    int opset;              /* of the operator's domain */
    lt_node *const *inputs; /* NULL where left out; the first `min_inputs` never are */
    int input_count;
    lt_node **outputs; /* all NULL at first; those that are not used may stay so */
    int output_count;  /* at least 1 */
    bool *inputs_read; /* for each input, whether lt_operand has given it to the lowering */
} lt_operation;

#define LT_ANY_COUNT INT32_MAX

struct lt_operator {
    const char *name;
    int first_opset, last_opset; /* inclusive; LT_ANY_COUNT for no last */
    int min_inputs, max_inputs;  /* the driver checks these; LT_ANY_COUNT for no limit */
    void (*lower)(lt_operation *op);
    int variant;      /* for a function that serves several entries, such as an lt_function */
    const char *note; /* for the docs: what is left out; may be NULL */
};

/* The table, in src/formats/onnx/operators, names an operator outside the default domain
 * as DOMAIN.NAME. Constant, Identity, If and Loop belong to the driver and are not in it. lt_operator_at gives NULL
 * past the last entry. */
const lt_operator *lt_operator_find(const char *name, int opset);
const lt_operator *lt_operator_at(int index);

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

/* Whether anything reads this output. False past the last. */
bool lt_output_used(const lt_operation *op, int index);

/* How many outputs the node does not leave out, whether or not anything reads them. */
int lt_named_output_count(const lt_operation *op);

/* Fails the graph because the model cannot be used, and returns NULL. The message need not name the node. */
lt_node *lt_refuse(lt_operation *op, const char *format, ...) LT_PRINTF(2, 3);

/* Whether the graph has failed or the lowering has been put off. */
bool lt_stopped(const lt_operation *op);

/* A zeroed array that lasts until the lowering returns. Without memory it fails the graph and gives NULL. */
void *lt_operation_array(lt_operation *op, int64_t count, size_t size);

/* Attributes. One that is absent gives the fallback, or NULL with a count of 0. So does one of the wrong type, which
 * also fails the graph. A list that is present but empty is not NULL. */
bool lt_attr_present(const lt_operation *op, const char *name);
int64_t lt_attr_int(lt_operation *op, const char *name, int64_t fallback);
float lt_attr_float(lt_operation *op, const char *name, float fallback);
const char *lt_attr_string(lt_operation *op, const char *name, const char *fallback);
const int64_t *lt_attr_ints(lt_operation *op, const char *name, int *count);
const float *lt_attr_floats(lt_operation *op, const char *name, int *count);
lt_node *lt_attr_tensor(lt_operation *op, const char *name);

/* An integer attribute that is 0 or 1. Any other value fails the graph. */
bool lt_attr_flag(lt_operation *op, const char *name, bool fallback);

/* Counts an attribute as read: the lowering knows that it has no effect here, whatever its value. */
void lt_attr_ignore(lt_operation *op, const char *name);

/* Translates a TensorProto.DataType, such as Cast's `to`. Fails the graph, naming the type, if there is none for it. */
bool lt_dtype_from_onnx(lt_operation *op, int64_t onnx_type, lt_dtype *dtype);

#define LT_MAX_ASKED_ELEMENTS 65536

/* The values of one of the inputs, or of a constant that the lowering built, in row-major order: in its own type, or
 * converted. They last until the lowering returns. NULL if `x` is NULL, or the lowering has stopped or now stops. The
 * values of an empty tensor are always known. */
const void *lt_ask_values(lt_operation *op, lt_node *x);
const int64_t *lt_ask_ints(lt_operation *op, lt_node *x);
const double *lt_ask_reals(lt_operation *op, lt_node *x);

/* For a result whose length depends on the data. `padded` is an int64 vector: entries that are not negative, then -1.
 * Gives the vector without the -1s, or NULL if the lowering stops. The worst case keeps the whole length.
 *
 * `padded` is computed once, in the phase that finds the count. A lowering calls this at most once, and builds its
 * outputs from the result alone: the inputs' shapes stay known, but their values are not carried to the next phase. */
lt_node *lt_ask_unpadded(lt_operation *op, lt_node *padded);

/* The same for the row-major positions of the elements of `x` that are not zero. */
lt_node *lt_ask_true_positions(lt_operation *op, lt_node *x);

/* After either of these, for a lowering that does read its inputs' values again: has them carried after all. */
void lt_keep_inputs(lt_operation *op);

/* ---- The indices of maxima ---- */

/* What a MaxPool's indices count in. */
typedef struct lt_index_origin {
    lt_shape shape;    /* of its input */
    bool column_major; /* along the spatial axes */
} lt_index_origin;

void lt_record_index_origin(lt_operation *op, const lt_node *indices, lt_index_origin origin);

/* Finds the MaxPool that gave `indices`, or gave those that they were computed from, with the same sizes along the last
 * `spatial_axes`. NULL if there is none. */
const lt_index_origin *lt_find_index_origin(lt_operation *op, const lt_node *indices, int spatial_axes);

/* ---- Layers in training mode ---- */

/* Whether the model is lowered for training. */
bool lt_trains(const lt_operation *op);

/* Whether the caller wants layers that were saved in training mode to run as in evaluation mode. */
bool lt_evaluates(const lt_operation *op);

/* Float32 numbers that are uniform in [0, 1), and new in every run and every step of training. */
lt_node *lt_draw(lt_operation *op, const lt_shape *shape);

typedef struct lt_blend {
    double running, observed;
} lt_blend;

/* The weighted sum of two vectors, which are not NULL. If `running` stands for a parameter, this moves the parameter
 * from where earlier calls left it. */
lt_node *lt_move_statistic(lt_operation *op, lt_node *running, lt_node *observed, lt_blend blend);

#endif
