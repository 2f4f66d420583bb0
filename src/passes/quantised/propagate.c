#include "passes/quantised/propagate.h"

#include "ops/copy/copy.h"
#include "ops/elementwise/map.h"
#include "ops/index/index.h"
#include "ops/window/resample.h"
#include "ops/window/window.h"
#include "passes/quantised/patterns.h"

/* A scale that is broadcast in order to follow a reshape must stay this many times smaller than its tensor. */
#define SPREAD_SHARE 4

/* The most nodes that one quantisation is moved past. */
#define MOST_HOISTED 16

static bool same_qparams(const lt_qparams *a, const lt_qparams *b) {
    return a->dtype == b->dtype && a->scale == b->scale && a->zero == b->zero;
}

static lt_node *number_of_rank(lt_graph *graph, float value, int rank) {
    lt_shape ones = {.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        ones.dims[axis] = 1;
    return lt_graph_literal(graph, LT_F32, &ones, &value);
}

/* True for a slice that pads its operand with its fill value. */
static bool pads(const lt_node *node) {
    const lt_slice_attrs *attrs = node->attrs;
    for (int axis = 0; node->op == &lt_op_slice && attrs->border == LT_BORDER_FILL && axis < node->shape.rank; axis++) {
        int64_t first = attrs->axes[axis].start, last = first + (node->shape.dims[axis] - 1) * attrs->axes[axis].step;
        if (lt_min(first, last) < 0 || lt_max(first, last) >= node->inputs[0]->shape.dims[axis])
            return true;
    }
    return false;
}

/* True if no window of a pool lies wholly in the padding. */
static bool windows_hold_elements(const lt_node *pool) {
    for (int axis = 0; axis < pool->shape.rank; axis++) {
        const lt_window *window = &((const lt_pool_attrs *)pool->attrs)->axes[axis];
        int64_t size = pool->inputs[0]->shape.dims[axis];
        if (window->taps > 0 && (window->dilation > size || window->pad_before >= lt_window_span(window) ||
                                 lt_window_start(window, window->size - 1) >= size))
            return false;
    }
    return true;
}

/* True if the node computes no new values. Each of its elements is then an element of its first operand, of any operand
 * of a concatenation, or a padding of 0. */
static bool picks_elements(const lt_node *node) {
    if (node->dtype != LT_F32)
        return false;
    if (node->op == &lt_op_pool)
        return ((const lt_pool_attrs *)node->attrs)->pooling == LT_POOL_MAX && windows_hold_elements(node);
    if (node->op == &lt_op_resample) {
        const lt_resample_attrs *attrs = node->attrs;
        return attrs->filter < LT_LINEAR && !attrs->extrapolates;
    }
    if (node->op == &lt_op_slice)
        return !pads(node) || lt_slice_fill_value(node) == 0;
    return node->op == &lt_op_transpose || node->op == &lt_op_reshape || node->op == &lt_op_concat ||
           node->op == &lt_op_gather;
}

static int picked_operands(const lt_node *node) {
    return node->op == &lt_op_concat ? node->input_count : 1;
}

/* ---- Scales and zero points follow their codes ---- */

/* Returns a scale or a zero point for a tensor that is reshaped, or NULL if the parameter would become too large. If
 * the parameter varies along any of a group of axes that the reshape mixes, it is first broadcast along the whole
 * group. */
static lt_node *follow_reshape(lt_graph *graph, lt_node *parameter, const lt_shape *from, const lt_shape *to) {
    lt_shape spread = parameter->shape, reshaped = *to;
    for (int i = 0, j = 0; i < from->rank && j < to->rank;) {
        int first_i = i, first_j = j;
        bool varies = parameter->shape.dims[i] > 1;
        for (int64_t read = from->dims[i++], written = to->dims[j++]; read != written;) {
            varies |= read < written && parameter->shape.dims[i] > 1;
            *(read < written ? &read : &written) *= read < written ? from->dims[i++] : to->dims[j++];
        }
        for (int axis = first_i; axis < i && varies; axis++)
            spread.dims[axis] = from->dims[axis];
        for (int axis = first_j; axis < j && !varies; axis++)
            reshaped.dims[axis] = 1;
    }
    int64_t elements = lt_shape_elements(&spread);
    if (elements > lt_shape_elements(&parameter->shape) && elements * SPREAD_SHARE > lt_shape_elements(from))
        return NULL;
    return lt_reshape(graph, lt_broadcast(graph, parameter, &spread), &reshaped);
}

static lt_node *follow_slice(lt_graph *graph, lt_node *parameter, const lt_node *slice) {
    lt_slice_attrs attrs = *(const lt_slice_attrs *)slice->attrs;
    for (int axis = 0; axis < slice->shape.rank; axis++) {
        attrs.axes[axis].size = slice->shape.dims[axis];
        if (parameter->shape.dims[axis] == 1)
            attrs.axes[axis] = (lt_slice_axis){.size = 1, .step = 1};
    }
    return lt_slice(graph, parameter, &attrs);
}

/* Turns a scale or a zero point of the node's operand into one for the node's result. Returns false if that cannot be
 * done. */
static bool follow(lt_graph *graph, const lt_node *node, lt_node **parameter) {
    float value = 0;
    if (!*parameter)
        return true;
    if (lt_uniform_value(*parameter, &value))
        *parameter = number_of_rank(graph, value, node->shape.rank);
    else if (lt_shape_elements(&(*parameter)->shape) == 1)
        *parameter = lt_reshape(graph, *parameter, &(lt_shape){0});
    else if (node->op == &lt_op_transpose)
        *parameter = lt_graph_clone(graph, node, parameter);
    else if (node->op == &lt_op_slice)
        *parameter = follow_slice(graph, *parameter, node);
    else if (node->op == &lt_op_reshape)
        *parameter = follow_reshape(graph, *parameter, &node->inputs[0]->shape, &node->shape);
    else
        return false;
    return *parameter != NULL;
}

/* ---- Dequantising later, and quantising earlier ---- */

/* Turns node(dequantise(codes)) into dequantise(node(codes)). Returns NULL if that would change any value. */
static lt_node *dequantise_later(lt_graph *graph, const lt_node *node, lt_node *const *replacements) {
    lt_quantised x, part;
    if (!picks_elements(node) || lt_shape_elements(&node->shape) == 0 || !lt_match_dequantise(replacements[0], &x))
        return NULL;
    lt_qparams qparams, other;
    bool known = lt_qparams_of(&x, &qparams);
    float zero = 0;
    if ((node->op == &lt_op_pool && !known) || (pads(node) && x.zero && !lt_uniform_value(x.zero, &zero)))
        return NULL;
    lt_node *inputs[LT_MAX_INPUTS] = {x.codes};
    for (int i = 1; i < node->input_count; i++) {
        bool picked = i < picked_operands(node);
        if (picked && !(known && lt_match_dequantise(replacements[i], &part) && lt_qparams_of(&part, &other) &&
                        same_qparams(&qparams, &other)))
            return NULL;
        inputs[i] = picked ? part.codes : replacements[i];
    }
    if (!follow(graph, node, &x.scale) || !follow(graph, node, &x.zero))
        return NULL;
    x.codes = lt_clone_refilled(graph, node, inputs, zero);
    return lt_dequantise(graph, x);
}

/* Returns a new node that holds `x`, a node of the old graph, quantised with these parameters. `alone` is true if
 * nothing else needs `x`, so that the quantisation may move before it. */
static lt_node *quantise_early(lt_rewrite *rewrite, const lt_node *x, const lt_qparams *qparams, bool alone,
                               int depth) {
    lt_graph *graph = rewrite->to;
    lt_node *replacement = rewrite->replacement[x->id];
    lt_quantised held;
    lt_qparams had;
    bool is_dequantised = lt_match_dequantise(replacement, &held);
    if (is_dequantised && lt_qparams_of(&held, &had) && same_qparams(&had, qparams))
        return held.codes;
    /* Quantising before a copy that drops most elements would only be more work. A pool is the exception, because the
     * product that usually comes before it can absorb the quantisation. */
    bool moves = alone && !is_dequantised && depth < MOST_HOISTED && picks_elements(x) && x->op != &lt_op_gather &&
                 (x->op == &lt_op_pool || 2 * lt_shape_elements(&x->shape) >= lt_shape_elements(&x->inputs[0]->shape));
    if (!moves)
        return lt_quantise(graph, is_dequantised ? lt_dequantise(graph, held) : replacement,
                           number_of_rank(graph, qparams->scale, x->shape.rank),
                           qparams->zero != 0 ? number_of_rank(graph, qparams->zero, x->shape.rank) : NULL,
                           qparams->dtype);
    lt_node *inputs[LT_MAX_INPUTS] = {NULL};
    for (int i = 0; i < x->input_count; i++)
        inputs[i] = quantise_early(rewrite, x->inputs[i], qparams, rewrite->uses[x->inputs[i]->id] == 1, depth + 1);
    return lt_clone_refilled(graph, x, inputs, qparams->zero);
}

/* If the node casts to an 8-bit type what was only cast from that type, returns the original codes. Otherwise returns
 * NULL. */
static lt_node *uncast(const lt_node *node, lt_node *const *inputs) {
    lt_quantised x;
    bool returns = lt_map_function(node) == LT_FN_CAST && lt_match_dequantise(inputs[0], &x) && !x.scale && !x.zero;
    return returns && x.codes->dtype == node->dtype ? x.codes : NULL;
}

static lt_node *rewritten(lt_rewrite *rewrite, const lt_node *node) {
    lt_graph *graph = rewrite->to;
    lt_qparams qparams;
    const lt_node *real = lt_match_quantise(node, &qparams);
    if (real)
        return quantise_early(rewrite, real, &qparams, lt_feeds_only(rewrite, real, node), 0);
    lt_node *inputs[LT_MAX_INPUTS];
    lt_rewrite_inputs(rewrite, node, inputs);
    lt_node *result = node->op == &lt_op_map ? uncast(node, inputs) : dequantise_later(graph, node, inputs);
    if (result)
        return result;
    for (int i = 0; i < node->input_count; i++) {
        lt_quantised x;
        if (rewrite->uses[node->inputs[i]->id] > 1 && lt_match_dequantise(inputs[i], &x) && !inputs[i]->constant)
            inputs[i] = lt_dequantise(graph, x);
    }
    return lt_graph_clone(graph, node, inputs);
}

void lt_propagate_quantisation(lt_rewrite *rewrite) {
    for (const lt_node *node = NULL; (node = lt_rewrite_next(rewrite, node));)
        rewrite->replacement[node->id] = rewritten(rewrite, node);
    lt_rewrite_outputs(rewrite);
}
