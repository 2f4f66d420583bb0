/* The elementwise primitive: an expression over inputs of one rank, whose axes of size 1 broadcast. */
#ifndef LT_OPS_MAP_H
#define LT_OPS_MAP_H

#include "graph/graph.h"

/* Operands have one type, which is also the result's unless noted. Integers wrap, and divide by zero to zero. */
typedef enum lt_function {
    /* One operand. */
    LT_FN_CAST, /* to any type; made by lt_cast */
    LT_FN_NEG,
    LT_FN_ABS,
    LT_FN_SIGN,
    LT_FN_FLOOR,
    LT_FN_CEIL,
    LT_FN_ROUND, /* halves to even */
    LT_FN_SQRT,
    LT_FN_EXP,
    LT_FN_LOG,
    LT_FN_SIGMOID,
    LT_FN_TANH,
    LT_FN_ERF,
    LT_FN_SOFTPLUS,
    LT_FN_SIN,
    LT_FN_COS,
    LT_FN_TAN,
    LT_FN_ASIN,
    LT_FN_ACOS,
    LT_FN_ATAN,
    LT_FN_SINH,
    LT_FN_COSH,
    LT_FN_ASINH,
    LT_FN_ACOSH,
    LT_FN_ATANH,
    LT_FN_NOT, /* logical on bool, bitwise on integers, as are AND, OR and XOR */

    /* Two operands. */
    LT_FN_ADD,
    LT_FN_SUB,
    LT_FN_MUL,
    LT_FN_DIV,  /* integers round towards zero */
    LT_FN_MOD,  /* with the divisor's sign */
    LT_FN_FMOD, /* with the dividend's sign */
    LT_FN_POW,
    LT_FN_MIN, /* NaN if either is */
    LT_FN_MAX,
    LT_FN_LEAKY, /* a < 0 ? a * b : a */
    LT_FN_AND,
    LT_FN_OR,
    LT_FN_XOR,
    LT_FN_SHIFT_LEFT,
    LT_FN_SHIFT_RIGHT,
    LT_FN_EQUAL, /* the three comparisons give bool */
    LT_FN_LESS,
    LT_FN_LESS_EQUAL,

    LT_FN_SELECT, /* bool ? a : b; made by lt_select */
    LT_FN_COUNT
} lt_function;

extern const lt_op lt_op_map;

/* Operands of different ranks are aligned at their last axes, as in NumPy. */
lt_node *lt_unary(lt_graph *graph, lt_function function, lt_node *x);
lt_node *lt_binary(lt_graph *graph, lt_function function, lt_node *a, lt_node *b);
lt_node *lt_select(lt_graph *graph, lt_node *condition, lt_node *a, lt_node *b);

/* Returns `x` itself if it has the type already. */
lt_node *lt_cast(lt_graph *graph, lt_node *x, lt_dtype dtype);

/* A literal of rank 0. */
lt_node *lt_scalar(lt_graph *graph, lt_dtype dtype, double value);

/* The function of a map that applies just one to its inputs in order, as the builders above make; else LT_FN_COUNT. */
lt_function lt_map_function(const lt_node *node);

/* One map that computes `reader` with its input `inner`, also a map, folded in. Both belong to `graph`. Returns NULL,
 * without failing the graph, where the expression would be too long or have too many inputs. */
lt_node *lt_map_merge(lt_graph *graph, const lt_node *reader, const lt_node *inner);

#endif
