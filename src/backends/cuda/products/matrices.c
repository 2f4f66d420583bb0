#include "backends/cuda/products/matrices.h"

#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/product/product.h"
#include "backends/cuda/products/problem.h"
#include "backends/cuda/products/state.h"

/* cuBLAS may fail with less. With more, it can split the sums of a small result among the card's multiprocessors. */
#define LEAST_WORKSPACE (16 * LT_KIB)
#define MOST_WORKSPACE (4 * LT_MIB)
#define DEPTH_FOR_A_PART 1024

static int64_t count_between(const lt_region *box, int first, int end) {
    int64_t count = 1;
    for (int axis = first; axis < end; axis++)
        count *= box->hi[axis] - box->lo[axis];
    return count;
}

/* Returns false unless the batch axes can be walked as one, and the axes of the rows as another. */
static bool as_matrices(const lt_job_operand *operand, int batch_axes, lt_matrices *matrices) {
    int last = operand->box.rank - 1, bytes = lt_dtype_bytes(operand->dtype);
    int64_t row_stride = count_between(&operand->box, last, last + 1) * bytes, batch_stride = 0;
    bool joins = lt_job_operand_joins(operand, 0, batch_axes, &batch_stride) &&
                 lt_job_operand_joins(operand, batch_axes, last, &row_stride);
    *matrices = (lt_matrices){lt_job_operand_data(operand), operand->dtype, row_stride / bytes, batch_stride / bytes};
    return joins;
}

static lt_status take_factor(lt_job *job, lt_job_operand *operand, lt_dtype dtype, lt_matrices *matrices) {
    if (operand->dtype == dtype && as_matrices(operand, job->product->batch_axes, matrices))
        return LT_OK;
    LT_TRY(lt_job_stage(job, operand, dtype));
    as_matrices(operand, job->product->batch_axes, matrices);
    return LT_OK;
}

/* `gemm` has its sizes and its result. */
static lt_status call_cublas(lt_job *job, lt_cublas_gemm *gemm, lt_job_operand *left, lt_job_operand *right,
                             lt_dtype dtype) {
    lt_cuda_device *device = lt_job_device(job);
    LT_TRY(take_factor(job, left, dtype, &gemm->left));
    LT_TRY(take_factor(job, right, dtype, &gemm->right));
    if (!lt_cublas_gemm_fits(gemm))
        return lt_job_decline(job);
    int64_t results = gemm->batches * gemm->rows * gemm->columns;
    double parts = (double)gemm->depth / DEPTH_FOR_A_PART, wanted = parts * (double)results * sizeof(float);
    gemm->workspace_bytes = parts < 2                 ? LEAST_WORKSPACE
                            : wanted < MOST_WORKSPACE ? LEAST_WORKSPACE + (int64_t)wanted
                                                      : MOST_WORKSPACE;
    gemm->workspace = lt_job_scratch(job, gemm->workspace_bytes);
    gemm->tf32 = dtype == LT_F32 && lt_takes_tf32(device, job->product);
    lt_cuda_math math = gemm->tf32 ? LT_CUDA_TF32 : dtype == LT_F32 ? LT_CUDA_FP32 : LT_CUDA_HALF;
    double multiply_adds = (double)results * (double)gemm->depth;
    job->library_calls++;
    job->cost.multiply_adds += multiply_adds;
    job->cost.seconds += multiply_adds / device->profile.multiply_adds_per_second[math];
    int64_t result_bytes = (1 + gemm->adds) * results * lt_dtype_bytes(gemm->result.dtype);
    if (!lt_job_launches(job, lt_job_operand_bytes(left) + lt_job_operand_bytes(right) + result_bytes))
        return LT_OK;
    LT_TRY(lt_cuda_load_products(device, job->error));
    return lt_cublas_multiply(&device->products->cublas, device->stream, gemm, job->error);
}

