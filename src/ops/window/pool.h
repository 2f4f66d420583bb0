/* Pooling in float32 or float64, with a window along any axes. A maximum of 8-bit integers keeps their type. */
#ifndef LT_OPS_WINDOW_POOL_H
#define LT_OPS_WINDOW_POOL_H

#include "graph/backend.h"

typedef enum lt_pooling {
    LT_POOL_MAX,
    LT_POOL_SUM,
    LT_POOL_MEAN,        /* over the taps inside the input */
    LT_POOL_MEAN_PADDED, /* over the taps inside the input and its padding */
} lt_pooling;

/* An axis with no taps is left alone. Windows may reach past pad_after. One that misses the input gives 0, or as a
 * maximum minus infinity. A maximum is NaN if any tap is. */
typedef struct lt_window {
    int64_t taps, stride, dilation, pad_before, pad_after;
    int64_t size; /* of the output */
} lt_window;

typedef struct lt_pool_attrs {
    int64_t pooling; /* an lt_pooling */
    lt_window axes[LT_MAX_RANK];
} lt_pool_attrs;

extern const lt_op lt_op_pool;

lt_node *lt_pool(lt_graph *graph, lt_node *x, const lt_pool_attrs *attrs);

#endif
