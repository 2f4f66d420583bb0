/* Describes a call of an integer product to the kernels. */
#ifndef LT_BACKENDS_CPU_CONV_INTEGER_OPERANDS_H
#define LT_BACKENDS_CPU_CONV_INTEGER_OPERANDS_H

#include "backends/cpu/conv/integer/plan.h"

/* The `flip` of an lt_source_copy that gives the input the signedness that the kernel wants. */
static inline uint8_t lt_integer_flip(const lt_integer_plan *plan, const lt_node *node) {
    return (node->inputs[0]->dtype == LT_I8) != plan->kernels->signed_sources ? 0x80 : 0;
}

/* Returns the members that depend on neither the rows nor the columns, apart from the strides of the window. */
lt_integer_gemm lt_integer_gemm_of(const lt_integer_plan *plan, const lt_call *call);

/* Points `gemm` at the longest run of columns, from `column` to at most `end`, that a kernel can take. `index` gives
 * the position on the batch axes. */
void lt_select_integer_columns(const lt_integer_plan *plan, const lt_call *call, const int64_t *index, int64_t column,
                               int64_t end, lt_integer_gemm *gemm);

#endif
