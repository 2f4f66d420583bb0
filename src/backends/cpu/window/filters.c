/* The CPU's kernels for pool, resample and spread, which all run as separable filters. */
#include "backends/cpu/window/pool_bytes.h"
#include "backends/cpu/window/separable.h"
#include "backends/cpu/window/window.h"
#include "ops/window/spread.h"

#define TRANSPOSE_SECONDS 7e-9 /* The time that a spread takes to collect the taps of one index. */

static bool pool_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                      lt_cost *cost) {
    (void)algorithm;
    lt_separable filter = lt_pool_filter(node);
    if (lt_dtype_is_byte(node->dtype))
        lt_pool_bytes_cost(node, machine, extent, cost);
    else
        lt_separable_cost(&filter, node, machine, extent, cost);
    return true;
}

static lt_status pool_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_separable filter = lt_pool_filter(call->node);
    if (lt_dtype_is_byte(call->node->dtype))
        lt_pool_bytes_run(call);
    else
        lt_separable_run(&filter, call);
    return LT_OK;
}

const lt_kernel lt_cpu_pool = {.cost = pool_cost, .run = pool_run};

static bool resample_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                          lt_cost *cost) {
    (void)algorithm;
    lt_separable filter = lt_resample_filter(node);
    lt_separable_cost(&filter, node, machine, extent, cost);
    return true;
}

static lt_status resample_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_separable filter = lt_resample_filter(call->node);
    lt_separable_run(&filter, call);
    return LT_OK;
}

const lt_kernel lt_cpu_resample = {.cost = resample_cost, .run = resample_run};

static bool spread_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                        lt_cost *cost) {
    (void)algorithm;
    lt_adjoint_filter self;
    lt_spread_filter(node, &self);
    lt_separable_cost(&self.filter, node, machine, extent, cost);
    for (int axis = 0; axis < extent->rank; axis++)
        if (self.filter.axes[axis].taps)
            cost->seconds += (double)extent->dims[axis] * TRANSPOSE_SECONDS;
    return true;
}

static lt_status spread_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_adjoint_filter self;
    lt_spread_filter(call->node, &self);
    lt_separable_run(&self.filter, call);
    return LT_OK;
}

const lt_kernel lt_cpu_spread = {.cost = spread_cost, .run = spread_run};
