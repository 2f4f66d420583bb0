#include "ops/double_product.h"

#include "backends/cpu/parallel.h"
#include "backends/script/sizes.h"
#include "ops/compose.h"
#include "ops/conv_pack.h"
#include "ops/conv_transposed.h"
#include "ops/gradient.h"

#define MULTIPLY_ADD_SECONDS 0.3e-9
#define TAP_SECONDS 6e-9
#define PARTIAL_SUMS 4 /* so that an addition need not wait for the one before it */

static bool is_conv(const lt_node *node) {
    return node->op == &lt_op_double_conv;
}

/* The shape of a convolution's weights as lt_conv takes them. */
static lt_shape usual_weights(const lt_node *node) {
    const lt_shape *kept = &node->inputs[1]->shape;
    lt_shape usual = {kept->rank, {kept->dims[0], kept->dims[kept->rank - 1]}};
    for (int axis = 2; axis < kept->rank; axis++)
        usual.dims[axis] = kept->dims[axis - 1];
    return usual;
}

/* A stride of 0 broadcasts the left matrix. */
static void describe(const lt_node *node, lt_product *product) {
    const lt_shape *left = &node->inputs[0]->shape, *right = &node->inputs[1]->shape;
    int last = left->rank - 1;
    if (is_conv(node)) {
        lt_shape weights = usual_weights(node);
        lt_conv_product(node->attrs, &weights, product);
        return;
    }
    *product = (lt_product){.axes = last, .batch_axes = last - 1, .taps = 1, .groups = 1};
    product->inputs = left->dims[last];
    product->outputs = right->dims[last - 1];
    for (int axis = 0; axis < last; axis++)
        product->axis[axis] = (lt_product_axis){.taps = 1, .stride = left->dims[axis] > 1, .dilation = 1};
}

static lt_status check_types(lt_node *node, lt_error *error) {
    const lt_node *left = node->inputs[0], *right = node->inputs[1];
    node->dtype = LT_F64;
    if (left->dtype != LT_F64 || right->dtype != LT_F64)
        return lt_fail(error, LT_ERROR_DATA, "cannot multiply %s by %s", lt_dtype_text(left->dtype),
                       lt_dtype_text(right->dtype));
    return LT_OK;
}

static lt_status conv_infer(lt_node *node, lt_error *error) {
    lt_shape weights = usual_weights(node);
    LT_TRY(check_types(node, error));
    LT_TRY(lt_conv_check_filters(node->attrs, &weights, error));
    return lt_conv_output_shape(node->attrs, &node->inputs[0]->shape, &weights, &node->shape, error);
}

static lt_status matmul_infer(lt_node *node, lt_error *error) {
    LT_TRY(check_types(node, error));
    return lt_matmul_output_shape(&node->inputs[0]->shape, &node->inputs[1]->shape, true, &node->shape, error);
}

static void product_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    lt_product product;
    describe(node, &product);
    if (input == 0) {
        lt_product_needs(&product, node, region, 0, need);
        return;
    }
    *need = lt_region_whole(&node->inputs[1]->shape);
    for (int axis = 0; axis <= product.batch_axes; axis++) {
        int own = axis < product.batch_axes ? axis : product.axes;
        if (node->inputs[1]->shape.dims[axis] == 1)
            continue;
        need->lo[axis] = region->lo[own];
        need->hi[axis] = region->hi[own];
    }
}

static double work_seconds(const lt_product *product, const lt_shape *extent) {
    return (double)lt_shape_elements(extent) * (double)product->taps *
           (TAP_SECONDS + (double)product->inputs * MULTIPLY_ADD_SECONDS);
}

static bool product_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                         lt_cost *cost) {
    (void)algorithm;
    lt_product product;
    describe(node, &product);
    cost->seconds = lt_call_seconds(machine, work_seconds(&product, extent));
    cost->multiply_adds = (double)lt_shape_elements(extent) * (double)(product.taps * product.inputs);
    return true;
}

typedef struct job {
    const lt_call *call;
    lt_product product;
    lt_region need, taps;
} job;

