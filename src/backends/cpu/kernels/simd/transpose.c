/* Transposes planes of units of 4, 2 or 1 bytes, a square of vectors at a time. */
#include "backends/cpu/kernels/plane.h"
#include "backends/cpu/kernels/simd/vec_bytes.h"
#include "base/integers.h"

#define UNIT ((int64_t)sizeof(float))
/* A tile of this size uses whole cache lines in the source and the destination, and fits the L1 cache. */
#define TILE 32
#define STAGED_FLOATS 2048

/* Reads `loaded` units of each column, and writes `stored` units to each row. */
VEC_INLINE void transpose_square(const lt_plane *p, int64_t row, int64_t column, int64_t rows, int64_t columns,
                                 int64_t loaded, int64_t stored) {
    const char *from = p->from + row * UNIT + column * p->from_column;
    char *to = p->to + row * p->to_row + column * UNIT;
    vec square[VEC_LANES];
    VEC_UNROLL
    for (int i = 0; i < VEC_LANES; i++)
        square[i] = i < columns ? vec_load_upto((const float *)(from + i * p->from_column), loaded) : vec_zero();
    vec_transpose(square);
    VEC_UNROLL
    for (int i = 0; i < VEC_LANES; i++)
        if (i < rows)
            vec_store_upto((float *)(to + i * p->to_row), square[i], stored);
}

/* Both sides are at least a vector long, so the last squares are moved back to overlap the ones before. */
static void transpose_wide(const lt_plane *plane) {
    const lt_plane p = *plane;
    for (int64_t top = 0; top < p.rows; top += TILE)
        for (int64_t left = 0; left < p.columns; left += TILE)
            for (int64_t row = top; row < lt_min(top + TILE, p.rows); row += VEC_LANES)
                for (int64_t column = left; column < lt_min(left + TILE, p.columns); column += VEC_LANES)
                    transpose_square(&p, lt_min(row, p.rows - VEC_LANES), lt_min(column, p.columns - VEC_LANES),
                                     VEC_LANES, VEC_LANES, VEC_LANES, VEC_LANES);
}

/* If short output rows are contiguous, a whole vector can be stored, because the next rows overwrite the excess. */
static void transpose_few_columns(const lt_plane *plane) {
    const lt_plane p = *plane;
    int64_t row = 0;
    for (; p.to_row == p.columns * UNIT && row + 2 * VEC_LANES <= p.rows; row += VEC_LANES)
        transpose_square(&p, row, 0, VEC_LANES, p.columns, VEC_LANES, VEC_LANES);
    for (; row < p.rows; row += VEC_LANES)
        transpose_square(&p, row, 0, p.rows - row, p.columns, p.rows - row, p.columns);
}

/* If short input columns are contiguous, a whole vector can be loaded, because the excess belongs to the next
 * columns. */
static void transpose_few_rows(const lt_plane *plane) {
    const lt_plane p = *plane;
    int64_t column = 0;
    for (; p.from_column == p.rows * UNIT && column + 2 * VEC_LANES <= p.columns; column += VEC_LANES)
        transpose_square(&p, 0, column, p.rows, VEC_LANES, VEC_LANES, VEC_LANES);
    for (; column < p.columns; column += VEC_LANES)
        transpose_square(&p, 0, column, p.rows, p.columns - column, p.rows, p.columns - column);
}

static void transpose(const lt_plane *plane) {
    if (plane->columns < VEC_LANES)
        transpose_few_columns(plane);
    else if (plane->rows < VEC_LANES)
        transpose_few_rows(plane);
    else
        transpose_wide(plane);
}

VEC_INLINE vec load_units(const char *from, int64_t count, int64_t bytes) {
    return VEC_OF(bytes == 1 ? words_of_bytes_upto(from, count) : HALVES_EXTEND(halves_load(from, count)));
}

VEC_INLINE void store_units(char *to, vec x, int64_t count, int64_t bytes) {
    if (bytes == 1)
        store_low_bytes_upto(to, WORDS_OF(x), count);
    else
        halves_store(to, HALVES_CUT(WORDS_OF(x)), count);
}

