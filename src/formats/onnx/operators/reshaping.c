/* Operators that give the same elements another shape or order. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"

static int64_t nonzero_product(const lt_shape *shape) {
    int64_t product = 1;
    for (int axis = 0; axis < shape->rank; axis++)
        product *= lt_max(shape->dims[axis], 1);
    return product;
}

/* Works out the size that was given as -1, which `to` holds as 1 so far. If another size is 0, any value would do. It
 * then becomes what it would be with 1 in place of 0, so that a detector that finds no boxes can still reshape [0, 4]
 * to [0, -1]. */
static void infer_size(const lt_shape *from, lt_shape *to, int axis) {
    int64_t elements = lt_shape_elements(to) ? lt_shape_elements(from) : nonzero_product(from);
    to->dims[axis] = elements / nonzero_product(to);
}

/* To broadcast in the NCHWc layout, ONNX Runtime splits the blocks off as a fifth axis, and merges them again after.
 * lowtide holds such a tensor as if its blocks had one channel. */
static void split_or_merge_blocks(lt_operation *op, lt_list sizes) {
    lt_node *x = op->inputs[0];
    bool splits = x->shape.rank == 4;
    if (LT_REQUIRE(op,
                   sizes.count == 4 + splits && sizes.values[0] == 0 && sizes.values[2] == 0 && sizes.values[3] == 0,
                   "it reshapes a tensor in the NCHWc layout"))
        op->outputs[0] = splits ? lt_insert_axis(op->graph, x, 4) : lt_drop_axes(op->graph, x, 1U << 4);
}

static void lower_reshape(lt_operation *op) {
    lt_node *x = op->inputs[0];
    lt_list sizes = lt_list_argument(op, "shape", 1);
    if (lt_stopped(op) || !LT_REQUIRE(op, sizes.values, "the shape is missing") ||
        !LT_REQUIRE(op, sizes.count <= LT_MAX_RANK, "the shape has %d axes, and the limit is %d", sizes.count,
                    LT_MAX_RANK))
        return;
    bool zero_copies = !lt_attr_flag(op, "allowzero", false);
    if (op->input_forms[0] == LT_BLOCKED) {
        split_or_merge_blocks(op, sizes);
        return;
    }
    lt_shape given = {.rank = sizes.count}, shape = given;
    int inferred = -1;
    for (int axis = 0; axis < sizes.count; axis++) {
        int64_t size = given.dims[axis] = sizes.values[axis];
        if (size == 0 && zero_copies && axis < x->shape.rank)
            size = x->shape.dims[axis];
        if (size == -1 && inferred < 0) {
            inferred = axis;
            size = 1;
        }
        shape.dims[axis] = size;
    }
    if (inferred >= 0 && lt_shape_valid(&shape))
        infer_size(&x->shape, &shape, inferred);
    if (LT_REQUIRE(op, lt_shape_valid(&shape) && lt_shape_elements(&shape) == lt_shape_elements(&x->shape),
                   "cannot reshape %s to %s", LT_SHAPE_OF(x), lt_shape_text(&given).text))
        op->outputs[0] = lt_reshape(op->graph, x, &shape);
}

static void lower_flatten(lt_operation *op) {
    const lt_shape *shape = &op->inputs[0]->shape;
    int64_t given = lt_attr_int(op, "axis", 1);
    int axis = given == shape->rank ? shape->rank : lt_checked_axis(op, given, shape->rank);
    if (axis < 0)
        return;
    lt_shape matrix = {2, {lt_elements_between(shape, 0, axis), lt_elements_between(shape, axis, shape->rank)}};
    op->outputs[0] = lt_reshape(op->graph, op->inputs[0], &matrix);
}

static void lower_squeeze(lt_operation *op) {
    lt_node *x = op->inputs[0];
    lt_list list = lt_list_argument(op, "axes", 1);
    lt_axes axes;
    if (!lt_checked_axes(op, list, x->shape.rank, &axes))
        return;
    for (int i = 0; i < axes.count; i++) {
        if (x->shape.dims[axes.at[i]] == 1)
            continue;
        if (!LT_REQUIRE(op, !list.values, "axis %d of the input %s does not have size 1", axes.at[i], LT_SHAPE_OF(x)))
            return;
        axes.mask &= ~(1U << axes.at[i]);
    }
    op->outputs[0] = lt_drop_axes(op->graph, x, axes.mask);
}

static void lower_unsqueeze(lt_operation *op) {
    lt_node *x = op->inputs[0];
    lt_list list = lt_list_argument(op, "axes", 1);
    lt_axes axes;
    if (lt_stopped(op) || !LT_REQUIRE(op, list.values, "axes is missing") ||
        !LT_REQUIRE(op, list.count <= LT_MAX_RANK - x->shape.rank, "the output would have more than %d axes",
                    LT_MAX_RANK))
        return;
    lt_shape shape = {.rank = x->shape.rank + list.count};
    if (!lt_checked_axes(op, list, shape.rank, &axes))
        return;
    for (int axis = 0, old = 0; axis < shape.rank; axis++)
        shape.dims[axis] = axes.mask >> axis & 1 ? 1 : x->shape.dims[old++];
    op->outputs[0] = lt_reshape(op->graph, x, &shape);
}

