/* Normalisations. Each reads its input twice: once for all its statistics, and once to apply them. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"
#include "ops/reduce/reduce.h"
#include "ops/window/pool.h"
#include "passes/lowering/parameters.h"

static lt_node *deviation_of(lt_operation *op, lt_node *variance) {
    return lt_unary(op->graph, LT_FN_SQRT, lt_affine(op->graph, variance, 1, lt_attr_float(op, "epsilon", 1e-5F)));
}

/* An input with a value for each channel, or each group of channels, laid along axis 1 of `x` and in its type. */
static lt_node *per_channel(lt_operation *op, int input, const char *name, const lt_node *x, int64_t groups) {
    if (!x || !lt_require_vector(op, op->inputs[input], name, groups,
                                 groups == x->shape.dims[1] ? "channels" : "groups of channels"))
        return NULL;
    lt_node *values = lt_cast_like(op->graph, op->inputs[input], x);
    values = lt_repeat_each(op->graph, values, 0, groups ? x->shape.dims[1] / groups : 1);
    return lt_laid_along(op->graph, values, 1, x->shape.rank);
}

static lt_node *scaled_and_shifted(lt_graph *graph, lt_node *x, lt_node *scale, lt_node *shift) {
    return lt_binary(graph, LT_FN_ADD, lt_binary(graph, LT_FN_MUL, x, scale), shift);
}

/* The input, in the type that its statistics are computed in. */
static lt_node *stashed_input(lt_operation *op) {
    lt_node *x = lt_real_operand(op, 0);
    return lt_asks_for_float64(op, "stash_type") ? lt_cast(op->graph, x, LT_F64) : x;
}

typedef struct moments {
    lt_node *mean, *variance;
} moments;

static moments moments_of(lt_graph *graph, lt_node *x, unsigned axes) {
    lt_node *mean = lt_reduce(graph, LT_REDUCE_MEAN, x, axes);
    return (moments){mean, lt_reduce(graph, LT_REDUCE_VARIANCE, x, axes)};
}

/* `parameters` is the length of the scale and of the bias. */
static lt_node *normalised(lt_operation *op, lt_node *x, moments stats, int64_t parameters) {
    lt_graph *graph = op->graph;
    lt_node *scale = per_channel(op, 1, "the scale", x, parameters);
    lt_node *bias = per_channel(op, 2, "the bias", x, parameters);
    scale = lt_binary(graph, LT_FN_DIV, scale, deviation_of(op, stats.variance));
    return scaled_and_shifted(graph, lt_binary(graph, LT_FN_SUB, x, stats.mean), scale, bias);
}

static lt_node *by_running_statistics(lt_operation *op, lt_node *x, int64_t channels) {
    lt_graph *graph = op->graph;
    lt_node *scale = per_channel(op, 1, "the scale", x, channels), *bias = per_channel(op, 2, "the bias", x, channels);
    lt_node *mean = per_channel(op, 3, "the mean", x, channels);
    scale = lt_binary(graph, LT_FN_DIV, scale, deviation_of(op, per_channel(op, 4, "the variance", x, channels)));
    lt_node *shift = lt_binary(graph, LT_FN_SUB, bias, lt_binary(graph, LT_FN_MUL, mean, scale));
    return scaled_and_shifted(graph, x, scale, shift);
}

/* The outputs after the first: the running statistics and, before opset 14, those of the batch. */
static void give_statistics(lt_operation *op, moments batch, double correction) {
    static const char *const names[] = {"the mean", "the variance"};
    double momentum = lt_attr_float(op, "momentum", 0.9F);
    for (int i = 0; i < 2 && !lt_stopped(op); i++) {
        lt_node *running = op->inputs[3 + i],
                *observed = lt_laid_along(op->graph, i ? batch.variance : batch.mean, 0, 1);
        if (!observed || !lt_require_vector(op, running, names[i], observed->shape.dims[0], "channels"))
            return;
        lt_node *moved = lt_move_statistic(op->lowering, running, observed,
                                           (lt_blend){momentum, (1 - momentum) * (i ? correction : 1)});
        if (lt_output_used(op, 1 + i))
            op->outputs[1 + i] = moved;
        if (lt_output_used(op, 3 + i))
            op->outputs[3 + i] = lt_cast_like(op->graph, observed, running);
    }
}

