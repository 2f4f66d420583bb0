/* The part of a register tile's epilogue that is not inlined. */
#include "backends/cpu/kernels/simd/tile.h"

/* `lanes` is the number of columns in the last vector. */
VEC_INLINE void store_tile(const lt_gemm *given, const vec *sums, int64_t row, int64_t column, int rows, int vectors,
                           int64_t lanes, lt_dtype dtype) {
    const lt_gemm gemm = *given; /* The stores cannot alias this copy. */
    const int64_t at = gemm.output_offset + column;
    for (int64_t r = 0; r < rows; r++, sums += vectors) {
        const float *addends = gemm.addends ? gemm.addends[row + r] : NULL;
        float *output = gemm.outputs[row + r];
        for (int64_t v = 0; v < vectors; v++) {
            int64_t count = v == vectors - 1 ? lanes : VEC_LANES;
            vec value =
                gemm.bias ? vec_add(sums[v], vec_load_upto(gemm.bias + column + v * VEC_LANES, count)) : sums[v];
            if (addends)
                value = vec_add(value, vec_load_as(gemm.addend_type, addends, at + v * VEC_LANES, count));
            bound(&gemm.activation, &value, 1);
            vec_store_as((lt_narrowing){dtype, gemm.output_type.overflowed}, output, at + v * VEC_LANES, value, count);
        }
    }
}

/* Adds the bias and the addends, and applies the activation's function to the whole tile in one call. Removes the first
 * two from `gemm`, which then describes the rest of the epilogue. */
static inline void apply_function(lt_gemm *gemm, vec *sums, int64_t row, int64_t column, int rows, int vectors) {
    for (int64_t v = 0, at = column; v < vectors; v++, at += VEC_LANES) {
        int64_t left = gemm->weights.columns - at;
        vec bias = gemm->bias ? vec_load_upto(gemm->bias + at, left) : vec_zero();
        for (int64_t r = 0, i = v; r < rows; r++, i += vectors) {
            sums[i] = vec_add(sums[i], bias);
            if (gemm->addends)
                sums[i] = vec_add(
                    sums[i], vec_load_as(gemm->addend_type, gemm->addends[row + r], gemm->output_offset + at, left));
        }
    }
    run_function(&gemm->activation, (float *)sums, (int64_t)rows * vectors * VEC_LANES);
    gemm->bias = NULL;
    gemm->addends = NULL;
}

static void finish_tile(const lt_gemm *gemm, float *floats, int64_t row, int64_t column, int rows, int vectors) {
    vec *sums = (vec *)floats;
    lt_gemm rest;
    rows = (int)lt_min(rows, gemm->rows - row);
    if (gemm->activation.function) {
        rest = *gemm;
        apply_function(&rest, sums, row, column, rows, vectors);
        gemm = &rest;
    }
    int64_t lanes = gemm->weights.columns - column - (vectors - 1) * VEC_LANES;
    if (lanes >= VEC_LANES)
        WITH_TYPE(store_tile, gemm->output_type.dtype, gemm, sums, row, column, rows, vectors, VEC_LANES);
    else
        WITH_HALVES_APART(store_tile, gemm->output_type.dtype, gemm, sums, row, column, rows, vectors, lanes);
}

const lt_tile_epilogue LT_THIS_ISA(lt_finish_tile) = finish_tile;
