#include "passes/attention/formula.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cpu/evaluate.h"
#include "base/elements.h"
#include "ops/copy/copy.h"
#include "ops/elementwise/iota.h"
#include "ops/elementwise/map.h"

#define MOST_VISITS 96 /* A formula that takes more nodes than this stays unknown. */

#define MOST_SCALAR_BYTES (4 * LT_KIB) /* The limit for all the tensors that one number is computed from. */

/* With these limits on a level, no arithmetic on one overflows, here or in the graph. */
#define LARGEST_SLOPE 256
#define LARGEST_CONSTANT LT_MAX_ELEMENTS

static const lt_formula unknown = {.kind = LT_FORMULA_UNKNOWN};

typedef struct finder {
    lt_rewrite *rewrite;
    int visits;
} finder;

static lt_formula formula_of(finder *f, const lt_node *node);

bool lt_only_moves_axes(const lt_node *node, int *source) {
    if (node->op != &lt_op_transpose && node->op != &lt_op_reshape)
        return false;
    const lt_shape *from = &node->inputs[0]->shape;
    lt_shape before = lt_shape_squeezed(from), after = lt_shape_squeezed(&node->shape);
    if (node->op == &lt_op_reshape && !lt_shape_equal(&before, &after))
        return false;
    for (int axis = 0, next = 0; axis < node->shape.rank; axis++) {
        while (next < from->rank && from->dims[next] == 1)
            next++;
        source[axis] = node->shape.dims[axis] == 1  ? -1
                       : node->op == &lt_op_reshape ? next++
                                                    : lt_transpose_order(node)[axis];
    }
    return true;
}

/* ---- Values, which the CPU's kernels compute ---- */

/* Returns false for an integer that a double may not hold. */
static bool read_value(lt_dtype dtype, const void *element, double *value) {
    lt_number number;
    lt_widen(dtype, element, &number, 1);
    lt_convert(dtype, LT_F64, &number, 1);
    *value = number.real;
    return lt_dtype_is_float(dtype) || fabs(*value) <= (double)LARGEST_CONSTANT;
}

/* Takes the outcome of computing a tiny node. Its first element is the value below a step, and its last the one above.
 */
static lt_formula with_values(const finder *f, lt_formula form, const lt_node *node, const void *values,
                              const lt_error *error) {
    if (error->status != LT_OK && error->status != LT_ERROR_DATA)
        lt_graph_fail(f->rewrite->to, error->status, "%s", error->message);
    if (error->status != LT_OK)
        return unknown;
    const char *last = (const char *)values + lt_node_bytes(node) - lt_dtype_bytes(node->dtype);
    return read_value(node->dtype, values, &form.below) && read_value(node->dtype, last, &form.above) ? form : unknown;
}

/* Exporters compute even a scale from the sizes of a tensor, with any primitives. */
static lt_formula of_scalar(const finder *f, const lt_node *node) {
    lt_zone zone = {.heap = f->rewrite->zone.heap};
    void *values = NULL;
    lt_error error;
    error.status = lt_node_source(node)
                       ? lt_evaluate_node(node, NULL, &zone, &values, &error)
                       : lt_evaluate(f->rewrite->from, node, MOST_SCALAR_BYTES, &zone, &values, &error);
    lt_formula form = with_values(f, (lt_formula){.kind = LT_FORMULA_UNIFORM}, node, values, &error);
    lt_zone_release(&zone);
    return form;
}

/* Applies a map to the two sides of a step that its operands share, as tensors of two elements. */
static lt_formula of_both_sides(const finder *f, const lt_node *map, const lt_formula *operands) {
    lt_formula form = {.kind = LT_FORMULA_UNIFORM};
    lt_node pairs[LT_MAX_INPUTS], *inputs[LT_MAX_INPUTS], applied = *map;
    lt_number elements[LT_MAX_INPUTS][2];
    void *values[LT_MAX_INPUTS];
    applied.inputs = inputs;
    applied.shape = applied.domain = (lt_shape){1, {2}};
    for (int i = 0; i < map->input_count; i++) {
        if (operands[i].kind == LT_FORMULA_STEP) {
            if (form.kind == LT_FORMULA_STEP && memcmp(&form.level, &operands[i].level, sizeof form.level) != 0)
                return unknown;
            form = operands[i];
        }
        pairs[i] = *map->inputs[i];
        pairs[i].shape = pairs[i].domain = applied.shape;
        inputs[i] = &pairs[i];
        values[i] = elements[i];
        lt_store_real(pairs[i].dtype, operands[i].below, values[i]);
        lt_store_real(pairs[i].dtype, operands[i].above, (char *)values[i] + lt_dtype_bytes(pairs[i].dtype));
    }
    lt_zone zone = {.heap = f->rewrite->zone.heap};
    void *results = NULL;
    lt_error error;
    error.status = lt_evaluate_node(&applied, values, &zone, &results, &error);
    form = with_values(f, form, &applied, results, &error);
    lt_zone_release(&zone);
    return form;
}

/* ---- Levels ---- */

static lt_formula within_limits(lt_formula form) {
    for (int axis = 0; axis < LT_MAX_RANK; axis++)
        if (llabs(form.level.slopes[axis]) > LARGEST_SLOPE)
            return unknown;
    return llabs(form.level.constant) <= LARGEST_CONSTANT ? form : unknown;
}

