#include "passes/simplify/simplify.h"

#include <stdlib.h>
#include <string.h>

#include "backends/cpu/evaluate.h"
#include "base/hash.h"
#include "ops/copy/arrange.h"
#include "ops/copy/slice.h"
#include "ops/elementwise/map.h"
#include "ops/foreign/custom_gradient.h"
#include "ops/reduce/reduce.h"
#include "passes/simplify/gated_activations.h"
#include "passes/simplify/padded_sums.h"
#include "passes/simplify/reshaped_sums.h"

/* Folding is limited, because a literal is copied with its graph and stays in memory, whereas a weight stays in its
 * file. */
#define FREE_LITERAL_BYTES 128 /* A literal this small takes less memory than its node, and is not counted. */
#define MAX_LITERAL_BYTES LT_KIB
#define MAX_TOTAL_LITERAL_BYTES (64 * LT_KIB)
#define MAX_FOLDED_OPERAND_BYTES (4 * LT_KIB)

#define MAX_NESTED_CONCATS 4

typedef struct simplify {
    lt_rewrite *rewrite;
    lt_node **table; /* A hash table of the new graph's distinct nodes, with open addressing. */
    uint64_t table_mask;
    int64_t literal_bytes;
} simplify;

/* The key of the hash table. It describes a node that may not exist yet. */
typedef struct node_key {
    const lt_op *op;
    const void *attrs;
    lt_node *const *inputs;
    int input_count;
    bool backward; /* A backward node never merges with a forward one, which would then have to be saved. */
} node_key;

static size_t source_bytes(const lt_source *source) {
    return (size_t)(lt_shape_elements(&source->shape) * lt_dtype_bytes(source->dtype));
}

static uint64_t hash_source(uint64_t hash, const lt_source *source) {
    hash = lt_hash_bytes(hash, source->shape.dims, (size_t)source->shape.rank * sizeof(int64_t));
    if (source->literal)
        return lt_hash_bytes(hash, source->storage.memory, source_bytes(source));
    hash = lt_hash_with(lt_hash_with(hash, (uint64_t)source->port.slot), (uint64_t)source->storage.offset);
    return lt_hash_with(lt_hash_with(hash, (uintptr_t)source->storage.memory), (uintptr_t)source->storage.user);
}

static uint64_t hash_key(const node_key *key) {
    uint64_t hash = key->op->kind + 1;
    for (int i = 0; i < key->input_count; i++)
        hash = lt_hash_with(hash, (uint64_t)key->inputs[i]->id);
    hash = key->op == &lt_op_source ? hash_source(hash, key->attrs)
                                    : lt_hash_bytes(hash, key->attrs, key->op->attrs_bytes);
    return hash ^ hash >> 32;
}

static bool same_source(const lt_source *a, const lt_source *b) {
    const lt_storage *x = &a->storage, *y = &b->storage;
    if (a->dtype != b->dtype || !lt_shape_equal(&a->shape, &b->shape) || a->literal != b->literal)
        return false;
    if (a->literal)
        return memcmp(x->memory, y->memory, source_bytes(a)) == 0;
    return a->port.slot == b->port.slot && x->memory == y->memory && x->file == y->file && x->offset == y->offset &&
           x->swap_bytes == y->swap_bytes && x->callback == y->callback && x->user == y->user;
}

static bool matches(const lt_node *node, const node_key *key) {
    if (node->op != key->op || node->input_count != key->input_count)
        return false;
    for (int i = 0; i < key->input_count; i++)
        if (node->inputs[i] != key->inputs[i])
            return false;
    if (key->op == &lt_op_source)
        return same_source(node->attrs, key->attrs);
    if (node->backward != key->backward)
        return false;
    return key->op->attrs_bytes == 0 || memcmp(node->attrs, key->attrs, key->op->attrs_bytes) == 0;
}

/* Returns the table's entry for such a node. The entry holds NULL if there is no such node yet. */
static lt_node **find(const simplify *s, const node_key *key) {
    uint64_t at = hash_key(key) & s->table_mask;
    while (s->table[at] && !matches(s->table[at], key))
        at = (at + 1) & s->table_mask;
    return &s->table[at];
}

/* Returns the earliest node that equals `node`. If that is `node` itself, enters it in the table. */
static lt_node *shared(simplify *s, lt_node *node) {
    if (!node)
        return NULL;
    lt_node **place = find(s, &(node_key){node->op, node->attrs, node->inputs, node->input_count, node->backward});
    return *place ? *place : (*place = node);
}

