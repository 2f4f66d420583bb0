#include "passes/layout/permutation.h"

#include "ops/copy/arrange.h"

/* Returns the distance, in elements, between neighbours along `axis` of a row-major tensor. */
static int64_t stride_of(const lt_shape *shape, int axis) {
    int64_t stride = 1;
    for (int i = axis + 1; i < shape->rank; i++)
        stride *= shape->dims[i];
    return stride;
}

static lt_shape shape_of(const lt_permutation *permutation) {
    lt_shape shape = {.rank = permutation->count};
    for (int i = 0; i < permutation->count; i++)
        shape.dims[i] = permutation->digits[i].size;
    return shape;
}

static void append(lt_permutation *permutation, lt_digit digit) {
    if (permutation->count > 0 && permutation->digits[permutation->count - 1].stride == digit.size * digit.stride)
        digit.size *= permutation->digits[--permutation->count].size;
    if (digit.size > 1)
        permutation->digits[permutation->count++] = digit;
}

lt_permutation lt_permutation_identity(const lt_shape *shape) {
    lt_permutation permutation = {0};
    append(&permutation, (lt_digit){lt_shape_elements(shape), 1});
    return permutation;
}

bool lt_permutation_equal(const lt_permutation *a, const lt_permutation *b) {
    bool equal = a->count == b->count;
    for (int i = 0; i < a->count && equal; i++)
        equal = a->digits[i].size == b->digits[i].size && a->digits[i].stride == b->digits[i].stride;
    return equal;
}

/* Digit `i` spans the strides from `unit` to `unit` times its size. If `boundary` lies strictly between those, splits
 * the digit in two there. Returns false if the split would be uneven, or would give more than `room` digits. */
static bool split_digit(lt_permutation *permutation, int i, int64_t unit, int64_t boundary, int room) {
    lt_digit digit = permutation->digits[i];
    if (boundary <= unit || boundary >= unit * digit.size)
        return true;
    int64_t inner = boundary / unit;
    if (boundary % unit != 0 || digit.size % inner != 0 || permutation->count >= room)
        return false;
    for (int later = permutation->count++; later > i + 1; later--)
        permutation->digits[later] = permutation->digits[later - 1];
    permutation->digits[i] = (lt_digit){digit.size / inner, digit.stride * inner};
    permutation->digits[i + 1] = (lt_digit){inner, digit.stride};
    return true;
}

/* Splits a digit, if necessary, so that one digit has this logical stride. Returns false if that cannot be done. */
static bool split_logically(lt_permutation *permutation, int64_t stride, int room) {
    for (int i = 0; i < permutation->count; i++)
        if (!split_digit(permutation, i, permutation->digits[i].stride, stride, room))
            return false;
    return true;
}

/* Splits the digits at the boundaries between the holder's axes, as far as that is possible. */
static void split_physically(lt_permutation *permutation, const lt_shape *holder, int room) {
    for (int axis = 0; axis < holder->rank; axis++) {
        lt_shape sizes = shape_of(permutation);
        for (int i = sizes.rank - 1; i >= 0; i--)
            split_digit(permutation, i, stride_of(&sizes, i), stride_of(holder, axis), room);
    }
}

lt_layout lt_layout_ordered(int rank, const int *order) {
    lt_layout layout = {.rank = rank};
    for (int i = 0; i < rank; i++) {
        layout.axis_of[i] = order ? order[i] : i;
        layout.stride[i] = 1;
    }
    return layout;
}

void lt_layout_insert(lt_layout *layout, int at, int axis, int64_t size, int64_t stride) {
    for (int i = layout->rank++; i > at; i--) {
        layout->axis_of[i] = layout->axis_of[i - 1];
        layout->size[i] = layout->size[i - 1];
        layout->stride[i] = layout->stride[i - 1];
    }
    layout->axis_of[at] = axis;
    layout->size[at] = size;
    layout->stride[at] = stride;
}

/* Adds the logical axes of size 1 to the layout. A permutation does not mention them, yet their place matters if a
 * primitive enlarges them. If the holder has equally many axes of size 1, they take the places of those. Otherwise each
 * stands before the logical axes that follow it. */
