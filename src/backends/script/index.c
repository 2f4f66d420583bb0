#include "backends/script/index.h"

#include "backends/script/sizes.h"
#include "ops/index/index.h"

static void describe_index(const lt_node *node, lt_describer *to) {
    static const char *const combinations[] = {[LT_REPLACE] = "replace",
                                               [LT_COMBINE_ADD] = "sum",
                                               [LT_COMBINE_MUL] = "prod",
                                               [LT_COMBINE_MIN] = "amin",
                                               [LT_COMBINE_MAX] = "amax"};
    const lt_index_attrs *attrs = lt_index_attrs_of(node);
    lt_describe_integer(to, "axis", attrs->axis);
    lt_describe_integer(to, "largest", attrs->largest);
    to->word(to, "combination", combinations[attrs->combine]);
}

/* Checking and resolving the indices takes three tensors of their size. */
static int64_t index_temporaries(const lt_node *node, const lt_region *region) {
    return 3 * LT_WIDE_BYTES * lt_needed_elements(node, region, 1);
}

const lt_replay lt_replay_gather = {describe_index, index_temporaries};

/* The replayer's result has one extra slice, which takes the updates that land outside the region. */
static int64_t scatter_temporaries(const lt_node *node, const lt_region *region) {
    int axis = lt_index_attrs_of(node)->axis;
    return index_temporaries(node, region) + lt_result_bytes(node, region) / (region->hi[axis] - region->lo[axis]);
}

const lt_replay lt_replay_scatter = {describe_index, scatter_temporaries};

/* A sort holds values and indices, and holds them twice because it does not work in place. */
static int64_t sort_temporaries(const lt_node *node, const lt_region *region) {
    return 2 * (lt_operand_bytes(node, region) + LT_WIDE_BYTES * lt_needed_elements(node, region, 0));
}

const lt_replay lt_replay_top_indices = {describe_index, sort_temporaries};
