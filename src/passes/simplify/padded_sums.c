#include "passes/simplify/padded_sums.h"

#include <string.h>

#include "ops/copy/arrange.h"
#include "ops/copy/slice.h"

/* A tensor that lies at [start, end) along one axis, among zeros. */
typedef struct part {
    lt_node *node;
    int axis;
    int64_t start, end;
} part;

static bool find_part(const lt_node *padded, part *found) {
    static const lt_slice_attrs zeros = {.border = LT_BORDER_FILL};
    const lt_slice_attrs *attrs = padded->attrs;
    if (padded->op != &lt_op_slice || attrs->border != zeros.border ||
        memcmp(attrs->fill, zeros.fill, sizeof zeros.fill) != 0)
        return false;
    lt_node *node = padded->inputs[0];
    int changed = 0;
    for (int axis = 0; axis < padded->shape.rank; axis++) {
        const lt_slice_axis *along = &attrs->axes[axis];
        if (lt_slice_is_identity(along, node->shape.dims[axis]))
            continue;
        *found = (part){node, axis, -along->start, node->shape.dims[axis] - along->start};
        if (along->step != 1 || found->start < 0 || found->end > padded->shape.dims[axis])
            return false;
        changed++;
    }
    return changed == 1;
}

/* Adds a part to the list. A concat along the same axis adds its own parts, as long as one more would still fit. */
static int list_parts(const part *p, lt_node **parts, int count) {
    const lt_node *node = p->node;
    bool opens =
        node->op == &lt_op_concat && lt_concat_axis(node) == p->axis && count + node->input_count < LT_MAX_INPUTS;
    for (int i = 0; i < (opens ? node->input_count : 1); i++)
        parts[count++] = opens ? node->inputs[i] : p->node;
    return count;
}

lt_node *lt_join_padded(lt_graph *graph, lt_node *a, lt_node *b) {
    part x, y;
    if (!find_part(a, &x) || !find_part(b, &y) || !lt_shape_equal(&a->shape, &b->shape) || x.axis != y.axis ||
        (x.end != y.start && y.end != x.start))
        return NULL;
    const part *first = x.end == y.start ? &x : &y, *second = first == &x ? &y : &x;
    lt_node *parts[LT_MAX_INPUTS];
    int count = list_parts(second, parts, list_parts(first, parts, 0));
    lt_slice_axis whole = {a->shape.dims[x.axis], -first->start, 1};
    return lt_slice_along(graph, lt_concat(graph, parts, count, x.axis), x.axis, whole);
}
