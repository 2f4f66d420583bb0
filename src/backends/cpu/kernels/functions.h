/* Applies the elementwise functions to contiguous arrays. The result may be written in place of an operand whose
 * elements have the same size. */
#ifndef LT_BACKENDS_CPU_KERNELS_FUNCTIONS_H
#define LT_BACKENDS_CPU_KERNELS_FUNCTIONS_H

#include "backends/cpu/kernels/dispatch.h"
#include "ops/elementwise/function.h"

/* The slow, general path: applies any function to any type, and computes in 64 bits. `from` is the type of the
 * operands, not counting the condition of LT_FN_SELECT. */
void lt_apply(lt_function function, lt_dtype from, lt_dtype to, const void *const *operands, void *result,
              int64_t count);

typedef void (*lt_function_kernel)(const void *const *operands, void *result, int64_t count);

/* A two-dimensional strided array. The strides are in bytes. */
typedef struct lt_grid {
    char *data;
    int64_t row_stride, column_stride;
} lt_grid;

/* The fast paths. Where an entry is NULL, use lt_apply. */
#define LT_AFFINE_STAGES 4

typedef struct lt_function_kernels {
    lt_function_kernel on_floats[LT_FN_COUNT]; /* These take float32 operands. */

    /* Only the functions with which models compute indices and masks. */
    lt_function_kernel on_int32[LT_FN_COUNT], on_int64[LT_FN_COUNT], on_bools[LT_FN_COUNT];

    /* (((a - b) * c) * d) + e, with the rounding of four separate terms. The index has a bit for each of the four
     * stages that is present, and the operands of the others are ignored. Rare combinations are NULL. */
    lt_function_kernel affine[1 << LT_AFFINE_STAGES];

    /* Casts to and from float32, indexed by the other type. */
    lt_function_kernel to_floats[LT_BOOL + 1], from_floats[LT_BOOL + 1];

    /* Copies elements of four bytes. */
    void (*copy_words)(lt_grid to, lt_grid from, int64_t rows, int64_t columns);
} lt_function_kernels;

LT_DECLARE_TABLES(lt_function_kernels, lt_function_kernels);

#endif
