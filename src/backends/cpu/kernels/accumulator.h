/* An accumulator sums up some of the terms of a reduction, in 64 bits. Accumulators of different terms merge. */
#ifndef LT_BACKENDS_CPU_KERNELS_ACCUMULATOR_H
#define LT_BACKENDS_CPU_KERNELS_ACCUMULATOR_H

#include "backends/cpu/kernels/dispatch.h"
#include "base/elements.h"
#include "base/integers.h"
#include "ops/reduce/reduce.h"

/* All zeros stands for no terms. */
typedef struct lt_accumulator {
    lt_number value;  /* the sum, the product or the extreme; for a variance, the mean as a real */
    lt_number detail; /* the sum of squared deviations, or the index of the extreme */
    int64_t count;
} lt_accumulator;

/* The most accumulators that any function below makes at once. */
#define LT_ACCUMULATOR_BATCH 64

/* A reduction, with the type of its terms. */
typedef struct lt_reducer {
    lt_reduction reduction;
    lt_dtype dtype;
} lt_reducer;

/* Makes an accumulator of each term by itself, with the index 0. `stride` is in bytes. */
void lt_accumulate_each(lt_reducer reducer, const char *terms, int64_t stride, int64_t count,
                        lt_accumulator *accumulators);

/* Merges from[i] into into[i * step]. The indices in `from` count from `first_index`. */
void lt_merge_accumulators(lt_reducer reducer, lt_accumulator *into, int64_t step, const lt_accumulator *from,
                           int64_t count, int64_t first_index);

/* Writes the results as a dense array. There is at least one accumulator, and all have as many terms. */
void lt_finish_accumulators(lt_reducer reducer, const lt_accumulator *accumulators, int64_t count, void *results);

/* Rows of float32, or of a type that widens to it. It is not empty. */
typedef struct lt_term_matrix {
    const char *data;
    lt_dtype dtype;
    int64_t rows, columns, row_stride; /* in elements */
} lt_term_matrix;

/* The same terms from a later row and column on, and at most so many. */
static inline lt_term_matrix lt_term_submatrix(lt_term_matrix terms, int64_t row, int64_t rows, int64_t column,
                                               int64_t columns) {
    return (lt_term_matrix){terms.data + (row * terms.row_stride + column) * lt_dtype_bytes(terms.dtype), terms.dtype,
                            lt_min(terms.rows - row, rows), lt_min(terms.columns - column, columns), terms.row_stride};
}

#define LT_LONGEST_HALF_ROW 1024 /* that of_rows takes of a 16-bit type */

/* For any reduction but a product. No accumulator may have more than 2^24 terms, since indices are kept as floats. */
typedef struct lt_reduce_kernels {
    void (*of_columns)(lt_reduction reduction, lt_term_matrix terms, lt_accumulator *accumulators);
    void (*of_rows)(lt_reduction reduction, lt_term_matrix terms, lt_accumulator *accumulators);
} lt_reduce_kernels;

LT_DECLARE_TABLES(lt_reduce_kernels, lt_reduce_kernels);

#endif
