/* Builds, checks and fuses the expressions of maps. */
#include "ops/elementwise/map.h"

#include <string.h>

#include "base/elements.h"
#include "ops/common.h"
#include "ops/copy/arrange.h"
#include "ops/elementwise/expression.h"
#include "ops/elementwise/map_gradient.h"

static bool is_bitwise(lt_function function) {
    return function == LT_FN_NOT || (function >= LT_FN_AND && function <= LT_FN_SHIFT_RIGHT);
}

static lt_status check_term(const lt_node *node, const lt_term *term, lt_error *error) {
    lt_dtype dtype = lt_operand_dtype(node, term);
    lt_dtype last = lt_value_dtype(node, term->operands[lt_function_arity(term->function) - 1]);
    if (dtype != last)
        return lt_fail(error, LT_ERROR_DATA, "the operands' types differ: %s and %s", lt_dtype_text(dtype),
                       lt_dtype_text(last));
    if (term->function == LT_FN_SELECT && lt_value_dtype(node, term->operands[0]) != LT_BOOL)
        return lt_fail(error, LT_ERROR_DATA, "a condition must be bool, not %s",
                       lt_dtype_text(lt_value_dtype(node, term->operands[0])));
    if (is_bitwise(term->function) && lt_dtype_is_float(dtype))
        return lt_fail(error, LT_ERROR_DATA, "a logical or bitwise operation cannot take %s", lt_dtype_text(dtype));
    return LT_OK;
}

static bool broadcast_with(lt_shape *shape, const lt_shape *other) {
    if (shape->rank != other->rank)
        return false;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] == 1)
            shape->dims[axis] = other->dims[axis];
        else if (other->dims[axis] != 1 && other->dims[axis] != shape->dims[axis])
            return false;
    }
    return true;
}

static lt_status map_infer(lt_node *node, lt_error *error) {
    const lt_expression *expression = node->attrs;
    node->shape = node->inputs[0]->shape;
    for (int i = 1; i < node->input_count; i++) {
        lt_shape before = node->shape;
        if (!broadcast_with(&node->shape, &node->inputs[i]->shape))
            return lt_fail(error, LT_ERROR_DATA, "the shapes %s and %s do not broadcast", lt_shape_text(&before).text,
                           lt_shape_text(&node->inputs[i]->shape).text);
    }
    for (int i = 0; i < expression->term_count; i++)
        LT_TRY(check_term(node, &expression->terms[i], error));
    node->dtype = expression->terms[expression->term_count - 1].dtype;
    return LT_OK;
}

static void map_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    const lt_shape *shape = &node->inputs[input]->shape;
    *need = *region;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] == 1) {
            need->lo[axis] = 0;
            need->hi[axis] = 1;
        }
    }
}

const lt_op lt_op_map = {
    .kind = LT_OP_MAP,
    .name = "map",
    .attrs_bytes = sizeof(lt_expression),
    .infer = map_infer,
    .needs = map_needs,
    .grad = lt_map_gradient,
    .reorder = lt_reorder_freely,
};

/* `dtype` is used only by a cast, as the type of its result. */
static lt_node *add_function(lt_graph *graph, lt_function function, lt_dtype dtype, lt_node **operands, int count) {
    if (function >= LT_FN_COUNT || lt_function_arity(function) != count)
        return lt_graph_fail(graph, LT_ERROR_USAGE, "function %d does not take %d operands", (int)function, count);
    int rank = 0;
    for (int i = 0; i < count; i++) {
        if (!operands[i])
            return lt_graph_fail(graph, LT_ERROR_DATA, "an elementwise operation lacks an operand");
        rank = (int)lt_max(rank, operands[i]->shape.rank);
    }
    if (function != LT_FN_CAST)
        dtype = lt_function_compares(function) ? LT_BOOL : operands[count - 1]->dtype;
    lt_expression expression = {.term_count = 1, .buffer_count = 1};
    expression.terms[0].function = (uint8_t)function;
    expression.terms[0].dtype = (uint8_t)dtype;
    for (int i = 0; i < count; i++) {
        operands[i] = lt_with_rank(graph, operands[i], rank);
        expression.terms[0].operands[i] = (uint8_t)i;
    }
    return lt_graph_add(graph, &lt_op_map, &expression, operands, count);
}

lt_node *lt_unary(lt_graph *graph, lt_function function, lt_node *x) {
    return add_function(graph, function, x ? x->dtype : LT_F32, &x, 1);
}

lt_node *lt_binary(lt_graph *graph, lt_function function, lt_node *a, lt_node *b) {
    return add_function(graph, function, LT_F32, (lt_node *[]){a, b}, 2);
}

lt_node *lt_select(lt_graph *graph, lt_node *condition, lt_node *a, lt_node *b) {
    return add_function(graph, LT_FN_SELECT, LT_F32, (lt_node *[]){condition, a, b}, 3);
}

lt_node *lt_cast(lt_graph *graph, lt_node *x, lt_dtype dtype) {
    return x && x->dtype == dtype ? x : add_function(graph, LT_FN_CAST, dtype, &x, 1);
}

lt_node *lt_scalar(lt_graph *graph, lt_dtype dtype, double value) {
    lt_number element;
    lt_store_real(dtype, value, &element);
    return lt_graph_literal(graph, dtype, &(lt_shape){0}, &element);
}

