/* Runs pooling and resampling, which both give each output a few taps along each axis and combine their product. */
#ifndef LT_OPS_WINDOW_SEPARABLE_H
#define LT_OPS_WINDOW_SEPARABLE_H

#include "backends/cpu/kernels/taps.h"
#include "backends/script/replay.h"
#include "graph/backend.h"

typedef enum lt_combination {
    LT_TAPS_SUM, /* weighted */
    LT_TAPS_MAX,
    LT_TAPS_COPY /* of at most one tap, of any type */
} lt_combination;

typedef struct lt_separable_axis {
    int64_t taps; /* the most of any output; 0 for an axis that is left alone */
    int64_t dilation;
    int64_t weight_count; /* `taps`, or 1 where the taps of an output share a weight */
    double pace;          /* how far the taps move from one output to the next, on average */
} lt_separable_axis;

/* Where weights go. They are doubles for a float64 filter, and else the floats that the kernels take. */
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
    float empty; /* the result where some axis has no taps */
    lt_separable_axis axes[LT_MAX_RANK];

    /* The taps and weights of `count` outputs from `first`. Taps lie inside what the node needs for them. */
    void (*find_taps)(const struct lt_separable *filter, const lt_node *node, int axis, int64_t first, int64_t count,
                      lt_taps *taps, lt_weights weights);
} lt_separable;

/* An axis that is left alone has one tap. */
lt_separable_axis lt_separable_axis_of(const lt_separable *filter, int axis);

/* The filter's find_taps, for any axis. */
void lt_separable_taps(const lt_separable *filter, const lt_node *node, int axis, int64_t first, int64_t count,
                       lt_taps *taps, lt_weights weights);

void lt_separable_cost(const lt_separable *filter, const lt_node *node, const lt_machine *machine,
                       const lt_shape *extent, lt_cost *cost);
void lt_separable_run(const lt_separable *filter, const lt_call *call);

/* Whether every axis that the filter acts along stays one whole axis, in the terms of lt_op.reorder. */
bool lt_separable_can_reorder(const lt_separable *filter, const lt_node *node, int rank, const int *axis_of);

/* For a replayer, as tables: for each axis, each output's first tap, and the weights from there on. */
void lt_describe_taps(const lt_separable *filter, const lt_node *node, lt_describer *to);

#endif