static lt_node *shared_clone(simplify *s, const lt_node *model, lt_node *const *inputs) {
    lt_node **place = find(s, &(node_key){model->op, model->attrs, inputs, model->input_count, model->backward});
    return *place ? *place : (*place = lt_graph_clone(s->rewrite->to, model, inputs));
}

static int64_t counted_bytes(const lt_node *literal) {
    return lt_node_bytes(literal) > FREE_LITERAL_BYTES ? lt_node_bytes(literal) : 0;
}

static bool is_worth_folding(const simplify *s, const lt_node *node, lt_node *const *inputs) {
    const lt_source *source = lt_node_source(node);
    if (node->varies || node->op->packs || lt_node_bytes(node) > MAX_LITERAL_BYTES)
        return false;
    if (node->op == &lt_op_map && node->shape.rank > 1 && node->dtype == LT_F32 && lt_dtype_is_byte(inputs[0]->dtype))
        return false; /* These are quantised weights, which an integer product may take as they are. */
    if (source)
        return !source->literal && counted_bytes(node) == 0;
    for (int i = 0; i < node->input_count; i++)
        if (!lt_node_source(inputs[i]) || lt_node_bytes(inputs[i]) > MAX_FOLDED_OPERAND_BYTES)
            return false;
    return counted_bytes(node) == 0 || s->literal_bytes + counted_bytes(node) <= MAX_TOTAL_LITERAL_BYTES;
}

static void *literal_values(const lt_node *leaf) {
    return lt_node_source(leaf)->literal ? lt_node_source(leaf)->storage.memory : NULL;
}

static lt_status evaluate(const lt_node *node, lt_node *const *leaves, lt_zone *zone, void **values, lt_error *error) {
    void *operands[LT_MAX_INPUTS] = {0};
    for (int i = 0; i < node->input_count; i++)
        if (!(operands[i] = literal_values(leaves[i])))
            LT_TRY(lt_evaluate_node(leaves[i], NULL, zone, &operands[i], error));
    if (node->op != &lt_op_reshape)
        return lt_evaluate_node(node, operands, zone, values, error);
    *values = operands[0];
    return LT_OK;
}

/* Returns a literal with the node's value, or NULL if the node's data is bad, such as an index out of range. The node
 * then stays in the graph, and the run reports the fault with its layer. */
static lt_node *fold(simplify *s, const lt_node *node, lt_node *const *inputs) {
    lt_graph *graph = s->rewrite->to;
    lt_zone zone = {.heap = graph->zone.heap};
    lt_node *literal = NULL;
    void *values = NULL;
    lt_error error;
    lt_status status = evaluate(node, inputs, &zone, &values, &error);
    if (status == LT_OK) {
        literal = shared(s, lt_graph_literal(graph, node->dtype, &node->shape, values));
        s->literal_bytes += counted_bytes(node);
    } else if (status != LT_ERROR_DATA) {
        lt_graph_fail(graph, status, "%s", error.message);
    }
    lt_zone_release(&zone);
    return literal;
}

static bool equals(const lt_node *node, float number) {
    float value = 0;
    return lt_uniform_value(node, &value) && value == number;
}

/* Returns the operand that a map gives back unchanged, as in x + 0, or NULL if there is none. */
static lt_node *unchanged_operand(const lt_node *map, lt_node *const *inputs) {
    lt_function function = lt_map_function(map);
    float neutral = function == LT_FN_ADD || function == LT_FN_SUB ? 0 : 1;
    switch (function) {
    case LT_FN_CAST:
        return inputs[0]->dtype == map->dtype ? inputs[0] : NULL;
    case LT_FN_SURROGATE:
        return inputs[0];
    case LT_FN_ADD:
    case LT_FN_MUL:
        return equals(inputs[0], neutral) ? inputs[1] : equals(inputs[1], neutral) ? inputs[0] : NULL;
    case LT_FN_SUB:
    case LT_FN_DIV:
    case LT_FN_POW:
        return equals(inputs[1], neutral) ? inputs[0] : NULL;
    default:
        return NULL;
    }
}

