/* A product is not emitted when the walk reaches it. It stays "open" as a description that each following map may
 * extend, and is emitted once a reader cannot be absorbed. */
#include "passes/fusion/fuse_products.h"

#include <math.h>
#include <string.h>

#include "ops/conv/conv.h"
#include "ops/copy/arrange.h"
#include "ops/elementwise/map.h"
#include "ops/matmul/matmul.h"
#include "passes/fusion/sensitivity.h"

/* A scale is folded into the weights unless there are more than this many weights for each element of the result. */
#define MAX_WEIGHTS_PER_RESULT 16

/* An open product. `origin` is a node of the old graph, and the operands are nodes of the new graph. */
typedef struct product {
    const lt_node *origin;
    lt_node *input, *weights;
    int channel_axis; /* The axis of the weights that corresponds to the result's channels. */
    lt_epilogue epilogue;
    bool direct_sums;
} product;

typedef struct fusion {
    lt_rewrite *rewrite;
    product **open; /* For each old node, the open product that computes it, or NULL. */
    const lt_sensitivity *sensitivity;
    int *reductions; /* For each old node, the most reductions on any path to it. */
} fusion;

/* If `slice` only pads the spatial axes with zeros, adds that padding to `conv` and returns true. After false, `conv`
 * may be partly changed. */
static bool add_padding(const lt_node *slice, lt_conv_attrs *conv) {
    static const unsigned char zero[sizeof(float)];
    const lt_slice_attrs *attrs = slice->attrs;
    if (slice->op != &lt_op_slice || attrs->border != LT_BORDER_FILL || memcmp(attrs->fill, zero, sizeof zero) != 0)
        return false;
    for (int axis = 0; axis < slice->shape.rank; axis++) {
        int64_t size = slice->inputs[0]->shape.dims[axis];
        int64_t before = -attrs->axes[axis].start, after = slice->shape.dims[axis] - before - size;
        bool spatial = axis > 0 && axis < slice->shape.rank - 1;
        if (size == 0 || attrs->axes[axis].step != 1 || before < 0 || after < 0 || (!spatial && before + after > 0))
            return false;
        if (spatial) {
            conv->pad_before[axis - 1] += before;
            conv->pad_after[axis - 1] += after;
        }
    }
    return true;
}

/* Drops the outer taps that only ever meet padding, as those of a widely dilated filter do on a small image. */
static void drop_idle_taps(lt_graph *graph, lt_conv_spec *spec, const lt_shape *output) {
    for (int i = 0; spec->input && spec->weights && i < output->rank - 2; i++) {
        int64_t *before = &spec->attrs.pad_before[i], *after = &spec->attrs.pad_after[i];
        int64_t dilation = spec->attrs.dilation[i], travel = (output->dims[1 + i] - 1) * spec->attrs.stride[i];
        lt_slice_axis kept = {spec->weights->shape.dims[2 + i], 0, 1};
        for (; kept.size > 1 && *before >= dilation && *before > travel; kept.size--, kept.start++)
            *before -= dilation;
        for (; kept.size > 1 && *after >= dilation &&
               (kept.size - 1) * dilation - *before >= spec->input->shape.dims[1 + i];
             kept.size--)
            *after -= dilation;
        if (kept.size < spec->weights->shape.dims[2 + i])
            spec->weights = lt_slice_along(graph, spec->weights, 2 + i, kept);
    }
}

static lt_node *emit_conv(lt_graph *graph, const product *p) {
    lt_conv_spec spec = {p->input, p->weights, lt_conv_spec_of(p->origin).attrs, p->epilogue};
    spec.attrs.direct_sums = p->direct_sums;
    for (lt_conv_attrs padded = spec.attrs; spec.input && add_padding(spec.input, &padded);) {
        spec.input = spec.input->inputs[0];
        spec.attrs = padded;
    }
    drop_idle_taps(graph, &spec, &p->origin->shape);
    return lt_conv(graph, &spec);
}

static lt_node *emit_matmul(lt_graph *graph, const product *p) {
    bool transposed = lt_matmul_spec_of(p->origin).right_transposed;
    return lt_matmul(graph, &(lt_matmul_spec){p->input, p->weights, transposed, p->epilogue});
}

/* Returns the node's replacement. If the node is an open product, this emits the product first, and later nodes are
 * then attributed to the product's layer. */
