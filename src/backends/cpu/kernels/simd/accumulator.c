/* Reduces the rows or the columns of a matrix. Sums are accumulated in double precision. */
#include "backends/cpu/kernels/accumulator.h"

#include <math.h>

#include "backends/cpu/kernels/simd/vec_math.h"
#include "backends/cpu/kernels/simd/vec_typed.h"
#include "backends/cpu/kernels/simd/vec_wide.h"

#define STRIP 2 /* The number of vectors that a pass down the columns takes side by side. */
#define STRIP_ROWS 8
#define SHORT_ROW 16 /* Shorter rows may not fill a vector, so they are transposed into columns. */

/* For a variance, the terms are summed as deviations from the first term, the pivot. A large mean then cancels
 * exactly. */
typedef struct sums {
    wide pivot, plain, squared;
} sums;

VEC_INLINE sums sums_about(vec pivot) {
    return (sums){wide_from(pivot), wide_from(vec_zero()), wide_from(vec_zero())};
}

VEC_INLINE void sums_add(sums *s, vec x, bool moments) {
    wide term = moments ? wide_sub(wide_from(x), s->pivot) : wide_from(x);
    s->plain = wide_add(s->plain, term);
    if (moments)
        s->squared = wide_fma(term, term, s->squared);
}

VEC_INLINE lt_accumulator accumulator_of_sums(double pivot, double plain, double squared, int64_t count, bool moments) {
    if (!moments)
        return (lt_accumulator){.value.real = plain, .count = count};
    double shift = plain * (1 / (double)count), spread = squared - plain * shift;
    return (lt_accumulator){.value.real = pivot + shift, .detail.real = spread < 0 ? 0 : spread, .count = count};
}

/* Adds some rows to the sums of `vectors` vectors, from the column `at` on. Only a single vector may be partly filled.
 */
VEC_INLINE void sum_strip(lt_term_matrix terms, int64_t at, int vectors, int64_t lanes, bool moments, sums *kept) {
    sums strip[STRIP];
    VEC_UNROLL
    for (int v = 0; v < vectors; v++)
        strip[v] = kept[v];
    for (int64_t row = 0; row < terms.rows; row++, at += terms.row_stride) {
        VEC_UNROLL
        for (int v = 0; v < vectors; v++)
            sums_add(&strip[v], vec_load_as(terms.dtype, terms.data, at + v * VEC_LANES, lanes), moments);
    }
    VEC_UNROLL
    for (int v = 0; v < vectors; v++) {
        kept[v].plain = strip[v].plain;
        if (moments)
            kept[v].squared = strip[v].squared;
    }
}

/* It takes a few rows at a time through all the columns, so that it reads memory nearly in order. */
VEC_INLINE void sum_columns(lt_term_matrix terms, bool moments, lt_accumulator *accumulators) {
    sums kept[LT_ACCUMULATOR_BATCH / VEC_LANES];
    for (int64_t at = 0; at < terms.columns; at += VEC_LANES)
        kept[at / VEC_LANES] = sums_about(vec_load_as(terms.dtype, terms.data, at, terms.columns - at));
    for (int64_t row = 0; row < terms.rows; row += STRIP_ROWS) {
        lt_term_matrix few = terms;
        few.rows = lt_min(STRIP_ROWS, terms.rows - row);
        int64_t at = 0, start = row * terms.row_stride;
        for (; at + STRIP * VEC_LANES <= terms.columns; at += STRIP * VEC_LANES)
            sum_strip(few, start + at, STRIP, VEC_LANES, moments, kept + at / VEC_LANES);
        for (; at < terms.columns; at += VEC_LANES)
            sum_strip(few, start + at, 1, terms.columns - at, moments, kept + at / VEC_LANES);
    }
    for (int64_t at = 0; at < terms.columns; at += VEC_LANES) {
        double pivot[VEC_LANES], plain[VEC_LANES], squared[VEC_LANES];
        wide_store(pivot, kept[at / VEC_LANES].pivot);
        wide_store(plain, kept[at / VEC_LANES].plain);
        wide_store(squared, kept[at / VEC_LANES].squared);
        for (int64_t i = 0; i < lt_min(VEC_LANES, terms.columns - at); i++)
            accumulators[at + i] = accumulator_of_sums(pivot[i], plain[i], squared[i], terms.rows, moments);
    }
}