/* ONNX moves the running variance towards the biased one. Training follows PyTorch, which takes the unbiased. */
static lt_node *by_batch_statistics(lt_operation *op, lt_node *x, int64_t channels) {
    int64_t terms = x->shape.dims[0] * lt_elements_between(&x->shape, 2, x->shape.rank);
    if (!LT_REQUIRE(op, terms > 1 || !lt_trains(op),
                    "training needs more than one value for each channel, and its input is %s; take larger batches",
                    LT_SHAPE_OF(op->inputs[0])))
        return NULL;
    moments batch = moments_of(op->graph, x, lt_axis_range(0, x->shape.rank) & ~(1U << 1));
    give_statistics(op, batch, lt_trains(op) ? (double)terms / (double)(terms - 1) : 1);
    return normalised(op, x, batch, channels);
}

static bool uses_batch_statistics(lt_operation *op) {
    /* Before opset 14 the outputs tell the mode, and PyTorch writes an InstanceNorm so in any opset. */
    bool training_mode = lt_attr_flag(op, "training_mode", lt_named_output_count(op) > 1);
    if (op->opset < 7 && lt_attr_int(op, "is_test", 0))
        training_mode = false;
    for (int i = 1; i < op->output_count; i++)
        if (lt_output_used(op, i))
            return true;
    /* A layer whose running statistics are computed from the data keeps none, so it has no evaluation mode. */
    return training_mode && !(lt_evaluates(op) && op->inputs[3]->constant);
}

static void lower_batch_normalization(lt_operation *op) {
    const lt_shape *shape = &op->inputs[0]->shape;
    if (!lt_require_rank(op, op->inputs[0], "the input", 1, LT_MAX_RANK))
        return;
    lt_node *x = lt_real_operand(op, 0);
    if (shape->rank == 1) /* a vector holds the samples of a single channel */
        x = lt_insert_axis(op->graph, x, 1);
    if (!x)
        return;
    bool by_batch = uses_batch_statistics(op);
    /* Before opset 9, `spatial` = 0 may ask for statistics of each element of a sample. Running statistics show by
     * their shape whether that is meant, and MXNet writes 0 even with statistics for each channel. */
    bool spatial = lt_attr_flag(op, "spatial", true) || (!by_batch && op->inputs[1]->shape.rank == 1);
    if (!LT_REQUIRE(op, spatial || shape->rank <= 2,
                    "spatial is 0, and lowtide keeps statistics only for whole channels"))
        return;
    lt_attr_ignore(op, "momentum"); /* it matters only if the statistics move */
    lt_node *y = (by_batch ? by_batch_statistics : by_running_statistics)(op, x, x->shape.dims[1]);
    lt_give(op, lt_reshape(op->graph, y, shape));
}

/* Gives each channel the reduction of its group's values. */
static lt_node *over_groups(lt_graph *graph, lt_reduction reduction, lt_node *values, int64_t groups) {
    if (!values)
        return NULL;
    const lt_shape *shape = &values->shape;
    lt_shape grouped = {3, {shape->dims[0], groups, shape->dims[1] / groups}};
    lt_node *reduced = lt_reduce(graph, reduction, lt_reshape(graph, values, &grouped), 1U << 2);
    return lt_reshape(graph, lt_broadcast(graph, reduced, &grouped), shape);
}

/* A group's moments follow from those of its channels, so the large tensor keeps its shape and its layout. */
static moments pooled_moments(lt_graph *graph, moments channels, int64_t groups) {
    lt_node *within = over_groups(graph, LT_REDUCE_MEAN, channels.variance, groups);
    lt_node *between = over_groups(graph, LT_REDUCE_VARIANCE, channels.mean, groups);
    lt_node *mean = over_groups(graph, LT_REDUCE_MEAN, channels.mean, groups);
    return (moments){mean, lt_binary(graph, LT_FN_ADD, within, between)};
}

