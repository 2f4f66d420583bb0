/* A tally sums up some of the terms of a reduction, in 64 bits. Tallies of different terms merge. */
#ifndef LT_BACKENDS_CPU_KERNELS_TALLY_H
#define LT_BACKENDS_CPU_KERNELS_TALLY_H

#include "backends/cpu/kernels/dispatch.h"
#include "base/elements.h"
#include "base/integers.h"

typedef enum lt_reduction {
    LT_REDUCE_SUM,
    LT_REDUCE_MEAN,
    LT_REDUCE_VARIANCE, /* about the mean, over the number of terms; in one pass, however large the mean */
    LT_REDUCE_PRODUCT,
    LT_REDUCE_MIN, /* NaN is both the least and the greatest */
    LT_REDUCE_MAX,
    /* These take one axis and give int64. Of equal values they give the first, or the last. */
    LT_REDUCE_ARGMIN,
    LT_REDUCE_ARGMAX,
    LT_REDUCE_ARGMIN_LAST,
    LT_REDUCE_ARGMAX_LAST
} lt_reduction;

static inline bool lt_reduction_finds_index(lt_reduction reduction) {
    return reduction >= LT_REDUCE_ARGMIN;
}

static inline bool lt_reduction_seeks_least(lt_reduction reduction) {
    return reduction == LT_REDUCE_MIN || reduction == LT_REDUCE_ARGMIN || reduction == LT_REDUCE_ARGMIN_LAST;
}

static inline bool lt_reduction_prefers_last(lt_reduction reduction) {
    return reduction >= LT_REDUCE_ARGMIN_LAST;
}

/* All zeros stands for no terms. */
typedef struct lt_tally {
    lt_number value;  /* the sum, the product or the extreme; for a variance, the mean as a real */
    lt_number detail; /* the sum of squared deviations, or the index of the extreme */
    int64_t count;
} lt_tally;

/* The most tallies that any function below makes at once. */
#define LT_TALLY_BATCH 64

/* A reduction, with the type of its terms. */
typedef struct lt_reducer {
    lt_reduction reduction;
    lt_dtype dtype;
} lt_reducer;

/* Makes a tally of each term by itself, with the index 0. `stride` is in bytes. */
void lt_tally_each(lt_reducer reducer, const char *terms, int64_t stride, int64_t count, lt_tally *tallies);

/* Merges from[i] into into[i * step]. The indices in `from` count from `first_index`. */
void lt_merge_tallies(lt_reducer reducer, lt_tally *into, int64_t step, const lt_tally *from, int64_t count,
                      int64_t first_index);

/* Writes the results as a dense array. There is at least one tally, and all have as many terms. */
void lt_finish_tallies(lt_reducer reducer, const lt_tally *tallies, int64_t count, void *results);

/* Rows of float32, or of a type that widens to it. It is not empty. */
typedef struct lt_terms {
    const char *data;
    lt_dtype dtype;
    int64_t rows, columns, row_stride; /* in elements */
} lt_terms;

/* The same terms from a later row and column on, and at most so many. */
static inline lt_terms lt_terms_part(lt_terms terms, int64_t row, int64_t rows, int64_t column, int64_t columns) {
    return (lt_terms){terms.data + (row * terms.row_stride + column) * lt_dtype_bytes(terms.dtype), terms.dtype,
                      lt_min(terms.rows - row, rows), lt_min(terms.columns - column, columns), terms.row_stride};
}

#define LT_LONGEST_HALF_ROW 1024 /* that of_rows takes of a 16-bit type */

/* For any reduction but a product. No tally may have more than 2^24 terms, since indices are kept as floats. */
typedef struct lt_tally_kernels {
    void (*of_columns)(lt_reduction reduction, lt_terms terms, lt_tally *tallies);
    void (*of_rows)(lt_reduction reduction, lt_terms terms, lt_tally *tallies);
} lt_tally_kernels;

LT_DECLARE_TABLES(lt_tally_kernels, lt_tally_kernels);

#endif
