/* The primitives of backward passes. The linear ones are the transposes of their naive forward versions. */
#include <math.h>
#include <string.h>

#include "ops/copy/copy.h"
#include "ops/window/spread.h"
#include "support/naive.h"

/* A linear primitive that acts on a vector, for one axis. */
typedef struct line_operator {
    naive_op *forward;
    const void *attrs;
    int64_t inputs, outputs;
} line_operator;

/* Returns the operator's matrix. Row j is its result for the jth unit vector. */
static double *matrix_of(line_operator line) {
    double *unit = test_calloc((size_t)line.inputs + 1, sizeof *unit);
    double *matrix = test_calloc((size_t)(line.inputs * line.outputs) + 1, sizeof *matrix);
    lt_node x = {.dtype = LT_F32, .shape = {1, {line.inputs}}}, *inputs[] = {&x};
    lt_node y = {.attrs = line.attrs, .inputs = inputs, .dtype = LT_F32, .shape = {1, {line.outputs}}};
    for (int64_t j = 0; j < line.inputs; j++) {
        unit[j] = 1;
        line.forward(&y, &unit, matrix + j * line.outputs);
        unit[j] = 0;
    }
    test_free(unit);
    return matrix;
}

/* An intermediate result, while a node's input is transformed one axis at a time. */
typedef struct tensor {
    lt_shape shape;
    double *values;
} tensor;

static tensor start_from(const lt_node *node, double *const *values) {
    size_t count = (size_t)lt_shape_elements(&node->shape);
    tensor t = {node->shape, test_calloc(count + 1, sizeof(double))};
    memcpy(t.values, values[node->id], count * sizeof(double));
    return t;
}

static void finish_into(tensor t, double *out) {
    memcpy(out, t.values, (size_t)lt_shape_elements(&t.shape) * sizeof *out);
    test_free(t.values);
}

static void apply_transposed(tensor *t, int axis, line_operator line) {
    int64_t outer = 1, inner = 1;
    for (int other = 0; other < t->shape.rank; other++)
        *(other < axis ? &outer : &inner) *= other == axis ? 1 : t->shape.dims[other];
    double *matrix = matrix_of(line), *result = test_calloc((size_t)(outer * line.inputs * inner) + 1, sizeof *result);
    for (int64_t row = 0; row < outer * line.inputs; row++) {
        const double *weights = matrix + row % line.inputs * line.outputs;
        const double *from = t->values + row / line.inputs * line.outputs * inner;
        for (int64_t i = 0; i < line.outputs; i++)
            for (int64_t k = 0; k < inner && weights[i] != 0; k++)
                result[row * inner + k] += weights[i] * from[i * inner + k];
    }
    test_free(matrix);
    test_free(t->values);
    t->values = result;
    t->shape.dims[axis] = line.inputs;
}

void naive_spread(const lt_node *node, double *const *values, double *out) {
    const lt_spread_attrs *attrs = node->attrs;
    tensor t = start_from(node->inputs[0], values);
    for (int axis = 0; axis < t.shape.rank; axis++) {
        lt_pool_attrs pool = attrs->filter.pool;
        lt_resample_attrs resample = attrs->filter.resample;
        pool.axes[0] = pool.axes[axis];
        resample.axes[0] = resample.axes[axis];
        resample.outside = 0;
        line_operator line = {naive_resample, &resample, node->shape.dims[axis], t.shape.dims[axis]};
        if (attrs->forward->op == &lt_op_pool)
            line = (line_operator){naive_pool, &pool, line.inputs, line.outputs};
        if (attrs->axes[axis].readers)
            apply_transposed(&t, axis, line);
    }
    finish_into(t, out);
}

void naive_unslice(const lt_node *node, double *const *values, double *out) {
    const lt_slice_attrs *attrs = node->attrs;
    tensor t = start_from(node->inputs[0], values);
    for (int axis = 0; axis < t.shape.rank; axis++) {
        lt_slice_attrs slice = {.axes = {attrs->axes[axis]}, .border = attrs->border};
        apply_transposed(&t, axis, (line_operator){naive_slice, &slice, node->shape.dims[axis], t.shape.dims[axis]});
    }
    finish_into(t, out);
}

/* Returns the position of a window's first maximum or last NaN, or -1 if the window misses the input. */
static int64_t winner_of(const lt_node *node, const double *x, const int64_t *index) {
    const lt_pool_attrs *attrs = node->attrs;
    lt_region taps = {.rank = node->shape.rank};
    for (int axis = 0; axis < taps.rank; axis++)
        taps.hi[axis] = lt_max(attrs->axes[axis].taps, 1);
    int64_t tap[LT_MAX_RANK] = {0}, at[LT_MAX_RANK], winner = -1;
    do {
        bool inside = true;
        for (int axis = 0; axis < taps.rank; axis++) {
            const lt_window *w = &attrs->axes[axis];
            at[axis] = w->taps ? index[axis] * w->stride - w->pad_before + tap[axis] * w->dilation : index[axis];
            inside &= at[axis] >= 0 && at[axis] < node->shape.dims[axis];
        }
        int64_t position = naive_position(&node->shape, at);
        if (inside && (winner < 0 || x[position] > x[winner] || isnan(x[position])))
            winner = position;
    } while (lt_region_next(&taps, taps.rank, tap));
    return winner;
}

void naive_max_pool_gradient(const lt_node *node, double *const *values, double *out) {
    const lt_node *gradient = node->inputs[1];
    for (int64_t position = 0, count = lt_shape_elements(&gradient->shape); position < count; position++) {
        int64_t index[LT_MAX_RANK];
        naive_index(&gradient->shape, position, index);
        int64_t winner = winner_of(node, values[node->inputs[0]->id], index);
        if (winner >= 0)
            out[winner] += values[gradient->id][position];
    }
}
