/* The pool primitive slides a window along any axes of its only input. Float64 gives float64, and the other
 * floating-point types give float32. A max pool also takes 8-bit integers, and keeps their type. */
#ifndef LT_OPS_WINDOW_POOL_H
#define LT_OPS_WINDOW_POOL_H

#include "ops/window/separable.h"

/* A max pool with more taps than this in one window has no gradient. Up to here, float32 can number the taps exactly.
 */
#define LT_MAX_WINDOW_TAPS (1 << 24)

typedef enum lt_pooling {
    LT_POOL_MAX, /* The maximum is NaN if any tap is NaN. */
    LT_POOL_SUM,
    LT_POOL_MEAN,        /* Divides by the number of taps that lie inside the input. */
    LT_POOL_MEAN_PADDED, /* Divides by the number of taps that lie inside the input or its padding. */
} lt_pooling;

/* A sliding window along one axis. Tap t of output i reads the input at i * stride + t * dilation - pad_before. A
 * window may reach beyond pad_after. */
typedef struct lt_window {
    int64_t taps, stride, dilation, pad_before, pad_after;
    int64_t size; /* The number of outputs. */
} lt_window;

/* Taps outside the input are skipped. A window that misses the input altogether gives 0, or in a max pool the lowest
 * value of the type, which is minus infinity for reals. */
typedef struct lt_pool_attrs {
    int64_t pooling;             /* An lt_pooling. */
    lt_window axes[LT_MAX_RANK]; /* An axis with 0 taps is left unchanged. */
} lt_pool_attrs;

extern const lt_op lt_op_pool;

/* Has the attributes of a max pool. Its inputs are the pool's input, and the gradient of the pool's output. Each window
 * adds its gradient to its first maximum in row-major order, or to its last NaN if it has one. The maxima are found
 * again from the pool's input, so the forward pass stores no indices. */
extern const lt_op lt_op_max_pool_gradient;

lt_node *lt_pool(lt_graph *graph, lt_node *x, const lt_pool_attrs *attrs);

/* Returns the gradient of the input of the max pool `node`. */
lt_node *lt_max_pool_gradient(lt_graph *graph, const lt_node *node, lt_node *gradient);

/* Describes a pool node as a separable filter. */
lt_separable lt_pool_filter(const lt_node *node);

#endif
