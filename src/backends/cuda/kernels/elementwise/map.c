/* Launches a map, or a fused one. */
#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/elementwise/arguments.h"
#include "backends/cuda/kernels/elementwise/elementwise.h"
#include "backends/cuda/kernels/formula/code.h"

#define MOST_WIDE_INPUTS 10 /* More inputs than this, of eight lanes each, would take too many registers. */

/* A thread takes enough elements to make a whole word of a 16-bit operand. */
static int most_lanes(const lt_node *node) {
    bool is_narrow = lt_dtype_bytes(node->dtype) <= 2, is_wide = lt_dtype_bytes(node->dtype) == 8;
    for (int i = 0; i < node->input_count; i++) {
        is_narrow |= lt_dtype_bytes(node->inputs[i]->dtype) <= 2;
        is_wide |= lt_dtype_bytes(node->inputs[i]->dtype) == 8;
    }
    return is_narrow && !is_wide && node->input_count <= MOST_WIDE_INPUTS ? 2 * LT_CUDA_QUAD : LT_CUDA_QUAD;
}

static lt_status map_run(const lt_call *call, lt_error *error) {
    const lt_node *node = call->node;
    lt_cuda_formula room;
    const lt_cuda_formula *formula = lt_cuda_formula_of(node, &room);
    lt_cuda_map_arguments a = {.reporter = lt_cuda_reporter_of(call), .views = {lt_cuda_output_in_region(call)}};
    int count = 1 + node->input_count, lanes = most_lanes(node);
    for (int i = 1; i < count; i++)
        a.views[i] = lt_cuda_operand(call, formula, i - 1, &call->region);
    lt_shape extent = lt_region_extent(&call->region), folded = lt_cuda_fold(&extent, a.views, count);
    a.box = lt_cuda_box_of(&folded, lt_cuda_unbroken_lanes(&folded, a.views, count, lanes));
    lt_cuda_code code;
    const char *more = lanes == LT_CUDA_QUAD ? "#define LANES QUAD" : "#define LANES (2 * QUAD)";
    lt_cuda_entry entry = {"elementwise/map.cu", "map", lt_cuda_write_code(node, formula, more, &code)};
    return lt_cuda_launch_threads(call, &entry, a.box.count, &a, error);
}

LT_CUDA_KERNEL(lt_cuda_map, lt_cuda_one_pass, map_run);
