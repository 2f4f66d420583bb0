#include "ops/conv/geometry.h"

/* With at most this many inputs and outputs in a group, a block for each group would be mostly empty. */
#define DEPTHWISE_CHANNELS 6

lt_status lt_conv_check_axes(const lt_conv_attrs *attrs, const lt_shape *weights, lt_error *error) {
    for (int i = 0; i < weights->rank - 2; i++) {
        int64_t taps = weights->dims[i + 2], least = lt_min(attrs->pad_before[i], attrs->pad_after[i]);
        int64_t most = lt_max(lt_max(attrs->pad_before[i], attrs->pad_after[i]), attrs->stride[i]);
        if (taps < 1 || attrs->stride[i] < 1 || attrs->dilation[i] < 1 || least < 0)
            return lt_fail(error, LT_ERROR_DATA,
                           "a convolution needs positive filter sizes, strides and dilations, and no negative padding");
        if (most > INT32_MAX || attrs->dilation[i] > INT32_MAX / taps)
            return lt_fail(error, LT_ERROR_DATA, "a convolution's strides, padding and reach must be below 2^31");
    }
    return LT_OK;
}

lt_status lt_conv_check_filters(const lt_conv_attrs *attrs, const lt_shape *weights, lt_error *error) {
    if (weights->rank < 3 || weights->rank > 2 + LT_CONV_MAX_AXES)
        return lt_fail(error, LT_ERROR_DATA, "a convolution needs weights with 3 to 5 axes, not %s",
                       lt_shape_text(weights).text);
    if (attrs->groups < 1 || weights->dims[0] % attrs->groups != 0)
        return lt_fail(error, LT_ERROR_DATA, "cannot divide %lld output channels into %lld groups",
                       (long long)weights->dims[0], (long long)attrs->groups);
    return lt_conv_check_axes(attrs, weights, error);
}

lt_status lt_conv_output_shape(const lt_conv_attrs *attrs, const lt_shape *input, const lt_shape *weights,
                               lt_shape *output, lt_error *error) {
    int last = weights->rank - 1;
    if (input->rank != weights->rank || input->dims[last] % attrs->groups != 0 ||
        input->dims[last] / attrs->groups != weights->dims[1])
        return lt_fail(error, LT_ERROR_DATA, "weights of %s in %lld groups do not fit an input of %s, channels last",
                       lt_shape_text(weights).text, (long long)attrs->groups, lt_shape_text(input).text);
    *output = *input;
    output->dims[last] = weights->dims[0];
    for (int i = 0; i < last - 1; i++) {
        int64_t padded = attrs->pad_before[i] + input->dims[i + 1] + attrs->pad_after[i];
        int64_t reach = (weights->dims[i + 2] - 1) * attrs->dilation[i] + 1;
        if (reach > padded)
            return lt_fail(error, LT_ERROR_DATA, "a filter spans %lld elements, but its padded input has only %lld",
                           (long long)reach, (long long)padded);
        output->dims[i + 1] = (padded - reach) / attrs->stride[i] + 1;
    }
    return LT_OK;
}

void lt_conv_geometry(const lt_conv_attrs *attrs, const lt_shape *weights, lt_product *product) {
    product->axes = weights->rank - 1;
    product->batch_axes = 0;
    product->axis[0] = (lt_product_axis){.taps = 1, .stride = 1, .dilation = 1};
    product->taps = 1;
    for (int i = 0; i < weights->rank - 2; i++) {
        product->axis[i + 1] = (lt_product_axis){.taps = weights->dims[i + 2],
                                                 .stride = attrs->stride[i],
                                                 .dilation = attrs->dilation[i],
                                                 .pad = attrs->pad_before[i]};
        product->taps *= weights->dims[i + 2];
    }
    product->inputs = weights->dims[1];
    product->groups = attrs->groups;
    product->outputs = attrs->groups > 1 ? weights->dims[0] / attrs->groups : weights->dims[0];
    product->depthwise =
        product->groups > 1 && product->outputs <= DEPTHWISE_CHANNELS && product->inputs <= DEPTHWISE_CHANNELS;
    product->epilogue = NULL;
    product->input_type = product->weight_type = product->residual_type = product->output_type = LT_F32;
}