static double dot(const double *a, const double *b, int64_t count) {
    double sums[PARTIAL_SUMS] = {0};
    int64_t at = 0;
    for (; at + PARTIAL_SUMS <= count; at += PARTIAL_SUMS)
        for (int i = 0; i < PARTIAL_SUMS; i++)
            sums[i] += a[at + i] * b[at + i];
    for (; at < count; at++)
        sums[0] += a[at] * b[at];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* The channels that a tap reads for a row of the output, or NULL in the padding. */
static const double *source_row(const job *j, const int64_t *index, const int64_t *tap) {
    int x = j->product.axes - 1;
    const char *line = lt_source_line(&j->product, j->call, &j->need, index, tap);
    int64_t at = lt_product_source(&j->product.axis[x], index[x], tap[x]);
    bool inside = line && at >= j->need.lo[x] && at < j->need.hi[x];
    return inside ? (const double *)(line + lt_view_offset(&j->call->inputs[0], x, at)) : NULL;
}

/* Adds one tap's terms to the sums of a row, which begin at the channel that `index` has. */
static void add_tap(const job *j, const int64_t *index, const int64_t *tap, int64_t columns, double *sums) {
    const lt_product *product = &j->product;
    const double *source = source_row(j, index, tap);
    const lt_shape *shape = &j->call->node->inputs[1]->shape;
    int64_t at[LT_MAX_RANK] = {0};
    for (int axis = 0; axis < product->axes; axis++)
        at[axis] = axis >= product->batch_axes ? tap[axis] : shape->dims[axis] > 1 ? index[axis] : 0;
    for (int64_t i = 0; source && i < columns; i++) {
        int64_t column = at[product->batch_axes] = index[product->axes] + i;
        int64_t channel = product->groups > 1 ? column / product->outputs * product->inputs : 0;
        sums[i] += dot(source + channel, lt_view_at(&j->call->inputs[1], at), product->inputs);
    }
}

static void run_part(void *context, const lt_region *part, int thread) {
    (void)thread;
    const job *j = context;
    int last = j->product.axes;
    int64_t columns = part->hi[last] - part->lo[last];
    lt_region at = *part;
    do {
        double *sums = memset(lt_view_at(&j->call->output, at.lo), 0, (size_t)columns * sizeof(double));
        int64_t tap[LT_MAX_RANK] = {0};
        for (bool more = j->product.inputs > 0; more; more = lt_region_next(&j->taps, last, tap))
            add_tap(j, at.lo, tap, columns, sums);
    } while (lt_region_next(part, last, at.lo));
}

static lt_status product_run(const lt_call *call, lt_error *error) {
    (void)error;
    job j = {.call = call};
    describe(call->node, &j.product);
    product_needs(call->node, &call->region, 0, &j.need);
    j.taps.rank = j.product.axes;
    for (int axis = 0; axis < j.product.axes; axis++)
        j.taps.hi[axis] = j.product.axis[axis].taps;
    lt_shape extent = lt_region_extent(&call->region);
    int64_t parts = lt_part_count(call, work_seconds(&j.product, &extent));
    lt_for_parts(call->threads, &call->region, LT_ALL_AXES, parts, run_part, &j);
    return LT_OK;
}

static lt_node *swap_ends(lt_graph *graph, lt_node *x) {
    int last = x ? x->shape.rank - 1 : 0;
    return lt_move_axis(graph, lt_move_axis(graph, x, last, 0), 1, last);
}

/* It is a convolution too: samples and channels change places, as do strides and dilations, and the output's gradient
 * is the filter. */
static lt_node *filter_gradient(lt_graph *graph, const lt_node *node, lt_node *gradient) {
    const lt_conv_attrs *attrs = node->attrs;
    const lt_shape *weights = &node->inputs[1]->shape;
    int last = weights->rank - 1;
    lt_conv_spec spec = {.attrs = *attrs};
    memcpy(spec.attrs.stride, attrs->dilation, sizeof attrs->dilation);
    memcpy(spec.attrs.dilation, attrs->stride, sizeof attrs->stride);
    lt_node *x = lt_regroup(graph, node->inputs[0], last, last + 1, 2, (int64_t[]){attrs->groups, weights->dims[last]});
    spec.input = lt_merge_axes(graph, swap_ends(graph, x), last, last + 2);
    spec.weights = lt_move_axis(graph, gradient, last, 0);
    return lt_fit(graph, swap_ends(graph, lt_conv(graph, &spec)), weights);
}

static lt_node *conv_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    const lt_shape *shape = &node->inputs[0]->shape;
    if (lt_shape_elements(&node->shape) == 0 || lt_shape_elements(shape) == 0)
        return NULL;
    if (input == 1)
        return filter_gradient(graph, node, gradient);
    lt_conv_spec back = {.input = gradient, .attrs = *(const lt_conv_attrs *)node->attrs};
    back.weights = lt_move_axis(graph, node->inputs[1], shape->rank - 1, 1);
    return lt_conv_transposed(graph, &back, shape->dims + 1);
}

