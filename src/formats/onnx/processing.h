/* What is done to a model's inputs before its first node, and to its outputs after its last.
 *
 * ONNX does not say which axis holds channels, so that is told from the declared shapes. The main input, the first of
 * those with the most axes, stands for the whole model. */
#ifndef LT_FORMATS_ONNX_PROCESSING_H
#define LT_FORMATS_ONNX_PROCESSING_H

#include "formats/onnx/model.h"

#define LT_NO_CHANNELS (-1)

/* An image, of any number of spatial axes, has both kinds. A map, such as a mask, has no channels. */
typedef struct lt_axis_roles {
    int channels;
    int first_spatial, spatial_count;
} lt_axis_roles;

static inline bool lt_is_image(lt_axis_roles roles) {
    return roles.channels != LT_NO_CHANNELS && roles.spatial_count > 0;
}

/* Of one input or output. */
struct lt_processing {
    lt_channel_values scale, mean, std;
    lt_tensor_layout layout;
    int pad_to;
    bool argmax;
};

/* The spatial sizes of an input before and after padding. No axes where nothing is padded. */
typedef struct lt_padding {
    int input, count;
    int64_t given[LT_MAX_RANK], padded[LT_MAX_RANK];
} lt_padding;

/* ---- axis_roles.c ---- */

int lt_main_input(const lt_onnx *model);

/* A tensor as the model declares it, and how it is processed. Slots are the inputs, then the outputs. */
const lt_declared *lt_declared_at(const lt_onnx *model, int slot);
const lt_processing *lt_processing_at(const lt_onnx *model, int slot);

/* For a tensor that turns out to have `rank` axes: their roles in the model, and in the caller's layout. */
lt_axis_roles lt_model_roles(const lt_onnx *model, int slot, int rank);
lt_axis_roles lt_caller_roles(const lt_onnx *model, int slot, int rank);

/* ---- processing_nodes.c ---- */

lt_dtype lt_label_type(int64_t classes);

/* `x` has the caller's layout, and as many axes as the model takes. The result has the declared type. */
lt_node *lt_processed_input(lt_lowering *lowering, lt_node *x, int index, const char *origin);
lt_node *lt_processed_output(lt_lowering *lowering, lt_node *y, int index);

#endif
