/* An accumulator holds the partial result of a reduction over some of its terms, in 64 bits. Accumulators of disjoint
 * sets of terms can be merged. */
#ifndef LT_BACKENDS_CPU_KERNELS_ACCUMULATOR_H
#define LT_BACKENDS_CPU_KERNELS_ACCUMULATOR_H

#include "backends/cpu/kernels/dispatch.h"
#include "base/elements.h"
#include "base/integers.h"
#include "ops/reduce/reduce.h"

/* An accumulator that is all zeros has no terms. */
typedef struct lt_accumulator {
    lt_number value;  /* The sum, the product or the extreme. For a variance, the mean as a real. */
    lt_number detail; /* The sum of squared deviations from the mean, or the index of the extreme. */
    int64_t count;
} lt_accumulator;

/* The most accumulators that one call of lt_accumulate_each or of a SIMD kernel may fill. */
#define LT_ACCUMULATOR_BATCH 64

/* A reduction, with the type of its terms. */
typedef struct lt_reducer {
    lt_reduction reduction;
    lt_dtype dtype;
} lt_reducer;

/* Makes one accumulator from each term, with the index 0. `stride` is in bytes. */
void lt_accumulate_each(lt_reducer reducer, const char *terms, int64_t stride, int64_t count,
                        lt_accumulator *accumulators);

/* Merges from[i] into into[i * step]. For an argmin or argmax, `first_index` is added to the indices in `from`. */
void lt_merge_accumulators(lt_reducer reducer, lt_accumulator *into, int64_t step, const lt_accumulator *from,
                           int64_t count, int64_t first_index);

/* Writes the final results as a contiguous array. There must be at least one accumulator, and all must have the same
 * count. */
void lt_finish_accumulators(lt_reducer reducer, const lt_accumulator *accumulators, int64_t count, void *results);

/* A row-major matrix of terms, which are float32 or 16-bit floats. It is never empty. */
typedef struct lt_term_matrix {
    const char *data;
    lt_dtype dtype;
    int64_t rows, columns, row_stride; /* The stride is in elements. */
} lt_term_matrix;

/* Returns the submatrix that starts at `row` and `column`, with at most the given numbers of rows and columns. */
static inline lt_term_matrix lt_term_submatrix(lt_term_matrix terms, int64_t row, int64_t rows, int64_t column,
                                               int64_t columns) {
    return (lt_term_matrix){terms.data + (row * terms.row_stride + column) * lt_dtype_bytes(terms.dtype), terms.dtype,
                            lt_min(terms.rows - row, rows), lt_min(terms.columns - column, columns), terms.row_stride};
}

#define LT_LONGEST_HALF_ROW 1024 /* The longest row of 16-bit floats that of_rows takes. */

/* These fill one accumulator for each column, or for each row. They take any reduction but a product. Indices are held
 * as floats, so no accumulator may get more than 2^24 terms. */
typedef struct lt_reduce_kernels {
    void (*of_columns)(lt_reduction reduction, lt_term_matrix terms, lt_accumulator *accumulators);
    void (*of_rows)(lt_reduction reduction, lt_term_matrix terms, lt_accumulator *accumulators);

    /* Gives the mean or the variance of each row, without accumulators. A row has at most LT_LONGEST_HALF_ROW terms. */
    void (*moments_of_rows)(lt_reduction reduction, lt_term_matrix terms, float *results);
} lt_reduce_kernels;

LT_DECLARE_TABLES(lt_reduce_kernels, lt_reduce_kernels);

#endif
