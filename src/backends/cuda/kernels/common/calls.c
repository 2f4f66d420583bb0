#include "backends/cuda/kernels/common/calls.h"

double lt_cuda_input_bytes(const lt_node *node, const lt_region *region, int input) {
    if (lt_region_empty(region))
        return 0;
    lt_region need;
    node->op->needs(node, region, input, &need);
    lt_shape extent = lt_region_extent(&need);
    return (double)lt_shape_elements(&extent) * lt_dtype_bytes(node->inputs[input]->dtype);
}

double lt_cuda_output_bytes(const lt_node *node, const lt_region *region) {
    double bytes = lt_dtype_bytes(node->dtype);
    for (int axis = 0; axis < region->rank; axis++)
        bytes *= lt_node_sums(node, axis) ? 1 : (double)(region->hi[axis] - region->lo[axis]);
    return bytes;
}

void lt_cuda_one_pass(const lt_node *node, const lt_region *region, lt_cost *cost) {
    cost->launches++;
    cost->moved_bytes += lt_cuda_output_bytes(node, region);
    for (int i = 0; i < node->input_count; i++)
        cost->moved_bytes += lt_cuda_input_bytes(node, region, i);
}

/* Taps that lie a whole number of strides apart read the same indices, but for some windows at the end. */
int64_t lt_cuda_combed(lt_cuda_comb comb, int64_t size) {
    if (comb.count > 0 && comb.dilation == 1 && comb.taps >= comb.stride)
        return lt_clamp(comb.start + (comb.count - 1) * comb.stride + comb.taps, 0, size) -
               lt_clamp(comb.start, 0, size);
    int64_t period = 1, total = 0;
    while (period < comb.taps && period * comb.dilation % comb.stride != 0)
        period++;
    for (int64_t tap = 0; tap < comb.taps; tap++) {
        int64_t start = comb.start + tap * comb.dilation;
        int64_t first = tap < period ? 0 : lt_max(comb.count - period * comb.dilation / comb.stride, 0);
        total += lt_clamp(lt_ceil_div(size - start, comb.stride), first, comb.count) -
                 lt_clamp(lt_ceil_div(-start, comb.stride), first, comb.count);
    }
    return total;
}

bool lt_cuda_add_time(const lt_machine *machine, lt_cost *cost) {
    double more = cost->seconds;
    lt_cuda_price(machine, LT_CUDA_PLAIN, 0, cost);
    cost->seconds += more;
    return true;
}

bool lt_cuda_starts_sums(const lt_node *node, const lt_region *region) {
    for (int axis = 0; axis < region->rank; axis++)
        if (lt_node_sums(node, axis) && region->lo[axis] > 0)
            return false;
    return true;
}

bool lt_cuda_ends_sums(const lt_node *node, const lt_region *region) {
    for (int axis = 0; axis < region->rank; axis++)
        if (lt_node_sums(node, axis) && region->hi[axis] < node->domain.dims[axis])
            return false;
    return true;
}

lt_cuda_reporter lt_cuda_reporter_of(const lt_call *call) {
    void *fault = lt_cu_pointer_to(lt_cuda_device_of(call->machine)->fault);
    return (lt_cuda_reporter){fault, call->node->id, call->overflowed != NULL};
}

const char *lt_cuda_type_name(lt_dtype dtype) {
    static const char *const names[] = {
        [LT_F32] = "float", [LT_F64] = "double", [LT_F16] = "f16",  [LT_BF16] = "bf16", [LT_I8] = "i8",
        [LT_I16] = "i16",   [LT_I32] = "int",    [LT_I64] = "i64",  [LT_U8] = "u8",     [LT_U16] = "u16",
        [LT_U32] = "u32",   [LT_U64] = "u64",    [LT_BOOL] = "flag"};
    return names[dtype];
}

const char *lt_cuda_number_settings(lt_dtype dtype) {
    return lt_dtype_widens(dtype) ? "#define NUMBER float\n"
           : dtype == LT_F64      ? "#define NUMBER double\n"
           : dtype == LT_U64      ? "#define NUMBER u64\n"
                                  : "#define NUMBER i64\n";
}
