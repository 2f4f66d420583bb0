/* What the `cost` and the `run` of all the kernels have in common. */
#ifndef LT_BACKENDS_CUDA_KERNELS_COMMON_CALLS_H
#define LT_BACKENDS_CUDA_KERNELS_COMMON_CALLS_H

#include "backends/cuda/kernels/common/views.h"
#include "backends/cuda/kernels/compiler/launch.h"

/* The bytes that a typical region of this extent needs of its inputs, and those of its output. A packed input is left
 * out, since only its reader knows its size. */
double lt_cuda_operand_bytes(const lt_node *node, const lt_shape *extent);

/* Completes the cost of a call that reads its inputs and writes its output once, on top of what `cost` holds. */
bool lt_cuda_settle_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int launches,
                         lt_cost *cost);

/* Serves as the `cost` of a kernel that does that in one launch, without scratch. */
bool lt_cuda_one_pass_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                           lt_cost *cost);

/* Whether a region is the first, or the last, of those that cover the summed axes of its outputs. */
bool lt_cuda_starts_sums(const lt_call *call);
bool lt_cuda_ends_sums(const lt_call *call);

lt_cuda_reporter lt_cuda_reporter_of(const lt_call *call);

/* What the kernels call a type, such as "bf16". */
const char *lt_cuda_type_name(lt_dtype dtype);

/* The settings for a kernel that computes on elements of this type. They define NUMBER as float for the types that
 * widen to float32, and otherwise as double, i64 or u64. */
const char *lt_cuda_number_settings(lt_dtype dtype);

static inline int64_t lt_cuda_blocks_for(int64_t threads) {
    return lt_ceil_div(threads, LT_CUDA_THREADS);
}

/* Launches at least this many threads on the call's device. */
static inline lt_status lt_cuda_launch_threads(const lt_call *call, const lt_cuda_entry *entry, int64_t threads,
                                               const void *arguments, lt_error *error) {
    return lt_cuda_launch(lt_cuda_device_of(call->machine), entry, lt_cuda_blocks_for(threads), arguments, error);
}

#endif