static void normalise_groups(lt_operation *op, lt_node *x, int64_t groups, int64_t parameters) {
    lt_graph *graph = op->graph;
    const lt_shape *shape = &op->inputs[0]->shape;
    moments stats = moments_of(graph, x, lt_axis_range(2, shape->rank));
    if (groups < shape->dims[1])
        stats = pooled_moments(graph, stats, groups);
    lt_give(op, normalised(op, x, stats, parameters));
}

static void lower_instance_normalization(lt_operation *op) {
    if (lt_require_rank(op, op->inputs[0], "the input", 2, LT_MAX_RANK))
        normalise_groups(op, lt_real_operand(op, 0), op->inputs[0]->shape.dims[1], op->inputs[0]->shape.dims[1]);
}

static void lower_group_normalization(lt_operation *op) {
    if (!lt_require_rank(op, op->inputs[0], "the input", 2, LT_MAX_RANK))
        return;
    int64_t channels = op->inputs[0]->shape.dims[1], groups = lt_attr_int(op, "num_groups", 0);
    if (LT_REQUIRE(op, groups > 0 && channels % groups == 0,
                   "%" PRId64 " channels do not divide into %" PRId64 " groups", channels, groups))
        normalise_groups(op, stashed_input(op), groups, op->opset < 21 ? groups : channels);
}

/* The mask of the axes from `axis` on; 0 if it is refused. */
static unsigned trailing_axes(lt_operation *op) {
    int rank = op->inputs[0]->shape.rank, first = lt_checked_axis(op, lt_attr_int(op, "axis", -1), rank);
    return first < 0 ? 0 : lt_axis_range(first, rank);
}

/* Applies an optional scale or bias that broadcasts to `y`. */
static lt_node *with_parameter(lt_operation *op, lt_node *y, lt_function function, int input, const char *name) {
    lt_node *parameter = lt_operand(op, input);
    if (!y || !parameter)
        return y;
    if (!lt_require_broadcast(op, parameter, name, &y->shape))
        return NULL;
    return lt_binary(op->graph, function, y, lt_cast_like(op->graph, parameter, y));
}

static void lower_layer_normalization(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = stashed_input(op);
    moments stats = moments_of(graph, x, trailing_axes(op));
    lt_node *inverse = lt_number_by(graph, LT_FN_DIV, 1, deviation_of(op, stats.variance));
    lt_node *y = lt_binary(graph, LT_FN_MUL, lt_binary(graph, LT_FN_SUB, x, stats.mean), inverse);
    lt_give(op, with_parameter(op, with_parameter(op, y, LT_FN_MUL, 1, "the scale"), LT_FN_ADD, 2, "the bias"));
    lt_dtype stash;
    for (int i = 1; i <= 2; i++)
        if (lt_output_used(op, i) && lt_dtype_from_onnx(op, lt_attr_int(op, "stash_type", 1), &stash))
            op->outputs[i] = lt_cast(graph, i == 1 ? stats.mean : inverse, stash);
}

static void lower_rms_normalization(lt_operation *op) {
    lt_graph *graph = op->graph;
    lt_node *x = stashed_input(op);
    lt_node *mean_square = lt_reduce(graph, LT_REDUCE_MEAN, lt_power(graph, x, 2), trailing_axes(op));
    lt_node *y = lt_binary(graph, LT_FN_MUL, x, lt_number_by(graph, LT_FN_DIV, 1, deviation_of(op, mean_square)));
    op->outputs[0] = lt_cast_like(graph, with_parameter(op, y, LT_FN_MUL, 1, "the scale"), op->inputs[1]);
}

