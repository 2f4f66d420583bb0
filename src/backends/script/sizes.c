#include "backends/script/sizes.h"

int64_t lt_needed_elements(const lt_node *node, const lt_region *region, int input) {
    lt_region need;
    node->op->needs(node, region, input, &need);
    lt_shape extent = lt_region_extent(&need);
    return lt_shape_elements(&extent);
}

int64_t lt_result_elements(const lt_node *node, const lt_region *region) {
    int64_t elements = 1;
    for (int axis = 0; axis < region->rank; axis++)
        elements *= lt_node_sums(node, axis) ? 1 : region->hi[axis] - region->lo[axis];
    return elements;
}

int64_t lt_result_bytes(const lt_node *node, const lt_region *region) {
    return lt_result_elements(node, region) * lt_replay_element_bytes(node->dtype);
}

int64_t lt_operand_bytes(const lt_node *node, const lt_region *region) {
    return lt_needed_elements(node, region, 0) * lt_replay_element_bytes(node->inputs[0]->dtype);
}

/* The replayer holds the values before and after one axis, the contribution of one tap, and a few vectors of
 * indices. */
int64_t lt_axiswise_temporaries(const lt_node *node, const lt_region *region) {
    lt_region need;
    node->op->needs(node, region, 0, &need);
    lt_shape before = lt_region_extent(&need), after = lt_region_extent(region);
    int64_t elements = 1, longest = 0;
    for (int axis = 0; axis < region->rank; axis++) {
        int64_t length = lt_max(before.dims[axis], after.dims[axis]);
        elements *= length;
        longest = lt_max(longest, length);
    }
    return (3 * elements - lt_shape_elements(&after)) * lt_replay_element_bytes(node->dtype) +
           4 * LT_WIDE_BYTES * longest;
}
