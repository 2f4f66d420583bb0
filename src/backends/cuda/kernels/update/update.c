#include "backends/cuda/kernels/update/update.h"

#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/update/arguments.h"

#define FILE_NAME "update/update.cu"
#define BLOCK_SQUARES 16384 /* The least elements that are worth a block. */

static void *pointer_to(lt_cu_address address) {
    return lt_cu_pointer_to(address);
}

lt_status lt_cuda_update(lt_cuda_device *device, const lt_update_rule *rule, lt_cu_address gradient,
                         lt_cu_address weight, const lt_cu_address moments[LT_MAX_MOMENTS], int64_t count,
                         lt_cu_address not_finite, lt_error *error) {
    lt_cuda_update_arguments a = {.gradient = pointer_to(gradient),
                                  .weight = pointer_to(weight),
                                  .first_moment = rule->moments > 0 ? pointer_to(moments[0]) : NULL,
                                  .second_moment = rule->moments > 1 ? pointer_to(moments[1]) : NULL,
                                  .not_finite = pointer_to(not_finite),
                                  .count = count,
                                  .moment_count = rule->moments,
                                  .scale = rule->scale,
                                  .decay = rule->decay,
                                  .keep = rule->keep,
                                  .rate = rule->rate,
                                  .first_keep = rule->first_keep,
                                  .first_gain = rule->first_gain,
                                  .second_keep = rule->second_keep,
                                  .second_gain = rule->second_gain,
                                  .root_scale = rule->root_scale,
                                  .epsilon = rule->epsilon};
    return lt_cuda_launch(device, &(lt_cuda_entry){FILE_NAME, "update", NULL},
                          lt_cuda_blocks_for(lt_ceil_div(count, LT_CUDA_QUAD)), &a, error);
}

static int64_t square_blocks(int64_t count) {
    return lt_clamp(count / BLOCK_SQUARES, 1, LT_CUDA_SQUARES_SCRATCH_BYTES / (int64_t)sizeof(double));
}

int lt_cuda_squares_launches(int64_t count) {
    return 1 + (square_blocks(count) > 1);
}

lt_status lt_cuda_add_squares(lt_cuda_device *device, lt_cu_address values, int64_t count, lt_cu_address sum,
                              lt_cu_address scratch, lt_error *error) {
    lt_cuda_squares_arguments a = {pointer_to(values), pointer_to(scratch), pointer_to(sum), count,
                                   square_blocks(count)};
    LT_TRY(lt_cuda_launch(device, &(lt_cuda_entry){FILE_NAME, "sum_squares", NULL}, a.blocks, &a, error));
    return a.blocks > 1 ? lt_cuda_launch(device, &(lt_cuda_entry){FILE_NAME, "add_partials", NULL}, 1, &a, error)
                        : LT_OK;
}
