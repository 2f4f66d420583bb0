#include "backends/script/reduce.h"

#include "backends/script/sizes.h"
#include "ops/reduce/reduce.h"

static void describe_reduce(const lt_node *node, lt_describer *to) {
    static const char *const names[] = {
        [LT_REDUCE_SUM] = "sum",
        [LT_REDUCE_MEAN] = "mean",
        [LT_REDUCE_VARIANCE] = "variance",
        [LT_REDUCE_PRODUCT] = "product",
        [LT_REDUCE_MIN] = "min",
        [LT_REDUCE_MAX] = "max",
        [LT_REDUCE_ARGMIN] = "argmin",
        [LT_REDUCE_ARGMAX] = "argmax",
        [LT_REDUCE_ARGMIN_LAST] = "argmin_last",
        [LT_REDUCE_ARGMAX_LAST] = "argmax_last",
    };
    const lt_reduce_attrs *attrs = node->attrs;
    to->word(to, "reduction", names[attrs->reduction]);
    for (int axis = 0; axis < node->shape.rank; axis++)
        lt_describe_integer(to, "reduces", attrs->axes >> axis & 1);
}

static int64_t reduce_temporaries(const lt_node *node, const lt_region *region) {
    lt_reduction reduction = ((const lt_reduce_attrs *)node->attrs)->reduction;
    bool copies = reduction == LT_REDUCE_PRODUCT || !lt_dtype_is_float(node->inputs[0]->dtype);
    return 5 * LT_WIDE_BYTES * lt_result_elements(node, region) +
           (copies ? 2 * LT_WIDE_BYTES * lt_needed_elements(node, region, 0) : 0);
}

const lt_replay lt_replay_reduce = {describe_reduce, reduce_temporaries};

/* The sums are taken in 64 bits, of a copy in that type. */
static int64_t cumulative_sum_temporaries(const lt_node *node, const lt_region *region) {
    return 2 * LT_WIDE_BYTES * lt_result_elements(node, region);
}

const lt_replay lt_replay_cumulative_sum = {NULL, cumulative_sum_temporaries};