/* Returns a * x + b * y + constant, for operands that are linear or uniform. */
static lt_formula combination(int64_t a, const lt_formula *x, int64_t b, const lt_formula *y, int64_t constant) {
    lt_formula sum = {LT_FORMULA_LINEAR, .level.constant = constant};
    for (int axis = 0; axis < LT_MAX_RANK; axis++)
        sum.level.slopes[axis] = a * x->level.slopes[axis] + b * y->level.slopes[axis];
    sum.level.constant += a * (x->kind == LT_FORMULA_LINEAR ? x->level.constant : (int64_t)x->below);
    sum.level.constant += b * (y->kind == LT_FORMULA_LINEAR ? y->level.constant : (int64_t)y->below);
    return within_limits(sum);
}

/* One of the operands is linear. */
static lt_formula of_arithmetic(const lt_node *map, const lt_formula *a, const lt_formula *b) {
    lt_function function = lt_map_function(map);
    if (a->kind == LT_FORMULA_STEP || b->kind == LT_FORMULA_STEP)
        return unknown;
    if (function == LT_FN_NEG)
        return combination(-1, a, 0, b, 0);
    if (function == LT_FN_ADD || function == LT_FN_SUB)
        return combination(1, a, function == LT_FN_ADD ? 1 : -1, b, 0);
    if (function == LT_FN_MUL && a->kind != b->kind) {
        const lt_formula *factor = a->kind == LT_FORMULA_UNIFORM ? a : b, *line = factor == a ? b : a;
        return fabs(factor->below) <= LARGEST_SLOPE ? combination((int64_t)factor->below, line, 0, line, 0) : unknown;
    }
    if (function != LT_FN_LESS && function != LT_FN_LESS_EQUAL)
        return unknown;
    lt_formula gap = combination(-1, a, 1, b, function == LT_FN_LESS_EQUAL);
    return gap.kind == LT_FORMULA_UNKNOWN ? unknown : (lt_formula){LT_FORMULA_STEP, gap.level, 0, 1};
}

static lt_formula of_map(finder *f, const lt_node *map) {
    lt_formula operands[3] = {0};
    bool linear = false;
    if (lt_map_function(map) == LT_FN_COUNT || lt_map_function(map) == LT_FN_SURROGATE)
        return unknown;
    for (int i = 0; i < map->input_count; i++) {
        operands[i] = formula_of(f, map->inputs[i]);
        if (operands[i].kind == LT_FORMULA_UNKNOWN)
            return unknown;
        linear |= operands[i].kind == LT_FORMULA_LINEAR;
    }
    return linear ? of_arithmetic(map, &operands[0], &operands[map->input_count - 1]) : of_both_sides(f, map, operands);
}

static lt_formula of_slice(const lt_node *slice, lt_formula form) {
    const lt_slice_attrs *attrs = slice->attrs;
    for (int axis = 0; axis < slice->shape.rank; axis++) {
        lt_slice_axis along = attrs->axes[axis];
        int64_t size = slice->shape.dims[axis], last = along.start + (size - 1) * along.step;
        if (lt_min(along.start, last) < 0 || lt_max(along.start, last) >= slice->inputs[0]->shape.dims[axis])
            return unknown;
        form.level.constant += form.level.slopes[axis] * along.start;
        form.level.slopes[axis] *= size > 1 ? along.step : 0;
    }
    return within_limits(form);
}

static lt_formula of_move(const lt_node *node, lt_formula form) {
    int source[LT_MAX_RANK];
    if (!lt_only_moves_axes(node, source))
        return form.kind == LT_FORMULA_UNIFORM ? form : unknown;
    lt_level before = form.level;
    for (int axis = 0; axis < LT_MAX_RANK; axis++)
        form.level.slopes[axis] = axis < node->shape.rank && source[axis] >= 0 ? before.slopes[source[axis]] : 0;
    return form;
}

static lt_formula formula_of(finder *f, const lt_node *node) {
    if (node->varies || lt_shape_elements(&node->shape) == 0 || ++f->visits > MOST_VISITS)
        return unknown;
    if (lt_shape_elements(&node->shape) == 1 && !node->op->packs)
        return of_scalar(f, node);
    if (node->op == &lt_op_iota)
        return (lt_formula){LT_FORMULA_LINEAR, .level.slopes = {1}};
    if (node->op == &lt_op_map)
        return of_map(f, node);
    if (node->op == &lt_op_slice)
        return of_slice(node, formula_of(f, node->inputs[0]));
    if (node->op == &lt_op_reshape || node->op == &lt_op_transpose || node->op == &lt_op_detach)
        return of_move(node, formula_of(f, node->inputs[0]));
    return unknown;
}

lt_formula lt_formula_of(lt_rewrite *rewrite, const lt_node *node) {
    return formula_of(&(finder){rewrite, 0}, node);
}

bool lt_is_uniform(lt_rewrite *rewrite, const lt_node *node, double *value) {
    lt_formula form = lt_formula_of(rewrite, node);
    *value = form.below;
    return form.kind == LT_FORMULA_UNIFORM;
}
