#include "backends/script/copy.h"

#include "backends/script/sizes.h"
#include "ops/copy/copy.h"

const lt_replay lt_replay_reshape = {NULL, lt_operand_bytes};

static void describe_transpose(const lt_node *node, lt_describer *to) {
    for (int axis = 0; axis < node->shape.rank; axis++)
        lt_describe_integer(to, "order", lt_transpose_order(node)[axis]);
}

const lt_replay lt_replay_transpose = {describe_transpose, NULL};

static void describe_slice(const lt_node *node, lt_describer *to) {
    static const char *const borders[] = {[LT_BORDER_FILL] = "fill",
                                          [LT_BORDER_EDGE] = "edge",
                                          [LT_BORDER_REFLECT] = "reflect",
                                          [LT_BORDER_WRAP] = "wrap"};
    const lt_slice_attrs *attrs = node->attrs;
    to->word(to, "border", borders[attrs->border]);
    to->numbers(to, "fill", node->dtype, attrs->fill, 1);
    for (int axis = 0; axis < node->shape.rank; axis++) {
        lt_describe_integer(to, "starts", attrs->axes[axis].start);
        lt_describe_integer(to, "steps", attrs->axes[axis].step);
    }
}

static int64_t slice_temporaries(const lt_node *node, const lt_region *region) {
    const lt_slice_attrs *attrs = node->attrs;
    if (attrs->border != LT_BORDER_FILL)
        return lt_axiswise_temporaries(node, region);
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (attrs->axes[axis].step < 0)
            return lt_result_bytes(node, region);
    return 0;
}

const lt_replay lt_replay_slice = {describe_slice, slice_temporaries};

const lt_replay lt_replay_unslice = {describe_slice, lt_axiswise_temporaries};

static void describe_concat(const lt_node *node, lt_describer *to) {
    lt_describe_integer(to, "axis", lt_concat_axis(node));
}

const lt_replay lt_replay_concat = {describe_concat, NULL};
