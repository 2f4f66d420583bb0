/* A transposed convolution adds x[i] * w[t] to position i * stride + t of its uncropped output. So the positions
 * q * stride + phase, for one phase, are an ordinary convolution: the sum over j of x[q - j] * w[j * stride + phase].
 * One convolution computes all phases as output channels, in the order (channel, phases), and they are then
 * interleaved. With that order a range of output channels still reads a box of the stored weights. */
#include "ops/conv_transposed.h"

#include "ops/arrange.h"

typedef struct phasing {
    int axes;
    int64_t channels; /* of the output */
    const int64_t *stride;
    int64_t phases[LT_CONV_MAX_AXES]; /* that are computed; any others have no taps, and are zeros */
} phasing;

/* Phases share one set of taps only if the filter is dense, so with a stride its dilation becomes zeros in it. */
static void fill_dilations(lt_graph *graph, lt_conv_spec *spec) {
    for (int i = 0; spec->weights && i < spec->weights->shape.rank - 2; i++) {
        int64_t dilation = spec->attrs.dilation[i], reach = (spec->weights->shape.dims[2 + i] - 1) * dilation + 1;
        if (spec->attrs.stride[i] == 1 || dilation == 1)
            continue;
        lt_node *spread = lt_insert_axis(graph, spec->weights, 3 + i);
        spread = lt_slice_along(graph, spread, 3 + i, (lt_slice_axis){.size = dilation, .step = 1});
        spread = lt_merge_axes(graph, spread, 2 + i, 4 + i);
        spec->weights = lt_slice_along(graph, spread, 2 + i, (lt_slice_axis){.size = reach, .step = 1});
        spec->attrs.dilation[i] = 1;
    }
}

/* From [groups * inputs, outputs, taps...] to [inputs, groups * outputs, taps...]. */
static lt_node *group_outputs(lt_graph *graph, lt_node *weights, int64_t groups) {
    if (!weights || groups == 1)
        return weights;
    weights = lt_regroup(graph, weights, 0, 1, 2, (int64_t[]){groups, weights->shape.dims[0] / groups});
    return lt_merge_axes(graph, lt_move_axis(graph, weights, 0, 1), 1, 3);
}

/* From [inputs, outputs, taps...] to [outputs * phases, inputs, taps of a phase...], with those taps reversed. */
static lt_node *weights_by_phase(lt_graph *graph, lt_node *weights, const phasing *p) {
    int order[LT_MAX_RANK] = {1}, leading = 1, tap_axes[LT_CONV_MAX_AXES];
    lt_shape padded = weights->shape, split = {2, {padded.dims[0], padded.dims[1]}};
    for (int i = 0; i < p->axes; i++) {
        padded.dims[2 + i] = lt_round_up(weights->shape.dims[2 + i], p->phases[i]);
        tap_axes[i] = split.rank;
        split.dims[split.rank++] = padded.dims[2 + i] / p->phases[i];
        if (p->phases[i] > 1) {
            order[leading++] = split.rank;
            split.dims[split.rank++] = p->phases[i];
        }
    }
    lt_slice_attrs reversed = lt_slice_whole(&split);
    for (int i = 0; i < p->axes; i++) {
        int64_t taps = split.dims[tap_axes[i]];
        order[leading + 1 + i] = tap_axes[i];
        reversed.axes[tap_axes[i]] = (lt_slice_axis){taps, taps - 1, -1};
    }
    weights = lt_slice(graph, lt_reshape(graph, lt_fit(graph, weights, &padded), &split), &reversed);
    return lt_merge_axes(graph, lt_transpose(graph, weights, order), 0, leading);
}

/* From [samples, spatial..., channels * phases] to [samples, spatial * stride..., channels]. */
static lt_node *interleave_phases(lt_graph *graph, lt_node *y, const phasing *p) {
    if (!y)
        return NULL;
    int axes = p->axes, order[LT_MAX_RANK] = {0};
    lt_shape split = y->shape, spread = {2 + 2 * axes, {y->shape.dims[0]}}, merged = y->shape;
    split.rank = spread.rank;
    split.dims[1 + axes] = spread.dims[1 + 2 * axes] = merged.dims[1 + axes] = p->channels;
    order[1 + 2 * axes] = 1 + axes;
    for (int i = 0; i < axes; i++) {
        split.dims[2 + axes + i] = p->phases[i];
        spread.dims[1 + 2 * i] = y->shape.dims[1 + i];
        spread.dims[2 + 2 * i] = p->stride[i];
        merged.dims[1 + i] *= p->stride[i];
        order[1 + 2 * i] = 1 + i;
        order[2 + 2 * i] = 2 + axes + i;
    }
    if (lt_shape_equal(&merged, &y->shape))
        return y;
    y = lt_transpose(graph, lt_reshape(graph, y, &split), order);
    return lt_reshape(graph, lt_fit(graph, y, &spread), &merged);
}

lt_node *lt_conv_transposed(lt_graph *graph, const lt_conv_spec *spec, const int64_t *sizes) {
    lt_conv_spec dense = {spec->input, spec->weights, spec->attrs, {.bias = spec->epilogue.bias}};
    fill_dilations(graph, &dense);
    lt_node *weights = group_outputs(graph, dense.weights, spec->attrs.groups), *bias = spec->epilogue.bias;
    if (!weights || !spec->input)
        return lt_graph_fail(graph, LT_ERROR_DATA, "a transposed convolution lacks an operand");
    phasing p = {.axes = weights->shape.rank - 2, .channels = weights->shape.dims[1], .stride = spec->attrs.stride};
    lt_slice_attrs crop = lt_slice_whole(&spec->input->shape);
    crop.axes[1 + p.axes].size = p.channels;
    for (int i = 0; i < p.axes; i++) {
        int64_t taps = weights->shape.dims[2 + i], stride = p.stride[i], start = spec->attrs.pad_before[i];
        int64_t reach = (lt_ceil_div(taps, stride) - 1) * dense.attrs.dilation[i];
        int64_t first = lt_min(start / stride, reach), end = lt_ceil_div(start + sizes[i], stride);
        p.phases[i] = bias ? stride : lt_min(stride, taps);
        dense.attrs.stride[i] = 1;
        dense.attrs.pad_before[i] = reach - first;
        dense.attrs.pad_after[i] = lt_max(end - spec->input->shape.dims[1 + i], 0);
        crop.axes[1 + i] = (lt_slice_axis){sizes[i], start - first * stride, 1};
    }
    dense.weights = weights_by_phase(graph, weights, &p);
    if (bias && dense.weights)
        dense.epilogue.bias = lt_repeat_each(graph, bias, 0, dense.weights->shape.dims[0] / p.channels);
    return lt_slice(graph, interleave_phases(graph, lt_conv(graph, &dense), &p), &crop);
}
