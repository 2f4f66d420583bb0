/* The attributes that convolutions and pools share: kernel_shape, strides, dilations, pads and auto_pad. */
#ifndef LT_FORMATS_ONNX_OPERATORS_WINDOW_H
#define LT_FORMATS_ONNX_OPERATORS_WINDOW_H

#include "formats/onnx/lowering/operation.h"
#include "ops/conv/conv.h"
#include "ops/window/window.h"

typedef enum lt_auto_pad { LT_PAD_AS_GIVEN, LT_PAD_VALID, LT_PAD_SAME_UPPER, LT_PAD_SAME_LOWER } lt_auto_pad;

typedef struct lt_sliding {
    int count; /* The number of spatial axes. */
    lt_window axes[LT_MAX_RANK];
    lt_auto_pad auto_pad;
} lt_sliding;

/* Reads the attributes for `count` spatial axes. `taps` is the kernel's shape where weights give it, or NULL. */
bool lt_sliding_read(lt_operation *op, int count, const int64_t *taps, lt_sliding *sliding);

/* Sets the automatic padding and the output's sizes, for an input with these spatial sizes. */
bool lt_sliding_place(lt_operation *op, const int64_t *sizes, bool ceil_mode, lt_sliding *sliding);

/* Sets all of a convolution's attributes but its groups. */
void lt_sliding_as_conv(const lt_sliding *sliding, lt_conv_attrs *attrs);

/* Reads a list attribute with `count` values from `lowest` to 2^30. Without it, all are `lowest`. */
bool lt_sliding_list(lt_operation *op, const char *name, int count, int64_t lowest, int64_t *values);

/* Splits padding between the two ends. The odd unit goes to the end for SAME_UPPER, and otherwise to the start. */
void lt_sliding_split_padding(lt_auto_pad auto_pad, int64_t total, lt_window *window);

#endif