static lt_node *replacement_of(fusion *f, const lt_node *node) {
    if (!node)
        return NULL;
    const product *p = f->open[node->id];
    if (p) {
        lt_graph *graph = f->rewrite->to;
        lt_graph_attribute(graph, p->origin);
        f->rewrite->replacement[node->id] = p->origin->op == &lt_op_conv ? emit_conv(graph, p) : emit_matmul(graph, p);
        f->open[node->id] = NULL;
    }
    return f->rewrite->replacement[node->id];
}

static void open_product(fusion *f, const lt_node *node) {
    product *p = lt_rewrite_array(f->rewrite, 1, sizeof *p);
    if (!p)
        return;
    if (node->op == &lt_op_conv) {
        lt_conv_spec spec = lt_conv_spec_of(node);
        *p = (product){node, spec.input, spec.weights, 0, spec.epilogue, f->sensitivity[node->id] != LT_SMOOTH};
    } else {
        lt_matmul_spec spec = lt_matmul_spec_of(node);
        *p = (product){node, spec.left, spec.right, node->shape.rank - 1 - spec.right_transposed, spec.epilogue, false};
    }
    p->input = replacement_of(f, p->input);
    p->weights = replacement_of(f, p->weights);
    p->epilogue.bias = replacement_of(f, p->epilogue.bias);
    p->epilogue.residual = replacement_of(f, p->epilogue.residual);
    f->open[node->id] = p;
}

static bool is_activated(const product *p) {
    return p->epilogue.function || p->epilogue.leaky || p->epilogue.clamped;
}

static bool is_channel_constant(const lt_node *node) {
    return node->constant && lt_shape_elements(&node->shape) == node->shape.dims[node->shape.rank - 1];
}

/* Reshapes a per-channel constant to this rank, with its elements along `axis`. */
static lt_node *along(lt_graph *graph, lt_node *constant, int rank, int axis) {
    lt_shape shape = {.rank = rank};
    for (int i = 0; i < rank; i++)
        shape.dims[i] = i == axis ? lt_shape_elements(&constant->shape) : 1;
    return lt_reshape(graph, constant, &shape);
}

static bool fuse_scale(lt_graph *graph, product *p, lt_function function, lt_node *scale) {
    if (is_activated(p) || p->epilogue.residual || !is_channel_constant(scale) || !p->weights->constant ||
        lt_shape_elements(&p->weights->shape) > MAX_WEIGHTS_PER_RESULT * lt_shape_elements(&p->origin->shape))
        return false;
    p->weights = lt_binary(graph, function, p->weights, along(graph, scale, p->weights->shape.rank, p->channel_axis));
    if (p->epilogue.bias)
        p->epilogue.bias = lt_binary(graph, function, p->epilogue.bias, along(graph, scale, 1, 0));
    return true;
}

static bool fuse_bias(lt_graph *graph, product *p, lt_function function, lt_node *term) {
    if (is_activated(p) || !is_channel_constant(term))
        return false;
    const lt_shape *shape = &p->origin->shape;
    lt_node *vector = along(graph, term, 1, 0), *bias = p->epilogue.bias;
    if (bias)
        bias = lt_binary(graph, function, bias, vector);
    else
        bias = function == LT_FN_SUB ? lt_unary(graph, LT_FN_NEG, vector) : vector;
    p->epilogue.bias = lt_broadcast(graph, bias, &(lt_shape){1, {shape->dims[shape->rank - 1]}});
    return true;
}

static bool fuse_residual(product *p, lt_node *term) {
    if (is_activated(p) || p->epilogue.residual || !lt_shape_equal(&term->shape, &p->origin->shape))
        return false;
    p->epilogue.residual = term;
    return true;
}

static bool fuse_leaky(product *p, const lt_node *slope) {
    return !is_activated(p) && (p->epilogue.leaky = lt_uniform_value(slope, &p->epilogue.slope));
}

static bool fuse_bound(lt_epilogue *epilogue, lt_function function, const lt_node *bound) {
    float value = 0;
    if (!lt_uniform_value(bound, &value))
        return false;
    float low = epilogue->clamped ? epilogue->low : -INFINITY, high = epilogue->clamped ? epilogue->high : INFINITY;
    epilogue->clamped = true;
    epilogue->low = function == LT_FN_MAX ? fmaxf(low, value) : fminf(low, value);
    epilogue->high = function == LT_FN_MAX ? fmaxf(high, value) : fminf(high, value);
    return true;
}

