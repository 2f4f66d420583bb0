#include "ops/elementwise/function.h"

const char *lt_function_name(lt_function function) {
#define NAME(function) [LT_FN_##function] = #function
    static const char *const names[LT_FN_COUNT] = {
        NAME(CAST),    NAME(NEG),        NAME(ABS),   NAME(SIGN),       NAME(FLOOR),       NAME(CEIL),
        NAME(ROUND),   NAME(SQRT),       NAME(EXP),   NAME(EXPM1),      NAME(SURROGATE),   NAME(LOG),
        NAME(SIGMOID), NAME(TANH),       NAME(ERF),   NAME(SOFTPLUS),   NAME(SIN),         NAME(COS),
        NAME(TAN),     NAME(ASIN),       NAME(ACOS),  NAME(ATAN),       NAME(SINH),        NAME(COSH),
        NAME(ASINH),   NAME(ACOSH),      NAME(ATANH), NAME(SWISH),      NAME(GELU),        NAME(HARD_SWISH),
        NAME(NOT),     NAME(ADD),        NAME(SUB),   NAME(MUL),        NAME(DIV),         NAME(MOD),
        NAME(FMOD),    NAME(POW),        NAME(MIN),   NAME(MAX),        NAME(LEAKY),       NAME(GATE),
        NAME(AND),     NAME(OR),         NAME(XOR),   NAME(SHIFT_LEFT), NAME(SHIFT_RIGHT), NAME(EQUAL),
        NAME(LESS),    NAME(LESS_EQUAL), NAME(SELECT)};
#undef NAME
    return names[function];
}
