/* Convolution and matrix product, term by term. */
#include "ops/filter_gradient.h"
#include "ops/matmul.h"
#include "support/naive.h"

static double finish(const lt_epilogue *epilogue, double *const *values, const int64_t *index, int rank, double sum) {
    if (epilogue->bias)
        sum += values[epilogue->bias->id][index[rank - 1]];
    if (epilogue->residual)
        sum += naive_at(values, epilogue->residual, index);
    if (epilogue->function)
        sum = naive_real_function(epilogue->function, sum, 0, 0);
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

static double convolve(const lt_conv_spec *spec, double *const *values, const int64_t *index) {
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
            sum += (pixel >= 0 ? values[spec->input->id][pixel + group * channels + c] : 0) *
                   values[spec->weights->id][(index[last] * channels + c) * taps + tap];
    }
    return sum;
}

void naive_conv(const lt_node *node, double *const *values, double *out) {
    lt_conv_spec spec = lt_conv_spec_of(node);
    for (int64_t position = 0; position < lt_shape_elements(&node->shape); position++) {
        int64_t index[LT_MAX_RANK];
        naive_index(&node->shape, position, index);
        out[position] = finish(&spec.epilogue, values, index, node->shape.rank, convolve(&spec, values, index));
    }
}

void naive_matmul(const lt_node *node, double *const *values, double *out) {
    lt_matmul_spec spec = lt_matmul_spec_of(node);
    int last = node->shape.rank - 1;
    for (int64_t position = 0; position < lt_shape_elements(&node->shape); position++) {
        int64_t index[LT_MAX_RANK], left[LT_MAX_RANK], right[LT_MAX_RANK];
        naive_index(&node->shape, position, index);
        for (int axis = 0; axis <= last; axis++)
            left[axis] = right[axis] = index[axis];
        right[spec.right_transposed ? last - 1 : last] = index[last];
        double sum = 0;
        for (int64_t k = 0; k < spec.left->shape.dims[last]; k++) {
            left[last] = right[spec.right_transposed ? last : last - 1] = k;
            sum += naive_at(values, spec.left, left) * naive_at(values, spec.right, right);
        }
        out[position] = finish(&spec.epilogue, values, index, last + 1, sum);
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
