/* What becomes of the sums of an integer product. */
#include "kernels/integer.h"
#include "kernels/simd/tile.h"
#include "kernels/simd/vec_bytes.h"

/* Adding this to a small float rounds it to even, and leaves the integer in the lowest bits. */
#define ROUNDER 0x1.8p23F

typedef enum outcome { SUMS, FLOATS, BYTES, BYTES_WITH_RESIDUAL } outcome;

/* The constants of one vector of columns. */
typedef struct columns {
    int64_t at, count; /* in the output */
    words offset, weight_zero;
    vec scale, bias;
} columns;

/* The sum of (x - x0) (w - w0) is that of x w, less x0 times that of (w - w0), less w0 times that of x. */
VEC_INLINE columns columns_at(const lt_integer_gemm *gemm, int64_t column) {
    columns c = {.at = gemm->output_offset + column, .count = gemm->columns - column};
    const char *panel = (const char *)gemm->column_sums + column / LT_PANEL * gemm->panel_bytes;
    words sums = WORDS_OF(vec_load_upto((const float *)panel + column % LT_PANEL, c.count));
    vec zeros = gemm->weight_zeros ? vec_load_upto(gemm->weight_zeros + column, c.count) : vec_zero();
    c.weight_zero = INTEGERS_OF(vec_add(zeros, vec_set(gemm->weight_shift)));
    c.offset = (c.weight_zero * (uint32_t)(gemm->segments * gemm->length) - sums) * (uint32_t)gemm->source_zero;
    c.scale = gemm->scales ? vec_load_upto(gemm->scales + column, c.count) : vec_set(1);
    c.bias = gemm->biases ? vec_load_upto(gemm->biases + column, c.count) : vec_zero();
    return c;
}

VEC_INLINE vec within(vec x, lt_bounds bounds) {
    return vec_min(vec_max(x, vec_set(bounds.low)), vec_set(bounds.high));
}

VEC_INLINE void finish_columns(const lt_integer_gemm *gemm, const lt_integer_sums *part, const words *sums,
                               const columns *c, int64_t count, outcome kind) {
    /* Copies, which the stores cannot alias. */
    const lt_requantising q = gemm->requantising;
    const int32_t *row_sums = gemm->row_sums;
    void *const *outputs = gemm->outputs;
    const void *const *residuals = gemm->residuals;
    const int32_t flip = gemm->residual_type == LT_I8 ? 0x80 : 0;
    const vec shift = vec_set(-(q.residual_zero + (float)flip) * q.residual_scale);
    for (int64_t row = part->row, end = row + part->rows; row < end; row++, sums += TILE_VECTORS) {
        if (!outputs[row])
            continue;
        words sum = *sums + c->offset;
        if (row_sums)
            sum -= c->weight_zero * (uint32_t)row_sums[row];
        vec value = kind == SUMS ? VEC_OF(sum) : vec_fma(VEC_OF_INTEGERS(sum), c->scale, c->bias);
        if (kind == SUMS || kind == FLOATS) {
            vec_store_upto((float *)outputs[row] + c->at, value, count);
            continue;
        }
        value = within(value, q.bounds);
        if (kind == BYTES_WITH_RESIDUAL) {
            words residual = words_of_bytes_upto((const uint8_t *)residuals[row] + c->at, count) ^ words_set(flip);
            vec term = vec_fma(VEC_OF_INTEGERS(residual), vec_set(q.residual_scale), shift);
            value = within(vec_fma(vec_round(value), vec_set(q.own_scale), term), q.sum_bounds);
        }
        words bytes = WORDS_OF(vec_add(value, vec_set(ROUNDER))) + (uint32_t)q.zero;
        store_low_bytes_upto((uint8_t *)outputs[row] + c->at, bytes, count);
    }
}

static void finish_integers(const lt_integer_gemm *gemm, const lt_integer_sums *part) {
    outcome kind = gemm->output_type == LT_I32   ? SUMS
                   : gemm->output_type == LT_F32 ? FLOATS
                   : gemm->residuals             ? BYTES_WITH_RESIDUAL
                                                 : BYTES;
    const words *sums = part->sums;
    int64_t end = lt_min(part->column + TILE_COLUMNS, gemm->columns);
    for (int64_t column = part->column; column < end; column += VEC_LANES, sums++) {
        const columns c = columns_at(gemm, column);
        if (c.count >= VEC_LANES && kind == BYTES)
            finish_columns(gemm, part, sums, &c, VEC_LANES, BYTES);
        else if (c.count >= VEC_LANES && kind == BYTES_WITH_RESIDUAL)
            finish_columns(gemm, part, sums, &c, VEC_LANES, BYTES_WITH_RESIDUAL);
        else
            finish_columns(gemm, part, sums, &c, c.count, kind);
    }
}

const lt_integer_finisher LT_THIS_ISA(lt_finish_integers) = finish_integers;
