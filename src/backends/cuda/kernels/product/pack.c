/* Launches the packing nodes. product.h describes their blocks. */
#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/copy/copy.h"
#include "backends/cuda/kernels/product/arguments.h"
#include "backends/cuda/kernels/product/product.h"
#include "ops/conv/integer_product.h"
#include "ops/matmul/matmul.h"

static lt_weight_form describe(const lt_node *node, lt_product *product) {
    if (node->op->kind == LT_OP_PACK_INTEGERS) {
        lt_pack_integers_product(node, product);
        return (lt_weight_form)((const lt_pack_integers_attrs *)node->attrs)->form;
    }
    if (node->op->kind == LT_OP_PACK_FILTERS) {
        lt_pack_filters_product(node, product);
        return LT_FILTERS;
    }
    *product =
        (lt_product){.taps = 1, .groups = 1, .inputs = lt_matrix_depth(node), .outputs = lt_matrix_columns(node)};
    return lt_packs_transposed(node) ? LT_TRANSPOSED_MATRICES : LT_MATRICES;
}

/* Bytes are packed as they are. */
static lt_dtype packed_type(const lt_node *node) {
    return node->op->kind == LT_OP_PACK_INTEGERS ? node->inputs[0]->dtype : node->dtype;
}

static void pack_tally(const lt_node *node, const lt_region *region, lt_cost *cost) {
    lt_product product;
    bool fills_blocks = describe(node, &product) == LT_FILTERS;
    int64_t block = lt_cuda_block_columns(&product) * product.taps * product.inputs;
    double read = lt_cuda_input_bytes(node, region, 0);
    cost->launches = 1;
    cost->element_bytes = lt_max(block, 1) * lt_dtype_bytes(node->dtype);
    cost->moved_bytes =
        read + (fills_blocks ? lt_cuda_output_bytes(node, region) * (double)block
                             : read / lt_dtype_bytes(node->inputs[0]->dtype) * lt_dtype_bytes(node->dtype));
}

static lt_status pack_filters(const lt_call *call, const lt_product *product, lt_error *error) {
    const lt_shape *weights = &call->node->inputs[0]->shape;
    int order[LT_MAX_RANK] = {0};
    lt_shape box = {weights->rank, {(call->region.hi[0] - call->region.lo[0]) * lt_cuda_block_columns(product)}};
    for (int axis = 1; axis < box.rank; axis++) {
        order[axis] = axis + 1 < box.rank ? axis + 1 : 1;
        box.dims[axis] = weights->dims[order[axis]];
    }
    lt_cuda_view input = lt_cuda_input(call, 0);
    lt_dtype dtype = packed_type(call->node);
    lt_cuda_pack_arguments a = {
        .packed = lt_cuda_dense(lt_view_at(&call->output, call->region.lo), &box, lt_dtype_bytes(dtype), dtype),
        .weights = lt_cuda_permuted(&input, box.rank, order),
        .reporter = lt_cuda_reporter_of(call),
        .series_places = lt_cuda_divisor_of(lt_cuda_series_places(product)),
        .series = lt_product_series(product),
        .first_place = call->region.lo[0] * lt_cuda_block_columns(product)};
    a.box = lt_cuda_box_of(&box, lt_cuda_unbroken_lanes(&box, &a.weights, 1, LT_CUDA_QUAD));
    lt_cuda_entry entry = {"product/pack.cu", "pack_filters", lt_cuda_number_settings(dtype)};
    return lt_cuda_launch_threads(call, &entry, a.box.count, &a, error);
}

/* The blocks of a matrix are that matrix as [batch..., columns, depth], so packing it is a copy. */
static lt_status pack_matrices(const lt_call *call, lt_weight_form form, int64_t depth, lt_error *error) {
    int rank = call->region.rank + 1, order[LT_MAX_RANK];
    lt_region need;
    call->node->op->needs(call->node, &call->region, 0, &need);
    lt_shape needed = lt_region_extent(&need), extent = {.rank = rank};
    for (int axis = 0; axis < rank; axis++) {
        order[axis] = axis < rank - 2    ? axis
                      : axis == rank - 2 ? lt_column_axis(form, rank)
                                         : lt_depth_axis(form, rank);
        extent.dims[axis] = needed.dims[order[axis]];
    }
    lt_cuda_view input = lt_cuda_input(call, 0), to = lt_cuda_output_in_region(call);
    lt_cuda_shift_to(&input, &need);
    lt_cuda_view from = lt_cuda_permuted(&input, rank, order);
    to.dtype = packed_type(call->node);
    to.stride[rank - 1] = lt_dtype_bytes(to.dtype);
    to.stride[rank - 2] = depth * to.stride[rank - 1];
    return lt_cuda_copy(call, &extent, &to, &from, error);
}

static lt_status pack_run(const lt_call *call, lt_error *error) {
    lt_product product;
    lt_weight_form form = describe(call->node, &product);
    return form == LT_FILTERS ? pack_filters(call, &product, error) : pack_matrices(call, form, product.inputs, error);
}

LT_CUDA_KERNEL(lt_cuda_pack, pack_tally, pack_run);
