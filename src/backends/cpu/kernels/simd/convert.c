/* The vector kernels that widen and narrow rows of tensors, and panels of packed weights. */
#include "backends/cpu/kernels/convert.h"

#include <float.h>

#include "backends/cpu/kernels/simd/vec_math.h"
#include "backends/cpu/kernels/simd/vec_typed.h"
#include "base/integers.h"

#define PANEL_VECTORS (LT_PANEL / VEC_LANES)

#if VEC_LANES > 1
#define UNROLL_PANEL VEC_UNROLL
#else
#define UNROLL_PANEL
#endif

VEC_INLINE void widen_rows_as(const void *const *rows, int64_t count, int64_t offset, int64_t length, float *to,
                              int64_t stride, lt_dtype dtype) {
    for (const void *const *end = rows + count; rows < end; rows++, to += stride) {
        const void *row = *rows;
        int64_t i = 0;
        for (; i + VEC_LANES <= length; i += VEC_LANES)
            vec_store(to + i, vec_load_as(dtype, row, offset + i, VEC_LANES));
        if (i < length)
            vec_store_upto(to + i, vec_load_as(dtype, row, offset + i, length - i), length - i);
    }
}

static void widen_rows(lt_dtype dtype, const void *const *rows, int64_t count, int64_t offset, int64_t length,
                       float *to, int64_t stride) {
    WITH_TYPE(widen_rows_as, dtype, rows, count, offset, length, to, stride);
}

VEC_INLINE void narrow_as(lt_narrowing as, const float *from, void *to, int64_t count, lt_dtype dtype) {
    as.dtype = dtype;
    int64_t i = 0;
    for (; i + VEC_LANES <= count; i += VEC_LANES)
        vec_store_as(as, to, i, vec_load(from + i), VEC_LANES);
    if (i < count)
        vec_store_as(as, to, i, vec_load_upto(from + i, count - i), count - i);
}

static void narrow(const lt_narrowing *narrowing, const float *from, void *to, int64_t count) {
    WITH_TYPE(narrow_as, narrowing->dtype, *narrowing, from, to, count);
}

/* ---- Panels ---- */

VEC_INLINE char *row_of(const lt_panel_rows *rows, int64_t row) {
    return rows->panel + lt_panel_offset(rows->format, row);
}

VEC_INLINE const float *column_scales(const lt_panel_rows *rows) {
    return (const float *)(rows->panel + lt_panel_end(LT_PANEL_SCALED, rows->depth));
}

VEC_INLINE words load_words(const char *from, int64_t vector) {
    words x;
    memcpy(&x, from + vector * (int64_t)sizeof x, sizeof x);
    return x;
}

static void widen_pairs(const lt_panel_rows *given, float *to) {
    const lt_panel_rows rows = {LT_PANEL_PAIRS, given->panel, given->depth, given->first, given->count};
    for (int64_t row = rows.first; row < rows.first + rows.count; row++, to += LT_PANEL) {
        const char *from = row_of(&rows, row & ~1);
        UNROLL_PANEL
        for (int64_t v = 0; v < PANEL_VECTORS; v++)
            vec_store(to + v * VEC_LANES,
                      VEC_OF(row & 1 ? load_words(from, v) & 0xffff0000 : load_words(from, v) << 16));
    }
}

static void narrow_pairs(const lt_panel_rows *rows, const float *from) {
    for (int64_t row = rows->first; row < rows->first + rows->count; row++, from += LT_PANEL) {
        char *to = row_of(rows, row & ~1);
        for (int64_t v = 0; v < PANEL_VECTORS; v++) {
            words both = load_words(to, v) | bf16_words_of(vec_load(from + v * VEC_LANES)) << (row & 1 ? 16 : 0);
            memcpy(to + v * (int64_t)sizeof both, &both, sizeof both);
        }
    }
}

static void widen_scaled(const lt_panel_rows *rows, float *to) {
    const char *from = row_of(rows, rows->first);
    for (int64_t left = rows->count; left > 0; left--, to += LT_PANEL, from += lt_panel_offset(LT_PANEL_SCALED, 1)) {
        const uint16_t *integers = (const uint16_t *)from;
        vec anchor = vec_set(*(const float *)(integers + LT_PANEL));
        UNROLL_PANEL
        for (int64_t v = 0; v < PANEL_VECTORS; v++)
            vec_store(to + v * VEC_LANES, vec_load_scaled(integers + v * VEC_LANES, anchor));
    }
}