static void insert_ones(lt_layout *layout, const lt_shape *shape, const lt_shape *holder) {
    bool as_many = shape->rank - lt_shape_squeezed(shape).rank == holder->rank - lt_shape_squeezed(holder).rank;
    int place = -1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] != 1)
            continue;
        int at = 0;
        if (as_many) {
            while (holder->dims[++place] != 1) {
            }
            lt_shape sizes = lt_layout_shape(layout, shape);
            while (at < layout->rank && (sizes.dims[at] == 1 || stride_of(&sizes, at - 1) > stride_of(holder, place)))
                at++;
        } else {
            while (at < layout->rank && layout->axis_of[at] < axis)
                at++;
        }
        lt_layout_insert(layout, at, axis, 0, 1);
    }
}

bool lt_layout_of(const lt_permutation *permutation, const lt_shape *shape, const lt_shape *holder, bool split,
                  lt_layout *layout) {
    int room = LT_MAX_RANK - (shape->rank - lt_shape_squeezed(shape).rank);
    lt_permutation digits = *permutation;
    if (lt_shape_elements(shape) == 0 || digits.count > room)
        return false;
    for (int axis = 0; axis < shape->rank; axis++)
        if (!split_logically(&digits, stride_of(shape, axis), room))
            return false;
    if (split)
        split_physically(&digits, holder, room);

    *layout = (lt_layout){0};
    for (int i = 0; i < digits.count; i++) {
        lt_digit digit = digits.digits[i];
        int axis = 0;
        while (stride_of(shape, axis) > digit.stride)
            axis++;
        int64_t size = digit.size == shape->dims[axis] ? 0 : digit.size;
        lt_layout_insert(layout, i, axis, size, digit.stride / stride_of(shape, axis));
    }
    insert_ones(layout, shape, holder);
    if (split)
        lt_layout_keep_sample(layout, holder);
    return true;
}

/* Returns the largest logical stride between `low` and `high` at which a digit or an axis of the holder starts, and
 * which divides that range evenly. Returns `low` if there is none. */
static int64_t next_boundary(const lt_permutation *permutation, const lt_shape *holder, int64_t low, int64_t high) {
    lt_shape sizes = shape_of(permutation);
    int64_t best = low;
    for (int i = 0; i < permutation->count; i++) {
        for (int axis = 0; axis < holder->rank; axis++) {
            int64_t unit = stride_of(&sizes, i), boundary = lt_max(stride_of(holder, axis), unit);
            if (boundary % unit != 0 || sizes.dims[i] % (boundary / unit) != 0)
                continue;
            int64_t stride = boundary / unit * permutation->digits[i].stride;
            if (stride > best && stride < high && high % stride == 0 && stride % low == 0)
                best = stride;
        }
    }
    return best;
}

lt_split lt_split_of(const lt_permutation *permutation, const lt_shape *shape, const lt_shape *holder, int axis,
                     int most) {
    if (lt_shape_elements(shape) == 0)
        return (lt_split){1, {shape->dims[axis]}};
    lt_split split = {0};
    int64_t low = stride_of(shape, axis), high = low * shape->dims[axis];
    do {
        int64_t boundary = split.count + 1 < most ? next_boundary(permutation, holder, low, high) : low;
        split.sizes[split.count++] = high / boundary;
        high = boundary;
    } while (high > low);
    return split;
}

void lt_layout_insert_factors(lt_layout *layout, int at, int axis, const lt_split *split, int count) {
    for (int i = 0; i < count; i++) {
        int64_t stride = 1;
        for (int later = i + 1; later < split->count; later++)
            stride *= split->sizes[later];
        lt_layout_insert(layout, at + i, axis, split->count > 1 ? split->sizes[i] : 0, stride);
    }
}

void lt_layout_keep_sample(lt_layout *layout, const lt_shape *holder) {
    if (layout->rank > 0 && layout->rank < LT_MAX_RANK && layout->size[0] > 1 && holder->dims[0] == 1)
        lt_layout_insert(layout, 0, layout->axis_of[0], 1, 0);
}