static lt_node *simplify_map(simplify *s, const lt_node *map, lt_node **inputs) {
    lt_graph *graph = s->rewrite->to;
    for (int i = 0; i < map->input_count; i++)
        while (lt_is_broadcast(inputs[i]))
            inputs[i] = inputs[i]->inputs[0];
    lt_node *result = unchanged_operand(map, inputs);
    if (!result && lt_map_function(map) == LT_FN_POW && equals(inputs[1], 2))
        result = shared(s, lt_binary(graph, LT_FN_MUL, inputs[0], inputs[0]));
    if (!result && lt_map_function(map) == LT_FN_ADD)
        result = shared(s, lt_join_padded(graph, inputs[0], inputs[1]));
    lt_node *x = NULL;
    lt_function activation = result ? LT_FN_COUNT : lt_find_activation(lt_map_function(map), inputs, &x);
    if (activation != LT_FN_COUNT)
        result = shared(s, lt_unary(graph, activation, x));
    if (!result)
        result = shared_clone(s, map, inputs);
    if (!result || lt_shape_equal(&result->shape, &map->shape))
        return result;
    return shared(s, lt_broadcast(graph, result, &map->shape));
}

/* Sets `joined` to the one slice that does what `inner` and then `outer` do. Returns false if `outer` pads or
 * broadcasts. */
static bool join_slices(const lt_node *inner, const lt_node *outer, lt_slice_attrs *joined) {
    *joined = *(const lt_slice_attrs *)inner->attrs;
    for (int axis = 0; axis < outer->shape.rank; axis++) {
        lt_slice_axis first = joined->axes[axis], then = ((const lt_slice_attrs *)outer->attrs)->axes[axis];
        int64_t between = inner->shape.dims[axis], size = outer->shape.dims[axis];
        int64_t step = size > 1 ? then.step : 1, last = then.start + (size - 1) * step;
        if (size == 0 || step == 0 || lt_min(then.start, last) < 0 || lt_max(then.start, last) >= between ||
            llabs(first.start) + llabs(first.step) * between > LT_MAX_ELEMENTS)
            return false;
        joined->axes[axis] = (lt_slice_axis){size, first.start + then.start * first.step, step * first.step};
    }
    return true;
}

/* True if the slice keeps a range of one axis, which is not empty, and all of the others. */
static bool crops_only(const lt_node *slice, int along) {
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a slice has attributes */
    const lt_slice_attrs attrs = *(const lt_slice_attrs *)slice->attrs;
    const lt_slice_axis *axes = attrs.axes, *range = &axes[along];
    const lt_shape *whole = &slice->inputs[0]->shape;
    for (int axis = 0; axis < whole->rank; axis++)
        if (axis != along && !lt_slice_is_identity(&axes[axis], whole->dims[axis]))
            return false;
    return range->step == 1 && range->size > 0 && range->start >= 0 && range->start + range->size <= whole->dims[along];
}

/* Returns the range [start, end) of `x` along an axis. Of a concat along that axis, it reads only the parts in range.
 */
static lt_node *cropped(lt_graph *graph, lt_node *x, int axis, int64_t start, int64_t end, int depth) {
    if (x->op != &lt_op_concat || lt_concat_axis(x) != axis || end - start == x->shape.dims[axis] || depth == 0)
        return lt_slice_along(graph, x, axis, (lt_slice_axis){end - start, start, 1});
    lt_node *parts[LT_MAX_INPUTS];
    int count = 0;
    for (int i = 0; i < x->input_count; i++) {
        int64_t size = x->inputs[i]->shape.dims[axis], lo = lt_max(start, 0), hi = lt_min(end, size);
        if (lo < hi)
            parts[count++] = cropped(graph, x->inputs[i], axis, lo, hi, depth - 1);
        start -= size;
        end -= size;
    }
    return lt_concat(graph, parts, count, axis);
}

static lt_node *simplify_slice(simplify *s, const lt_node *slice, lt_node *operand) {
    if (operand->op == &lt_op_concat && operand->constant && crops_only(slice, lt_concat_axis(operand))) {
        int axis = lt_concat_axis(operand);
        const lt_slice_axis *range = &((const lt_slice_attrs *)slice->attrs)->axes[axis];
        int64_t end = range->start + range->size;
        return shared(s, cropped(s->rewrite->to, operand, axis, range->start, end, MAX_NESTED_CONCATS));
    }
    lt_slice_attrs joined;
    if (operand->op == &lt_op_slice && join_slices(operand, slice, &joined)) {
        /* If the inner slice has other readers, joining would keep its operand alive as well. */
        lt_node *whole = operand->inputs[0];
        if (s->rewrite->uses[slice->inputs[0]->id] == 1 || lt_node_source(whole) || lt_is_broadcast(operand))
            return shared(s, lt_slice(s->rewrite->to, whole, &joined));
    }
    return shared_clone(s, slice, &operand);
}

