/* Convolution and matrix product, term by term. */
#include <math.h>

#include "ops/conv/filter_gradient.h"
#include "ops/conv/integer_product.h"
#include "ops/copy/arrange.h"
#include "ops/matmul/matmul.h"
#include "support/naive.h"

static double finish(const lt_epilogue *epilogue, double *const *values, const int64_t *index, int rank, double sum) {
    if (epilogue->bias)
        sum += values[epilogue->bias->id][index[rank - 1]];
    if (epilogue->residual)
        sum += naive_at(values, epilogue->residual, index);
    if (epilogue->function)
        sum = naive_real_function(epilogue->function, sum, 0, 0);
    if (epilogue->rescaled)
        sum = sum * epilogue->gain + epilogue->offset;
    if (epilogue->leaky && sum < 0)
        sum *= epilogue->slope;
    if (epilogue->clamped && sum < epilogue->low)
        sum = epilogue->low;
    return epilogue->clamped && sum > epilogue->high ? epilogue->high : sum;
}

/* The position of the input's pixel that `tap` reads for the output's `index`, or -1 in the padding. */
static int64_t source_pixel(const lt_conv_attrs *attrs, const lt_shape *input, const int64_t *index,
                            const int64_t *tap) {
    int64_t at[LT_MAX_RANK] = {index[0]};
    for (int i = 0; i < input->rank - 2; i++) {
        at[i + 1] = index[i + 1] * attrs->stride[i] + tap[i] * attrs->dilation[i] - attrs->pad_before[i];
        if (at[i + 1] < 0 || at[i + 1] >= input->dims[i + 1])
            return -1;
    }
    return naive_position(input, at);
}

/* The zero points, which are subtracted from each element of the two operands. */
typedef struct zero_points {
    double input, weights;
} zero_points;

static double convolve(const lt_conv_spec *spec, double *const *values, const int64_t *index, zero_points zero) {
    const lt_shape *weights = &spec->weights->shape;
    int last = weights->rank - 1;
    int64_t channels = weights->dims[1], group = index[last] / (weights->dims[0] / spec->attrs.groups), taps = 1;
    for (int axis = 2; axis <= last; axis++)
        taps *= weights->dims[axis];
    double sum = 0;
    for (int64_t tap = 0; tap < taps && channels > 0; tap++) {
        int64_t filter_index[LT_MAX_RANK];
        naive_index(weights, tap, filter_index);
        int64_t pixel = source_pixel(&spec->attrs, &spec->input->shape, index, filter_index + 2);
        for (int64_t c = 0; c < channels; c++)
            sum += (pixel >= 0 ? values[spec->input->id][pixel + group * channels + c] - zero.input : 0) *
                   (values[spec->weights->id][(index[last] * channels + c) * taps + tap] - zero.weights);
    }
    return sum;
}

void naive_conv(const lt_node *node, double *const *values, double *out) {
    lt_conv_spec spec = lt_conv_spec_of(node);
    for (int64_t position = 0; position < lt_shape_elements(&node->shape); position++) {
        int64_t index[LT_MAX_RANK];
        naive_index(&node->shape, position, index);
        out[position] =
            finish(&spec.epilogue, values, index, node->shape.rank, convolve(&spec, values, index, (zero_points){0}));
    }
}

static double multiply(const lt_matmul_spec *spec, double *const *values, const int64_t *index, zero_points zero) {
    int last = spec->left->shape.rank - 1;
    int64_t left[LT_MAX_RANK], right[LT_MAX_RANK];
    for (int axis = 0; axis <= last; axis++)
        left[axis] = right[axis] = index[axis];
    right[spec->right_transposed ? last - 1 : last] = index[last];
    double sum = 0;
    for (int64_t k = 0; k < spec->left->shape.dims[last]; k++) {
        left[last] = right[spec->right_transposed ? last : last - 1] = k;
        sum +=
            (naive_at(values, spec->left, left) - zero.input) * (naive_at(values, spec->right, right) - zero.weights);
    }
    return sum;
}

void naive_matmul(const lt_node *node, double *const *values, double *out) {
    lt_matmul_spec spec = lt_matmul_spec_of(node);
    for (int64_t position = 0; position < lt_shape_elements(&node->shape); position++) {
        int64_t index[LT_MAX_RANK];
        naive_index(&node->shape, position, index);
        double sum = multiply(&spec, values, index, (zero_points){0});
        out[position] = finish(&spec.epilogue, values, index, node->shape.rank, sum);
    }
}

