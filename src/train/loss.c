#include "train/loss.h"

#include <math.h>

#include "ops/compose.h"
#include "ops/reduce/reduce.h"

#define FLOAT32_INTEGERS (INT64_C(1) << 24) /* float32 holds every integer below this exactly. */

const char *lt_loss_text(lt_loss loss) {
    static const char *const texts[] = {"none", "mse", "l1", "bce", "cross-entropy", "output"};
    return (unsigned)loss < LT_COUNT(texts) ? texts[loss] : NULL;
}

lt_status lt_check_loss(lt_loss loss, lt_error *error) {
    return lt_loss_text(loss) ? LT_OK : lt_fail(error, LT_ERROR_USAGE, "%d is not a loss", (int)loss);
}

bool lt_loss_takes_target(lt_loss loss) {
    return loss != LT_LOSS_NONE && loss != LT_LOSS_OUTPUT;
}

static int class_axis(const lt_shape *shape) {
    return shape->rank > 1 ? 1 : 0;
}

static lt_shape one_class_each(const lt_shape *logits) {
    lt_shape shape = *logits;
    shape.dims[class_axis(logits)] = 1;
    return shape;
}

/* True if the shapes differ only by axes of size 1. */
static bool alike(const lt_shape *a, const lt_shape *b) {
    lt_shape first = lt_shape_squeezed(a), second = lt_shape_squeezed(b);
    return lt_shape_equal(&first, &second);
}

void lt_usual_target(lt_loss loss, const lt_node *output, lt_dtype *dtype, lt_shape *shape) {
    *dtype = loss == LT_LOSS_CROSS_ENTROPY ? LT_I64 : LT_F32;
    *shape = loss == LT_LOSS_CROSS_ENTROPY ? one_class_each(&output->shape) : output->shape;
}

static lt_node *total(lt_graph *graph, lt_node *x) {
    if (!x)
        return NULL;
    lt_node *sum = x->shape.rank ? lt_reduce(graph, LT_REDUCE_SUM, x, lt_axis_range(0, x->shape.rank)) : x;
    return lt_reshape(graph, sum, &(lt_shape){0});
}

/* `slopes` are the derivatives of the sum of `terms`. */
static lt_loss_nodes mean_of(lt_graph *graph, lt_node *terms, lt_node *slopes, lt_node *count) {
    /* Where every class target is ignored, PyTorch gives gradients of 0. */
    lt_node *share =
        lt_select(graph, lt_by_number(graph, LT_FN_EQUAL, count, 0), count, lt_number_by(graph, LT_FN_DIV, 1, count));
    return (lt_loss_nodes){.value = lt_binary(graph, LT_FN_MUL, total(graph, terms), share),
                           .gradient = lt_binary(graph, LT_FN_MUL, slopes, share)};
}

static lt_node *count_of(lt_graph *graph, lt_dtype dtype, const lt_shape *shape) {
    return lt_scalar(graph, dtype, (double)lt_shape_elements(shape));
}

static lt_loss_nodes elementwise(lt_graph *graph, lt_loss loss, lt_node *x, lt_node *target) {
    lt_node *count = count_of(graph, x->dtype, &x->shape);
    if (loss == LT_LOSS_BCE) {
        /* log(1 + e^x) - x t, in a form that does not cancel for a confident and right answer. */
        lt_node *tail = lt_unary(graph, LT_FN_SOFTPLUS, lt_unary(graph, LT_FN_NEG, lt_unary(graph, LT_FN_ABS, x)));
        lt_node *line =
            lt_binary(graph, LT_FN_SUB, lt_by_number(graph, LT_FN_MAX, x, 0), lt_binary(graph, LT_FN_MUL, x, target));
        lt_node *slopes = lt_binary(graph, LT_FN_SUB, lt_unary(graph, LT_FN_SIGMOID, x), target);
        return mean_of(graph, lt_binary(graph, LT_FN_ADD, line, tail), slopes, count);
    }
    lt_node *miss = lt_binary(graph, LT_FN_SUB, x, target);
    if (loss == LT_LOSS_L1)
        return mean_of(graph, lt_unary(graph, LT_FN_ABS, miss), lt_unary(graph, LT_FN_SIGN, miss), count);
    return mean_of(graph, lt_binary(graph, LT_FN_MUL, miss, miss), lt_by_number(graph, LT_FN_MUL, miss, 2), count);
}

/* `wanted` has the target's probability for each class, and `mass` is its sum over the classes. */
static lt_loss_nodes cross_entropy(lt_graph *graph, lt_node *x, lt_node *wanted, lt_node *mass, lt_node *count) {
    unsigned classes = 1U << class_axis(&x->shape);
    lt_node *shifted = lt_binary(graph, LT_FN_SUB, x, lt_reduce(graph, LT_REDUCE_MAX, x, classes));
    lt_node *powers = lt_unary(graph, LT_FN_EXP, shifted);
    lt_node *sum = lt_reduce(graph, LT_REDUCE_SUM, powers, classes);
    lt_node *surprise = lt_binary(graph, LT_FN_SUB, lt_unary(graph, LT_FN_LOG, sum), shifted);
    /* A class that is masked with minus infinity costs nothing unless it is wanted. */
    lt_node *terms = lt_select(graph, lt_by_number(graph, LT_FN_EQUAL, wanted, 0), wanted,
                               lt_binary(graph, LT_FN_MUL, wanted, surprise));
    lt_node *given = lt_binary(graph, LT_FN_MUL, powers, lt_binary(graph, LT_FN_DIV, mass, sum));
    return mean_of(graph, terms, lt_binary(graph, LT_FN_SUB, given, wanted), count);
}