lt_node *lt_by_number(lt_graph *graph, lt_function function, lt_node *x, double number) {
    return x ? lt_binary(graph, function, x, lt_scalar(graph, x->dtype, number)) : NULL;
}

lt_node *lt_number_by(lt_graph *graph, lt_function function, double number, lt_node *x) {
    return x ? lt_binary(graph, function, lt_scalar(graph, x->dtype, number), x) : NULL;
}

lt_node *lt_masked(lt_graph *graph, lt_node *condition, lt_node *x, double number) {
    return x ? lt_select(graph, condition, x, lt_scalar(graph, x->dtype, number)) : NULL;
}

lt_node *lt_with_gradient_of(lt_graph *graph, lt_node *value, lt_node *surrogate) {
    return lt_binary(graph, LT_FN_SURROGATE, lt_detach(graph, value), surrogate);
}

lt_node *lt_filled(lt_graph *graph, lt_dtype dtype, const lt_shape *shape, double number) {
    return lt_broadcast(graph, lt_scalar(graph, dtype, number), shape);
}

lt_function lt_map_function(const lt_node *node) {
    const lt_expression *expression = node->attrs;
    if (node->op != &lt_op_map || expression->term_count != 1)
        return LT_FN_COUNT;
    const lt_term *term = &expression->terms[0];
    if (lt_function_arity(term->function) != node->input_count)
        return LT_FN_COUNT;
    for (int i = 0; i < node->input_count; i++)
        if (term->operands[i] != i)
            return LT_FN_COUNT;
    return term->function;
}

/* A map under construction. The functions that add to it return the number of a value, or -1 if the map is full. */
typedef struct draft {
    lt_expression expression;
    lt_node *inputs[LT_MAX_INPUTS];
    int input_count;
} draft;

static int add_input(draft *map, lt_node *input) {
    for (int i = 0; i < map->input_count; i++)
        if (map->inputs[i] == input)
            return i;
    if (map->input_count == LT_MAX_INPUTS)
        return -1;
    map->inputs[map->input_count] = input;
    return map->input_count++;
}

static int add_term(draft *map, const lt_term *term) {
    lt_expression *expression = &map->expression;
    for (int i = 0; i < expression->term_count; i++)
        if (memcmp(&expression->terms[i], term, sizeof *term) == 0)
            return LT_FIRST_TERM + i;
    if (expression->term_count == LT_MAX_TERMS)
        return -1;
    expression->terms[expression->term_count] = *term;
    return LT_FIRST_TERM + expression->term_count++;
}

/* Adds the inputs and terms of `node`. Unless `known` is NULL, that input is replaced by the value `known_value`. */
static int add_map(draft *map, const lt_node *node, const lt_node *known, int known_value) {
    const lt_expression *expression = node->attrs;
    int values[LT_MAX_VALUES] = {0}, value = 0;
    for (int i = 0; i < node->input_count && value >= 0; i++)
        value = values[i] = node->inputs[i] == known ? known_value : add_input(map, node->inputs[i]);
    for (int i = 0; i < expression->term_count && value >= 0; i++) {
        lt_term term = expression->terms[i];
        term.buffer = 0;
        for (int k = 0; k < lt_function_arity(term.function); k++)
            term.operands[k] = (uint8_t)values[term.operands[k]];
        value = values[LT_FIRST_TERM + i] = add_term(map, &term);
    }
    return value;
}

/* Allocates registers by linear scan. A result takes the register of a dead value. That may be one of its own operands,
 * if the two have the same type. */
static void assign_buffers(lt_expression *expression) {
    int last_reader[LT_MAX_VALUES] = {0}, holder[LT_MAX_TERMS] = {0};
    lt_term *terms = expression->terms;
    for (int i = 0; i < expression->term_count; i++)
        for (int k = 0; k < lt_function_arity(terms[i].function); k++)
            last_reader[terms[i].operands[k]] = i;
    for (int i = 0; i < expression->term_count; i++) {
        int buffer = 0;
        for (; buffer < expression->buffer_count; buffer++) {
            int last = last_reader[LT_FIRST_TERM + holder[buffer]];
            if (last < i || (last == i && terms[holder[buffer]].dtype == terms[i].dtype))
                break;
        }
        holder[buffer] = i;
        terms[i].buffer = (uint8_t)buffer;
        expression->buffer_count = (uint8_t)lt_max(expression->buffer_count, buffer + 1);
    }
}

static bool reads(const lt_node *reader, const lt_node *input) {
    for (int i = 0; i < reader->input_count; i++)
        if (reader->inputs[i] == input)
            return true;
    return false;
}

lt_node *lt_map_merge(lt_graph *graph, const lt_node *reader, const lt_node *inner) {
    if (!reader || !inner || reader->op != &lt_op_map || inner->op != &lt_op_map || !reads(reader, inner))
        return NULL;
    draft map = {0};
    int inner_value = add_map(&map, inner, NULL, 0);
    if (add_map(&map, reader, inner, inner_value) < 0)
        return NULL;
    assign_buffers(&map.expression);
    lt_node *merged = lt_graph_add(graph, &lt_op_map, &map.expression, map.inputs, map.input_count);
    if (merged) {
        merged->layer = reader->layer;
        merged->precision = reader->precision;
    }
    return merged;
}
