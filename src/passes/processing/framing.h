/* Resizes and crops an input's last two spatial axes, as torchvision's Resize and CenterCrop do. */
#ifndef LT_PASSES_PROCESSING_FRAMING_H
#define LT_PASSES_PROCESSING_FRAMING_H

#include "passes/processing/processor.h"

static inline bool lt_is_framed(const lt_port_processing *asked) {
    return asked->resize.height || asked->crop.height;
}

/* A mask of the axes that change, in the caller's layout. */
unsigned lt_framed_axes(const lt_processing *processing, int index, int rank);

/* What becomes of a shape in the caller's layout. */
lt_shape lt_framed_shape(const lt_processing *processing, int index, const lt_shape *shape);

/* `x` has the model's layout, and its values are not normalised yet, so a crop pads it with black. */
lt_node *lt_framed(lt_processor *processor, lt_node *x, int index, lt_axis_roles roles);

#endif