VEC_INLINE lt_accumulator sum_row(const float *x, int64_t count, bool moments) {
    sums even = sums_about(vec_set(x[0])), odd = even;
    int64_t i = 0;
    for (; i + 2 * VEC_LANES <= count; i += 2 * VEC_LANES) {
        sums_add(&even, vec_load(x + i), moments);
        sums_add(&odd, vec_load(x + i + VEC_LANES), moments);
    }
    if (i + VEC_LANES <= count) {
        sums_add(&even, vec_load(x + i), moments);
        i += VEC_LANES;
    }
    double plain = 0, squared = 0;
    for (; i < count; i++) {
        double term = moments ? (double)x[i] - x[0] : x[i];
        plain += term;
        squared += term * term;
    }
    return accumulator_of_sums(x[0], plain + wide_sum_lanes(wide_add(even.plain, odd.plain)),
                               squared + wide_sum_lanes(wide_add(even.squared, odd.squared)), count, moments);
}

/* A minimum is computed as the maximum of the negated terms. */
VEC_INLINE float direction_of(lt_reduction reduction) {
    return lt_reduction_seeks_least(reduction) ? -1.0F : 1.0F;
}

/* Returns the lanes where `a` is greater than `b`. NaN counts as greater than any number. */
VEC_INLINE vec_mask vec_beats(vec a, vec b) {
    return vec_mask_and(vec_eq(b, b), vec_mask_not(vec_le(a, b)));
}

/* Of equal terms, the one that is seen first wins. So the rows are taken backwards if the last is wanted. */
VEC_INLINE void extreme_strip(lt_reduction reduction, lt_term_matrix terms, int vectors, int64_t columns,
                              lt_accumulator *accumulators) {
    int64_t step = lt_reduction_prefers_last(reduction) ? -1 : 1, row = step < 0 ? terms.rows - 1 : 0;
    vec direction = vec_set(direction_of(reduction)), best[STRIP], where[STRIP], index = vec_set((float)row);
    VEC_UNROLL
    for (int v = 0; v < vectors; v++) {
        best[v] = vec_set(-INFINITY);
        where[v] = index;
    }
    for (int64_t i = 0; i < terms.rows; i++, row += step, index = vec_add(index, vec_set((float)step))) {
        VEC_UNROLL
        for (int v = 0; v < vectors; v++) {
            vec x = vec_mul(direction,
                            vec_load_as(terms.dtype, terms.data, row * terms.row_stride + v * VEC_LANES, columns));
            vec_mask better = vec_beats(x, best[v]);
            best[v] = vec_select(better, x, best[v]);
            where[v] = vec_select(better, index, where[v]);
        }
    }
    float values[STRIP * VEC_LANES], indices[STRIP * VEC_LANES];
    VEC_UNROLL
    for (int v = 0; v < vectors; v++) {
        vec_store(values + v * VEC_LANES, vec_mul(direction, best[v]));
        vec_store(indices + v * VEC_LANES, where[v]);
    }
    for (int64_t i = 0; i < columns; i++)
        accumulators[i] =
            (lt_accumulator){.value.real = values[i], .detail.integer = (int64_t)indices[i], .count = terms.rows};
}

/* Returns the index of the first or the last term that equals `wanted`, which must be in the row and must not be NaN.
 * No branch depends on the data. */
VEC_INLINE int64_t find_in_row(const float *x, int64_t count, float wanted, bool last) {
    static const float lane_numbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    float sign = last ? 1.0F : -1.0F;
    vec lanes = vec_mul(vec_set(sign), vec_load(lane_numbers)), none = vec_set(-INFINITY), index = lanes;
    int64_t tail = count - VEC_LANES;
    vec found =
        vec_select(vec_eq(vec_load(x + tail), vec_set(wanted)), vec_add(lanes, vec_set(sign * (float)tail)), none);
    for (int64_t i = 0; i < tail; i += VEC_LANES, index = vec_add(index, vec_set(sign * VEC_LANES)))
        found = vec_max(found, vec_select(vec_eq(vec_load(x + i), vec_set(wanted)), index, none));
    return (int64_t)(sign * vec_max_lanes(found));
}

static lt_accumulator nan_in_row(const float *x, int64_t count, bool last) {
    int64_t index = last ? count - 1 : 0;
    while (!isnan(x[index]))
        index += last ? -1 : 1;
    return (lt_accumulator){.value.real = x[index], .detail.integer = index, .count = count};
}

VEC_INLINE lt_accumulator extreme_row(lt_reduction reduction, const float *x, int64_t count) {
    float direction = direction_of(reduction);
    int64_t tail = count - VEC_LANES;
    vec best = vec_mul(vec_set(direction), vec_load(x + tail));
    vec_mask numbers = vec_eq(best, best);
    for (int64_t i = 0; i < tail; i += VEC_LANES) {
        vec next = vec_mul(vec_set(direction), vec_load(x + i));
        best = vec_max(best, next);
        numbers = vec_mask_and(numbers, vec_eq(next, next));
    }
    if (vec_mask_any(vec_mask_not(numbers)))
        return nan_in_row(x, count, lt_reduction_prefers_last(reduction));
    float value = direction * vec_max_lanes(best);
    lt_accumulator accumulator = {.value.real = value, .count = count};
    if (lt_reduction_finds_index(reduction))
        accumulator.detail.integer = find_in_row(x, count, value, lt_reduction_prefers_last(reduction));
    return accumulator;
}

