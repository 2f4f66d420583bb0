#include "backends/cuda/products/job.h"

#include "backends/cuda/kernels/copy/copy.h"
#include "backends/cuda/kernels/product/product.h"

#define SCRATCH_ALIGNMENT 256

bool lt_job_launches(lt_job *job, int64_t moved_bytes) {
    job->cost.launches++;
    job->cost.moved_bytes += (double)moved_bytes;
    return job->mode == LT_JOB_RUNS;
}

char *lt_job_scratch(lt_job *job, int64_t bytes) {
    /* The first bytes are kept back for aligning the scratch itself. */
    int64_t offset = lt_max(job->cost.scratch_bytes - SCRATCH_ALIGNMENT, 0);
    job->cost.scratch_bytes = SCRATCH_ALIGNMENT + offset + lt_round_up(bytes, SCRATCH_ALIGNMENT);
    int64_t start = lt_round_up((int64_t)lt_cu_address_of(job->call->scratch), SCRATCH_ALIGNMENT);
    return lt_cu_pointer_to((lt_cu_address)(start + offset));
}

lt_dtype lt_job_type(const lt_job *job, lt_dtype a, lt_dtype b) {
    lt_dtype type = a == LT_F32 ? b : b == LT_F32 || a == b ? a : LT_F32;
    return type == LT_BF16 && lt_job_device(job)->profile.capability < 80 ? LT_F32 : type;
}

/* A float32 layer may read a tensor that another layer has stored in 16 bits. */
lt_dtype lt_job_gradient_type(const lt_job *job) {
    const lt_node *node = job->call->node;
    return node->precision == LT_F32 ? LT_F32 : lt_job_type(job, node->inputs[0]->dtype, node->inputs[1]->dtype);
}

/* ---- Operands ---- */

static int64_t length(const lt_job_operand *operand, int axis) {
    return operand->box.hi[axis] - operand->box.lo[axis];
}

/* Elsewhere in the tensor, no border may clip the windows of a region that is this large. */
static void unclip(const lt_job *job, lt_region *box) {
    const lt_call *call = job->call;
    for (int axis = 1; axis < job->product->axes; axis++) {
        const lt_product_axis *window = &job->product->axis[axis];
        int64_t outputs = call->region.hi[axis] - call->region.lo[axis], size = call->node->inputs[0]->shape.dims[axis];
        if (outputs == call->node->domain.dims[axis])
            continue;
        box->hi[axis] =
            box->lo[axis] + lt_min((outputs - 1) * window->stride + (window->taps - 1) * window->dilation + 1, size);
    }
}

lt_job_operand lt_job_input(const lt_job *job, int input) {
    const lt_node *node = job->call->node;
    lt_job_operand operand = {job->call->inputs[input], .dtype = node->inputs[input]->dtype};
    node->op->needs(node, &job->call->region, input, &operand.box);
    if (job->mode == LT_JOB_GUESSES && input == 0)
        unclip(job, &operand.box);
    return operand;
}

lt_job_operand lt_job_output(const lt_job *job) {
    const lt_call *call = job->call;
    lt_job_operand operand = {call->output, call->region, call->node->dtype};
    for (int axis = 0; axis < operand.box.rank; axis++)
        if (lt_node_sums(call->node, axis))
            operand.box.lo[axis] = 0, operand.box.hi[axis] = 1;
    return operand;
}

char *lt_job_operand_data(const lt_job_operand *operand) {
    return lt_view_at(&operand->view, operand->box.lo);
}

int64_t lt_job_operand_bytes(const lt_job_operand *operand) {
    int64_t bytes = lt_dtype_bytes(operand->dtype);
    for (int axis = 0; axis < operand->box.rank; axis++)
        bytes *= operand->view.stride[axis] ? length(operand, axis) : lt_min(length(operand, axis), 1);
    return bytes;
}

bool lt_job_operand_joins(const lt_job_operand *operand, int first, int end, int64_t *stride) {
    int64_t count = 1;
    for (int axis = end - 1; axis >= first; axis--) {
        int64_t own = length(operand, axis);
        if (own == 1)
            continue;
        if (count == 1)
            *stride = operand->view.stride[axis];
        if (operand->view.stride[axis] != *stride * count ||
            lt_view_unbroken(&operand->view, axis, operand->box.lo[axis], own) < own)
            return false;
        count *= own;
    }
    return true;
}

bool lt_job_operand_is_dense(const lt_job_operand *operand, lt_dtype dtype, int alignment) {
    int64_t stride = lt_dtype_bytes(dtype);
    return operand->dtype == dtype && lt_job_operand_joins(operand, 0, operand->box.rank, &stride) &&
           stride == lt_dtype_bytes(dtype) && lt_cu_address_of(lt_job_operand_data(operand)) % (unsigned)alignment == 0;
}

lt_job_operand lt_job_buffer(lt_job *job, const lt_region *box, lt_dtype dtype) {
    lt_shape extent = lt_region_extent(box);
    char *data = lt_job_scratch(job, lt_shape_elements(&extent) * lt_dtype_bytes(dtype));
    return (lt_job_operand){lt_view_dense(data, box, lt_dtype_bytes(dtype)), *box, dtype};
}

lt_status lt_job_stage(lt_job *job, lt_job_operand *operand, lt_dtype dtype) {
    lt_job_operand from = *operand;
    *operand = lt_job_buffer(job, &from.box, dtype);
    if (!lt_job_launches(job, lt_job_operand_bytes(&from) + lt_job_operand_bytes(operand)))
        return LT_OK;
    return lt_cuda_copy_region(job->call, &from.box, &operand->view, dtype, &from.view, from.dtype, job->error);
}

/* ---- The epilogue ---- */

lt_status lt_job_finish(lt_job *job, const lt_job_operand *sums) {
    const lt_epilogue_attrs *epilogue = job->product->epilogue;
    lt_job_operand output = lt_job_output(job);
    if (sums->view.data == output.view.data && !epilogue->bias && !epilogue->residual && !lt_has_activation(epilogue))
        return LT_OK;
    int64_t bytes = lt_job_operand_bytes(sums) + lt_job_operand_bytes(&output);
    for (int input = 2; input < job->call->node->input_count; input++) {
        lt_job_operand addend = lt_job_input(job, input);
        bytes += lt_job_operand_bytes(&addend);
    }
    return lt_job_launches(job, bytes) ? lt_cuda_finish(job->call, &sums->view, sums->dtype, job->error) : LT_OK;
}
