/* What the `cost` and the `run` of all the kernels have in common. */
#ifndef LT_BACKENDS_CUDA_KERNELS_COMMON_CALLS_H
#define LT_BACKENDS_CUDA_KERNELS_COMMON_CALLS_H

#include "backends/cuda/kernels/common/footprint.h"
#include "backends/cuda/kernels/common/views.h"
#include "backends/cuda/kernels/compiler/launch.h"

/* A tally adds to `cost` what a call for this region takes: its launches, bytes, multiply-adds and scratch, and any
 * time beyond theirs. Each launch counts each byte that it reads once, and each that it writes once. Where that depends
 * on the data, the tally is the most that it can be. The scratch must depend only on the region's extent. */
typedef void lt_cuda_tally(const lt_node *node, const lt_region *region, lt_cost *cost);

/* The tally of one launch that reads all that the region needs, and writes the region. */
lt_cuda_tally lt_cuda_one_pass;

double lt_cuda_input_bytes(const lt_node *node, const lt_region *region, int input);
double lt_cuda_output_bytes(const lt_node *node, const lt_region *region);

/* Evenly spaced windows along one axis. */
typedef struct lt_cuda_comb {
    int64_t start, count, stride, taps, dilation;
} lt_cuda_comb;

/* The number of indices below `size` that some tap reads. */
int64_t lt_cuda_combed(lt_cuda_comb comb, int64_t size);

/* Adds the time of what a tally has counted. */
bool lt_cuda_add_time(const lt_machine *machine, lt_cost *cost);

/* Returns the bytes that a kernel's tally counts for a call, and that the call does not read. */
typedef double lt_cuda_excess(const lt_call *call);

/* Defines an lt_kernel. The search prices a typical region, and a plan's counts are those of its real calls. */
#define LT_CUDA_SPARSE_KERNEL(name, tally, excess, run_call)                                                           \
    static bool name##_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,     \
                            lt_cost *cost) {                                                                           \
        (void)algorithm;                                                                                               \
        lt_region region = lt_middle_region(&node->domain, extent);                                                    \
        tally(node, &region, cost);                                                                                    \
        return lt_cuda_add_time(machine, cost);                                                                        \
    }                                                                                                                  \
    static void name##_count(const lt_call *call, lt_cost *cost) {                                                     \
        tally(call->node, &call->region, cost);                                                                        \
        cost->moved_bytes -= excess(call);                                                                             \
    }                                                                                                                  \
    const lt_kernel name = {.cost = name##_cost, .count = name##_count, .run = run_call}

/* For a kernel that reads all that its tally counts. */
#define LT_CUDA_KERNEL(name, tally, run_call) LT_CUDA_SPARSE_KERNEL(name, tally, lt_cuda_repeated_bytes, run_call)

/* Whether a region is the first, or the last, of those that cover the summed axes of its outputs. */
bool lt_cuda_starts_sums(const lt_node *node, const lt_region *region);
bool lt_cuda_ends_sums(const lt_node *node, const lt_region *region);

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
