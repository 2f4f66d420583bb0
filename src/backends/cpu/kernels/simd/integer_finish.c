/* The epilogue of an integer product: zero points, scales, biases, the residual and requantising. */
#include "backends/cpu/kernels/integer.h"
#include "backends/cpu/kernels/simd/tile.h"
#include "backends/cpu/kernels/simd/vec_bytes.h"

/* Adding this to a small float rounds it to even, and leaves the integer in the lowest bits. */
#define ROUNDER 0x1.8p23F

typedef enum outcome { SUMS, FLOATS, BYTES, BYTES_WITH_RESIDUAL } outcome;

/* The constants of one vector of columns. */
typedef struct columns {
    int64_t at, count; /* The first column's index in the output, and the number of columns left. */
    words offset, weight_zero;
    vec scale, bias;
} columns;

/* With zero points x0 and w0, sum((x - x0) * (w - w0)) = sum(x * w) - x0 * sum(w - w0) - w0 * sum(x). */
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

/* The constants of requantising. They are copied here so that the stores cannot alias them. */
typedef struct coding {
    lt_requantising q;
    int32_t flip; /* An exclusive or with this makes the residual unsigned. */
    float shift;
} coding;

VEC_INLINE void finish_vector(words sum, const columns *c, const coding *code, void *output, const uint8_t *residuals,
                              int64_t count, outcome kind) {
    vec value = kind == SUMS ? VEC_OF(sum) : vec_fma(VEC_OF_INTEGERS(sum), c->scale, c->bias);
    if (kind == SUMS || kind == FLOATS) {
        vec_store_upto((float *)output + c->at, value, count);
        return;
    }
    value = within(value, code->q.bounds);
    if (kind == BYTES_WITH_RESIDUAL) {
        words residual = words_of_bytes_upto(residuals + c->at, count) ^ words_set(code->flip);
        vec term = vec_fma(VEC_OF_INTEGERS(residual), vec_set(code->q.residual_scale), vec_set(code->shift));
        value = within(vec_fma(vec_round(value), vec_set(code->q.own_scale), term), code->q.sum_bounds);
    }
    words bytes = WORDS_OF(vec_add(value, vec_set(ROUNDER))) + (uint32_t)code->q.zero;
    store_low_bytes_upto((uint8_t *)output + c->at, bytes, count);
}

/* Finishes `vectors` vectors from `column` on. Unless `general` is true, all vectors must be whole and there may be no
 * row sums. */
VEC_INLINE void finish_columns(const lt_integer_gemm *gemm, const lt_integer_sums *part, int64_t column, int vectors,
                               bool general, outcome kind) {
    coding code = {gemm->requantising, gemm->residual_type == LT_I8 ? 0x80 : 0, 0};
    code.shift = -(code.q.residual_zero + (float)code.flip) * code.q.residual_scale;
    const int32_t *row_sums = general ? gemm->row_sums : NULL;
    void *const *outputs = gemm->outputs;
    const void *const *residuals = gemm->residuals;
    const words *sums = (const words *)part->sums + (column - part->column) / VEC_LANES;
    columns c[TILE_VECTORS];
    VEC_UNROLL
    for (int64_t v = 0; v < vectors; v++)
        c[v] = columns_at(gemm, column + v * VEC_LANES);
    for (int64_t row = part->row, end = row + part->rows; row < end; row++, sums += TILE_VECTORS) {
        void *output = outputs[row];
        if (!output)
            continue;
        const uint8_t *residual = kind == BYTES_WITH_RESIDUAL ? residuals[row] : NULL;
        VEC_UNROLL
        for (int v = 0; v < vectors; v++) {
            words sum = sums[v] + c[v].offset;
            if (row_sums)
                sum -= c[v].weight_zero * (uint32_t)row_sums[row];
            finish_vector(sum, &c[v], &code, output, residual, general ? c[v].count : VEC_LANES, kind);
        }
    }
}

static void finish_integers(const lt_integer_gemm *gemm, const lt_integer_sums *part) {
    outcome kind = gemm->output_type == LT_I32   ? SUMS
                   : gemm->output_type == LT_F32 ? FLOATS
                   : gemm->residuals             ? BYTES_WITH_RESIDUAL
                                                 : BYTES;
    int64_t end = lt_min(part->column + TILE_COLUMNS, gemm->columns);
    bool usual = kind >= BYTES && !gemm->row_sums, whole = usual && end == part->column + TILE_COLUMNS;
    if (whole && kind == BYTES)
        finish_columns(gemm, part, part->column, TILE_VECTORS, false, BYTES);
    else if (whole)
        finish_columns(gemm, part, part->column, TILE_VECTORS, false, BYTES_WITH_RESIDUAL);
    for (int64_t column = part->column; !whole && column < end; column += VEC_LANES) {
        if (usual && kind == BYTES && column + VEC_LANES <= end)
            finish_columns(gemm, part, column, 1, false, BYTES);
        else
            finish_columns(gemm, part, column, 1, true, kind);
    }
}

const lt_integer_finisher LT_THIS_ISA(lt_finish_integers) = finish_integers;
