#include "passes/quantised/integer_products.h"

#include <math.h>

#include "ops/conv/integer_product.h"
#include "ops/copy/arrange.h"
#include "ops/elementwise/map.h"
#include "ops/matmul/matmul.h"
#include "passes/quantised/patterns.h"

/* A sum of this many terms cannot overflow int32, where each term is (code - zero) * (code - zero). */
#define MOST_TERMS (INT32_MAX / (UINT8_MAX * UINT8_MAX))

static bool varies_only_along(const lt_node *parameter, int axis) {
    int64_t count = parameter ? lt_shape_elements(&parameter->shape) : 1;
    return count == 1 || (axis >= 0 && count == parameter->shape.dims[axis]);
}

static lt_node *as_vector(lt_graph *graph, lt_node *parameter) {
    return parameter ? lt_laid_along(graph, parameter, 0, 1) : lt_scalar(graph, LT_F32, 1);
}

/* Fills `spec` with a product's operands, as nodes of the old graph. Returns false if the product should stay in
 * float32. */
static bool read_product(const lt_node *node, lt_integer_spec *spec) {
    lt_epilogue epilogue;
    if (node->op == &lt_op_conv) {
        lt_conv_spec conv = lt_conv_spec_of(node);
        lt_product product;
        lt_conv_product(node, &product);
        if (product.depthwise && !lt_is_integer_depthwise(&product))
            return false;
        *spec = (lt_integer_spec){conv.input, conv.weights, .form = LT_FILTERS, .conv = conv.attrs};
        epilogue = conv.epilogue;
    } else {
        lt_matmul_spec matmul = lt_matmul_spec_of(node);
        *spec = (lt_integer_spec){matmul.left, matmul.right,
                                  .form = matmul.right_transposed ? LT_TRANSPOSED_MATRICES : LT_MATRICES};
        epilogue = matmul.epilogue;
    }
    const lt_shape *weights = &spec->weights->shape;
    int64_t terms = spec->form == LT_FILTERS ? lt_elements_between(weights, 1, weights->rank)
                                             : spec->input->shape.dims[weights->rank - 1];
    spec->biases = epilogue.bias;
    return !epilogue.residual && !epilogue.function && !epilogue.leaky && !epilogue.clamped && terms <= MOST_TERMS &&
           lt_shape_elements(weights) > 0 && lt_shape_elements(&spec->input->shape) > 0;
}

/* Returns an integer product with a float32 result that replaces `node`, or NULL if the operands do not allow one. */
static lt_node *product_of_codes(lt_rewrite *rewrite, const lt_node *node) {
    lt_graph *graph = rewrite->to;
    lt_integer_spec spec;
    lt_quantised x, weights;
    if (!read_product(node, &spec) || !lt_match_dequantise(rewrite->replacement[spec.input->id], &x) ||
        !lt_match_dequantise(rewrite->replacement[spec.weights->id], &weights))
        return NULL;
    int axis = lt_column_axis(spec.form, spec.weights->shape.rank);
    if (!varies_only_along(x.scale, -1) || !varies_only_along(x.zero, -1) || !varies_only_along(weights.scale, axis) ||
        !varies_only_along(weights.zero, axis))
        return NULL;
    lt_shape columns = {1, {spec.weights->shape.dims[axis]}};
    lt_node *scales = lt_binary(graph, LT_FN_MUL, as_vector(graph, x.scale), as_vector(graph, weights.scale));
    spec.input = x.codes;
    spec.weights = weights.codes;
    spec.input_zero = x.zero ? lt_reshape(graph, x.zero, &(lt_shape){0}) : NULL;
    spec.weight_zeros = weights.zero ? lt_broadcast(graph, as_vector(graph, weights.zero), &columns) : NULL;
    spec.scales = lt_broadcast(graph, scales, &columns);
    spec.biases = spec.biases ? rewrite->replacement[spec.biases->id] : NULL;
    spec.dtype = LT_F32;
    return lt_integer_product(graph, &spec);
}

/* Moves `*x` back past clamps, that is, minima and maxima with a number. Returns the range of codes that the clamps and
 * the codes' type allow, relative to the zero point. */
static lt_bounds strip_bounds(const lt_rewrite *rewrite, const lt_node **x, const lt_qparams *qparams) {
    lt_bounds bounds = {lt_lowest_code(qparams->dtype) - qparams->zero,
                        lt_highest_code(qparams->dtype) - qparams->zero};
    for (float value = 0;; *x = (*x)->inputs[0]) {
        lt_function function = lt_map_function(*x);
        if ((function != LT_FN_MIN && function != LT_FN_MAX) || !lt_uniform_value((*x)->inputs[1], &value) ||
            !lt_shape_equal(&(*x)->inputs[0]->shape, &(*x)->shape) || !lt_feeds_only(rewrite, (*x)->inputs[0], *x))
            return bounds;
        value = fminf(fmaxf(nearbyintf(value / qparams->scale), bounds.low), bounds.high);
        *(function == LT_FN_MAX ? &bounds.low : &bounds.high) = value;
    }
}

static lt_node *requantised(lt_graph *graph, const lt_node *product, const lt_qparams *qparams, lt_bounds bounds) {
    lt_integer_spec spec = lt_integer_spec_of(product);
    lt_graph_attribute(graph, product);
    if (!spec.scales)
        spec.scales = lt_filled(graph, LT_F32, &(lt_shape){1, {product->shape.dims[product->shape.rank - 1]}}, 1);
    spec.scales = lt_by_number(graph, LT_FN_DIV, spec.scales, qparams->scale);
    spec.biases = lt_by_number(graph, LT_FN_DIV, spec.biases, qparams->scale);
    spec.dtype = qparams->dtype;
    spec.requantising = (lt_requantising){.bounds = bounds, .zero = (int32_t)qparams->zero};
    return lt_integer_product(graph, &spec);
}