/* The number of parts, from the first on, that are the consecutive slices of one whole tensor. It is 0 if they are not.
 */
static int parts_of_a_whole(lt_node *const *parts, int count, int axis) {
    int64_t end = 0;
    for (int i = 0; i < count && parts[i]->op == &lt_op_slice && parts[i]->inputs[0] == parts[0]->inputs[0]; i++) {
        if (!crops_only(parts[i], axis) || ((const lt_slice_attrs *)parts[i]->attrs)->axes[axis].start != end)
            return 0;
        end += parts[i]->shape.dims[axis];
        if (end == parts[0]->inputs[0]->shape.dims[axis])
            return i + 1;
    }
    return 0;
}

/* A tensor that is split and then joined with others again need not be split for that. */
static lt_node *simplify_concat(simplify *s, const lt_node *concat, lt_node **parts) {
    int count = 0, axis = lt_concat_axis(concat);
    for (int i = 0, taken; i < concat->input_count; i += taken ? taken : 1) {
        taken = parts_of_a_whole(parts + i, concat->input_count - i, axis);
        parts[count++] = taken ? parts[i]->inputs[0] : parts[i];
    }
    return shared(s, lt_concat(s->rewrite->to, parts, count, axis));
}

/* Returns the node's replacement. Many leaves are only folded or reshaped, so a leaf is not cloned until a new node
 * reads it. Until then the old leaf stands as its own replacement. */
static lt_node *replacement_of(simplify *s, const lt_node *node) {
    lt_node **replacement = &s->rewrite->replacement[node->id];
    return *replacement == node ? (*replacement = shared_clone(s, node, node->inputs)) : *replacement;
}

static lt_node *simplify_node(simplify *s, const lt_node *node) {
    lt_node *inputs[LT_MAX_INPUTS];
    lt_rewrite_inputs(s->rewrite, node, inputs);
    lt_node *literal = is_worth_folding(s, node, inputs) ? fold(s, node, inputs) : NULL;
    if (literal || lt_node_source(node))
        return literal ? literal : s->rewrite->from->nodes[node->id];

    /* A weight can be read from its storage in any shape, so it needs no reshape. */
    const lt_source *leaf = node->op == &lt_op_reshape && !node->varies ? lt_node_source(inputs[0]) : NULL;
    if (leaf && !leaf->literal && !leaf->storage.callback)
        return shared(s, lt_graph_weight(s->rewrite->to, node->dtype, &node->shape, &leaf->storage));

    for (int i = 0; i < node->input_count; i++)
        inputs[i] = replacement_of(s, node->inputs[i]);
    if (lt_rewrite_failed(s->rewrite))
        return NULL;
    if (node->op == &lt_op_detach || node->op == &lt_op_custom_gradient)
        return inputs[0];
    if (node->op == &lt_op_map)
        return simplify_map(s, node, inputs);
    if (node->op == &lt_op_concat)
        return simplify_concat(s, node, inputs);
    lt_node *sum = node->op == &lt_op_reduce ? lt_reduce_before_reshape(s->rewrite->to, node, inputs[0]) : NULL;
    if (sum)
        return shared(s, sum);
    return node->op == &lt_op_slice ? simplify_slice(s, node, inputs[0]) : shared_clone(s, node, inputs);
}

void lt_simplify(lt_rewrite *rewrite) {
    simplify s = {.rewrite = rewrite};
    int64_t places = 1, live = 0;
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node)); live++)
        if (lt_node_source(node) && lt_node_source(node)->literal)
            s.literal_bytes += counted_bytes(node);
    while (places <= 3 * live) /* Each old node adds at most two entries. */
        places *= 2;
    s.table = lt_rewrite_array(rewrite, places, sizeof(lt_node *));
    s.table_mask = (uint64_t)places - 1;
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));)
        rewrite->replacement[node->id] = simplify_node(&s, node);
    for (int i = 0; i < rewrite->from->output_count && !lt_rewrite_failed(rewrite); i++)
        replacement_of(&s, rewrite->from->outputs[i].node);
    lt_rewrite_outputs(rewrite);

    /* An output with lt_port.handed, such as a weight's gradient, is used as a flat array. So it needs no final
     * reshape. */
    for (int i = 0; i < rewrite->to->output_count; i++) {
        lt_output *output = &rewrite->to->outputs[i];
        while (output->port.handed && output->node->op == &lt_op_reshape)
            output->node = output->node->inputs[0];
    }
}