/* Before opset 9 it has flags in place of `axes`. */
static void lower_mean_variance_normalization(lt_operation *op) {
    static const int64_t channels_last[] = {0, 2, 3, 1};
    lt_graph *graph = op->graph;
    lt_list list = lt_list_argument(op, "axes", LT_NO_INPUT);
    if (!list.values)
        list = (lt_list){channels_last, 3 + (op->opset < 9 && lt_attr_flag(op, "across_channels", false))};
    lt_axes axes;
    if (!lt_checked_axes(op, list.count ? list : (lt_list){0}, op->inputs[0]->shape.rank, &axes))
        return;
    lt_node *x = lt_real_operand(op, 0);
    moments stats = moments_of(graph, x, axes.mask);
    lt_node *deviation =
        lt_affine(graph, lt_norm_root(graph, stats.variance, 2), 1, lt_attr_float(op, "epsilon", 1e-9F));
    x = lt_binary(graph, LT_FN_SUB, x, stats.mean);
    bool divides = op->opset >= 9 || lt_attr_flag(op, "normalize_variance", true);
    lt_give(op, divides ? lt_binary(graph, LT_FN_DIV, x, deviation) : x);
}

static void lower_lp_normalization(lt_operation *op) {
    lt_graph *graph = op->graph;
    int64_t p = lt_attr_int(op, "p", 2);
    int axis = lt_checked_axis(op, lt_attr_int(op, "axis", -1), op->inputs[0]->shape.rank);
    if (axis < 0 || !LT_REQUIRE(op, p == 1 || p == 2, "p is %" PRId64 ", but must be 1 or 2", p))
        return;
    lt_node *x = lt_real_operand(op, 0), *norm = lt_norm(graph, x, 1U << axis, p);
    /* A vector of zeros stays as it is. */
    norm = lt_masked(graph, lt_unary(graph, LT_FN_NOT, lt_by_number(graph, LT_FN_EQUAL, norm, 0)), norm, 1);
    lt_give(op, lt_binary(graph, LT_FN_DIV, x, norm));
}

static void lower_lrn(lt_operation *op) {
    lt_graph *graph = op->graph;
    int64_t size = lt_attr_int(op, "size", 0);
    if (!lt_require_rank(op, op->inputs[0], "the input", 2, LT_MAX_RANK) ||
        !LT_REQUIRE(op, size > 0 && size <= INT32_MAX, "size is %" PRId64 ", but must be a number of channels", size))
        return;
    lt_pool_attrs attrs = {.pooling = LT_POOL_SUM};
    attrs.axes[1] = (lt_window){.taps = size, .stride = 1, .dilation = 1, .size = op->inputs[0]->shape.dims[1]};
    attrs.axes[1].pad_before = (size - 1) / 2;
    attrs.axes[1].pad_after = size / 2;
    lt_node *x = lt_real_operand(op, 0), *sums = lt_pool(graph, lt_power(graph, x, 2), &attrs);
    sums = lt_affine(graph, sums, lt_attr_float(op, "alpha", 1e-4F) / (double)size, lt_attr_float(op, "bias", 1));
    lt_give(op, lt_binary(graph, LT_FN_DIV, x, lt_power(graph, sums, lt_attr_float(op, "beta", 0.75F))));
}

static const lt_operator entries[] = {
    LT_OPERATOR("BatchNormalization", 1, 5, 5, lower_batch_normalization, 0, "Statistics for whole channels."),
    LT_OPERATOR("GroupNormalization", 18, 3, 3, lower_group_normalization, 0, NULL),
    LT_OPERATOR("InstanceNormalization", 1, 3, 3, lower_instance_normalization, 0, NULL),
    LT_OPERATOR("LRN", 1, 1, 1, lower_lrn, 0, NULL),
    LT_OPERATOR("LayerNormalization", 1, 2, 3, lower_layer_normalization, 0, NULL),
    LT_OPERATOR("LpNormalization", 1, 1, 1, lower_lp_normalization, 0, NULL),
    LT_OPERATOR("MeanVarianceNormalization", 1, 1, 1, lower_mean_variance_normalization, 0, NULL),
    LT_OPERATOR("RMSNormalization", 23, 2, 2, lower_rms_normalization, 0, NULL),
};

const lt_family lt_family_normalisation = {entries, LT_COUNT(entries)};
