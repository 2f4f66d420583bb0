#include "backends/cpu/matmul/matmul.h"

#include "backends/cpu/product/cost.h"
#include "backends/cpu/product/direct.h"
#include "ops/matmul/matmul.h"

static bool matmul_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                        lt_cost *cost) {
    (void)algorithm;
    lt_product product;
    lt_matmul_product(node, &product);
    lt_direct_cost(&product, machine, extent, cost);
    cost->seconds += lt_epilogue_seconds(product.epilogue, machine, extent);
    return true;
}

static lt_status matmul_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_product product;
    lt_matmul_product(call->node, &product);
    lt_direct_run(&product, call);
    return LT_OK;
}

const lt_kernel lt_cpu_matmul = {.cost = matmul_cost, .run = matmul_run};
