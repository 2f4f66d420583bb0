#include "backends/cuda/products/convolution.h"

#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/libraries/arguments.h"
#include "backends/cuda/kernels/product/product.h"
#include "backends/cuda/products/plans.h"

static bool is_usable(const lt_job_operand *operand, lt_dtype dtype) {
    return lt_job_operand_is_dense(operand, dtype, LT_CUDNN_ALIGNMENT);
}

static lt_status make_usable(lt_job *job, lt_job_operand *operand, lt_dtype dtype) {
    return is_usable(operand, dtype) ? LT_OK : lt_job_stage(job, operand, dtype);
}

static bool is_within_int32(const lt_region *box) {
    lt_shape extent = lt_region_extent(box);
    return lt_shape_elements(&extent) <= INT32_MAX;
}

/* cuDNN takes no empty tensor, and no part of a group among others. Few of its engines index beyond 32 bits, and a plan
 * must not count on one, since smaller steps cost nothing at that size. */
static bool is_a_convolution(const lt_product *product, const lt_region *input, const lt_region *output) {
    int last = product->axes;
    int64_t first = output->lo[last], end = output->hi[last], inputs = input->hi[last] - input->lo[last];
    if (lt_region_empty(input) || lt_region_empty(output) || !is_within_int32(input) || !is_within_int32(output))
        return false;
    return product->groups == 1 || (first % product->outputs == 0 && end % product->outputs == 0 &&
                                    inputs == (end - first) / product->outputs * product->inputs);
}

/* The packed filters of the call's channels, as [groups, channels, taps and inputs]. */
static lt_job_operand packed_filters(const lt_job *job) {
    const lt_product *product = job->product;
    const lt_view *blocks = &job->call->inputs[1];
    int64_t first = job->call->region.lo[product->axes], end = job->call->region.hi[product->axes];
    int64_t depth = product->taps * product->inputs, bytes = lt_dtype_bytes(product->weight_type);
    int64_t places = product->depthwise ? product->outputs : lt_cuda_series_places(product);
    lt_view view = {blocks->data, 3, -1, .origin = {0, blocks->origin[0] * lt_cuda_block_columns(product)},
                    .stride = {places * depth * bytes, depth * bytes, bytes}};
    lt_region box = {3, {0, first}, {1, end, depth}};
    if (product->groups > 1)
        box = (lt_region){3, {first / product->outputs}, {end / product->outputs, product->outputs, depth}};
    /* The view starts at a corner of the box, so that no address is formed outside the blocks. */
    view.data += (box.lo[0] * places + box.lo[1] - view.origin[1]) * view.stride[1];
    view.origin[0] = box.lo[0];
    view.origin[1] = box.lo[1];
    return (lt_job_operand){view, box, product->weight_type};
}

/* cuDNN adds a bias and a residual for nothing. With an activation, a second pass is needed in any case. */
static lt_status fuse_addends(lt_job *job, lt_conv_problem *problem, lt_job_operand *operands) {
    const lt_epilogue_attrs *epilogue = job->product->epilogue;
    if (!epilogue->bias || lt_has_activation(epilogue) || !is_usable(&operands[LT_CONV_Y], problem->dtype))
        return LT_OK;
    lt_conv_problem fused = *problem;
    operands[fused.tensors++] = lt_job_input(job, epilogue->bias);
    if (epilogue->residual)
        operands[fused.tensors++] = lt_job_input(job, epilogue->residual);
    bool found = !epilogue->residual || is_usable(&operands[LT_CONV_RESIDUAL], problem->dtype);
    if (found)
        LT_TRY(lt_job_has_engine(job, &fused, &found));
    if (!found)
        return LT_OK;
    *problem = fused;
    return make_usable(job, &operands[LT_CONV_BIAS], problem->dtype);
}