/* Each unit is zero-extended into a 32-bit lane, so that the float transpose can move it. */
static void transpose_short(const lt_plane *plane) {
    const lt_plane p = *plane;
    for (int64_t row = 0; row < p.rows; row += VEC_LANES) {
        for (int64_t column = 0; column < p.columns; column += VEC_LANES) {
            const char *from = p.from + row * p.from_row + column * p.from_column;
            char *to = p.to + row * p.to_row + column * p.to_column;
            vec square[VEC_LANES];
            VEC_UNROLL
            for (int i = 0; i < VEC_LANES; i++)
                square[i] = column + i < p.columns ? load_units(from + i * p.from_column, p.rows - row, p.unit_bytes)
                                                   : vec_zero();
            vec_transpose(square);
            VEC_UNROLL
            for (int i = 0; i < VEC_LANES; i++)
                if (row + i < p.rows)
                    store_units(to + i * p.to_row, square[i], p.columns - column, p.unit_bytes);
        }
    }
}

/* Transposes in float32. A 16-bit source or destination is staged through a buffer, and its contiguous rows are
 * converted in one call. */
static void transpose_tile(lt_plane p, lt_dtype from_type, lt_narrowing to_type) {
    const lt_convert_kernels *kernels = &LT_THIS_ISA(lt_convert_kernels);
    float before[STAGED_FLOATS], after[STAGED_FLOATS];
    lt_plane floats = p;
    if (from_type != LT_F32) {
        int64_t runs = p.from_column == p.rows * p.from_row ? 1 : p.columns, length = p.rows * p.columns / runs;
        for (int64_t run = 0; run < runs; run++)
            kernels->widen_rows(from_type, (const void *[]){p.from + run * p.from_column}, 1, 0, length,
                                before + run * length, 0);
        floats.from = (const char *)before;
        floats.from_column = p.rows * UNIT;
    }
    if (to_type.dtype != LT_F32) {
        floats.to = (char *)after;
        floats.to_row = p.columns * UNIT;
    }
    transpose(&floats);
    int64_t runs = p.to_row == p.columns * p.to_column ? 1 : p.rows, length = p.rows * p.columns / runs;
    for (int64_t run = 0; to_type.dtype != LT_F32 && run < runs; run++)
        kernels->narrow(&to_type, after + run * length, p.to + run * p.to_row, length);
}

static void transpose_converting(const lt_plane *p, lt_dtype from_type, lt_narrowing to_type) {
    int64_t columns = lt_min(p->columns, STAGED_FLOATS / lt_min(p->rows, TILE)), rows = STAGED_FLOATS / columns;
    for (int64_t row = 0; row < p->rows; row += rows) {
        for (int64_t column = 0; column < p->columns; column += columns) {
            lt_plane tile = *p;
            tile.from += row * p->from_row + column * p->from_column;
            tile.to += row * p->to_row + column * p->to_column;
            tile.rows = lt_min(rows, p->rows - row);
            tile.columns = lt_min(columns, p->columns - column);
            transpose_tile(tile, from_type, to_type);
        }
    }
}

static void convert(const lt_plane *plane, lt_dtype from_type, lt_narrowing to_type) {
    const lt_plane p = *plane;
    int64_t from_bytes = lt_dtype_bytes(from_type), to_bytes = lt_dtype_bytes(to_type.dtype);
    int64_t step = p.from_column == from_bytes && p.to_column == to_bytes ? VEC_LANES : 1;
    if (step == 1 && p.to_column == to_bytes && p.from_row == from_bytes) {
        transpose_converting(plane, from_type, to_type);
        return;
    }
    for (int64_t row = 0; row < p.rows; row++) {
        for (int64_t column = 0; column < p.columns; column += step) {
            int64_t count = lt_min(step, p.columns - column);
            vec x = vec_load_as(from_type, p.from + row * p.from_row + column * p.from_column, 0, count);
            vec_store_as(to_type, p.to + row * p.to_row + column * p.to_column, 0, x, count);
        }
    }
}

const lt_transpose_kernels LT_THIS_ISA(lt_transpose_table) = {
    .least_side = VEC_LANES == 1 ? INT64_MAX : VEC_LANES / 4 + 1,
    .transpose = transpose,
    .transpose_short = transpose_short,
    .convert = convert,
};
