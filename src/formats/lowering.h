/* A model file, and its translation into graphs of primitives for given inputs.
 *
 * A graph has concrete shapes. Where a size or a branch depends on the data, the model becomes several graphs, called
 * phases: one ends by putting out the values in question, and the next is made once they are known. Tensors that a
 * later phase reads are carried over in slots. A model with no such dependence has one phase.
 *
 * Slots are numbered: the model's inputs, then its outputs, then the seed of its random numbers, which is an int64 in
 * memory, then carried tensors and questions. */
#ifndef LT_FORMATS_LOWERING_H
#define LT_FORMATS_LOWERING_H

#include "graph/graph.h"

typedef struct lt_model lt_model;

/* An input or output as the model declares it. */
typedef struct lt_declared {
    const char *name;
    lt_dtype dtype;
    lt_shape shape;                      /* -1 for a dynamic size, and for an unknown rank */
    const char *axis_names[LT_MAX_RANK]; /* of dynamic sizes, or NULL; equal names are one pointer */
} lt_declared;

/* Reads the structure and leaves the weights in their files, which stay open. */
lt_status lt_onnx_open(lt_heap *heap, const lt_model_source *source, lt_model **model, lt_error *error);
void lt_model_close(lt_model *model);

/* As the caller sees them, after any processing. */
const lt_declared *lt_model_inputs(const lt_model *model, int *count);
const lt_declared *lt_model_outputs(const lt_model *model, int *count);

/* Adds to what every later lowering does. The index is in range, or LT_EVERY_TENSOR. A failure changes nothing. */
lt_status lt_model_process_input(lt_model *model, int index, lt_input_processing asked, lt_error *error);
lt_status lt_model_process_output(lt_model *model, int index, lt_output_processing asked, lt_error *error);

/* The model's own file and its external data, so that no output replaces one. NULL past the last. */
const lt_file *lt_model_file(const lt_model *model, int index);

/* The newest opset that the model uses, and the newest that the operators are checked against. */
int lt_onnx_opset(const lt_model *model);
#define LT_ONNX_KNOWN_OPSET 29

/* Layers are the nodes of the model's main graph; lt_node.layer indexes them. */
int lt_model_layer_count(const lt_model *model);
const char *lt_model_layer_name(const lt_model *model, int layer);
const char *lt_model_layer_type(const lt_model *model, int layer);

/* An input as it is given. Lowering converts its type, order and missing axes, or says why it cannot. */
typedef struct lt_given {
    const char *origin; /* its file, for messages; may be NULL */
    lt_dtype dtype;
    lt_shape shape;
    bool column_major; /* its storage then holds the row-major tensor with the axes reversed */
    bool in_memory;
} lt_given;

/* The shape that its storage holds, a leaf of that shape, and such a tensor with its axes as they are meant. */
lt_shape lt_stored_shape(const lt_given *given);
lt_node *lt_given_leaf(lt_graph *graph, const lt_given *given, int slot);
lt_node *lt_in_given_order(lt_graph *graph, const lt_given *given, lt_node *stored);

/* A tensor that a phase puts out. */
typedef struct lt_phase_result {
    int slot;
    lt_dtype dtype;
    lt_shape shape;
    bool question; /* small; pass its values to lt_lowering_answer before the next phase */
} lt_phase_result;

typedef struct lt_phase {
    lt_graph *graph; /* the caller may change its ports' in_memory, or release it, and the lists below with it */
    const lt_phase_result *results;
    int result_count;
    const int *retired; /* carried slots that no phase after this one reads */
    int retired_count;
    bool last;
    const char *warning; /* about this phase or an earlier one, in static memory; or NULL */
} lt_phase;

typedef struct lt_layer_size {
    int64_t output_bytes, weight_bytes;
} lt_layer_size;

typedef struct lt_lowering lt_lowering;

/* `inputs` has one entry for each of the model's. With `eval`, layers that were saved in training mode run as in
 * evaluation mode. */
lt_status lt_lowering_start(const lt_model *model, const lt_given *inputs, bool eval, lt_heap *heap,
                            lt_lowering **lowering, lt_error *error);
void lt_lowering_end(lt_lowering *lowering);

lt_status lt_lowering_next(lt_lowering *lowering, lt_phase *phase, lt_error *error);

/* A question left unanswered takes its worst case: a count is at its maximum, and a condition takes both branches.
 * Where it has no bound, lt_lowering_next fails and says so. */
lt_status lt_lowering_answer(lt_lowering *lowering, int slot, const void *values, lt_error *error);

/* For the layers lowered so far: each one's sizes, and the peak of running them one by one with all weights held. */
const lt_layer_size *lt_lowering_layer_sizes(const lt_lowering *lowering);
int64_t lt_lowering_layerwise_peak(const lt_lowering *lowering);

#endif
