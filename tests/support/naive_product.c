/* Convolution and matrix product, term by term. */
#include "ops/conv.h"
#include "ops/matmul.h"
#include "support/naive.h"

static double finish(const lt_epilogue *epilogue, double *const *values, const int64_t *index, int rank, double sum) {
    if (epilogue->bias)
        sum += values[epilogue->bias->id][index[rank - 1]];
    if (epilogue->residual)
        sum += naive_at(values, epilogue->residual, index);
    if (epilogue->leaky && sum < 0)
        sum *= epilogue->slope;
    if (epilogue->clamped && sum < epilogue->low)
        sum = epilogue->low;
    return epilogue->clamped && sum > epilogue->high ? epilogue->high : sum;
}

static double convolve(const lt_conv_spec *spec, double *const *values, const int64_t *index) {
    const lt_shape *weights = &spec->weights->shape;
    int last = weights->rank - 1;
    int64_t channels = weights->dims[1], group = index[last] / (weights->dims[0] / spec->attrs.groups), taps = 1;
    for (int axis = 2; axis <= last; axis++)
        taps *= weights->dims[axis];
    double sum = 0;
    for (int64_t tap = 0; tap < taps && channels > 0; tap++) {
        int64_t filter_index[LT_MAX_RANK], at[LT_MAX_RANK] = {index[0]};
        naive_index(weights, tap, filter_index);
        bool inside = true;
        for (int i = 0; i < last - 1; i++) {
            at[i + 1] = index[i + 1] * spec->attrs.stride[i] + filter_index[i + 2] * spec->attrs.dilation[i] -
                        spec->attrs.pad_before[i];
            inside &= at[i + 1] >= 0 && at[i + 1] < spec->input->shape.dims[i + 1];
        }
        int64_t pixel = naive_position(&spec->input->shape, at) + group * channels;
        for (int64_t c = 0; c < channels; c++)
            sum += (inside ? values[spec->input->id][pixel + c] : 0) *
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
