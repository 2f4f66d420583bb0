/* Recovers a convolution's filters from their Winograd transform. A few outputs can then be computed by direct sums,
 * although the plan holds only the transformed weights. */
#ifndef LT_BACKENDS_CPU_CONV_WINOGRAD_FILTERS_H
#define LT_BACKENDS_CPU_CONV_WINOGRAD_FILTERS_H

#include "backends/cpu/conv/winograd/transform.h"

/* Restores some rows of the panels in the direct algorithm's layout, from the weights that lt_product_weights gave for
 * `column`. Only rows->first and rows->count are read. `scratch` must hold that many widened rows for each of those
 * panels, and for one more. */
lt_panels lt_restore_filters(const lt_winograd *winograd, lt_isa isa, const lt_panels *packed, int64_t column,
                             const lt_panel_rows *rows, float *scratch);

#endif
