/* A lowering that is only looked at: of the model without its processing, for inputs of any shape. */
#ifndef LT_FORMATS_ONNX_TRIAL_H
#define LT_FORMATS_ONNX_TRIAL_H

#include "formats/onnx/driver.h"

typedef struct lt_trial {
    lt_model model;
    lt_zone zone;
    lt_lowering *lowering; /* NULL if the shapes are too large */
} lt_trial;

/* Lowers as much as these shapes allow, one for each input, with the worst case for sizes that depend on the data. Only
 * the system makes it fail. The trial stays where it is, and is ended in either case. */
lt_status lt_trial_start(lt_trial *trial, const lt_model *model, const lt_shape *shapes, lt_heap *heap,
                         lt_error *error);
void lt_trial_end(lt_trial *trial);

/* The tensor of an input or an output; NULL if the lowering did not get that far. */
const lt_node *lt_trial_tensor(const lt_trial *trial, int slot);

#endif
