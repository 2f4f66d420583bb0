#include "backends/cpu/backend.h"

#include <math.h>

#include "backends/cpu/attention/attention.h"
#include "backends/cpu/conv/conv.h"
#include "backends/cpu/conv/filter_gradient.h"
#include "backends/cpu/conv/integer/pack.h"
#include "backends/cpu/conv/integer/product.h"
#include "backends/cpu/conv/pack_filters.h"
#include "backends/cpu/copy/copy.h"
#include "backends/cpu/detection/detection.h"
#include "backends/cpu/elementwise/elementwise.h"
#include "backends/cpu/elementwise/map.h"
#include "backends/cpu/foreign/foreign.h"
#include "backends/cpu/index/index.h"
#include "backends/cpu/limit.h"
#include "backends/cpu/matmul/matmul.h"
#include "backends/cpu/matmul/pack_matrix.h"
#include "backends/cpu/product/double_product.h"
#include "backends/cpu/recurrent/recurrent.h"
#include "backends/cpu/reduce/reduce.h"
#include "backends/cpu/update.h"
#include "backends/cpu/window/window.h"

#define STEP_SECONDS 0.25e-6
#define TEAMS_SECONDS 4e-6
#define MEMORY_BYTE_SECONDS 0.2e-9 /* for one thread */
#define THREADS_THAT_FILL_MEMORY 24
#define CROSSING_BYTE_SECONDS 0.15e-9 /* between cores that share no cache */

static const lt_kernel *const kernels[LT_OP_KINDS] = {
    [LT_OP_CONV] = &lt_cpu_conv,
    [LT_OP_PACK_FILTERS] = &lt_cpu_pack_filters,
    [LT_OP_FILTER_GRADIENT] = &lt_cpu_filter_gradient,
    [LT_OP_INTEGER_PRODUCT] = &lt_cpu_integer_product,
    [LT_OP_PACK_INTEGERS] = &lt_cpu_pack_integers,
    [LT_OP_DOUBLE_CONV] = &lt_cpu_double_conv,
    [LT_OP_MATMUL] = &lt_cpu_matmul,
    [LT_OP_PACK_MATRIX] = &lt_cpu_pack_matrix,
    [LT_OP_DOUBLE_MATMUL] = &lt_cpu_double_matmul,
    [LT_OP_ATTENTION] = &lt_cpu_attention,
    [LT_OP_ATTENTION_GRADIENT] = &lt_cpu_attention_gradient,
    [LT_OP_MAP] = &lt_cpu_map,
    [LT_OP_RANDOM] = &lt_cpu_random,
    [LT_OP_IOTA] = &lt_cpu_iota,
    [LT_OP_TYPE_CHECK] = &lt_cpu_check,
    [LT_OP_RANGE_CHECK] = &lt_cpu_check,
    [LT_OP_REDUCE] = &lt_cpu_reduce,
    [LT_OP_CUMULATIVE_SUM] = &lt_cpu_cumulative_sum,
    [LT_OP_RECURRENT] = &lt_cpu_recurrent,
    [LT_OP_RECURRENT_GRADIENT] = &lt_cpu_recurrent,
    [LT_OP_POOL] = &lt_cpu_pool,
    [LT_OP_MAX_POOL_GRADIENT] = &lt_cpu_max_pool_gradient,
    [LT_OP_RESAMPLE] = &lt_cpu_resample,
    [LT_OP_SPREAD] = &lt_cpu_spread,
    [LT_OP_RESHAPE] = &lt_cpu_reshape,
    [LT_OP_DETACH] = &lt_cpu_reshape,
    [LT_OP_TRANSPOSE] = &lt_cpu_transpose,
    [LT_OP_SLICE] = &lt_cpu_slice,
    [LT_OP_UNSLICE] = &lt_cpu_unslice,
    [LT_OP_CONCAT] = &lt_cpu_concat,
    [LT_OP_GATHER] = &lt_cpu_gather,
    [LT_OP_SCATTER] = &lt_cpu_scatter,
    [LT_OP_TOP_INDICES] = &lt_cpu_top_indices,
    [LT_OP_TRUE_POSITIONS] = &lt_cpu_true_positions,
    [LT_OP_ROI_ALIGN] = &lt_cpu_roi_align,
    [LT_OP_ROI_ALIGN_GRADIENT] = &lt_cpu_roi_align_gradient,
    [LT_OP_SUPPRESS] = &lt_cpu_suppress,
    [LT_OP_FOREIGN] = &lt_cpu_foreign,
    [LT_OP_CUSTOM_GRADIENT] = &lt_cpu_reshape,
};

static const lt_kernel *find_kernel(lt_op_kind kind) {
    return kernels[kind];
}

/* The share of the accesses that miss the caches grows smoothly with the buffer's size. */
static double traffic_seconds(const lt_hardware *hardware, double moved_bytes, double buffer_bytes) {
    double sharing = fmax((hardware->threads + hardware->other_threads) / (double)THREADS_THAT_FILL_MEMORY, 1);
    double byte_seconds = MEMORY_BYTE_SECONDS * sharing / hardware->threads;
    return moved_bytes * byte_seconds * buffer_bytes / (buffer_bytes + lt_cache_bytes(hardware));
}

/* Threads divide whole tensors alike, so each thread reads what it wrote. They divide a producer's steps and its
 * reader's steps in different places, so much of a streamed tensor crosses from one core's cache to another's. That is
 * a loss only where the whole tensor would have stayed in the caches. */
static double streaming_seconds(const lt_hardware *hardware, double bytes) {
    double cache_bytes = lt_cache_bytes(hardware);
    return hardware->threads > 1 ? bytes * CROSSING_BYTE_SECONDS * cache_bytes / (bytes + cache_bytes) : 0;
}

const lt_backend lt_cpu_backend = {
    .name = "cpu",
    .find_kernel = find_kernel,
    .arena_space = &lt_host_space,
    .spill_space = &lt_file_space,
    .reports_overflow = true,
    .teams_seconds = TEAMS_SECONDS,
    .step_seconds = STEP_SECONDS,
    .traffic_seconds = traffic_seconds,
    .streaming_seconds = streaming_seconds,
    .update = lt_cpu_update,
    .add_squares = lt_cpu_add_squares,
    .multiply_add_limit = lt_cpu_multiply_add_limit,
};

const lt_machine lt_reference_machine = {
    .backend = &lt_cpu_backend,
    .hardware = {.isa = LT_ISA_SCALAR, .threads = 1},
    .direct_sums = true,
};
