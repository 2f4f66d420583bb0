/* Which axes of a model's inputs and outputs hold channels. Slots are the inputs, then the outputs. */
#ifndef LT_FORMATS_AXES_H
#define LT_FORMATS_AXES_H

#include "formats/lowering.h"

/* As lt_set_channel_axis and lt_session_axes. */
lt_status lt_model_set_channel_axis(lt_model *model, const char *name, int axis, lt_error *error);
lt_status lt_model_axes(lt_model *model, int slot, lt_tensor_axes *axes, lt_error *error);

#endif
