/* The transpose of a separable filter that sums: it spreads each output's gradient back over the inputs under it. */
#ifndef LT_OPS_WINDOW_SPREAD_H
#define LT_OPS_WINDOW_SPREAD_H

#include "ops/window/pool.h"
#include "ops/window/resample.h"
#include "ops/window/separable.h"

/* What spreading needs to know of a primitive. */
typedef struct lt_spreadable {
    const lt_op *op;
    lt_separable (*filter_of)(const lt_node *node);

    /* The outputs whose taps may touch the inputs from `lo` to before `hi`. More inputs never give fewer. */
    lt_taps (*find_readers)(const lt_node *node, int axis, int64_t lo, int64_t hi);
} lt_spreadable;

typedef struct lt_spread_axis {
    int64_t size;    /* of the filter's input */
    int64_t readers; /* the most of any input; 0 for an axis that is left alone */
} lt_spread_axis;

typedef struct lt_spread_attrs {
    const lt_spreadable *forward;
    union {
        lt_pool_attrs pool;
        lt_resample_attrs resample;
    } filter;
    lt_spread_axis axes[LT_MAX_RANK];
} lt_spread_attrs;

/* The gradient of the input of `node`, whose primitive `forward` describes. */
lt_node *lt_spread(lt_graph *graph, const lt_spreadable *forward, const lt_node *node, lt_node *gradient);

#endif