static lt_node *matmul_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    int last = node->shape.rank - 1;
    lt_node *left = input == 0 ? gradient : lt_move_axis(graph, gradient, last, last - 1);
    return lt_sum_to(graph, lt_matrix_product(graph, left, node->inputs[!input], false), &node->inputs[input]->shape);
}

static void describe_conv(const lt_node *node, lt_describer *to) {
    lt_describe_geometry(node->attrs, node->inputs[1]->shape.dims + 1, node->shape.rank - 2, to);
}

/* Dense operands, the windows side by side, as PyTorch lays them out for float64, and the groups' results. */
static int64_t conv_temporaries(const lt_node *node, const lt_region *region) {
    const lt_shape *weights = &node->inputs[1]->shape;
    lt_shape extent = lt_region_extent(region);
    int64_t window = lt_window_bytes(node, region, node->attrs, weights->dims + 1) / LT_FLOAT_BYTES;
    int64_t unfolded =
        lt_elements_between(&extent, 0, extent.rank - 1) * lt_elements_between(weights, 1, weights->rank);
    return LT_WIDE_BYTES *
           (2 * window + unfolded + lt_needed_elements(node, region, 1) + lt_result_elements(node, region));
}

/* Dense copies of the operands, broadcast over the batch. */
static int64_t matmul_temporaries(const lt_node *node, const lt_region *region) {
    lt_shape extent = lt_region_extent(region);
    int last = extent.rank - 1;
    int64_t vectors = lt_elements_between(&extent, 0, last - 1) * (extent.dims[last - 1] + extent.dims[last]);
    return LT_WIDE_BYTES * vectors * node->inputs[0]->shape.dims[last];
}

const lt_replay lt_replay_double_conv = {describe_conv, conv_temporaries};
const lt_replay lt_replay_double_matmul = {NULL, matmul_temporaries};

const lt_op lt_op_double_conv = {
    .kind = LT_OP_DOUBLE_CONV,
    .name = "double_conv",
    .attrs_bytes = sizeof(lt_conv_attrs),
    .infer = conv_infer,
    .needs = product_needs,
    .grad = conv_grad,
};

const lt_kernel lt_cpu_double_conv = {.cost = product_cost, .run = product_run};

const lt_op lt_op_double_matmul = {
    .kind = LT_OP_DOUBLE_MATMUL,
    .name = "double_matmul",
    .infer = matmul_infer,
    .needs = product_needs,
    .grad = matmul_grad,
};

const lt_kernel lt_cpu_double_matmul = {.cost = product_cost, .run = product_run};

lt_node *lt_double_conv(lt_graph *graph, const lt_conv_spec *spec) {
    if (!spec->weights)
        return NULL;
    lt_node *inputs[] = {spec->input, lt_move_axis(graph, spec->weights, 1, spec->weights->shape.rank - 1)};
    lt_node *sums = lt_graph_add(graph, &lt_op_double_conv, &spec->attrs, inputs, LT_COUNT(inputs));
    return spec->epilogue.bias ? lt_binary(graph, LT_FN_ADD, sums, spec->epilogue.bias) : sums;
}

lt_node *lt_double_matmul(lt_graph *graph, const lt_matmul_spec *spec) {
    if (!spec->right)
        return NULL;
    int last = spec->right->shape.rank - 1;
    lt_node *right = spec->right_transposed ? spec->right : lt_move_axis(graph, spec->right, last - 1, last);
    return lt_graph_add(graph, &lt_op_double_matmul, NULL, (lt_node *[]){spec->left, right}, 2);
}
