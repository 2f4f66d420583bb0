#include "backends/script/foreign.h"

#include "ops/foreign/foreign.h"

static void describe_foreign(const lt_node *node, lt_describer *to) {
    lt_describe_integer(to, "number", ((const lt_foreign_attrs *)node->attrs)->number);
}

/* The call gives its whole result, however little of it the step takes. */
static int64_t foreign_temporaries(const lt_node *node, const lt_region *region) {
    lt_shape extent = lt_region_extent(region);
    return lt_shape_equal(&extent, &node->shape) ? 0 : lt_node_bytes(node);
}

const lt_replay lt_replay_foreign = {describe_foreign, foreign_temporaries};
