/* What is done to a model's inputs before its first layer, and to its outputs after its last: a change of layout,
 * normalisation, padding and cropping, and argmax. Processing wraps any model, which knows nothing of it.
 *
 * A model does not declare which axis holds channels. That is traced through its graph, from the layers that show it.
 */
#ifndef LT_PASSES_PROCESSING_PROCESSING_H
#define LT_PASSES_PROCESSING_PROCESSING_H

#include "passes/processing/axis_roles.h"

/* The channel axis that the caller has set. */
typedef struct lt_axis_choice {
    int axis;   /* counts from the end if it is negative */
    bool given; /* false if the caller has set none */
    bool named; /* true if it was set for this tensor by name, and not for all that the graph leaves open */
} lt_axis_choice;

/* The processing of one input or output. */
typedef struct lt_port_processing {
    /* The caller's settings. */
    lt_channel_values scale, mean, std;
    lt_tensor_layout layout;
    lt_image_size resize, crop;
    int pad_to;
    bool argmax, narrow_labels;
    lt_axis_choice choice;
    lt_shape window; /* For an input of sliding windows, the spatial sizes that it is padded to on both sides. */

    /* What lt_survey_axes has found. */
    lt_axis_roles roles;
    int rank;         /* the number of axes that `roles` is for, or -1 if that is not known */
    bool provisional; /* True if the axes of this output are only found when a run is lowered. */
    bool chosen;      /* True if the roles come from `choice`, and not from the graph. */
} lt_port_processing;

/* Start one as `(lt_processing){.model = model, .zone = zone}`, which changes no tensor. settings.h adds to it. */
typedef struct lt_processing {
    const lt_model *model;
    lt_zone *zone;             /* holds the settings; may be NULL if there will be none */
    lt_port_processing *ports; /* One for each slot. NULL until something is set, or the axes are asked for. */
    lt_declared *seen;         /* How each slot's tensor looks to the caller. It is set together with `ports`. */

    /* If this is set, lowering leaves out argmax and the outputs' layouts, and notes each output's roles here. */
    lt_axis_roles *unprocessed_roles;
} lt_processing;

/* An input or an output as the caller sees it. */
const lt_declared *lt_processed_declaration(const lt_processing *processing, int slot);

/* All zeros where nothing is set. */
const lt_port_processing *lt_processing_at(const lt_processing *processing, int slot);

/* The roles of the axes of a port that turns out to have `rank` axes: in the model's layout, and in the caller's. */
lt_axis_roles lt_model_roles(const lt_processing *processing, int slot, int rank);
lt_axis_roles lt_caller_roles(const lt_processing *processing, int slot, int rank);

#endif