void lt_layout_sink_grown_axes(lt_layout *layout, const lt_shape *before, const lt_shape *after,
                               const lt_shape *holder) {
    int grown = layout->axis_of[0];
    if (layout->rank < 2 || before->dims[grown] != 1 || after->dims[grown] <= 1)
        return;
    bool factors = layout->size[1] != 0;
    if (!factors && grown == 0)
        return;
    lt_layout sunk = {0};
    int place = layout->rank - 2;
    for (int i = 1; i < layout->rank; i++) {
        lt_layout_insert(&sunk, sunk.rank, layout->axis_of[i], layout->size[i], layout->stride[i]);
        place = factors && layout->axis_of[i] == layout->axis_of[1] ? i : place;
    }
    lt_layout_insert(&sunk, place, grown, 0, 1);
    lt_layout_keep_sample(&sunk, holder);
    *layout = sunk;
}

bool lt_layout_interleaves(const lt_layout *layout) {
    unsigned seen = 0;
    for (int i = 0, previous = -1; i < layout->rank; i++) {
        int axis = layout->axis_of[i];
        if (layout->size[i] <= 1)
            continue;
        if (axis != previous && seen >> axis & 1)
            return true;
        /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): no axis is negative */
        seen |= 1U << axis;
        previous = axis;
    }
    return false;
}

lt_layout lt_layout_gathered(const lt_layout *layout) {
    lt_layout gathered = {0};
    for (int i = 0; i < layout->rank; i++) {
        bool leads = true;
        for (int other = 0; other < layout->rank; other++)
            leads &= layout->axis_of[other] != layout->axis_of[i] || layout->stride[other] <= layout->stride[i];
        if (leads)
            lt_layout_insert(&gathered, gathered.rank, layout->axis_of[i], 0, 1);
    }
    return gathered;
}

lt_layout lt_layout_ending_with(const lt_layout *layout, int axis) {
    lt_layout result = {0};
    for (int i = 0; i < layout->rank; i++)
        if (layout->axis_of[i] != axis)
            lt_layout_insert(&result, result.rank, layout->axis_of[i], layout->size[i], layout->stride[i]);
    lt_layout_insert(&result, result.rank, axis, 0, 1);
    return result;
}

bool lt_layout_pad(lt_layout *layout, const lt_shape *shape, const lt_shape *holder, int host) {
    if (layout->rank >= holder->rank)
        return false;
    for (int i = 0; i < holder->rank; i++) {
        if (i < layout->rank && lt_layout_shape(layout, shape).dims[i] == holder->dims[i])
            continue;
        if (holder->dims[i] != 1 || layout->rank == holder->rank)
            return false;
        lt_layout_insert(layout, i, host, 1, 0);
    }
    return true;
}

lt_shape lt_layout_shape(const lt_layout *layout, const lt_shape *shape) {
    lt_shape sizes = {.rank = layout->rank};
    for (int i = 0; i < layout->rank; i++) {
        int64_t whole = shape->dims[layout->axis_of[i]];
        sizes.dims[i] = layout->size[i] == 0 || whole == 1 ? whole : layout->size[i];
    }
    return sizes;
}

bool lt_layout_serves(const lt_layout *layout, const lt_shape *shape) {
    lt_shape sizes = lt_layout_shape(layout, shape);
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t product = 1;
        for (int i = 0; i < layout->rank; i++)
            product *= layout->axis_of[i] == axis ? sizes.dims[i] : 1;
        if (product != shape->dims[axis])
            return false;
    }
    return true;
}

lt_permutation lt_layout_permutation(const lt_layout *layout, const lt_shape *shape) {
    lt_shape sizes = lt_layout_shape(layout, shape);
    lt_permutation permutation = {0};
    for (int i = 0; i < layout->rank && lt_shape_elements(shape) > 0; i++)
        if (sizes.dims[i] > 1)
            append(&permutation, (lt_digit){sizes.dims[i], layout->stride[i] * stride_of(shape, layout->axis_of[i])});
    return permutation;
}

