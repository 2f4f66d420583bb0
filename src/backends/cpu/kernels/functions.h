/* The elementwise functions, on dense arrays. The result may lie exactly where an operand of its size does. */
#ifndef LT_BACKENDS_CPU_KERNELS_FUNCTIONS_H
#define LT_BACKENDS_CPU_KERNELS_FUNCTIONS_H

#include "backends/cpu/kernels/dispatch.h"
#include "ops/elementwise/function.h"

/* Any function on any type, computed in 64 bits. `from` is the type of the operands, apart from a condition. */
void lt_apply(lt_function function, lt_dtype from, lt_dtype to, const void *const *operands, void *result,
              int64_t count);

typedef void (*lt_function_kernel)(const void *const *operands, void *result, int64_t count);

/* Elements in rows, at any distances in bytes. */
typedef struct lt_grid {
    char *data;
    int64_t row_stride, column_stride;
} lt_grid;

typedef struct lt_function_kernels {
    lt_function_kernel on_floats[LT_FN_COUNT]; /* for float32 operands; NULL where lt_apply has to do */
    lt_function_kernel to_floats[LT_BOOL + 1], from_floats[LT_BOOL + 1]; /* casts, by the other type; likewise */

    /* Copies elements of four bytes. */
    void (*copy_words)(lt_grid to, lt_grid from, int64_t rows, int64_t columns);
} lt_function_kernels;

LT_DECLARE_TABLES(lt_function_kernels, lt_function_kernels);

#endif
