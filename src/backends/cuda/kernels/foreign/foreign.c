#include "backends/cuda/kernels/foreign/foreign.h"

#include "backends/cuda/kernels/copy/copy.h"
#include "ops/foreign/call.h"

/* Nothing is known of the callback, so these only say that it is far dearer than a copy. Its own launches and traffic
 * are not counted. */
#define CALL_SECONDS 200e-6
#define PASSES 8

static bool foreign_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                         lt_cost *cost) {
    (void)algorithm;
    cost->scratch_bytes = lt_foreign_scratch_bytes(node, extent);
    cost->launches = cost->scratch_bytes > 0;
    cost->moved_bytes = 2.0 * cost->launches * (double)(lt_shape_elements(extent) * lt_dtype_bytes(node->dtype));
    lt_cuda_price(machine, LT_CUDA_PLAIN, 0, cost);
    cost->seconds +=
        CALL_SECONDS + PASSES * (double)lt_foreign_bytes(node) / lt_cuda_device_of(machine)->profile.bytes_per_second;
    return true;
}

static lt_status foreign_run(const lt_call *call, lt_error *error) {
    const lt_cuda_device *device = lt_cuda_device_of(call->machine);
    lt_view result;
    LT_TRY(lt_cuda_enter(device, error)); /* The callback may replace the current context. */
    lt_status status = lt_call_foreign(call, &result, error);
    lt_cuda_leave(device);
    if (status != LT_OK || lt_foreign_writes_in_place(call))
        return status;
    return lt_cuda_copy_region(call, &call->region, &call->output, call->node->dtype, &result, call->node->dtype,
                               error);
}

const lt_kernel lt_cuda_foreign = {.cost = foreign_cost, .run = foreign_run};
