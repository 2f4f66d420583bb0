/* Pooling, resampling and their adjoint are all separable filters. Along each axis, an output index has a few weighted
 * input indices, its taps. An output element combines the inputs at the Cartesian product of its taps, and the weight
 * of each is the product of its weights along the axes. A backend needs only one kernel for this form. */
#ifndef LT_OPS_WINDOW_SEPARABLE_H
#define LT_OPS_WINDOW_SEPARABLE_H

#include "graph/graph.h"

/* `count` evenly spaced indices along one axis, starting at `first`. */
typedef struct lt_taps {
    int64_t first, count;
} lt_taps;

typedef enum lt_combination {
    LT_TAPS_SUM, /* The weighted sum of the taps. */
    LT_TAPS_MAX, /* The maximum of the taps, which is NaN if any of them is. */
    LT_TAPS_COPY /* A copy of the only tap. The elements may have any type. */
} lt_combination;

typedef struct lt_separable_axis {
    int64_t taps;         /* The most taps that any output has, or 0 if the filter leaves the axis unchanged. */
    int64_t dilation;     /* The distance between an output's taps. */
    int64_t weight_count; /* This is `taps`, or 1 if all the taps of an output share one weight. */
    double pace;          /* How far the taps move from one output to the next, on average. */
} lt_separable_axis;

/* An array of weights, which are either floats or doubles. */
typedef struct lt_weights {
    void *data;
    bool doubles;
} lt_weights;

static inline double lt_weight_at(lt_weights weights, int64_t index) {
    return weights.doubles ? ((const double *)weights.data)[index] : ((const float *)weights.data)[index];
}

static inline void lt_set_weight(lt_weights weights, int64_t index, double value) {
    if (weights.doubles)
        ((double *)weights.data)[index] = value;
    else
        ((float *)weights.data)[index] = (float)value;
}

static inline lt_weights lt_weights_from(lt_weights weights, int64_t index) {
    weights.data = (char *)weights.data + index * (int64_t)(weights.doubles ? sizeof(double) : sizeof(float));
    return weights;
}

typedef struct lt_separable {
    lt_combination combination;
    float empty; /* The value of an output that has no taps along some axis. */
    lt_separable_axis axes[LT_MAX_RANK];

    /* Finds the taps of `count` outputs along a filtered axis, starting at `first`. Writes one lt_taps and the axis's
     * `weight_count` weights for each output. The taps lie inside the box that the node's `needs` gives. */
    void (*find_taps)(const struct lt_separable *filter, const lt_node *node, int axis, int64_t first, int64_t count,
                      lt_taps *taps, lt_weights weights);
} lt_separable;

/* Returns one axis of the filter. An unchanged axis is given as the identity, which has one tap. */
static inline lt_separable_axis lt_separable_axis_of(const lt_separable *filter, int axis) {
    return filter->axes[axis].taps ? filter->axes[axis] : (lt_separable_axis){1, 1, 1, 1};
}

/* Like the filter's find_taps, but it also accepts an unchanged axis. */
static inline void lt_separable_taps(const lt_separable *filter, const lt_node *node, int axis, int64_t first,
                                     int64_t count, lt_taps *taps, lt_weights weights) {
    if (filter->axes[axis].taps) {
        filter->find_taps(filter, node, axis, first, count, taps, weights);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        taps[i] = (lt_taps){first + i, 1};
        lt_set_weight(weights, i, 1);
    }
}

/* For use in lt_op.reorder. True if none of the filtered axes is split into factors. */
bool lt_separable_can_reorder(const lt_separable *filter, const lt_node *node, int rank, const int *axis_of);

#endif
