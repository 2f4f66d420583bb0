#include "backends/cuda/products/plans.h"

#include <string.h>

#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/compiler/disk_cache.h"
#include "backends/cuda/kernels/libraries/arguments.h"
#include "backends/cuda/products/state.h"

#define TRIED_SUMS 32
/* Each trial makes the host wait, so a plan whose operands are always zeros is not tried for ever. */
#define MOST_TRIALS 8

static lt_status find_plan(lt_cuda_device *device, const lt_conv_problem *problem, lt_cached_plan **found,
                           lt_error *error) {
    LT_TRY(lt_cuda_load_products(device, error));
    struct lt_cuda_products *products = device->products;
    LT_TRY(lt_cudnn_begin(&products->cudnn, device->stream, error));
    uint64_t hash = lt_cuda_hash(LT_CUDA_NO_HASH, problem, sizeof *problem);
    struct lt_plan_set *set = &products->sets[(hash >> 32) % LT_PLAN_SETS];
    for (*found = set->ways; *found < set->ways + LT_PLAN_WAYS; ++*found)
        if (memcmp(&(*found)->problem, problem, sizeof *problem) == 0)
            return LT_OK;
    lt_cached_plan *cached = *found = &set->ways[set->oldest];
    set->oldest = (set->oldest + 1) % LT_PLAN_WAYS;
    lt_cudnn_release_plan(&products->cudnn, &cached->plan);
    *cached = (lt_cached_plan){.trials_left = MOST_TRIALS};
    LT_TRY(lt_cudnn_next_plan(&products->cudnn, problem, &cached->plan, error));
    cached->problem = *problem;
    return LT_OK;
}

lt_status lt_job_has_engine(const lt_job *job, const lt_conv_problem *problem, bool *found) {
    lt_cached_plan *cached = NULL;
    if (job->mode == LT_JOB_RUNS)
        LT_TRY(find_plan(lt_job_device(job), problem, &cached, job->error));
    *found = !cached || cached->plan.descriptor;
    return LT_OK;
}

static lt_cuda_sums_arguments sums_of(const lt_job *job, const lt_conv_problem *p, void *const *tensors) {
    lt_cuda_sums_arguments a = {.x = tensors[LT_CONV_X],
                                .w = tensors[LT_CONV_W],
                                .y = tensors[LT_CONV_Y],
                                .bias = tensors[LT_CONV_BIAS],
                                .residual = tensors[LT_CONV_RESIDUAL],
                                .dtype = p->dtype,
                                .for_filters = p->result == LT_CONV_W,
                                .samples = p->samples,
                                .groups = p->groups,
                                .inputs = p->inputs,
                                .outputs = p->outputs,
                                .count = lt_conv_elements(p, p->result),
                                .reporter = lt_cuda_reporter_of(job->call)};
    for (int axis = 0; axis < LT_CONV_MAX_AXES; axis++) {
        a.input[axis] = p->input[axis];
        a.output[axis] = p->output[axis];
        a.taps[axis] = p->taps[axis];
        a.stride[axis] = p->stride[axis];
        a.dilation[axis] = p->dilation[axis];
        a.pad[axis] = p->pad_before[axis];
    }
    return a;
}

/* cuDNN is done with its workspace by then, so the verdict goes there. */
static lt_status try_sums(const lt_job *job, lt_cuda_sums_arguments a, void *workspace, uint32_t *verdict) {
    lt_cuda_device *device = lt_job_device(job);
    const lt_cuda_driver *driver = &device->driver;
    lt_cu_address address = lt_cu_address_of(a.verdict = workspace);
    LT_TRY(LT_CU(driver, job->error, cuMemsetD8Async, address, 0, sizeof *verdict, device->stream));
    LT_TRY(lt_cuda_launch(device, &(lt_cuda_entry){"libraries/sums.cu", "try_sums", NULL}, TRIED_SUMS, &a, job->error));
    LT_TRY(LT_CU(driver, job->error, cuMemcpyDtoHAsync_v2, verdict, address, sizeof *verdict, device->stream));
    return LT_CU(driver, job->error, cuStreamSynchronize, device->stream);
}

static lt_status execute(lt_job *job, const lt_conv_problem *problem, void *const *tensors, void *workspace) {
    lt_cuda_device *device = lt_job_device(job);
    lt_cached_plan *cached = NULL;
    LT_TRY(find_plan(device, problem, &cached, job->error));
    const lt_cudnn *cudnn = &device->products->cudnn;
    while (cached->plan.descriptor) {
        LT_TRY(lt_cudnn_execute(cudnn, problem, &cached->plan, tensors, workspace, job->error));
        if (cached->trials_left == 0)
            return LT_OK;
        uint32_t verdict = 0;
        LT_TRY(try_sums(job, sums_of(job, problem, tensors), workspace, &verdict));
        if (!(verdict & LT_CUDA_SUM_IS_WRONG)) {
            cached->trials_left = verdict & LT_CUDA_SUM_IS_TELLING ? 0 : cached->trials_left - 1;
            return LT_OK;
        }
        LT_TRY(lt_cudnn_next_plan(cudnn, problem, &cached->plan, job->error));
    }
    return lt_job_decline(job);
}

/* A layer's input may be its residual too. Both are dense, so they have a range of addresses in common. */
static int64_t shared_bytes(const lt_conv_problem *problem, const lt_job_operand *operands) {
    if (problem->tensors <= LT_CONV_RESIDUAL)
        return 0;
    const lt_job_operand *x = &operands[LT_CONV_X], *residual = &operands[LT_CONV_RESIDUAL];
    int64_t start =
        (int64_t)(lt_cu_address_of(lt_job_operand_data(residual)) - lt_cu_address_of(lt_job_operand_data(x)));
    return lt_max(lt_min(start + lt_job_operand_bytes(residual), lt_job_operand_bytes(x)) - lt_max(start, 0), 0);
}

lt_status lt_job_call_cudnn(lt_job *job, const lt_conv_problem *problem, const lt_job_operand *operands) {
    void *tensors[LT_CONV_TENSORS] = {0}, *workspace = lt_job_scratch(job, problem->workspace_bytes);
    int64_t bytes = 0;
    for (int tensor = 0; tensor < problem->tensors; tensor++) {
        tensors[tensor] = lt_job_operand_data(&operands[tensor]);
        bytes += lt_job_operand_bytes(&operands[tensor]);
    }
    if (job->mode != LT_JOB_GUESSES)
        bytes -= shared_bytes(problem, operands);
    job->library_calls++;
    job->cost.multiply_adds += lt_conv_multiply_adds(problem);
    job->cost.seconds += lt_conv_seconds(lt_job_device(job), problem);
    if (lt_job_launches(job, bytes))
        LT_TRY(execute(job, problem, tensors, workspace));
    bool watches = problem->dtype == LT_F16 && job->call->overflowed && !job->declined;
    if (!watches || !lt_job_launches(job, lt_job_operand_bytes(&operands[problem->result])))
        return LT_OK;
    lt_cuda_sums_arguments a = sums_of(job, problem, tensors);
    return lt_cuda_launch_threads(job->call, &(lt_cuda_entry){"libraries/sums.cu", "find_overflows", NULL}, a.count, &a,
                                  job->error);
}