VEC_INLINE void extreme_columns(lt_reduction reduction, lt_term_matrix terms, lt_accumulator *accumulators) {
    const char *data = terms.data;
    for (int64_t column = 0; column < terms.columns;) {
        int64_t left = terms.columns - column;
        terms.data = data + column * lt_dtype_bytes(terms.dtype);
        if (left >= STRIP * VEC_LANES)
            extreme_strip(reduction, terms, STRIP, STRIP * VEC_LANES, accumulators + column);
        else
            extreme_strip(reduction, terms, 1, lt_min(left, VEC_LANES), accumulators + column);
        column += left >= STRIP * VEC_LANES ? STRIP * VEC_LANES : VEC_LANES;
    }
}

VEC_INLINE void reduce_columns(lt_reduction reduction, lt_term_matrix terms, lt_accumulator *accumulators,
                               lt_dtype dtype) {
    terms.dtype = dtype;
    if (reduction == LT_REDUCE_VARIANCE)
        sum_columns(terms, true, accumulators);
    else if (reduction < LT_REDUCE_VARIANCE)
        sum_columns(terms, false, accumulators);
    else
        extreme_columns(reduction, terms, accumulators);
}

static void of_columns(lt_reduction reduction, lt_term_matrix terms, lt_accumulator *accumulators) {
    WITH_HALVES_APART(reduce_columns, terms.dtype, reduction, terms, accumulators);
}

/* Returns a row in place if it is float32. Otherwise widens it into `room`. */
static inline const float *row_as_floats(const lt_term_matrix *terms, int64_t row, float *room) {
    if (terms->dtype == LT_F32)
        return (const float *)terms->data + row * terms->row_stride;
    LT_THIS_ISA(lt_convert_kernels)
        .widen_rows(terms->dtype, (const void *[]){terms->data}, 1, row * terms->row_stride, terms->columns, room, 0);
    return room;
}

static void of_short_rows(lt_reduction reduction, lt_term_matrix terms, lt_accumulator *accumulators) {
    enum { HALF_BATCH = LT_ACCUMULATOR_BATCH / 2 };
    float turned[SHORT_ROW][HALF_BATCH], room[SHORT_ROW];
    for (int64_t first = 0; first < terms.rows; first += HALF_BATCH) {
        int64_t rows = lt_min(terms.rows - first, HALF_BATCH);
        for (int64_t row = 0; row < rows; row++) {
            const float *x = row_as_floats(&terms, first + row, room);
            for (int64_t column = 0; column < terms.columns; column++)
                turned[column][row] = x[column];
        }
        of_columns(reduction, (lt_term_matrix){(const char *)turned, LT_F32, terms.columns, rows, HALF_BATCH},
                   accumulators + first);
    }
}

static void of_rows(lt_reduction reduction, lt_term_matrix terms, lt_accumulator *accumulators) {
    if (terms.columns < SHORT_ROW) {
        of_short_rows(reduction, terms, accumulators);
        return;
    }
    float room[LT_LONGEST_HALF_ROW];
    for (int64_t row = 0; row < terms.rows; row++) {
        const float *x = row_as_floats(&terms, row, room);
        if (reduction == LT_REDUCE_VARIANCE)
            accumulators[row] = sum_row(x, terms.columns, true);
        else if (reduction < LT_REDUCE_VARIANCE)
            accumulators[row] = sum_row(x, terms.columns, false);
        else
            accumulators[row] = extreme_row(reduction, x, terms.columns);
    }
}

static void moments_of_rows(lt_reduction reduction, lt_term_matrix terms, float *results) {
    float room[LT_LONGEST_HALF_ROW];
    double share = 1 / (double)terms.columns;
    for (int64_t row = 0; row < terms.rows && reduction == LT_REDUCE_MEAN; row++)
        results[row] = (float)(sum_row(row_as_floats(&terms, row, room), terms.columns, false).value.real * share);
    for (int64_t row = 0; row < terms.rows && reduction == LT_REDUCE_VARIANCE; row++)
        results[row] = (float)(sum_row(row_as_floats(&terms, row, room), terms.columns, true).detail.real * share);
}

const lt_reduce_kernels LT_THIS_ISA(lt_reduce_kernels) = {of_columns, of_rows, moments_of_rows};
