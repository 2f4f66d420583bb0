/* A transposed convolution adds x[i] * w[t] to position i * stride + t of its uncropped output. So the positions
 * q * stride + phase, for one phase, are an ordinary convolution: the sum over j of x[q - j] * w[j * stride + phase].
 * The phases that have equally many taps become the output channels of one convolution, in the order (channel, phases),
 * and are then interleaved. With that order a range of output channels still reads a box of the stored weights.
 *
 * Where the stride does not divide the taps, the first phases have one tap more than the others, and the two kinds get
 * a convolution each. A tap of zero in place of the missing one would carry a NaN to outputs that do not depend on
 * it. */
#include "ops/conv/transposed.h"

#include "ops/copy/arrange.h"
#include "ops/elementwise/map.h"

/* A run of consecutive phases along one axis that have equally many taps. */
typedef struct phase_range {
    int64_t first, count, taps;
} phase_range;

typedef struct phasing {
    lt_conv_spec spec; /* Its weights are [inputs, outputs, taps...]. */
    int axes;

    /* The number of phases that have taps. The outputs of any further phase are zeros. */
    int64_t phases[LT_CONV_MAX_AXES];

    int64_t start[LT_CONV_MAX_AXES]; /* The first q that is computed. */
    phase_range ranges[LT_CONV_MAX_AXES];
} phasing;

/* The decomposition into phases needs a filter without dilation. So on a dilated axis, the stride is turned into zeros
 * between the input's elements. */
static void spread_dilated_axes(lt_graph *graph, lt_conv_spec *spec) {
    for (int i = 0; spec->input && i < spec->input->shape.rank - 2; i++) {
        if (spec->attrs.dilation[i] == 1)
            continue;
        spec->input = lt_spread_out(graph, spec->input, 1 + i, spec->attrs.stride[i]);
        spec->attrs.stride[i] = 1;
    }
}

/* Rearranges weights from [groups * inputs, outputs, taps...] to [inputs, groups * outputs, taps...]. */
static lt_node *group_outputs(lt_graph *graph, lt_node *weights, int64_t groups) {
    if (!weights || groups == 1)
        return weights;
    weights = lt_regroup(graph, weights, 0, 1, 2, (int64_t[]){groups, weights->shape.dims[0] / groups});
    return lt_merge_axes(graph, lt_move_axis(graph, weights, 0, 1), 1, 3);
}

/* The weights for the current ranges of phases, as [outputs * phases, inputs, taps of a phase...]. Those taps are
 * reversed. */
static lt_node *weights_by_phase(lt_graph *graph, const phasing *p) {
    int order[LT_MAX_RANK] = {1}, leading = 1, tap_axes[LT_CONV_MAX_AXES];
    lt_shape padded = p->spec.weights->shape, split = {2, {padded.dims[0], padded.dims[1]}};
    lt_slice_attrs chosen = lt_slice_whole(&split);
    for (int i = 0; i < p->axes; i++) {
        const phase_range *range = &p->ranges[i];
        padded.dims[2 + i] = lt_round_up(padded.dims[2 + i], p->phases[i]);
        tap_axes[i] = split.rank;
        chosen.axes[split.rank] = (lt_slice_axis){range->taps, range->taps - 1, -1};
        split.dims[split.rank++] = padded.dims[2 + i] / p->phases[i];
        if (p->phases[i] > 1) {
            order[leading++] = split.rank;
            chosen.axes[split.rank] = (lt_slice_axis){range->count, range->first, 1};
            split.dims[split.rank++] = p->phases[i];
        }
    }
    for (int i = 0; i < p->axes; i++)
        order[leading + 1 + i] = tap_axes[i];
    lt_node *weights = lt_slice(graph, lt_reshape(graph, lt_fit(graph, p->spec.weights, &padded), &split), &chosen);
    return lt_merge_axes(graph, lt_transpose(graph, weights, order), 0, leading);
}

/* Rearranges [samples, spatial..., channels * phases] to [samples, (spatial, phases)..., channels]. */
static lt_node *interleave_phases(lt_graph *graph, lt_node *y, const phasing *p) {
    if (!y)
        return NULL;
    int axes = p->axes, order[LT_MAX_RANK] = {0};
    lt_shape split = y->shape;
    split.rank = 2 + 2 * axes;
    split.dims[1 + axes] = p->spec.weights->shape.dims[1];
    order[1 + 2 * axes] = 1 + axes;
    for (int i = 0; i < axes; i++) {
        split.dims[2 + axes + i] = p->ranges[i].count;
        order[1 + 2 * i] = 1 + i;
        order[2 + 2 * i] = 2 + axes + i;
    }
    return lt_transpose(graph, lt_reshape(graph, y, &split), order);
}