/* A function's result may be multiplied by a number, and then have one added. Adding -0 changes nothing. */
static bool fuse_rescaling(lt_epilogue *epilogue, lt_function function, const lt_node *number) {
    float value = 0;
    bool has_room = !epilogue->rescaled || (function == LT_FN_ADD && epilogue->offset == 0);
    if (!epilogue->function || epilogue->clamped || !has_room || !lt_uniform_value(number, &value))
        return false;
    epilogue->gain = function == LT_FN_MUL ? value : epilogue->rescaled ? epilogue->gain : 1;
    epilogue->offset = function == LT_FN_MUL ? -0.0F : value;
    return epilogue->rescaled = true;
}

/* Tries to make `p` compute function(p, other) if `first` is set, and otherwise function(other, p). */
static bool fuse(lt_graph *graph, product *p, lt_function function, bool first, lt_node *other) {
    switch (function) {
    case LT_FN_ADD:
        return fuse_bias(graph, p, function, other) || fuse_residual(p, other) ||
               fuse_rescaling(&p->epilogue, function, other);
    case LT_FN_SUB:
        return first && fuse_bias(graph, p, function, other);
    case LT_FN_MUL:
        return fuse_scale(graph, p, function, other) || fuse_rescaling(&p->epilogue, function, other);
    case LT_FN_DIV:
        return first && fuse_scale(graph, p, function, other);
    case LT_FN_LEAKY:
        return first && fuse_leaky(p, other);
    case LT_FN_MIN:
    case LT_FN_MAX:
        return fuse_bound(&p->epilogue, function, other);
    default:
        return false;
    }
}

/* Returns the open product that is this operand of `map`, if nothing else reads it and it is not broadcast. */
static product *candidate(const fusion *f, const lt_node *map, int input) {
    const lt_node *operand = map->inputs[input];
    bool sole = f->rewrite->uses[operand->id] == 1 && lt_shape_equal(&operand->shape, &map->shape);
    return sole && operand->backward == map->backward ? f->open[operand->id] : NULL;
}

static bool join_function(fusion *f, const lt_node *map) {
    lt_function function = lt_map_function(map);
    product *p = lt_function_activates(function) ? candidate(f, map, 0) : NULL;
    if (!p || is_activated(p))
        return false;
    p->epilogue.function = function;
    f->open[map->id] = p;
    return true;
}

/* Of two products that are added, the later one takes the sum. One that waits for more reductions, as behind a
 * squeeze-and-excite gate, counts as later, so that the other need not keep its input across those barriers. */
static bool is_later(const fusion *f, const lt_node *a, const lt_node *b) {
    return f->reductions[a->id] != f->reductions[b->id] ? f->reductions[a->id] > f->reductions[b->id] : a->id > b->id;
}

static void count_reductions(const fusion *f, const lt_node *node) {
    for (int i = 0; i < node->input_count; i++)
        f->reductions[node->id] = (int)lt_max(f->reductions[node->id], f->reductions[node->inputs[i]->id]);
    f->reductions[node->id] += node->op->kind == LT_OP_REDUCE && !node->constant;
}

static bool join_product(fusion *f, const lt_node *map) {
    if (map->op != &lt_op_map || map->input_count != 2)
        return false;
    product *left = candidate(f, map, 0), *right = candidate(f, map, 1);
    bool first =
        left && (!right || is_activated(right) || right->epilogue.residual ||
                 (!is_activated(left) && !left->epilogue.residual && is_later(f, left->origin, right->origin)));
    product *p = first ? left : right;
    lt_node *other = p ? replacement_of(f, map->inputs[first]) : NULL;
    lt_graph_attribute(f->rewrite->to, map);
    if (!other || !fuse(f->rewrite->to, p, lt_map_function(map), first, other))
        return false;
    f->open[map->id] = p;
    return true;
}

void lt_fuse_products(lt_rewrite *rewrite) {
    fusion f = {rewrite, LT_PER_NODE(rewrite, product *), lt_find_sensitivity(rewrite), LT_PER_NODE(rewrite, int)};
    for (int i = 0; i < rewrite->from->output_count; i++)
        /* The extra use makes the loop below emit an output at once. */
        rewrite->uses[rewrite->from->outputs[i].node->id]++;
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));) {
        count_reductions(&f, node);
        if (node->op == &lt_op_conv || node->op == &lt_op_matmul) {
            open_product(&f, node);
        } else if (!join_function(&f, node) && !join_product(&f, node)) {
            for (int i = 0; i < node->input_count; i++)
                replacement_of(&f, node->inputs[i]);
            lt_rewrite_clone(rewrite, node);
        }
        if (rewrite->uses[node->id] > 1)
            replacement_of(&f, node);
    }
    lt_rewrite_outputs(rewrite);
}
