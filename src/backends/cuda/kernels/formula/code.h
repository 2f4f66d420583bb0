/* Gives a kernel its formula: as CUDA C in its settings, and as views of the operands. The text depends on no size and
 * on no value. It defines:
 *
 *     INPUTS            their number
 *     EACH_INPUT(X)     X(number, type, whether it is the same for all the terms of a reduction) for each
 *     TERMS             a statement for each term. Input 0 is x0, and term 0 is t0.
 *     EACH_RESULT(X)    X(number, type, value, accumulator) for each */
#ifndef LT_BACKENDS_CUDA_KERNELS_FORMULA_CODE_H
#define LT_BACKENDS_CUDA_KERNELS_FORMULA_CODE_H

#include "backends/cuda/kernels/common/arguments.h"
#include "backends/cuda/kernels/formula/formula.h"
#include "graph/backend.h"

/* A term takes under 120 bytes, and an input or a result under 40. */
typedef struct lt_cuda_code {
    int64_t text[1024];
} lt_cuda_code;

/* Returns the settings, which end with `more`. */
const char *lt_cuda_write_code(const lt_node *node, const lt_cuda_formula *formula, const char *more,
                               lt_cuda_code *code);

/* Its indices count from the corner of `region`, which is one of the operands. */
lt_cuda_view lt_cuda_operand(const lt_call *call, const lt_cuda_formula *formula, int input, const lt_region *region);

/* Returns a view without one of its axes, at one index along that axis. */
lt_cuda_view lt_cuda_at_index(const lt_cuda_view *view, int rank, int axis, int64_t index);

#endif