static void lower_transpose(lt_operation *op) {
    lt_node *x = op->inputs[0];
    int rank = x->shape.rank;
    lt_list perm = lt_list_argument(op, "perm", LT_NO_INPUT);
    lt_axes order;
    if (!LT_REQUIRE(op, !perm.values || perm.count == rank, "perm has %d values, but the input has the shape %s",
                    perm.count, LT_SHAPE_OF(x)) ||
        !lt_checked_axes(op, perm, rank, &order))
        return;
    for (int axis = 0; !perm.values && axis < rank; axis++)
        order.at[axis] = rank - 1 - axis;
    op->outputs[0] = lt_transpose(op->graph, x, order.at);
}

/* Returns 0 if the node is refused. */
static int64_t block_size(lt_operation *op) {
    int64_t block = lt_attr_int(op, "blocksize", 0);
    bool valid = lt_require_rank(op, op->inputs[0], "the input", 4, 4) &&
                 LT_REQUIRE(op, block > 0 && block <= INT16_MAX, "blocksize is %" PRId64 ", but must be from 1 to %d",
                            block, INT16_MAX);
    return valid ? block : 0;
}

static void rearrange(lt_operation *op, const lt_shape *split, const int *order, const lt_shape *merged) {
    lt_node *blocks = lt_transpose(op->graph, lt_reshape(op->graph, op->inputs[0], split), order);
    op->outputs[0] = lt_reshape(op->graph, blocks, merged);
}

/* Whether the elements of one channel's block are neighbours along the depth, as in PyTorch's pixel shuffle. */
static bool keeps_blocks_together(lt_operation *op) {
    static const char *const modes[] = {"DCR", "CRD", NULL};
    return lt_choice(op, "mode", modes) == 1;
}

static void lower_depth_to_space(lt_operation *op) {
    const int64_t *dims = op->inputs[0]->shape.dims, block = block_size(op);
    if (!block ||
        !LT_REQUIRE(op, dims[1] % (block * block) == 0,
                    "%" PRId64 " channels do not divide into blocks of %" PRId64 " by %" PRId64, dims[1], block, block))
        return;
    int64_t channels = dims[1] / (block * block);
    lt_shape merged = {4, {dims[0], channels, dims[2] * block, dims[3] * block}};
    if (keeps_blocks_together(op))
        rearrange(op, &(lt_shape){6, {dims[0], channels, block, block, dims[2], dims[3]}}, (int[]){0, 1, 4, 2, 5, 3},
                  &merged);
    else
        rearrange(op, &(lt_shape){6, {dims[0], block, block, channels, dims[2], dims[3]}}, (int[]){0, 3, 4, 1, 5, 2},
                  &merged);
}

static void lower_space_to_depth(lt_operation *op) {
    const int64_t *dims = op->inputs[0]->shape.dims, block = block_size(op);
    if (!block || !LT_REQUIRE(op, dims[2] % block == 0 && dims[3] % block == 0,
                              "the input %s does not divide into blocks of %" PRId64 " by %" PRId64,
                              LT_SHAPE_OF(op->inputs[0]), block, block))
        return;
    int64_t height = dims[2] / block, width = dims[3] / block;
    const int *order = keeps_blocks_together(op) ? (int[]){0, 1, 3, 5, 2, 4} : (int[]){0, 3, 5, 1, 2, 4};
    rearrange(op, &(lt_shape){6, {dims[0], dims[1], height, block, width, block}}, order,
              &(lt_shape){4, {dims[0], lt_capped_product(dims[1], block * block), height, width}});
}

static const lt_operator entries[] = {
    LT_OPERATOR("DepthToSpace", 1, 1, 1, lower_depth_to_space, 0, NULL),
    LT_OPERATOR("Flatten", 1, 1, 1, lower_flatten, 0, NULL),
    LT_OPERATOR("Reshape", 1, 1, 2, lower_reshape, 0, NULL),
    LT_OPERATOR("SpaceToDepth", 1, 1, 1, lower_space_to_depth, 0, NULL),
    LT_OPERATOR("Squeeze", 1, 1, 2, lower_squeeze, 0, NULL),
    LT_OPERATOR("Transpose", 1, 1, 1, lower_transpose, 0, NULL),
    LT_OPERATOR("Unsqueeze", 1, 1, 2, lower_unsqueeze, 0, NULL),
};

const lt_family lt_family_reshaping = {entries, LT_COUNT(entries)};
