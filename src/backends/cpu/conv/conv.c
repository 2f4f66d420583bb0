#include "backends/cpu/conv/conv.h"

#include "backends/cpu/conv/algorithms.h"
#include "backends/cpu/conv/depthwise.h"
#include "backends/cpu/conv/winograd/winograd.h"
#include "backends/cpu/product/cost.h"
#include "backends/cpu/product/direct.h"
#include "ops/conv/conv.h"

static bool conv_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                      lt_cost *cost) {
    lt_product product;
    lt_winograd winograd;
    lt_conv_product(node, &product);
    bool direct_sums = machine->direct_sums || ((const lt_conv_node_attrs *)node->attrs)->conv.direct_sums;
    if (algorithm == LT_CONV_DIRECT)
        (product.depthwise ? lt_depthwise_cost : lt_direct_cost)(&product, machine, extent, cost);
    else if (!direct_sums && lt_conv_winograd(&product, algorithm, &winograd))
        lt_winograd_cost(&winograd, machine, extent, cost);
    else
        return false;
    cost->seconds += lt_epilogue_seconds(product.epilogue, machine, extent);
    return true;
}

static lt_status conv_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_product product;
    lt_winograd winograd;
    lt_conv_product(call->node, &product);
    if (call->algorithm != LT_CONV_DIRECT && lt_conv_winograd(&product, call->algorithm, &winograd))
        lt_winograd_run(&winograd, call);
    else
        (product.depthwise ? lt_depthwise_run : lt_direct_run)(&product, call);
    return LT_OK;
}

const lt_kernel lt_cpu_conv = {.algorithms = lt_conv_algorithms, .cost = conv_cost, .run = conv_run};
