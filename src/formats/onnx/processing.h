/* What is done to a model's inputs before its first node, and to its outputs after its last.
 *
 * ONNX does not declare which axis holds channels, so that is traced through the graph from the layers that show it.
 * Slots are the inputs, then the outputs. */
#ifndef LT_FORMATS_ONNX_PROCESSING_H
#define LT_FORMATS_ONNX_PROCESSING_H

#include "formats/onnx/model.h"

typedef enum lt_certainty {
    LT_AXES_UNKNOWN,
    LT_AXES_ASSUMED, /* the model treats all axes alike and fixes none, so any layout suits it */
    LT_AXES_KNOWN
} lt_certainty;

/* An image, of any number of spatial axes, has both kinds. A map, such as a mask, has no channels. */
typedef struct lt_axis_roles {
    int channels;
    unsigned spatial; /* bit i stands for axis i */
    lt_certainty certainty;
} lt_axis_roles;

#define LT_UNKNOWN_ROLES ((lt_axis_roles){LT_NO_CHANNELS, 0, LT_AXES_UNKNOWN})

static inline bool lt_is_image(lt_axis_roles roles) {
    return roles.channels != LT_NO_CHANNELS && roles.spatial != 0;
}

static inline bool lt_is_spatial(lt_axis_roles roles, int axis) {
    return roles.spatial >> axis & 1;
}

static inline int lt_spatial_count(lt_axis_roles roles) {
    return __builtin_popcount(roles.spatial);
}

/* The spatial axis that has `number` others before it. There has to be one. */
static inline int lt_spatial_axis(lt_axis_roles roles, int number) {
    for (; number > 0; number--)
        roles.spatial &= roles.spatial - 1;
    return __builtin_ctz(roles.spatial);
}

/* The channel axis that the caller has set. */
typedef struct lt_axis_choice {
    int axis; /* a negative one counts from the end */
    bool given, named;
} lt_axis_choice;

/* Of one input or output. */
struct lt_processing {
    lt_channel_values scale, mean, std;
    lt_tensor_layout layout;
    int pad_to;
    bool argmax, narrow_labels;
    lt_axis_choice choice;

    /* What the survey found. */
    lt_axis_roles roles;
    int rank;         /* that the roles are for, or -1 */
    bool provisional; /* it could not follow the graph to this output, which a run's own lowering then does */
    bool chosen;      /* `choice` holds for it */
};

/* The spatial sizes of an input before and after padding. No axes where nothing is padded. */
typedef struct lt_padding {
    int input, count;
    int64_t given[LT_MAX_RANK], padded[LT_MAX_RANK];
    struct lt_growth *growth; /* for each output: see cropping.c */
} lt_padding;

/* ---- axis_roles.c ---- */

/* The first of the inputs with the most axes, which stands for the whole model. */
int lt_main_input(const lt_model *model);

static inline int lt_port_count(const lt_model *model) {
    return model->graph.input_count + model->graph.output_count;
}

/* A tensor as the model declares it, and how it is processed. */
const lt_declared *lt_declared_at(const lt_model *model, int slot);
const lt_processing *lt_processing_at(const lt_model *model, int slot);

/* The roles that follow from the channel axis alone, which counts from the end if it is negative. */
lt_axis_roles lt_roles_around(const lt_shape *shape, int channels);

/* The declared shape if it has `rank` axes, and otherwise that many dynamic ones. */
lt_shape lt_declared_with_rank(const lt_model *model, int slot, int rank);

/* For where the graph does not say: the one sensible reading of the declared shape, if there is one. */
lt_axis_roles lt_roles_by_shape(const lt_model *model, int slot, int rank);

/* For a tensor that turns out to have `rank` axes: their roles in the model, and in the caller's layout. */
lt_axis_roles lt_model_roles(const lt_model *model, int slot, int rank);
lt_axis_roles lt_roles_in_layout(lt_axis_roles roles, int rank, lt_tensor_layout layout);
lt_axis_roles lt_caller_roles(const lt_model *model, int slot, int rank);

/* The axis for argmax, and for a value for each channel. A row of scores has one even where it stands for positions. */
int lt_class_axis(lt_axis_roles roles, int rank);

/* ---- axis_survey.c ---- */

/* Finds the roles of all inputs' and outputs' axes, and keeps them in `processing`, which has one entry for each. */
lt_status lt_survey_axes(const lt_model *model, lt_processing *processing, lt_error *error);

/* For an output as a run's lowering has made it. */
lt_axis_roles lt_output_roles(lt_lowering *lowering, const lt_node *y, int index);

/* ---- cropping.c ---- */

/* Once the inputs are bound: finds how the outputs' sizes follow the padded ones. */
void lt_measure_growth(lt_lowering *lowering);

/* Takes off an output what only the padding has added. */
lt_node *lt_cropped(lt_lowering *lowering, lt_node *y, int index, lt_axis_roles roles);

/* ---- processing_nodes.c ---- */

lt_dtype lt_label_type(int64_t classes);

/* These fail the lowering and name --channel-axis: the first if the tensor's processing needs roles that are not
 * known, in which case it returns false, and the second always. */
bool lt_require_roles(lt_lowering *lowering, int slot, lt_axis_roles roles);
lt_node *lt_refuse_unknown_roles(lt_lowering *lowering, int slot, const char *purpose);

/* `x` has the caller's layout, and as many axes as the model takes. The result has the declared type. */
lt_node *lt_processed_input(lt_lowering *lowering, lt_node *x, int index, const char *origin);
lt_node *lt_processed_output(lt_lowering *lowering, lt_node *y, int index);

#endif
