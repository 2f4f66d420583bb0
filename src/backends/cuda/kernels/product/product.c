/* Launches the plain products, and an epilogue alone. */
#include "backends/cuda/kernels/product/product.h"

#include <stdio.h>

#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/product/windows.h"
#include "ops/conv/double_conv.h"
#include "ops/conv/geometry.h"
#include "ops/conv/integer_product.h"
#include "ops/matmul/double_matmul.h"

#define SETTINGS_BYTES 96

void lt_cuda_conv_product(const lt_node *node, lt_product *product) {
    if (lt_node_reads_packed(node)) {
        lt_conv_product(node, product);
        return;
    }
    lt_shape weights = lt_usual_weights(&node->inputs[1]->shape);
    lt_conv_geometry(&((const lt_conv_node_attrs *)node->attrs)->conv, &weights, product);
    lt_product_attach(product, node);
}

/* Returns the number of spatial axes, which is 0 for a matrix product. */
static int describe(const lt_node *node, lt_product *product) {
    switch (node->op->kind) {
    case LT_OP_CONV:
        lt_cuda_conv_product(node, product);
        return product->axes - 1;
    case LT_OP_DOUBLE_CONV:
        lt_double_conv_product(node, product);
        return product->axes - 1;
    case LT_OP_MATMUL:
        lt_matmul_product(node, product);
        return 0;
    case LT_OP_DOUBLE_MATMUL:
        lt_double_matmul_product(node, product);
        return 0;
    default:
        lt_integer_geometry(node, product);
        return ((const lt_integer_attrs *)node->attrs)->form == LT_FILTERS ? product->axes - 1 : 0;
    }
}

static void product_tally(const lt_node *node, const lt_region *region, lt_cost *cost) {
    lt_product product;
    int spatial = describe(node, &product);
    const lt_node *weights = node->inputs[1];
    lt_shape extent = lt_region_extent(region);
    double depth = (double)product.taps * (double)product.inputs, columns = (double)extent.dims[product.axes];
    for (int axis = 0; axis < product.batch_axes; axis++)
        columns *= weights->shape.dims[axis] == 1 ? 1 : (double)extent.dims[axis];
    cost->launches = 1;
    cost->multiply_adds = (double)lt_shape_elements(&extent) * depth;
    cost->moved_bytes = lt_cuda_windows_bytes(node, region, &product, spatial) +
                        columns * depth * lt_dtype_bytes(weights->dtype) + lt_cuda_output_bytes(node, region);
    for (int i = 2; i < node->input_count; i++)
        cost->moved_bytes += lt_cuda_input_bytes(node, region, i);
}

/* ---- Epilogues ---- */

static const float *vector_at(const lt_call *call, int input) {
    return input ? (const float *)lt_cuda_view_of(&call->inputs[input], LT_F32).data : NULL;
}

static lt_cuda_view rows_in_region(const lt_call *call, const lt_view *view, lt_dtype dtype) {
    lt_cuda_view result = lt_cuda_view_of(view, dtype);
    for (int axis = 0; axis < call->region.rank - 1; axis++)
        lt_cuda_shift(&result, axis, call->region.lo[axis]);
    return result;
}

static lt_cuda_epilogue epilogue_with(const lt_call *call, int biases, int residual) {
    lt_cuda_epilogue e = {.output = rows_in_region(call, &call->output, call->node->dtype),
                          .residual = {.ring_axis = -1},
                          .biases = vector_at(call, biases),
                          .reporter = lt_cuda_reporter_of(call),
                          .has_residual = residual != 0};
    if (residual)
        e.residual = rows_in_region(call, &call->inputs[residual], call->node->inputs[residual]->dtype);
    return e;
}

static lt_cuda_epilogue float_epilogue(const lt_call *call, char *settings) {
    const lt_epilogue_attrs *attrs = call->node->attrs;
    const lt_activation *activation = &attrs->activation;
    lt_cuda_epilogue e = epilogue_with(call, attrs->bias, attrs->residual);
    e.gain = activation->rescaled ? activation->gain : 1;
    e.offset = activation->rescaled ? activation->offset : -0.0F;
    e.leaky = activation->leaky;
    e.clamped = activation->clamped;
    e.slope = activation->slope;
    e.low = activation->low;
    e.high = activation->high;
    snprintf(settings, SETTINGS_BYTES, "#define NUMBER float\n%s%s", activation->function ? "#define ACTIVATION " : "",
             activation->function ? lt_function_name(activation->function) : "");
    return e;
}

static lt_cuda_epilogue integer_epilogue(const lt_call *call) {
    const lt_integer_attrs *attrs = call->node->attrs;
    const lt_requantising *q = &attrs->requantising;
    lt_cuda_epilogue e = epilogue_with(call, attrs->biases, attrs->residual);
    e.low = q->bounds.low;
    e.high = q->bounds.high;
    e.own_scale = q->own_scale;
    e.residual_scale = q->residual_scale;
    e.residual_zero = q->residual_zero;
    e.sum_low = q->sum_bounds.low;
    e.sum_high = q->sum_bounds.high;
    e.zero = q->zero;
    e.scales = vector_at(call, attrs->scales);
    e.weight_zeros = vector_at(call, attrs->weight_zeros);
    e.input_zero = vector_at(call, attrs->input_zero);
    return e;
}

