/* What training needs of a model file: its parameters, its forward pass over them, and a copy with new values. */
#ifndef LT_FORMATS_TRAINING_H
#define LT_FORMATS_TRAINING_H

#include "formats/lowering.h"
#include "formats/stored.h"

typedef enum lt_role {
    LT_ROLE_WEIGHT,
    LT_ROLE_STATISTIC, /* a running mean or variance, which gets no gradient */
    LT_ROLE_BUFFER,    /* the file says that it is not trained */
    LT_ROLE_IN_DOUBT,  /* a weight or a buffer: the file does not say which */
    LT_ROLE_FOLDED     /* an exporter computed it from weights, so training it is not training those */
} lt_role;

/* A floating-point initializer of the main graph, or an Identity of one: that is how an exporter writes a weight that
 * happens to equal another. Constants that set sizes or options are no parameters. */
typedef struct lt_parameter {
    lt_stored tensor; /* as the model's file holds it */
    lt_role role;
    bool moves; /* a statistic of a layer in training mode */
} lt_parameter;

#define LT_BATCH_NOT_STATED (-1)
#define LT_ONLY_DECLARED_BATCH 0

typedef struct lt_parameters {
    const lt_parameter *items;
    int count;
    const char *flaw;    /* how the exporter has made the file train otherwise than its module; or NULL */
    int64_t least_batch; /* from which on the exporter has found the graph to be right for any; or one of the above */

    /* For lowering and saving. The items go on past `count`, with the constants that have a parameter's form. */
    const int *item_of; /* for each value of the main graph; -1 for none */
} lt_parameters;

/* The list lies in `zone`, and its storages are the model's. Fails for a model that is marked as unfit for training. */
lt_status lt_model_parameters(const lt_model *model, lt_zone *zone, lt_parameters *parameters, lt_error *error);

typedef struct lt_training_request {
    /* One for each of the model's inputs, whose slots are numbered from 0. The first axis may differ from the declared
     * one, if the graph allows it. */
    const lt_given *inputs;

    const lt_parameters *parameters;
    const lt_port *ports; /* for each parameter: a slot of float32, which is marked `weight`; LT_NO_SLOT for the file */
    lt_port seed;         /* a slot with an int64 of rank 0, for dropout */
    bool eval;            /* layers in training mode run as in evaluation mode */
} lt_training_request;

/* The arrays lie in the graph's zone. */
typedef struct lt_forward {
    lt_node **inputs;  /* the leaf of each of the model's inputs */
    lt_node **outputs; /* each of the model's outputs */
    lt_node **leaves;  /* for each parameter: its slot's leaf, or NULL if it has no slot */
    lt_node **moved;   /* for each parameter with a slot: its float32 value after the pass, or NULL if it stays */
    lt_node *seed;     /* NULL if nothing is random */
    const lt_layer_size *layer_sizes;
    int64_t layerwise_peak;
} lt_forward;

/* Fills `graph`, which is initialised and empty, with the forward pass. It gets no outputs, and may hold nodes that
 * lead to none. A model whose sizes or branches depend on the data is refused. */
lt_status lt_lower_for_training(const lt_model *model, const lt_training_request *request, lt_graph *graph,
                                lt_forward *forward, lt_error *error);

/* Writes the model to `path` with `values`, which has one tensor for each parameter; each is converted to the type that
 * the model has for it. The file appears only once it is complete and on the disk. A model that protobuf's limit of
 * 2 GiB cannot hold gets a second file, PATH.data, for its weights. */
lt_status lt_model_save(const lt_model *model, const lt_parameters *parameters, const lt_stored *values,
                        const char *path, lt_buffer buffer, lt_error *error);

#define LT_MOST_SAVED_FILES 2

/* The sizes of the files that lt_model_save would write. The second is 0 if there is only one. */
lt_status lt_model_saved_bytes(const lt_model *model, const lt_parameters *parameters, const lt_stored *values,
                               const char *path, int64_t bytes[LT_MOST_SAVED_FILES], lt_error *error);

#endif