/* The weights have their channels last. */
void naive_double_conv(const lt_node *node, double *const *values, double *out) {
    const lt_conv_attrs *attrs = node->attrs;
    const lt_node *input = node->inputs[0], *weights = node->inputs[1];
    int last = node->shape.rank - 1;
    int64_t channels = weights->shape.dims[last], terms = lt_elements_between(&weights->shape, 1, last + 1);
    for (int64_t position = 0; position < lt_shape_elements(&node->shape); position++) {
        int64_t index[LT_MAX_RANK], tap[LT_MAX_RANK];
        naive_index(&node->shape, position, index);
        int64_t group = index[last] / (weights->shape.dims[0] / attrs->groups);
        for (int64_t term = index[last] * terms; term < (index[last] + 1) * terms; term++) {
            naive_index(&weights->shape, term, tap);
            int64_t pixel = source_pixel(attrs, &input->shape, index, tap + 1);
            if (pixel >= 0)
                out[position] += values[input->id][pixel + group * channels + tap[last]] * values[weights->id][term];
        }
    }
}

void naive_double_matmul(const lt_node *node, double *const *values, double *out) {
    lt_matmul_spec spec = {node->inputs[0], node->inputs[1], .right_transposed = true};
    for (int64_t position = 0; position < lt_shape_elements(&node->shape); position++) {
        int64_t index[LT_MAX_RANK];
        naive_index(&node->shape, position, index);
        out[position] = multiply(&spec, values, index, (zero_points){0});
    }
}

static double element_or(double *const *values, const lt_node *node, int64_t position, double fallback) {
    return node ? values[node->id][position] : fallback;
}

static double round_within(double x, lt_bounds bounds) {
    return fmin(fmax(nearbyint(x), bounds.low), bounds.high);
}

void naive_integer_product(const lt_node *node, double *const *values, double *out) {
    lt_integer_spec spec = lt_integer_spec_of(node);
    const lt_requantising *q = &spec.requantising;
    lt_conv_spec conv = {spec.input, spec.weights, .attrs = spec.conv};
    lt_matmul_spec matmul = {spec.input, spec.weights, .right_transposed = spec.form == LT_TRANSPOSED_MATRICES};
    for (int64_t position = 0; position < lt_shape_elements(&node->shape); position++) {
        int64_t index[LT_MAX_RANK];
        naive_index(&node->shape, position, index);
        int64_t column = index[node->shape.rank - 1];
        zero_points zero = {element_or(values, spec.input_zero, 0, 0),
                            element_or(values, spec.weight_zeros, column, 0)};
        double y =
            spec.form == LT_FILTERS ? convolve(&conv, values, index, zero) : multiply(&matmul, values, index, zero);
        y = y * element_or(values, spec.scales, column, 1) + element_or(values, spec.biases, column, 0);
        if (lt_dtype_is_byte(spec.dtype))
            y = round_within(y, q->bounds);
        if (spec.residual) {
            double residual = values[spec.residual->id][position] - q->residual_zero;
            y = round_within(y * q->own_scale + residual * q->residual_scale, q->sum_bounds);
        }
        out[position] = lt_dtype_is_byte(spec.dtype) ? y + q->zero : y;
    }
}

void naive_filter_gradient(const lt_node *node, double *const *values, double *out) {
    const lt_filter_gradient_attrs *attrs = node->attrs;
    const lt_node *input = node->inputs[0], *gradient = node->inputs[1];
    int last = input->shape.rank - 1;
    lt_shape filter = {.rank = last - 1};
    for (int i = 0; i < filter.rank; i++)
        filter.dims[i] = attrs->taps[i];
    int64_t taps = lt_shape_elements(&filter), channels = input->shape.dims[last] / attrs->conv.groups;
    for (int64_t position = 0; position < lt_shape_elements(&gradient->shape); position++) {
        int64_t index[LT_MAX_RANK], tap_index[LT_MAX_RANK];
        naive_index(&gradient->shape, position, index);
        int64_t group = index[last] / (gradient->shape.dims[last] / attrs->conv.groups);
        for (int64_t tap = 0; tap < taps; tap++) {
            naive_index(&filter, tap, tap_index);
            int64_t pixel = source_pixel(&attrs->conv, &input->shape, index, tap_index);
            for (int64_t c = 0; c < channels && pixel >= 0; c++)
                out[(index[last] * channels + c) * taps + tap] +=
                    values[input->id][pixel + group * channels + c] * values[gradient->id][position];
        }
    }
}
