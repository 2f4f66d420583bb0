#include "backends/cuda/kernels/common/calls.h"

double lt_cuda_operand_bytes(const lt_node *node, const lt_shape *extent) {
    lt_region region = lt_middle_region(&node->domain, extent), need;
    double bytes = lt_dtype_bytes(node->dtype);
    for (int axis = 0; axis < extent->rank; axis++)
        bytes *= lt_node_sums(node, axis) ? 1 : (double)extent->dims[axis];
    for (int i = 0; i < node->input_count && !lt_region_empty(&region); i++) {
        if (node->inputs[i]->op->packs)
            continue;
        node->op->needs(node, &region, i, &need);
        lt_shape needed = lt_region_extent(&need);
        bytes += (double)lt_shape_elements(&needed) * lt_dtype_bytes(node->inputs[i]->dtype);
    }
    return bytes;
}

bool lt_cuda_settle_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int launches,
                         lt_cost *cost) {
    cost->launches += launches;
    cost->moved_bytes += lt_cuda_operand_bytes(node, extent);
    lt_cuda_price(machine, LT_CUDA_PLAIN, 0, cost);
    return true;
}

bool lt_cuda_one_pass_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                           lt_cost *cost) {
    (void)algorithm;
    return lt_cuda_settle_cost(node, machine, extent, 1, cost);
}

bool lt_cuda_starts_sums(const lt_call *call) {
    for (int axis = 0; axis < call->region.rank; axis++)
        if (lt_node_sums(call->node, axis) && call->region.lo[axis] > 0)
            return false;
    return true;
}

bool lt_cuda_ends_sums(const lt_call *call) {
    for (int axis = 0; axis < call->region.rank; axis++)
        if (lt_node_sums(call->node, axis) && call->region.hi[axis] < call->node->domain.dims[axis])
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
