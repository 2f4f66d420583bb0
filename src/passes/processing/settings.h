/* Checks and keeps the processing that a caller asks for. Each function serves the call in lowtide.h that it resembles,
 * and changes nothing if it fails. */
#ifndef LT_PASSES_PROCESSING_SETTINGS_H
#define LT_PASSES_PROCESSING_SETTINGS_H

#include "passes/processing/processing.h"

/* `index` is in range, or is LT_EVERY_TENSOR. */
lt_status lt_add_input_processing(lt_processing *processing, int index, lt_input_processing asked, lt_error *error);
lt_status lt_add_output_processing(lt_processing *processing, int index, lt_output_processing asked, lt_error *error);

lt_status lt_choose_channel_axis(lt_processing *processing, const char *name, int axis, lt_error *error);
lt_status lt_port_axes(lt_processing *processing, int slot, lt_tensor_axes *axes, lt_error *error);

#endif
