/* The scalar functions that an elementwise program can apply. */
#ifndef LT_OPS_ELEMENTWISE_FUNCTION_H
#define LT_OPS_ELEMENTWISE_FUNCTION_H

#include <stdbool.h>

/* Operands have one type, which is also the result's unless noted. Integers wrap, and divide by zero to zero. */
typedef enum lt_function {
    /* One operand. */
    LT_FN_CAST, /* to any type; reals become integers by truncation, saturating, with NaN as 0 */
    LT_FN_NEG,
    LT_FN_ABS,
    LT_FN_SIGN,
    LT_FN_FLOOR,
    LT_FN_CEIL,
    LT_FN_ROUND, /* halves to even */
    LT_FN_SQRT,
    LT_FN_EXP,
    LT_FN_EXPM1,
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
    LT_FN_SWISH,      /* a sigmoid(a). Only the passes make these three, so they need no gradients. */
    LT_FN_HARD_SWISH, /* a clamp(a / 6 + 1 / 2, 0, 1) */
    LT_FN_GELU,       /* a (1 + erf(a / sqrt(2))) / 2 */
    LT_FN_NOT,        /* logical on bool, bitwise on integers, as are AND, OR and XOR */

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
    LT_FN_LEAKY,     /* a > 0 ? a : a * b */
    LT_FN_GATE,      /* b <= 0 ? 0 : a */
    LT_FN_SURROGATE, /* a, with the gradient going to b. The passes remove it. */
    LT_FN_AND,
    LT_FN_OR,
    LT_FN_XOR,
    LT_FN_SHIFT_LEFT,
    LT_FN_SHIFT_RIGHT,
    LT_FN_EQUAL, /* the three comparisons give bool */
    LT_FN_LESS,
    LT_FN_LESS_EQUAL,

    LT_FN_SELECT, /* bool ? a : b */
    LT_FN_COUNT
} lt_function;

static inline int lt_function_arity(lt_function function) {
    return function < LT_FN_ADD ? 1 : function < LT_FN_SELECT ? 2 : 3;
}

static inline bool lt_function_compares(lt_function function) {
    return function >= LT_FN_EQUAL && function <= LT_FN_LESS_EQUAL;
}

static inline bool lt_function_is_gated(lt_function function) {
    return function >= LT_FN_SWISH && function <= LT_FN_GELU;
}

/* Whether a product can apply it to its sums: it has one operand, and a kernel for float32. */
static inline bool lt_function_activates(lt_function function) {
    return (function >= LT_FN_EXP && function <= LT_FN_SOFTPLUS) || lt_function_is_gated(function);
}

#endif
