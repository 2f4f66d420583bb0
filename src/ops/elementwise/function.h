/* The scalar functions that a map can apply. The comments call the operands a and b. */
#ifndef LT_OPS_ELEMENTWISE_FUNCTION_H
#define LT_OPS_ELEMENTWISE_FUNCTION_H

#include <stdbool.h>

/* All operands have one type. The result has that type too, unless a comment says otherwise. Integer arithmetic wraps
 * around, and an integer division by zero gives zero. */
typedef enum lt_function {
    /* Functions of one operand. */
    LT_FN_CAST, /* Converts to any type. A real becomes an integer by truncation, with saturation. NaN becomes 0. */
    LT_FN_NEG,
    LT_FN_ABS,
    LT_FN_SIGN,
    LT_FN_FLOOR,
    LT_FN_CEIL,
    LT_FN_ROUND, /* Ties round to even. */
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

    /* The gated activations, which multiply their operand by a function of it. Only passes create them, after
     * differentiation, so they need no gradients. */
    LT_FN_SWISH,      /* a * sigmoid(a) */
    LT_FN_HARD_SWISH, /* a * clamp(a / 6 + 1 / 2, 0, 1) */
    LT_FN_GELU,       /* a * (1 + erf(a / sqrt(2))) / 2 */

    LT_FN_NOT, /* NOT, AND, OR and XOR are logical on bool, and bitwise on integers. */

    /* Functions of two operands. */
    LT_FN_ADD,
    LT_FN_SUB,
    LT_FN_MUL,
    LT_FN_DIV,  /* An integer quotient rounds towards zero. */
    LT_FN_MOD,  /* The remainder has the sign of the divisor. */
    LT_FN_FMOD, /* The remainder has the sign of the dividend. */
    LT_FN_POW,
    LT_FN_MIN, /* MIN and MAX give NaN if either operand is NaN. */
    LT_FN_MAX,
    LT_FN_LEAKY,     /* a > 0 ? a : a * b */
    LT_FN_GATE,      /* b <= 0 ? 0 : a */
    LT_FN_SURROGATE, /* Gives a, but sends the gradient to b. The passes remove it. */
    LT_FN_AND,
    LT_FN_OR,
    LT_FN_XOR,
    LT_FN_SHIFT_LEFT,
    LT_FN_SHIFT_RIGHT,
    LT_FN_EQUAL, /* The three comparisons give bool. */
    LT_FN_LESS,
    LT_FN_LESS_EQUAL,

    LT_FN_SELECT, /* Takes a bool condition, and then a and b. Gives condition ? a : b. */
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

/* True if the function can be fused into the epilogue of a convolution or a matrix product, as its activation. */
static inline bool lt_function_activates(lt_function function) {
    return (function >= LT_FN_EXP && function <= LT_FN_SOFTPLUS) || lt_function_is_gated(function);
}

/* Returns the enumerator's name without its prefix, such as "ADD". */
const char *lt_function_name(lt_function function);

#endif