typedef struct addend {
    lt_node *codes; /* A node of the new graph. */
    lt_qparams qparams;
    bool open; /* True if the addend is an integer product that can absorb the sum. */
} addend;

static bool read_addend(const lt_rewrite *rewrite, const lt_node *sum, int input, addend *term) {
    const lt_node *node = sum->inputs[input];
    lt_quantised x;
    if (!lt_shape_equal(&node->shape, &sum->shape) || !lt_match_dequantise(node, &x) ||
        !lt_qparams_of(&x, &term->qparams))
        return false;
    term->codes = rewrite->replacement[x.codes->id];
    term->open = term->codes->op == &lt_op_integer_product && rewrite->uses[node->id] == 1 &&
                 lt_feeds_only(rewrite, x.codes, node);
    if (term->open) {
        lt_integer_spec spec = lt_integer_spec_of(term->codes);
        term->open = !spec.residual && (float)spec.requantising.zero == term->qparams.zero;
    }
    return true;
}

/* Returns an integer product that computes one addend of `sum` and takes the other as its residual, or NULL. If both
 * addends are products, the later one absorbs the sum. */
static lt_node *with_residual(lt_rewrite *rewrite, const lt_node *sum, const lt_qparams *qparams, lt_bounds bounds) {
    addend a, b;
    if (lt_map_function(sum) != LT_FN_ADD || !read_addend(rewrite, sum, 0, &a) || !read_addend(rewrite, sum, 1, &b) ||
        !(a.open || b.open))
        return NULL;
    bool first = a.open && (!b.open || a.codes->id > b.codes->id);
    const addend *own = first ? &a : &b, *other = first ? &b : &a;
    lt_integer_spec spec = lt_integer_spec_of(own->codes);
    spec.residual = other->codes;
    spec.dtype = qparams->dtype;
    spec.requantising = (lt_requantising){.bounds = spec.requantising.bounds,
                                          .own_scale = own->qparams.scale / qparams->scale,
                                          .residual_scale = other->qparams.scale / qparams->scale,
                                          .residual_zero = other->qparams.zero,
                                          .sum_bounds = bounds,
                                          .zero = (int32_t)qparams->zero};
    lt_graph_attribute(rewrite->to, own->codes);
    return lt_integer_product(rewrite->to, &spec);
}

/* If `node` quantises a product or a residual sum, returns an integer product that gives the codes directly. Otherwise
 * returns NULL. */
static lt_node *join_quantising(lt_rewrite *rewrite, const lt_node *node) {
    lt_qparams qparams;
    const lt_node *x = lt_match_quantise(node, &qparams);
    if (!x || !lt_feeds_only(rewrite, x, node))
        return NULL;
    lt_bounds bounds = strip_bounds(rewrite, &x, &qparams);
    const lt_node *replacement = rewrite->replacement[x->id];
    if (replacement->op == &lt_op_integer_product)
        return requantised(rewrite->to, replacement, &qparams, bounds);
    return with_residual(rewrite, x, &qparams, bounds);
}

/* Returns the integer product that replaces an operand of `map`, if it has this type and only the map reads it. */
static const lt_node *sole_product(const lt_rewrite *rewrite, const lt_node *map, int input, lt_dtype dtype) {
    const lt_node *operand = map->inputs[input], *product = rewrite->replacement[operand->id];
    bool suits = product->op == &lt_op_integer_product && product->dtype == dtype && rewrite->uses[operand->id] == 1;
    return suits && lt_shape_equal(&operand->shape, &map->shape) ? product : NULL;
}

/* A dynamically quantised model casts the plain sums to float32, and then applies its scales and its biases. If `map`
 * is one of those steps, returns an integer product that includes it. Otherwise returns NULL. */
static lt_node *join_scaling(lt_rewrite *rewrite, const lt_node *map) {
    lt_graph *graph = rewrite->to;
    lt_function function = lt_map_function(map);
    bool casts = function == LT_FN_CAST;
    if (!casts && function != LT_FN_MUL && function != LT_FN_ADD)
        return NULL;
    int side = !casts && !sole_product(rewrite, map, 0, LT_F32), last = map->shape.rank - 1;
    const lt_node *product = sole_product(rewrite, map, side, casts ? LT_I32 : LT_F32);
    if (!product || (!casts && !varies_only_along(map->inputs[!side], last)))
        return NULL;
    lt_integer_spec spec = lt_integer_spec_of(product);
    lt_graph_attribute(graph, product);
    spec.dtype = LT_F32;
    if (casts)
        return lt_integer_product(graph, &spec);
    lt_node *vector = as_vector(graph, rewrite->replacement[map->inputs[!side]->id]);
    vector = lt_broadcast(graph, vector, &(lt_shape){1, {map->shape.dims[last]}});
    if (function == LT_FN_MUL)
        spec.scales = spec.scales ? lt_binary(graph, LT_FN_MUL, spec.scales, vector) : vector;
    if (spec.biases || function == LT_FN_ADD)
        spec.biases = spec.biases ? lt_binary(graph, function, spec.biases, vector) : vector;
    return lt_integer_product(graph, &spec);
}

void lt_use_integer_products(lt_rewrite *rewrite) {
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));) {
        bool multiplies = node->op == &lt_op_conv || node->op == &lt_op_matmul;
        rewrite->replacement[node->id] = multiplies              ? product_of_codes(rewrite, node)
                                         : node->dtype == LT_F32 ? join_scaling(rewrite, node)
                                                                 : join_quantising(rewrite, node);
        if (!rewrite->replacement[node->id])
            lt_rewrite_clone(rewrite, node);
    }
    lt_rewrite_outputs(rewrite);
}
