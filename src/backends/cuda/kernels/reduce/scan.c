/* Launches the cumulative sum, and true_positions, which counts the true elements in the same way. */
#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/reduce/arguments.h"
#include "backends/cuda/kernels/reduce/reduce.h"
#include "ops/reduce/reduce.h"

#define FILE_NAME "reduce/scan.cu"
#define CHUNK_LENGTH 1024
#define MOST_CHUNKS 1024 /* of all the node's lines together */
#define WARP_BITS 5

static bool lists_positions(const lt_node *node) {
    return node->op->kind == LT_OP_TRUE_POSITIONS;
}

static int axis_of(const lt_node *node) {
    return lists_positions(node) ? 0 : lt_cumulative_sum_axis(node);
}

/* The chunks depend on the node alone, so every region sums a line in the same order. */
static int64_t chunks_of(const lt_node *node) {
    int64_t length = lt_max(node->shape.dims[axis_of(node)], 1), lines = lt_shape_elements(&node->shape) / length;
    return lt_max(lt_min(length / CHUNK_LENGTH, MOST_CHUNKS / lt_max(lines, 1)), 1);
}

static bool sums_chunks(const lt_node *node) {
    return lists_positions(node) || chunks_of(node) > 1;
}

static void scan_tally(const lt_node *node, const lt_region *region, lt_cost *cost) {
    lt_cuda_one_pass(node, region, cost);
    if (!sums_chunks(node))
        return;
    lt_shape totals = lt_region_extent(region);
    totals.dims[axis_of(node)] = chunks_of(node);
    cost->launches++;
    cost->scratch_bytes = lt_shape_elements(&totals) * (int64_t)sizeof(double);
    cost->moved_bytes += lt_cuda_input_bytes(node, region, 0) + 2 * (double)cost->scratch_bytes;
}

static lt_status scan_run(const lt_call *call, lt_error *error) {
    const lt_node *node = call->node;
    int axis = axis_of(node);
    int64_t size = node->shape.dims[axis];
    lt_shape lines = lt_region_extent(&call->region);
    lines.dims[axis] = 1;
    lt_cuda_scan_arguments a = {.lines = lt_cuda_box_of(&lines, 1),
                                .output = lt_cuda_output_in_region(call),
                                .input = lt_cuda_input_in_region(call, 0),
                                .totals = call->scratch,
                                .line_count = lt_cuda_divisor_of(lt_shape_elements(&lines)),
                                .length = lists_positions(node) ? size : call->region.hi[axis],
                                .chunk_length = lt_ceil_div(size, chunks_of(node)),
                                .chunks = chunks_of(node),
                                .first = call->region.lo[axis],
                                .end = call->region.hi[axis],
                                .axis = axis};
    lt_cuda_shift(&a.input, axis, -a.first);
    int64_t later = 1;
    for (int other = axis + 1; other < lines.rank; other++)
        later *= node->shape.dims[other];
    a.team_bits = later < LT_CUDA_QUAD && size >= LT_CUDA_WARP ? WARP_BITS : 0;
    int64_t threads = a.lines.count * a.chunks << a.team_bits;
    lt_cuda_entry entry = {FILE_NAME, "sum_chunks", lt_cuda_number_settings(node->inputs[0]->dtype)};
    if (sums_chunks(node))
        LT_TRY(lt_cuda_launch_threads(call, &entry, threads, &a, error));
    entry.name = lists_positions(node) ? "true_positions" : "cumulative_sum";
    return lt_cuda_launch_threads(call, &entry, threads, &a, error);
}

LT_CUDA_KERNEL(lt_cuda_cumulative_sum, scan_tally, scan_run);
LT_CUDA_KERNEL(lt_cuda_true_positions, scan_tally, scan_run);
