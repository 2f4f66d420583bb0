/* One register tile of LT_TILE_ROWS rows serves every product. It is as wide as the registers allow: 16 columns with
 * AVX2 (12 registers of sums) and NEON (24), and 64 with AVX-512 (24). */
#ifndef LT_BACKENDS_CPU_KERNELS_SIMD_TILE_H
#define LT_BACKENDS_CPU_KERNELS_SIMD_TILE_H

#include "backends/cpu/kernels/simd/activation.h"
#include "backends/cpu/kernels/simd/vec_typed.h"

#ifndef TILE_ACCUMULATE
#define TILE_ACCUMULATE vec_accumulate_scaled
#endif

#define TILE_VECTORS (VEC_REGISTERS == 32 || VEC_LANES == 1 ? 4 : 2)
#define TILE_COLUMNS ((int64_t)TILE_VECTORS * VEC_LANES)
#define TILE_SUMS (LT_TILE_ROWS * TILE_VECTORS)

/* Calls `function` with the tile's rows and vectors as constants, after its other arguments. */
#define WITH_VECTORS(function, most, columns, ...)                                                                     \
    ((columns) <= VEC_LANES       ? function(__VA_ARGS__, 1)                                                           \
     : (columns) <= 2 * VEC_LANES ? function(__VA_ARGS__, most < 2 ? most : 2)                                         \
     : (columns) <= 3 * VEC_LANES ? function(__VA_ARGS__, most < 3 ? most : 3)                                         \
                                  : function(__VA_ARGS__, most))
#define WITH_TILE_SIZE(function, most, rows, columns, ...)                                                             \
    ((rows) == LT_TILE_ROWS ? WITH_VECTORS(function, most, columns, __VA_ARGS__, LT_TILE_ROWS)                         \
                            : WITH_VECTORS(function, most, columns, __VA_ARGS__, LT_SHORT_TILE_ROWS))

VEC_INLINE void clear(vec *sums, int count) {
    VEC_UNROLL
    for (int i = 0; i < count; i++)
        sums[i] = vec_zero();
}

VEC_INLINE void add_outer_product(vec *sums, const float *const *sources, int64_t k, const float *columns,
                                  int64_t vector_stride, int rows, int vectors) {
    vec factors[TILE_VECTORS];
    VEC_UNROLL
    for (int v = 0; v < vectors; v++)
        factors[v] = vec_load(columns + v * vector_stride);
    VEC_UNROLL
    for (int r = 0; r < rows; r++) {
        float value;
        memcpy(&value, sources[r] + k, sizeof value); /* A pair of bfloat16 need not be aligned as a float is. */
        VEC_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r * vectors + v] = TILE_ACCUMULATE(sums[r * vectors + v], value, factors[v]);
    }
}

/* The number of consecutive tiles of one height, when `left` rows are left. */
static inline int64_t equal_tiles(int64_t left) {
    if (lt_tile_rows(left) == LT_SHORT_TILE_ROWS)
        return lt_ceil_div(left, LT_SHORT_TILE_ROWS);
    int64_t tiles = (left - 1) / LT_TILE_ROWS + 1;
    while (lt_tile_rows(left - (tiles - 1) * LT_TILE_ROWS) < LT_TILE_ROWS)
        tiles--;
    return tiles;
}

/* True if finish_plain serves the whole tiles in these columns. */
VEC_INLINE bool is_plain(const lt_gemm *gemm, int64_t column, int vectors) {
    return column + (int64_t)vectors * VEC_LANES <= gemm->weights.columns && gemm->output_type.dtype == LT_F32 &&
           gemm->addend_type == LT_F32 && !gemm->activation.function;
}

/* The epilogue of any tile. It works on a copy of the sums, so that the compiler can keep the originals in
 * registers. */
VEC_INLINE void finish_from_copy(const lt_gemm *gemm, const vec *sums, int64_t row, int64_t column, int rows,
                                 int vectors) {
    vec copy[TILE_SUMS];
    VEC_UNROLL
    for (int i = 0; i < rows * vectors; i++)
        copy[i] = sums[i];
    (*LT_THIS_ISA(lt_finish_tile))(gemm, (float *)copy, row, column, rows, vectors);
}

VEC_INLINE void finish_plain(const lt_gemm *gemm, vec *sums, int64_t row, int64_t column, int rows, int vectors) {
    int64_t at = gemm->output_offset + column;
    if (gemm->bias) {
        VEC_UNROLL
        for (int64_t v = 0; v < vectors; v++) {
            vec bias = vec_load(gemm->bias + column + v * VEC_LANES);
            VEC_UNROLL
            for (int64_t r = 0; r < rows; r++)
                sums[r * vectors + v] = vec_add(sums[r * vectors + v], bias);
        }
    }
    if (gemm->addends) {
        VEC_UNROLL
        for (int64_t i = 0; i < (int64_t)rows * vectors; i++)
            sums[i] = vec_add(sums[i], vec_load(gemm->addends[row + i / vectors] + at + i % vectors * VEC_LANES));
    }
    bound(&gemm->activation, sums, rows * vectors);
    float *const *outputs = gemm->outputs + row;
    VEC_UNROLL
    for (int64_t r = 0; r < rows; r++) {
        float *output = outputs[r] + at;
        VEC_UNROLL
        for (int64_t v = 0; v < vectors; v++)
            vec_store(output + v * VEC_LANES, sums[r * vectors + v]);
    }
}

VEC_INLINE void finish(const lt_gemm *gemm, vec *sums, int64_t row, int64_t column, int rows, int vectors) {
    if (row + rows <= gemm->rows && is_plain(gemm, column, vectors))
        finish_plain(gemm, sums, row, column, rows, vectors);
    else
        finish_from_copy(gemm, sums, row, column, rows, vectors);
}

/* `at` counts bytes. */
VEC_INLINE void prefetch_rows(const float *const *table, int64_t at, int rows, int vectors, bool to_write) {
    VEC_UNROLL
    for (int r = 0; r < rows; r++) {
        VEC_UNROLL
        for (int lane = 0; lane < vectors * VEC_LANES; lane += LT_PANEL) {
            const char *line = (const char *)(table[r] + lane) + at;
            to_write ? __builtin_prefetch(line, 1) : __builtin_prefetch(line);
        }
    }
}

/* The offsets of a column in the outputs and in the addends, in bytes. */
typedef struct column_offsets {
    int64_t output, addend;
} column_offsets;

VEC_INLINE column_offsets offsets_of(const lt_gemm *gemm, int64_t column) {
    int64_t at = gemm->output_offset + column;
    return (column_offsets){at * (gemm->output_type.dtype == LT_F32 ? 4 : 2),
                            at * (gemm->addend_type == LT_F32 ? 4 : 2)};
}

VEC_INLINE void prefetch_outputs(const lt_gemm *gemm, int64_t row, column_offsets offsets, int rows, int vectors) {
    prefetch_rows((const float *const *)gemm->outputs + row, offsets.output, rows, vectors, true);
    if (gemm->addends)
        prefetch_rows(gemm->addends + row, offsets.addend, rows, vectors, false);
}

#endif
