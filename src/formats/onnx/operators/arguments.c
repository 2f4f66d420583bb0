#include "formats/onnx/operators/arguments.h"

#include <string.h>

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/lowering/values.h"
#include "ops/compose.h"

lt_list lt_list_argument(lt_operation *op, const char *name, int input) {
    lt_list list = {0};
    lt_node *x = lt_operand(op, input);
    if (!x)
        list.values = lt_attr_ints(op, name, &list.count);
    else if ((list.values = lt_ask_ints(op, x)) != NULL)
        list.count = (int)lt_shape_elements(&x->shape);
    return list;
}

lt_reals lt_reals_argument(lt_operation *op, const char *name, int input) {
    lt_node *x = lt_operand(op, input);
    if (x) {
        const double *values = lt_ask_reals(op, x);
        return (lt_reals){values, values ? (int)lt_shape_elements(&x->shape) : 0};
    }
    int count = 0;
    const float *floats = lt_attr_floats(op, name, &count);
    double *values = floats ? lt_operation_array(op, count, sizeof *values) : NULL;
    for (int i = 0; values && i < count; i++)
        values[i] = floats[i];
    return (lt_reals){values, values ? count : 0};
}

/* NULL if the input is left out, or is refused. */
static lt_node *single_element(lt_operation *op, const char *name, int input) {
    lt_node *x = lt_operand(op, input);
    if (x && lt_shape_elements(&x->shape) != 1)
        return lt_refuse(op, "%s must be one number, but has the shape %s", name, LT_SHAPE_OF(x));
    return x;
}

int64_t lt_int_input(lt_operation *op, const char *name, int input, int64_t fallback) {
    const int64_t *value = lt_ask_ints(op, single_element(op, name, input));
    return value ? *value : fallback;
}

double lt_real_input(lt_operation *op, const char *name, int input, double fallback) {
    const double *value = lt_ask_reals(op, single_element(op, name, input));
    return value ? *value : fallback;
}

lt_node *lt_scalar_input(lt_operation *op, const char *name, int input) {
    return lt_reshape(op->graph, single_element(op, name, input), &(lt_shape){0});
}

int lt_choice(lt_operation *op, const char *name, const char *const *choices) {
    const char *value = lt_attr_string(op, name, choices[0]);
    for (int i = 0; choices[i]; i++)
        if (strcmp(value, choices[i]) == 0)
            return i;
    lt_refuse(op, "%s has the unknown value \"%.64s\"", name, value);
    return 0;
}

int lt_checked_axis(lt_operation *op, int64_t axis, int rank) {
    if (lt_stopped(op) ||
        !LT_REQUIRE(op, axis >= -rank && axis < rank, "axis %" PRId64 " is out of range for %d axes", axis, rank))
        return -1;
    return (int)(axis < 0 ? axis + rank : axis);
}

bool lt_checked_axes(lt_operation *op, lt_list list, int rank, lt_axes *axes) {
    *axes = (lt_axes){0};
    for (int i = 0; i < (list.values ? list.count : rank); i++) {
        int axis = lt_checked_axis(op, list.values ? list.values[i] : i, rank);
        if (axis < 0 || !LT_REQUIRE(op, !(axes->mask >> axis & 1), "axis %d is named twice", axis))
            return false;
        axes->at[axes->count++] = axis;
        axes->mask |= 1U << axis;
    }
    return !lt_stopped(op);
}

bool lt_shape_input(lt_operation *op, int input, lt_shape *shape) {
    lt_list sizes = lt_list_argument(op, "shape", input);
    if (lt_stopped(op) || !LT_REQUIRE(op, sizes.count <= LT_MAX_RANK, "the shape has %d axes, and the limit is %d",
                                      sizes.count, LT_MAX_RANK))
        return false;
    *shape = (lt_shape){.rank = sizes.count};
    for (int axis = 0; axis < sizes.count; axis++)
        shape->dims[axis] = sizes.values[axis];
    return LT_REQUIRE(op, lt_shape_valid(shape), "the shape %s has a negative size, or more than 2^44 elements",
                      lt_shape_text(shape).text);
}

bool lt_require_rank(lt_operation *op, const lt_node *x, const char *name, int lowest, int highest) {
    if (x->shape.rank >= lowest && x->shape.rank <= highest)
        return true;
    if (lowest == highest)
        lt_refuse(op, "%s must have %d axes, but has the shape %s", name, lowest, LT_SHAPE_OF(x));
    else
        lt_refuse(op, "%s must have %d to %d axes, but has the shape %s", name, lowest, highest, LT_SHAPE_OF(x));
    return false;
}

bool lt_require_vector(lt_operation *op, const lt_node *x, const char *name, int64_t length, const char *things) {
    return LT_REQUIRE(op, x->shape.rank == 1 && x->shape.dims[0] == length,
                      "%s has the shape %s, but there are %" PRId64 " %s", name, LT_SHAPE_OF(x), length, things);
}

bool lt_require_broadcast(lt_operation *op, const lt_node *x, const char *name, const lt_shape *shape) {
    int offset = shape->rank - x->shape.rank;
    bool fits = offset >= 0;
    for (int axis = 0; fits && axis < x->shape.rank; axis++)
        fits = x->shape.dims[axis] == 1 || x->shape.dims[axis] == shape->dims[offset + axis];
    return LT_REQUIRE(op, fits, "%s has the shape %s, which does not broadcast to %s", name, LT_SHAPE_OF(x),
                      lt_shape_text(shape).text);
}

static lt_node *floating_operand(lt_operation *op, int input) {
    lt_node *x = op->inputs[input];
    if (!lt_dtype_is_float(x->dtype))
        return lt_refuse(op, "input %d must be floating-point, but is %s", input, lt_dtype_text(x->dtype));
    return x;
}

lt_node *lt_real_operand(lt_operation *op, int input) {
    return lt_widened(op->graph, floating_operand(op, input));
}

bool lt_asks_for_float64(lt_operation *op, const char *name) {
    lt_dtype dtype;
    return lt_attr_present(op, name) && lt_dtype_from_onnx(op, lt_attr_int(op, name, 0), &dtype) &&
           LT_REQUIRE(op, lt_dtype_is_float(dtype), "%s must be a floating-point type, not %s", name,
                      lt_dtype_text(dtype)) &&
           dtype == LT_F64;
}

void lt_give(lt_operation *op, lt_node *y) {
    op->outputs[0] = lt_cast(op->graph, y, op->inputs[0]->dtype);
}
