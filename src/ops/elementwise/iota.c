#include "ops/elementwise/iota.h"

static lt_status iota_infer(lt_node *node, lt_error *error) {
    (void)error;
    node->dtype = LT_I64;
    node->shape = (lt_shape){1, {*(const int64_t *)node->attrs}};
    return LT_OK;
}

/* A primitive without inputs has no use for `needs`. */
const lt_op lt_op_iota = {
    .kind = LT_OP_IOTA,
    .name = "iota",
    .attrs_bytes = sizeof(int64_t),
    .infer = iota_infer,
};

lt_node *lt_iota(lt_graph *graph, int64_t count) {
    return lt_graph_add(graph, &lt_op_iota, &count, NULL, 0);
}