lt_status lt_job_convolve(lt_job *job) {
    const lt_product *product = job->product;
    lt_job_operand operands[LT_CONV_TENSORS], *x = &operands[LT_CONV_X], *y = &operands[LT_CONV_Y];
    *x = lt_job_input(job, 0);
    *y = lt_job_output(job);
    if (!is_a_convolution(product, &x->box, &y->box))
        return lt_job_decline(job);
    operands[LT_CONV_W] = lt_node_reads_packed(job->call->node) ? packed_filters(job) : lt_job_input(job, 1);
    /* cuDNN gives its sums in the operands' type, which would take the digits and the range of a float32 output. */
    bool is_wide = product->weight_type == LT_F32 || y->dtype == LT_F32;
    lt_dtype dtype = is_wide ? LT_F32 : lt_job_type(job, x->dtype, product->weight_type);
    lt_conv_problem problem = lt_conv_problem_of(lt_job_device(job), product, &x->box, &y->box, LT_CONV_Y, dtype);
    LT_TRY(fuse_addends(job, &problem, operands));
    bool found = false;
    LT_TRY(lt_job_has_engine(job, &problem, &found));
    if (!found)
        return lt_job_decline(job);
    LT_TRY(make_usable(job, x, dtype));
    LT_TRY(make_usable(job, &operands[LT_CONV_W], dtype));
    if (!is_usable(y, dtype))
        *y = lt_job_buffer(job, &y->box, dtype);
    LT_TRY(lt_job_call_cudnn(job, &problem, operands));
    return job->declined || problem.tensors > LT_CONV_BIAS ? LT_OK : lt_job_finish(job, y);
}

/* cuDNN gives each step's gradient in the operands' type. The steps' sum is float32, as it would drift in 16 bits. */
static lt_status add_tile(lt_job *job, const lt_conv_problem *problem, const lt_job_operand *tile) {
    const lt_call *call = job->call;
    int row_axis = job->product->axes;
    lt_job_operand output = lt_job_output(job);
    bool adds = lt_cuda_adds_to_sums(call->node, &call->region);
    int64_t count = lt_job_operand_bytes(&output) / (int64_t)sizeof(float);
    if (!lt_job_launches(job, count * (lt_dtype_bytes(tile->dtype) + (1 + adds) * (int64_t)sizeof(float))))
        return LT_OK;
    int64_t rows = problem->groups * problem->outputs;
    lt_cuda_tile_arguments a = {.tile = lt_job_operand_data(tile),
                                .sums = lt_cuda_gradient_sums_of(call),
                                .columns = lt_cuda_divisor_of(count / rows),
                                .taps = lt_cuda_divisor_of(job->product->taps),
                                .rows = rows,
                                .inputs = problem->inputs,
                                .skipped = call->region.lo[row_axis + 1] % job->product->taps,
                                .dtype = tile->dtype};
    return lt_cuda_launch_threads(call, &(lt_cuda_entry){"libraries/sums.cu", "add_tile", NULL}, count, &a, job->error);
}

lt_status lt_job_differentiate_filters(lt_job *job) {
    lt_job_operand operands[LT_CONV_TENSORS], *x = &operands[LT_CONV_X], *y = &operands[LT_CONV_Y];
    *x = lt_job_input(job, 0);
    *y = lt_job_input(job, 1);
    if (!is_a_convolution(job->product, &x->box, &y->box))
        return lt_job_decline(job);
    lt_dtype dtype = lt_job_gradient_type(job);
    lt_conv_problem problem = lt_conv_problem_of(lt_job_device(job), job->product, &x->box, &y->box, LT_CONV_W, dtype);
    bool found = false;
    LT_TRY(lt_job_has_engine(job, &problem, &found));
    if (!found)
        return lt_job_decline(job);
    LT_TRY(make_usable(job, x, dtype));
    LT_TRY(make_usable(job, y, dtype));
    operands[LT_CONV_W] = lt_job_buffer(job, &(lt_region){1, {0}, {lt_conv_elements(&problem, LT_CONV_W)}}, dtype);
    LT_TRY(lt_job_call_cudnn(job, &problem, operands));
    return job->declined ? LT_OK : add_tile(job, &problem, &operands[LT_CONV_W]);
}