/* Returns the stride that `digit` has in memory under the permutation `to`. It must lie within one digit of `to`. */
static int64_t stride_under(const lt_permutation *to, lt_digit digit) {
    lt_shape sizes = shape_of(to);
    int i = 0;
    while (digit.stride < to->digits[i].stride || digit.stride >= to->digits[i].stride * to->digits[i].size)
        i++;
    return digit.stride / to->digits[i].stride * stride_of(&sizes, i);
}

/* Transposes `node` into row-major order. Its axes of more than one element correspond to `digits`. Its axes of size 1
 * go where `shape` has such axes, and any that are left over go to the front. */
static lt_node *sort_axes(lt_graph *graph, lt_node *node, const lt_permutation *digits, const lt_shape *shape) {
    int64_t strides[LT_MAX_RANK]; /* An axis of size 1 has 0, and an axis that has been placed has -1. */
    int rank = node->shape.rank, order[LT_MAX_RANK];
    int spare = (int)lt_max((rank - digits->count) - (shape->rank - lt_shape_squeezed(shape).rank), 0);
    for (int axis = 0, next = 0; axis < rank; axis++)
        strides[axis] = node->shape.dims[axis] == 1 ? 0 : digits->digits[next++].stride;
    for (int place = 0; place < rank; place++) {
        bool wants_one = place < spare || (place - spare < shape->rank && shape->dims[place - spare] == 1);
        int best = 0;
        for (int axis = 1; axis < rank && !(wants_one && strides[best] == 0); axis++)
            if (strides[axis] > strides[best] || (wants_one && strides[axis] == 0))
                best = axis;
        order[place] = best;
        strides[best] = -1;
    }
    return lt_transpose(graph, node, order);
}

/* Restates `from` as a permutation of the physical tensor of `to`. Returns false if the digits of the two cannot be
 * split into a common set. */
static bool relative_permutation(const lt_permutation *from, const lt_permutation *to, lt_permutation *relative) {
    *relative = *from;
    for (int i = 0; i < to->count; i++)
        if (!split_logically(relative, to->digits[i].stride, LT_MAX_RANK))
            return false;
    for (int i = 0; i < relative->count; i++)
        relative->digits[i].stride = stride_under(to, relative->digits[i]);
    return true;
}

/* Returns a node that holds in row-major order what `node` holds in the permutation `digits`. The transpose keeps apart
 * the axes of both the node's shape and `shape`. A box in either shape then stays a box, which lets the transpose
 * stream, and there is usually nothing to reshape before or after it. */
static lt_node *make_row_major(lt_graph *graph, lt_node *node, lt_permutation digits, const lt_shape *shape) {
    if (!node || lt_permutation_is_identity(&digits))
        return node;
    split_physically(&digits, &node->shape, LT_MAX_RANK);
    for (int axis = 0; axis < shape->rank; axis++)
        split_logically(&digits, stride_of(shape, axis), LT_MAX_RANK);
    lt_shape sizes = shape_of(&digits), present = lt_shape_squeezed(&node->shape);
    if (!lt_shape_equal(&sizes, &present)) {
        /* A single sample keeps its axis, if the transpose then gives `shape` without a further reshape. */
        bool sample = node->shape.dims[0] == 1 && shape->dims[0] == 1 && lt_shape_squeezed(shape).rank == sizes.rank;
        node = lt_regroup(graph, node, sample, node->shape.rank, sizes.rank, sizes.dims);
    }
    return node ? sort_axes(graph, node, &digits, shape) : NULL;
}

lt_node *lt_rearrange(lt_graph *graph, lt_node *node, const lt_permutation *from, const lt_permutation *to,
                      const lt_shape *shape) {
    if (!lt_permutation_equal(from, to)) {
        lt_permutation relative, row_major = lt_permutation_identity(shape);
        if (!relative_permutation(from, to, &relative)) {
            node = make_row_major(graph, node, *from, &(lt_shape){0});
            relative_permutation(&row_major, to, &relative);
        }
        node = make_row_major(graph, node, relative, shape);
    }
    return lt_reshape(graph, node, shape);
}
