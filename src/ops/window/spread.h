/* The spread primitive is the adjoint of a linear separable filter, and so the gradient of resampling and of sum and
 * mean pools. It spreads the gradient of each output back over that output's taps. Its only input is the gradient. */
#ifndef LT_OPS_WINDOW_SPREAD_H
#define LT_OPS_WINDOW_SPREAD_H

#include "ops/window/pool.h"
#include "ops/window/resample.h"

/* What a spread needs to know about the forward primitive. */
typedef struct lt_spreadable {
    const lt_op *op;
    lt_separable (*filter_of)(const lt_node *node);

    /* Returns the outputs whose taps may touch the input indices [lo, hi). A wider range never gives fewer outputs. */
    lt_taps (*find_readers)(const lt_node *node, int axis, int64_t lo, int64_t hi);
} lt_spreadable;

typedef struct lt_spread_axis {
    int64_t size;    /* The size of the forward filter's input, and so of the spread's output. */
    int64_t readers; /* The most outputs of the forward filter that read one input, or 0 for an unchanged axis. */
} lt_spread_axis;

typedef struct lt_spread_attrs {
    const lt_spreadable *forward;
    union {
        lt_pool_attrs pool;
        lt_resample_attrs resample;
    } filter; /* The attributes of the forward node. */
    lt_spread_axis axes[LT_MAX_RANK];
} lt_spread_attrs;

extern const lt_op lt_op_spread;

/* Returns the gradient of the input of `node`, whose primitive is `forward->op`. */
lt_node *lt_spread(lt_graph *graph, const lt_spreadable *forward, const lt_node *node, lt_node *gradient);

/* A spread node as a separable filter. Use only `filter`, and use it in place, because it refers to the other members.
 */
typedef struct lt_adjoint_filter {
    lt_separable filter, original;
    lt_node forward;
    const lt_node *spread;
} lt_adjoint_filter;

void lt_spread_filter(const lt_node *node, lt_adjoint_filter *self);

#endif
