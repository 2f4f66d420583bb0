#include "passes/layout/holders.h"

lt_permutation lt_held_permutation(const lt_holders *h, const lt_node *node) {
    return h->permutations[node->id] ? *h->permutations[node->id] : lt_permutation_identity(&node->shape);
}

bool lt_held_layout(const lt_holders *h, const lt_node *node, bool split, lt_layout *layout) {
    lt_permutation permutation = lt_held_permutation(h, node);
    return lt_layout_of(&permutation, &node->shape, &lt_holder_of(h, node)->shape, split, layout);
}

lt_split lt_held_split(const lt_holders *h, const lt_node *node, int axis, int most) {
    lt_permutation permutation = lt_held_permutation(h, node);
    return lt_split_of(&permutation, &node->shape, &lt_holder_of(h, node)->shape, axis, most);
}

bool lt_is_held_in(const lt_holders *h, const lt_node *node, const lt_layout *layout) {
    lt_permutation has = lt_held_permutation(h, node), needs = lt_layout_permutation(layout, &node->shape);
    return lt_permutation_equal(&has, &needs);
}

void lt_hold(lt_holders *h, const lt_node *node, lt_node *holder, const lt_layout *layout) {
    lt_permutation permutation = lt_layout_permutation(layout, &node->shape);
    lt_permutation *kept =
        lt_permutation_is_identity(&permutation) ? NULL : lt_rewrite_array(h->rewrite, 1, sizeof permutation);
    if (kept)
        *kept = permutation;
    h->permutations[node->id] = kept;
    h->rewrite->replacement[node->id] = holder;
}

lt_node *lt_laid_out_as(const lt_holders *h, const lt_node *node, const lt_layout *layout, const lt_shape *shape) {
    lt_permutation from = lt_held_permutation(h, node), to = lt_layout_permutation(layout, &node->shape);
    return lt_rearrange(h->rewrite->to, lt_holder_of(h, node), &from, &to, shape);
}

lt_node *lt_laid_out(const lt_holders *h, const lt_node *node, const lt_layout *layout) {
    lt_shape shape = lt_layout_shape(layout, &node->shape);
    return lt_laid_out_as(h, node, layout, &shape);
}

lt_node *lt_row_major(const lt_holders *h, const lt_node *node) {
    if (!node)
        return NULL;
    lt_layout layout = lt_layout_ordered(node->shape.rank, NULL);
    return lt_laid_out(h, node, &layout);
}

lt_layout lt_leading_factors(const lt_holders *h, lt_node *const *nodes, int count, int axes, int room) {
    lt_layout layout = {0};
    for (int axis = 0; axis < axes; axis++) {
        int most = room - layout.rank - (axes - 1 - axis);
        lt_split finest = {.count = 1};
        for (int i = 0; i < count; i++) {
            lt_split split = lt_held_split(h, nodes[i], axis, most);
            if (!nodes[i]->constant && split.count > finest.count)
                finest = split;
        }
        lt_layout_insert_factors(&layout, layout.rank, axis, &finest, finest.count);
    }
    if (axes > 0 && layout.rank < room)
        lt_layout_keep_sample(&layout, &lt_holder_of(h, nodes[0])->shape);
    return layout;
}
