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

/* A cumulative sum covers its region, and true_positions its whole line. */
static int64_t length_of(const lt_node *node, const lt_region *region) {
    int axis = axis_of(node);
    return lists_positions(node) ? node->shape.dims[axis] : region->hi[axis] - region->lo[axis];
}

static int64_t chunks_of(const lt_node *node, const lt_region *region) {
    int64_t lines = lt_shape_elements(&node->shape) / lt_max(node->shape.dims[axis_of(node)], 1);
    return lt_max(lt_min(length_of(node, region) / CHUNK_LENGTH, MOST_CHUNKS / lt_max(lines, 1)), 1);
}

static bool sums_chunks(const lt_node *node, const lt_region *region) {
    return lists_positions(node) || chunks_of(node, region) > 1;
}

static int64_t line_sum_bytes(const lt_node *node, const lt_region *region) {
    lt_shape lines = lt_region_extent(region);
    lines.dims[axis_of(node)] = 1;
    return lt_shape_elements(&lines) * (int64_t)sizeof(double);
}

static void scan_tally(const lt_node *node, const lt_region *region, lt_cost *cost) {
    lt_cuda_one_pass(node, region, cost);
    int axis = axis_of(node);
    int64_t sum_bytes = line_sum_bytes(node, region);
    bool continues = !lists_positions(node) && region->lo[axis] > 0;
    cost->moved_bytes += (double)((continues + (length_of(node, region) < node->shape.dims[axis])) * sum_bytes);
    if (!sums_chunks(node, region))
        return;
    cost->launches++;
    cost->scratch_bytes = (1 + chunks_of(node, region)) * sum_bytes;
    cost->moved_bytes +=
        lt_cuda_input_bytes(node, region, 0) + 2 * (double)((continues + chunks_of(node, region)) * sum_bytes);
    cost->moved_bytes -= lists_positions(node) ? 0 : (double)sum_bytes; /* No chunk starts from the last one's sum. */
}

/* A part of the axis has no carry if it is all that its tile needs. */
static double scan_excess(const lt_call *call) {
    int axis = axis_of(call->node);
    bool is_part = length_of(call->node, &call->region) < call->node->shape.dims[axis];
    return (is_part - (call->carry != NULL)) * (double)line_sum_bytes(call->node, &call->region);
}

static lt_status scan_run(const lt_call *call, lt_error *error) {
    const lt_node *node = call->node;
    int axis = axis_of(node);
    int64_t size = length_of(node, &call->region), chunks = chunks_of(node, &call->region);
    int64_t first = lists_positions(node) ? call->region.lo[axis] : 0;
    lt_shape lines = lt_region_extent(&call->region);
    int64_t end = first + lines.dims[axis];
    lines.dims[axis] = 1;
    lt_cuda_scan_arguments a = {.lines = lt_cuda_box_of(&lines, 1),
                                .output = lt_cuda_output_in_region(call),
                                .input = lt_cuda_input_in_region(call, 0),
                                .totals = sums_chunks(node, &call->region) ? call->scratch : call->carry,
                                .carry = call->carry,
                                .line_count = lt_cuda_divisor_of(lt_shape_elements(&lines)),
                                .length = size,
                                .chunk_length = lt_ceil_div(size, chunks),
                                .chunks = chunks,
                                .first = first,
                                .end = end,
                                .starts = call->region.lo[axis] == first,
                                .axis = axis};
    lt_cuda_shift(&a.input, axis, -a.first);
    int64_t later = 1;
    for (int other = axis + 1; other < lines.rank; other++)
        later *= node->shape.dims[other];
    a.team_bits = later < LT_CUDA_QUAD && size >= LT_CUDA_WARP ? WARP_BITS : 0;
    int64_t threads = a.lines.count * a.chunks << a.team_bits;
    lt_cuda_entry entry = {FILE_NAME, "sum_chunks", lt_cuda_number_settings(node->inputs[0]->dtype)};
    if (sums_chunks(node, &call->region))
        LT_TRY(lt_cuda_launch_threads(call, &entry, threads, &a, error));
    entry.name = lists_positions(node) ? "true_positions" : "cumulative_sum";
    return lt_cuda_launch_threads(call, &entry, threads, &a, error);
}

LT_CUDA_SPARSE_KERNEL(lt_cuda_cumulative_sum, scan_tally, scan_excess, scan_run);
LT_CUDA_KERNEL(lt_cuda_true_positions, scan_tally, scan_run);