static lt_cuda_epilogue epilogue_of(const lt_call *call, char *settings) {
    bool integers = call->node->op->kind == LT_OP_INTEGER_PRODUCT;
    if (!integers && call->node->dtype != LT_F64)
        return float_epilogue(call, settings);
    snprintf(settings, SETTINGS_BYTES, "#define NUMBER %s\n", integers ? "int" : "double");
    return integers ? integer_epilogue(call) : epilogue_with(call, 0, 0);
}

/* The rows are folded apart from the columns, which the biases need to know. */
lt_status lt_cuda_finish(const lt_call *call, const lt_view *sums, lt_dtype dtype, lt_error *error) {
    char settings[SETTINGS_BYTES];
    int last = call->region.rank - 1;
    lt_cuda_finish_arguments a = {.epilogue = float_epilogue(call, settings), .first_column = call->region.lo[last]};
    lt_cuda_view views[] = {a.epilogue.output, a.epilogue.residual, lt_cuda_view_of(sums, dtype)};
    lt_cuda_shift_to(&views[2], &call->region);
    lt_shape rows = lt_region_extent(&call->region);
    int64_t columns = rows.dims[--rows.rank];
    lt_shape folded = lt_cuda_fold(&rows, views, LT_COUNT(views));
    for (int i = 0; i < LT_COUNT(views); i++)
        views[i].stride[folded.rank] = views[i].stride[last];
    folded.dims[folded.rank++] = columns;
    a.box = lt_cuda_box_of(&folded, LT_CUDA_QUAD);
    a.epilogue.output = views[0];
    a.epilogue.residual = views[1];
    a.sums = views[2];
    lt_cuda_entry entry = {"product/finish.cu", "finish_sums", settings};
    return lt_cuda_launch_threads(call, &entry, a.box.count, &a, error);
}

/* ---- Products ---- */

/* Presents the packed blocks as weights that were never packed. Integers keep the type that they came in. */
static void set_weights(const lt_call *call, const lt_product *product, lt_cuda_product_arguments *a) {
    const lt_node *weights = call->node->inputs[1];
    a->column_axis = a->windows.count > 0 ? 0 : product->axes - 1;
    a->weights = lt_cuda_input(call, 1);
    for (int axis = 0; axis < product->batch_axes; axis++)
        lt_cuda_shift(&a->weights, axis, call->region.lo[axis]);
    if (!weights->op->packs)
        return;
    if (weights->op->kind == LT_OP_PACK_INTEGERS)
        a->weights.dtype = weights->inputs[0]->dtype;
    int64_t bytes = a->weights.stride[product->axes] = lt_dtype_bytes(weights->dtype);
    bytes *= product->inputs;
    for (int axis = a->windows.count; axis > 0; axis--) {
        a->weights.stride[axis] = bytes;
        bytes *= product->axis[axis].taps;
    }
    a->weights.stride[a->column_axis] = bytes;
    a->group_gap = product->depthwise ? 0 : (lt_cuda_series_places(product) - product->outputs) * bytes;
}

static lt_status product_run(const lt_call *call, lt_error *error) {
    lt_product product;
    char settings[SETTINGS_BYTES];
    int spatial = describe(call->node, &product);
    int64_t first = call->region.lo[product.axes], end = call->region.hi[product.axes], batches = 1;
    for (int axis = 0; axis < product.batch_axes; axis++)
        batches *= call->region.hi[axis] - call->region.lo[axis];
    lt_cuda_group_span groups = lt_cuda_groups_between(&product, first, end);
    lt_cuda_product_arguments a = {.windows = lt_cuda_windows_of(call, &product, spatial),
                                   .epilogue = epilogue_of(call, settings),
                                   .batch_axes = product.batch_axes,
                                   .first_column = first,
                                   .end_column = end,
                                   .first_group = groups.first,
                                   .quads = lt_cuda_divisor_of(lt_ceil_div(product.inputs, LT_CUDA_QUAD)),
                                   .groups = lt_cuda_divisor_of(groups.count),
                                   .column_tiles = lt_cuda_divisor_of(groups.tiles),
                                   .columns = lt_cuda_divisor_of(end - first)};
    set_weights(call, &product, &a);
    a.batch_rows = a.windows.rows.count / batches;
    a.row_tiles = lt_cuda_divisor_of(lt_ceil_div(a.batch_rows, LT_CUDA_TILE));
    bool narrow = lt_cuda_is_narrow(&product);
    int64_t blocks = narrow ? lt_cuda_blocks_for(a.windows.rows.count * (end - first))
                            : batches * a.row_tiles.value * groups.count * groups.tiles;
    lt_cuda_entry entry = {"product/product.cu", narrow ? "multiply_each" : "multiply_tiles", settings};
    return lt_cuda_launch(lt_cuda_device_of(call->machine), &entry, blocks, &a, error);
}

LT_CUDA_KERNEL(lt_cuda_plain_product, product_tally, product_run);