/* Returns the largest scaled magnitude in each of VEC_LANES rows, with one row in each lane. Rows from `count` on are
 * not read. */
VEC_INLINE vec measure_rows(const float *from, int64_t count, const vec *inverses) {
    vec largest = vec_set(0x1p-60F);
    for (int64_t v = 0; v < PANEL_VECTORS; v++) {
        vec square[VEC_LANES];
        VEC_UNROLL
        for (int64_t i = 0; i < VEC_LANES; i++)
            square[i] = vec_abs(vec_mul(vec_load(from + lt_min(i, count - 1) * LT_PANEL + v * VEC_LANES), inverses[v]));
        vec_transpose(square);
        VEC_UNROLL
        for (int64_t i = 0; i < VEC_LANES; i++)
            largest = vec_max(square[i], largest);
    }
    return largest;
}

/* An anchor lies midway between two powers of two. Its unit in the last place is the smallest with which `largest` fits
 * in 15 bits. */
VEC_INLINE vec anchors_for(vec largest) {
    vec power = vec_and(vec_mul(largest, vec_set(1 + 0x1p-15F)), vec_set(INFINITY));
    return vec_mul(power, vec_set(0x1.8p23F / 0x1p14F));
}

/* If a weight is not finite, then neither is its column's scale. The scale then spoils all of that column's sums,
 * whatever the integers are. */
static void narrow_scaled(const lt_panel_rows *rows, const float *from) {
    vec inverses[PANEL_VECTORS];
    for (int64_t v = 0; v < PANEL_VECTORS; v++)
        inverses[v] = vec_div(vec_set(1), vec_max(vec_set(FLT_MIN), vec_load(column_scales(rows) + v * VEC_LANES)));
    char *to = row_of(rows, rows->first);
    /* The rows after these will be written much later, so they are prefetched. They may lie past the end of the
     * panel. */
    const uintptr_t ahead = (uintptr_t)lt_panel_offset(LT_PANEL_SCALED, rows->count);
    for (int64_t left = rows->count; left > 0; left -= VEC_LANES) {
        float anchors[VEC_LANES];
        vec_store(anchors, anchors_for(measure_rows(from, left, inverses)));
        for (int64_t i = 0; i < lt_min(left, VEC_LANES);
             i++, from += LT_PANEL, to += lt_panel_offset(LT_PANEL_SCALED, 1)) {
            UNROLL_PANEL
            for (int64_t v = 0; v < PANEL_VECTORS; v++) {
                /* Adding the anchor rounds, and leaves the integer in the low bits. */
                vec sum = vec_fma(vec_load(from + v * VEC_LANES), inverses[v], vec_set(anchors[i]));
                words whole = WORDS_OF(sum) & 0xffff;
                halves_store((uint16_t *)to + v * VEC_LANES, HALVES_CUT(whole), VEC_LANES);
            }
            memcpy((uint16_t *)to + LT_PANEL, &anchors[i], sizeof(float));
            __builtin_prefetch((const void *)((uintptr_t)to + ahead), 1, 2); // NOLINT(performance-no-int-to-ptr)
        }
    }
}

static void widen_panel(const lt_panel_rows *rows, float *to) {
    if (rows->format == LT_PANEL_SCALED)
        widen_scaled(rows, to);
    else if (rows->format == LT_PANEL_PAIRS)
        widen_pairs(rows, to);
    else
        widen_rows(LT_F16, (const void *[]){row_of(rows, rows->first)}, 1, 0, rows->count * LT_PANEL, to, 0);
}

static void narrow_panel(const lt_panel_rows *rows, const float *from, atomic_bool *overflowed) {
    if (rows->format == LT_PANEL_SCALED)
        narrow_scaled(rows, from);
    else if (rows->format == LT_PANEL_PAIRS)
        narrow_pairs(rows, from);
    else
        narrow(&(lt_narrowing){LT_F16, overflowed}, from, row_of(rows, rows->first), rows->count * LT_PANEL);
}

static void measure_columns(const float *rows, int64_t count, float *sizes) {
    for (int64_t at = 0; at < LT_PANEL; at += VEC_LANES) {
        vec largest = vec_load(sizes + at);
        for (int64_t row = 0; row < count; row++)
            largest = vec_max_or_nan(vec_abs(vec_load(rows + row * LT_PANEL + at)), largest);
        vec_store(sizes + at, largest);
    }
}

const lt_convert_kernels LT_THIS_ISA(lt_convert_kernels) = {widen_rows, narrow, widen_panel, narrow_panel,
                                                            measure_columns};
