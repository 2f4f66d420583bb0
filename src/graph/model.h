/* The interface between a source of models and the rest of the library.
 *
 * A model declares its inputs, outputs and layers, and lowers itself to primitives once the shapes of its inputs are
 * known. For training it also lists its parameters, and may save a copy of itself. An implementation embeds lt_model as
 * the first member of its own struct. It knows nothing of bindings, processing, phases or plans: passes/lowering fits
 * the inputs and cuts the graph for every model alike. */
#ifndef LT_GRAPH_MODEL_H
#define LT_GRAPH_MODEL_H

#include "graph/graph.h"
#include "graph/stored.h"

typedef struct lt_model lt_model;
typedef struct lt_lowering lt_lowering; /* defined in passes/lowering/lowering.h */

/* An input or an output as a model declares it. */
typedef struct lt_declared {
    const char *name;
    lt_dtype dtype;
    lt_shape shape;                      /* a dynamic size is -1, and so is an unknown rank */
    const char *axis_names[LT_MAX_RANK]; /* The name of each dynamic size, or NULL. Equal names are the same pointer. */
    const lt_value_form *form;           /* NULL for a plain tensor */
} lt_declared;

/* What reports and messages call a layer. */
typedef struct lt_layer_label {
    const char *name, *type;
} lt_layer_label;

/* The bytes of a layer's whole outputs, and of the weights that it reads. */
typedef struct lt_layer_size {
    int64_t output_bytes, weight_bytes;
} lt_layer_size;

/* ---- Lowering ---- */

/* A value of a model during lowering. One that is known but has no tensor is an optional value that was left out. */
typedef struct lt_value {
    lt_node *tensor;
    bool known;
} lt_value;

/* What a layer shows about the channel axis of a tensor that it reads or computes. */
typedef struct lt_axis_evidence {
    const lt_node *tensor; /* has at least two axes */
    int channels;          /* LT_NO_CHANNELS if the layer suggests no axis */
    bool certain;          /* true if the layer fixes the axis, as a convolution does; a softmax only suggests it */
} lt_axis_evidence;

typedef void (*lt_evidence_callback)(void *user, const lt_axis_evidence *evidence);

/* ---- Parameters ---- */

typedef enum lt_role {
    LT_ROLE_WEIGHT,
    LT_ROLE_STATISTIC, /* a running mean or variance, which gets no gradient */
    LT_ROLE_BUFFER,    /* a tensor that is known not to be trained */
    LT_ROLE_IN_DOUBT,  /* a weight or a buffer: the model does not say which */
    LT_ROLE_FOLDED     /* computed from weights by an exporter, so that training it would not train those weights */
} lt_role;

/* A floating-point tensor that training may change or freeze. Constants that set sizes or options are not parameters.
 */
typedef struct lt_parameter {
    lt_stored tensor; /* the values that the model holds */
    lt_role role;
    bool moves; /* true for a running statistic of a layer in training mode, which forward passes update */
} lt_parameter;

#define LT_BATCH_NOT_STATED (-1)
#define LT_ONLY_DECLARED_BATCH 0

typedef struct lt_parameters {
    const lt_parameter *items;
    int count;

    /* Says how an exporter has made the model train differently from the module that it came from; or is NULL. */
    const char *flaw;

    /* The model is known to be right for every batch of at least this size. It may also be LT_BATCH_NOT_STATED or
     * LT_ONLY_DECLARED_BATCH. */
    int64_t least_batch;

    const void *lookup; /* for the model's own use, to find its parameters again when it is lowered or saved */
} lt_parameters;

#define LT_MOST_SAVED_FILES 2

/* ---- The interface ---- */

typedef struct lt_model_ops {
    void (*close)(lt_model *model);

    /* `index` is in range. The texts last as long as the model. */
    lt_layer_label (*layer)(const lt_model *model, int index);

    /* Optional. The files that the model reads, and NULL past the last. No output may replace one of them, and a
     * checkpoint recognises the model by their contents. */
    const lt_file *(*file)(const lt_model *model, int index);

    /* Optional. Fills in what the model says about itself, and allocates the texts in `zone`. */
    lt_status (*metadata)(const lt_model *model, lt_zone *zone, lt_metadata *metadata, lt_error *error);

    /* Appends to `lowering->graph` every layer that can be lowered by now, and returns true once all outputs are known.
     * A layer that needs the values of a tensor requests a readback, and is lowered by a later call. A failure is left
     * in the graph's error. */
    bool (*lower)(lt_lowering *lowering);

    /* An output, as far as `lower` has got. It may also be called after `lower` has failed. */
    lt_value (*output)(lt_lowering *lowering, int index);

    /* Needed only by a model that requests readbacks. Sets live[id] for each node that later calls of `lower` read. */
    void (*mark_live)(lt_lowering *lowering, bool *live);

    /* Optional. Reports what the layers that have been lowered show about channel axes. */
    void (*show_axes)(lt_lowering *lowering, lt_evidence_callback report, void *user);

    /* Optional: a model without it has no parameters. Allocates the list in `zone`. Fails for a model that cannot be
     * trained. */
    lt_status (*parameters)(const lt_model *model, lt_zone *zone, lt_parameters *parameters, lt_error *error);

    /* Optional. Called once a model is lowered for training. Fails the graph if the batch has another size than the
     * model declares, and the model may compute with the declared one. */
    void (*check_batch)(lt_lowering *lowering);

    /* The ending of the paths that `save` is for, with its dot. It is NULL if the model has neither function below. */
    const char *extension;

    /* Writes a copy of the model in which each parameter has its entry of `values`, converted to the model's type for
     * it. The file appears only once it is complete and on the disk. */
    lt_status (*save)(const lt_model *model, const lt_parameters *parameters, const lt_stored *values, const char *path,
                      lt_buffer buffer, lt_error *error);

    /* The sizes of the files that `save` would write. The second size is 0 unless the weights go to a file of their
     * own. */
    lt_status (*saved_bytes)(const lt_model *model, const lt_parameters *parameters, const lt_stored *values,
                             const char *path, int64_t bytes[LT_MOST_SAVED_FILES], lt_error *error);
} lt_model_ops;

/* A model does not change once it is open. */
struct lt_model {
    const lt_model_ops *ops;
    const char *name;    /* begins every message about the model; a model in a file goes by its path */
    const char *warning; /* for the user, when the model is opened; or NULL */
    const lt_declared *inputs, *outputs;
    int input_count, output_count;
    int layer_count; /* lt_node.layer counts up to this */
};

/* The inputs and outputs together are the model's ports. Their slots are numbered from 0, inputs first. */
static inline int lt_port_count(const lt_model *model) {
    return model->input_count + model->output_count;
}

static inline const lt_declared *lt_declared_at(const lt_model *model, int slot) {
    return slot < model->input_count ? &model->inputs[slot] : &model->outputs[slot - model->input_count];
}

static inline const char *lt_model_layer_name(const lt_model *model, int layer) {
    return model->ops->layer(model, layer).name;
}

static inline const char *lt_model_layer_type(const lt_model *model, int layer) {
    return model->ops->layer(model, layer).type;
}

/* These call the function of the same name in the model's table, and allow for a model that lacks it. */
const lt_file *lt_model_file(const lt_model *model, int index);
lt_status lt_model_parameters(const lt_model *model, lt_zone *zone, lt_parameters *parameters, lt_error *error);

/* True if the model can save itself, and `path` has its extension. */
bool lt_model_saves_to(const lt_model *model, const char *path);

/* `model` may be NULL. */
void lt_model_close(lt_model *model);

#endif
