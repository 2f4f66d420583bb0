/* Gets a convolution's filters back from their transformed form, so that a few outputs can take direct sums although
 * the plan holds the weights for Winograd's method alone. */
#ifndef LT_BACKENDS_CPU_CONV_WINOGRAD_FILTERS_H
#define LT_BACKENDS_CPU_CONV_WINOGRAD_FILTERS_H

#include "backends/cpu/conv/winograd/transform.h"

/* Gives `rows` of the panels that direct sums take, for the weights that lt_product_weights gave for `column`. Of
 * `rows`, only the first and the count matter. `room` holds as many widened rows for one panel more than those. */
lt_panels lt_restore_filters(const lt_winograd *winograd, lt_isa isa, const lt_panels *packed, int64_t column,
                             const lt_panel_rows *rows, float *room);

#endif