static lt_node *convolve_ranges(lt_graph *graph, const phasing *p) {
    lt_conv_spec dense = p->spec;
    int64_t phases = 1;
    for (int i = 0; i < p->axes; i++) {
        dense.attrs.stride[i] = 1;
        dense.attrs.pad_before[i] = (p->ranges[i].taps - 1) * dense.attrs.dilation[i] - p->start[i];
        phases *= p->ranges[i].count;
    }
    dense.weights = weights_by_phase(graph, p);
    if (dense.epilogue.bias)
        dense.epilogue.bias = lt_repeat_each(graph, dense.epilogue.bias, 0, phases);
    return interleave_phases(graph, lt_conv(graph, &dense), p);
}

/* Joins all phases of the axes from `axis` on, for the ranges that are set on the axes before it. */
static lt_node *join_phases(lt_graph *graph, phasing *p, int axis) {
    if (axis >= p->axes)
        return convolve_ranges(graph, p);
    int64_t taps = p->spec.weights->shape.dims[2 + axis], phases = p->phases[axis], longer = taps % phases;
    const phase_range ranges[] = {{0, longer, taps / phases + 1}, {longer, phases - longer, taps / phases}};
    lt_node *parts[LT_COUNT(ranges)];
    int count = 0;
    for (int i = longer == 0; i < LT_COUNT(ranges); i++) {
        p->ranges[axis] = ranges[i];
        parts[count++] = join_phases(graph, p, axis + 1);
    }
    return count == 1 ? parts[0] : lt_concat(graph, parts, count, 2 + 2 * axis);
}

/* Rearranges [samples, (spatial, phases)..., channels] to [samples, spatial * stride..., channels]. */
static lt_node *merge_phases(lt_graph *graph, lt_node *y, const phasing *p) {
    if (!y)
        return NULL;
    lt_shape spread = y->shape;
    for (int i = 0; i < p->axes; i++)
        spread.dims[2 + 2 * i] = p->spec.attrs.stride[i];
    y = lt_fit(graph, y, &spread);
    lt_shape merged = {2 + p->axes, {spread.dims[0]}};
    for (int i = 0; y && i < p->axes; i++)
        merged.dims[1 + i] = spread.dims[1 + 2 * i] * spread.dims[2 + 2 * i];
    merged.dims[1 + p->axes] = spread.dims[1 + 2 * p->axes];
    return lt_reshape(graph, y, &merged);
}

lt_node *lt_conv_transposed(lt_graph *graph, const lt_conv_spec *spec, const int64_t *sizes) {
    phasing p = {.spec = {spec->input, group_outputs(graph, spec->weights, spec->attrs.groups), .attrs = spec->attrs}};
    spread_dilated_axes(graph, &p.spec);
    if (!p.spec.weights || !p.spec.input)
        return lt_graph_fail(graph, LT_ERROR_DATA, "a transposed convolution lacks an operand");
    p.axes = p.spec.weights->shape.rank - 2;
    lt_slice_attrs crop = lt_slice_whole(&p.spec.input->shape);
    crop.axes[1 + p.axes].size = p.spec.weights->shape.dims[1];
    bool has_gaps = false;
    for (int i = 0; i < p.axes; i++) {
        int64_t taps = p.spec.weights->shape.dims[2 + i], stride = p.spec.attrs.stride[i];
        int64_t kept = spec->attrs.pad_before[i], end = lt_ceil_div(kept + sizes[i], stride);
        p.phases[i] = lt_min(stride, taps);
        p.start[i] = lt_min(kept / stride, (taps / p.phases[i] - 1) * p.spec.attrs.dilation[i]);
        p.spec.attrs.pad_after[i] = lt_max(end - p.spec.input->shape.dims[1 + i], 0);
        crop.axes[1 + i] = (lt_slice_axis){sizes[i], kept - p.start[i] * stride, 1};
        has_gaps |= p.phases[i] < stride;
    }
    lt_node *bias = spec->epilogue.bias;
    p.spec.epilogue.bias = has_gaps ? NULL : bias;
    lt_node *y = lt_slice(graph, merge_phases(graph, join_phases(graph, &p, 0), &p), &crop);
    return bias && has_gaps ? lt_binary(graph, LT_FN_ADD, y, bias) : y;
}
