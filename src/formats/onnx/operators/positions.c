/* The operators that place a transformer's tokens: in a rotation, or in a cache. */
#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"
#include "ops/elementwise/check.h"
#include "ops/index/index.h"

/* A cache of cosines or sines as [samples, tokens, 1, pairs], for `x` as [samples, tokens, heads, features]. */
static lt_node *angles_of(lt_operation *op, int input, const lt_node *x, int64_t pairs) {
    lt_graph *graph = op->graph;
    lt_node *cache = lt_cast_like(graph, op->inputs[input], x), *ids = lt_operand(op, 3);
    if (!cache || !lt_require_rank(op, cache, "a cache", ids ? 2 : 3, ids ? 2 : 3) ||
        (ids && !lt_require_rank(op, ids, "position_ids", 2, 2)))
        return NULL;
    if (ids) {
        ids = lt_range_check(graph, lt_cast(graph, ids, LT_I64), 0, cache->shape.dims[0] - 1, "the position");
        cache = lt_gather(graph, lt_insert_axis(graph, cache, 0), lt_insert_axis(graph, ids, 2), 1);
    }
    lt_shape wanted = {3, {x->shape.dims[0], x->shape.dims[1], pairs}};
    return cache && lt_require_broadcast(op, cache, "a cache", &wanted) ? lt_insert_axis(graph, cache, 2) : NULL;
}

/* Turns pairs among the first `rotated` features. A pair is two neighbours, or one feature from each half. */
static lt_node *rotate(lt_operation *op, lt_node *x, int64_t rotated) {
    lt_graph *graph = op->graph;
    int64_t pairs = rotated / 2;
    bool interleaved = lt_attr_flag(op, "interleaved", false);
    lt_node *cosines = angles_of(op, 1, x, pairs), *sines = angles_of(op, 2, x, pairs), *parts[2], *turned[2];
    for (int i = 0; i < 2; i++)
        parts[i] = lt_slice_along(graph, x, 3, (lt_slice_axis){pairs, interleaved ? i : i * pairs, 1 + interleaved});
    for (int i = 0; i < 2; i++) {
        lt_node *own = lt_binary(graph, LT_FN_MUL, parts[i], cosines);
        own = lt_binary(graph, i ? LT_FN_ADD : LT_FN_SUB, own, lt_binary(graph, LT_FN_MUL, parts[1 - i], sines));
        turned[i] = lt_insert_axis(graph, own, 3 + interleaved);
    }
    parts[0] = lt_merge_axes(graph, lt_concat(graph, turned, 2, 3 + interleaved), 3, 5);
    parts[1] = lt_slice_along(graph, x, 3, (lt_slice_axis){x->shape.dims[3] - rotated, rotated, 1});
    return lt_concat(graph, parts, 2, 3);
}

static void lower_rotary_embedding(lt_operation *op) {
    lt_graph *graph = op->graph;
    const lt_shape *shape = &op->inputs[0]->shape;
    int64_t heads = lt_attr_int(op, "num_heads", 0), rotated = lt_attr_int(op, "rotary_embedding_dim", 0);
    bool merged = shape->rank == 3;
    if (!lt_require_rank(op, op->inputs[0], "the input", 3, 4) ||
        !LT_REQUIRE(op, !merged || (heads > 0 && shape->dims[2] % heads == 0),
                    "the input %s does not divide into %" PRId64 " heads", lt_shape_text(shape).text, heads))
        return;
    int64_t features = merged ? shape->dims[2] / heads : shape->dims[3];
    rotated = rotated ? rotated : features;
    lt_node *x = lt_real_operand(op, 0);
    x = merged ? lt_regroup(graph, x, 2, 3, 2, (int64_t[]){heads, features}) : lt_move_axis(graph, x, 1, 2);
    if (!x || !LT_REQUIRE(op, rotated > 0 && rotated % 2 == 0 && rotated <= features,
                          "cannot rotate %" PRId64 " of %" PRId64 " features", rotated, features))
        return;
    lt_node *y = rotate(op, x, rotated);
    lt_give(op, merged ? lt_merge_axes(graph, y, 2, 4) : lt_move_axis(graph, y, 2, 1));
}

static void lower_tensor_scatter(lt_operation *op) {
    static const char *const modes[] = {"linear", "circular", NULL};
    lt_graph *graph = op->graph;
    lt_node *cache = op->inputs[0], *update = op->inputs[1], *starts = lt_operand(op, 2);
    int axis = lt_checked_axis(op, lt_attr_int(op, "axis", -2), cache->shape.rank);
    if (axis < 0)
        return;
    lt_shape wanted = cache->shape;
    int64_t length = wanted.dims[axis];
    wanted.dims[axis] = lt_min(length, update->shape.dims[axis]);
    if (!LT_REQUIRE(op, axis > 0 && lt_shape_equal(&update->shape, &wanted),
                    "the update %s does not fit the cache %s along axis %d", LT_SHAPE_OF(update), LT_SHAPE_OF(cache),
                    axis) ||
        (starts && !lt_require_vector(op, starts, "write_indices", wanted.dims[0], "samples")))
        return;
    lt_node *places = lt_indices_along(graph, &wanted, axis);
    if (starts)
        places =
            lt_binary(graph, LT_FN_ADD, places, lt_laid_along(graph, lt_cast(graph, starts, LT_I64), 0, wanted.rank));
    places = lt_choice(op, "mode", modes) ? lt_by_number(graph, LT_FN_MOD, places, (double)length)
                                          : lt_range_check(graph, places, 0, length - 1, "the position");
    op->outputs[0] = lt_scatter(graph, cache, places, update, axis, LT_REPLACE);
}

static const lt_operator entries[] = {
    LT_OPERATOR("RotaryEmbedding", 23, 3, 4, lower_rotary_embedding, 0, NULL),
    LT_OPERATOR("TensorScatter", 24, 2, 3, lower_tensor_scatter, 0, NULL),
};

const lt_family lt_family_positions = {entries, LT_COUNT(entries)};