/* Gives 1 for an index that names a class, 0 for the ignored index, and NaN for any other value. */
static lt_node *weigh_classes(lt_graph *graph, lt_node *indices, int64_t classes) {
    lt_node *nearest = lt_limited(graph, lt_unary(graph, LT_FN_FLOOR, indices), 0, (double)(classes - 1));
    lt_node *other = lt_select(graph, lt_by_number(graph, LT_FN_EQUAL, indices, LT_IGNORED_CLASS),
                               lt_scalar(graph, LT_F32, 0), lt_scalar(graph, LT_F32, NAN));
    return lt_select(graph, lt_binary(graph, LT_FN_EQUAL, nearest, indices), lt_scalar(graph, LT_F32, 1), other);
}

static lt_loss_nodes with_classes(lt_graph *graph, lt_node *x, lt_node *target) {
    int axis = class_axis(&x->shape);
    /* Rounding an index to float32 must not turn an invalid value into a class, or one class into another. */
    bool wide = (target && target->dtype == LT_F64) || x->shape.dims[axis] >= FLOAT32_INTEGERS;
    lt_node *indices = lt_cast(graph, target, wide ? LT_F64 : LT_F32);
    lt_node *numbers = lt_cast_like(graph, lt_indices_along(graph, &x->shape, axis), indices);
    lt_node *wanted = lt_cast_like(graph, lt_binary(graph, LT_FN_EQUAL, numbers, indices), x);
    lt_node *mass = lt_cast_like(graph, weigh_classes(graph, indices, x->shape.dims[axis]), x);
    lt_node *count = total(graph, mass);
    lt_loss_nodes nodes = cross_entropy(graph, x, wanted, mass, count);
    nodes.target_count = lt_cast(graph, count, LT_F32);
    return nodes;
}

static lt_loss_nodes with_probabilities(lt_graph *graph, lt_node *x, lt_node *wanted) {
    lt_shape each = one_class_each(&x->shape);
    lt_node *mass = lt_reduce(graph, LT_REDUCE_SUM, wanted, 1U << class_axis(&x->shape));
    return cross_entropy(graph, x, wanted, mass, count_of(graph, x->dtype, &each));
}

static lt_loss_nodes against_target(lt_graph *graph, lt_loss loss, lt_node *x, lt_node *target) {
    bool classes = loss == LT_LOSS_CROSS_ENTROPY;
    lt_shape each = one_class_each(&x->shape);
    if (classes && (x->shape.rank == 0 || x->shape.dims[class_axis(&x->shape)] < 2))
        lt_graph_fail(graph, LT_ERROR_DATA,
                      "cross-entropy needs two or more classes along axis 1, and the output is %s; for one, use bce",
                      lt_shape_text(&x->shape).text);
    else if (classes && alike(&target->shape, &each))
        return with_classes(graph, x, lt_reshape(graph, target, &each));
    else if (!alike(&target->shape, &x->shape))
        lt_graph_fail(graph, LT_ERROR_DATA, "the target has shape %s, but the output has %s%s",
                      lt_shape_text(&target->shape).text, lt_shape_text(&x->shape).text,
                      classes ? ", with its classes along axis 1" : "");
    else if (classes)
        return with_probabilities(graph, x, lt_reshape(graph, lt_cast_like(graph, target, x), &x->shape));
    else
        return elementwise(graph, loss, x, lt_reshape(graph, lt_cast_like(graph, target, x), &x->shape));
    return (lt_loss_nodes){0};
}

lt_loss_nodes lt_build_loss(lt_graph *graph, lt_loss loss, lt_node *output, lt_node *target) {
    if (!output)
        return (lt_loss_nodes){0};
    if (!lt_dtype_is_float(output->dtype))
        lt_graph_fail(graph, LT_ERROR_DATA, "the output is %s, which has no gradient", lt_dtype_text(output->dtype));
    lt_node *x = lt_widened(graph, output);
    if (!x || (!target && loss != LT_LOSS_OUTPUT) || graph->error.status != LT_OK)
        return (lt_loss_nodes){0};
    lt_loss_nodes nodes = loss == LT_LOSS_OUTPUT ? mean_of(graph, x, lt_filled(graph, x->dtype, &x->shape, 1),
                                                           count_of(graph, x->dtype, &x->shape))
                                                 : against_target(graph, loss, x, target);
    nodes.value = lt_cast(graph, nodes.value, LT_F32);
    nodes.gradient = lt_cast(graph, nodes.gradient, output->dtype);
    return nodes;
}