/* Gives the operand the call's range along each batch axis, with the stride 0 where its tensor has only one index. */
static void broadcast(const lt_job *job, const lt_shape *shape, lt_job_operand *operand) {
    for (int axis = 0; axis < job->product->batch_axes; axis++) {
        operand->box.lo[axis] = job->call->region.lo[axis];
        operand->box.hi[axis] = job->call->region.hi[axis];
        if (shape->dims[axis] != 1)
            continue;
        operand->view.data += lt_view_offset(&operand->view, axis, 0);
        operand->view.stride[axis] = 0;
        if (operand->view.ring_axis == axis)
            operand->view.ring_axis = -1;
    }
}

/* The packed matrices of the call's columns, as [batch..., columns, depth]. */
static lt_job_operand packed_matrices(const lt_job *job) {
    const lt_product *product = job->product;
    int last = product->axes, bytes = lt_dtype_bytes(product->weight_type);
    lt_job_operand right = {job->call->inputs[1], {.rank = last + 1}, product->weight_type};
    for (int axis = 0; axis < last - 1; axis++)
        right.box.hi[axis] = 1;
    right.box.lo[last - 1] = job->call->region.lo[last];
    right.box.hi[last - 1] = job->call->region.hi[last];
    right.box.hi[last] = product->inputs;
    right.view.rank = last + 1;
    right.view.origin[last - 1] *= lt_cuda_block_columns(product);
    right.view.stride[last - 1] = product->inputs * bytes;
    right.view.origin[last] = 0;
    right.view.stride[last] = bytes;
    return right;
}

lt_status lt_job_multiply(lt_job *job) {
    const lt_product *product = job->product;
    const lt_node *node = job->call->node;
    lt_job_operand left = lt_job_input(job, 0), right = packed_matrices(job), sums = lt_job_output(job);
    if (lt_region_empty(&left.box) || lt_region_empty(&sums.box))
        return lt_job_decline(job);
    broadcast(job, &node->inputs[0]->shape, &left);
    broadcast(job, &node->inputs[1]->shape, &right);
    /* Nothing looks for an overflow between float32 tensors, so the left one must not pass through float16. */
    bool is_wide = right.dtype == LT_F32 || (right.dtype == LT_F16 && left.dtype == LT_F32 && sums.dtype == LT_F32);
    lt_dtype dtype = is_wide ? LT_F32 : lt_job_type(job, left.dtype, right.dtype);
    lt_cublas_gemm gemm = {.batches = count_between(&sums.box, 0, product->batch_axes),
                           .rows = count_between(&sums.box, product->batch_axes, product->axes),
                           .columns = count_between(&sums.box, product->axes, product->axes + 1),
                           .depth = product->inputs};
    /* cuBLAS would not tell of a sum that overflows float16, so those are narrowed by the epilogue. */
    bool writes_output = sums.dtype == LT_F32 || (sums.dtype == LT_BF16 && dtype == LT_BF16);
    if (!writes_output || !as_matrices(&sums, product->batch_axes, &gemm.result)) {
        sums = lt_job_buffer(job, &sums.box, LT_F32);
        as_matrices(&sums, product->batch_axes, &gemm.result);
    }
    LT_TRY(call_cublas(job, &gemm, &left, &right, dtype));
    return job->declined ? LT_OK : lt_job_finish(job, &sums);
}

lt_status lt_job_multiply_over_rows(lt_job *job) {
    int last = job->product->axes;
    lt_job_operand input = lt_job_input(job, 0), gradient = lt_job_input(job, 1), sums = lt_job_output(job);
    lt_cublas_gemm gemm = {.batches = 1,
                           .rows = count_between(&gradient.box, last, last + 1),
                           .columns = count_between(&input.box, last, last + 1),
                           .depth = count_between(&gradient.box, 0, last),
                           .over_rows = true,
                           .adds = !lt_cuda_starts_sums(job->call->node, &job->call->region)};
    if (lt_region_empty(&job->call->region) || !as_matrices(&sums, 0, &gemm.result))
        return lt_job_decline(job);
    return call_cublas(job, &gemm, &gradient, &input, lt_job_gradient_type(job));
}
