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
VEC_INLINE columns columns_at(const lt_integer_gemm *gemm, uint64_t column, int64_t count) {
    columns c = {.at = gemm->output_offset + (int64_t)column, .count = count};
    const char *panel = (const char *)gemm->column_sums + column / LT_PANEL * gemm->panel_bytes;
    words sums = WORDS_OF(vec_load_upto((const float *)panel + column % LT_PANEL, c.count));
    vec zeros = gemm->weight_zeros ? vec_load_upto(gemm->weight_zeros + column, c.count) : vec_zero();
    c.weight_zero = INTEGERS_OF(vec_add(zeros, vec_set(gemm->weight_shift)));
    c.offset = (c.weight_zero * (uint32_t)gemm->terms - sums) * (uint32_t)gemm->source_zero;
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

/* Returns the value that is rounded last, before it is limited. */
VEC_INLINE vec scaled_value(words sum, const columns *c, const coding *code, const uint8_t *residuals, int64_t count,
                            outcome kind) {
    vec value = vec_fma(VEC_OF_INTEGERS(sum), c->scale, c->bias);
    if (kind != BYTES_WITH_RESIDUAL)
        return kind == SUMS ? VEC_OF(sum) : value;
    words residual = words_of_bytes_upto(residuals + c->at, count) ^ words_set(code->flip);
    vec term = vec_fma(VEC_OF_INTEGERS(residual), vec_set(code->q.residual_scale), vec_set(code->shift));
    return vec_fma(vec_round(within(value, code->q.bounds)), vec_set(code->q.own_scale), term);
}

VEC_INLINE words codes_of(vec value, lt_bounds bounds, int32_t zero) {
    return WORDS_OF(vec_add(within(value, bounds), vec_set(ROUNDER))) + (uint32_t)zero;
}

/* Stores the codes of a whole row of a tile. On x86 the instructions that narrow integers saturate, which applies the
 * lower bound once it has been moved to 0. They narrow within 128 bits, so the groups of four bytes are then sorted. */
VEC_INLINE void store_codes(uint8_t *to, const vec *values, lt_bounds bounds, int32_t zero) {
#if defined(LT_BUILD_AVX512)
    __m512i whole[TILE_VECTORS], low = _mm512_set1_epi16((int16_t)bounds.low);
    VEC_UNROLL
    for (int v = 0; v < TILE_VECTORS; v++)
        whole[v] = _mm512_cvtps_epi32(vec_min(vec_set(bounds.high), values[v]));
    __m512i bytes = _mm512_packus_epi16(_mm512_subs_epi16(_mm512_packs_epi32(whole[0], whole[1]), low),
                                        _mm512_subs_epi16(_mm512_packs_epi32(whole[2], whole[3]), low));
    const words order = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    bytes = _mm512_permutexvar_epi32((__m512i)order, bytes);
    _mm512_storeu_si512(to, _mm512_add_epi8(bytes, _mm512_set1_epi8((char)((int32_t)bounds.low + zero))));
#elif defined(LT_BUILD_AVX2)
    __m256i pair = _mm256_packs_epi32(_mm256_cvtps_epi32(vec_min(vec_set(bounds.high), values[0])),
                                      _mm256_cvtps_epi32(vec_min(vec_set(bounds.high), values[1])));
    pair = _mm256_subs_epi16(pair, _mm256_set1_epi16((int16_t)bounds.low));
    __m256i bytes = _mm256_packus_epi16(pair, pair);
    __m128i sorted = _mm_unpacklo_epi32(_mm256_castsi256_si128(bytes), _mm256_extracti128_si256(bytes, 1));
    _mm_storeu_si128((void *)to, _mm_add_epi8(sorted, _mm_set1_epi8((char)((int32_t)bounds.low + zero))));
#elif defined(LT_BUILD_NEON)
    uint16x8_t whole[TILE_VECTORS];
    VEC_UNROLL
    for (int v = 0; v < TILE_VECTORS; v++)
        whole[v] = (uint16x8_t)codes_of(values[v], bounds, 0);
    uint8x16_t bytes =
        vuzp1q_u8((uint8x16_t)vuzp1q_u16(whole[0], whole[1]), (uint8x16_t)vuzp1q_u16(whole[2], whole[3]));
    vst1q_u8(to, vaddq_u8(bytes, vdupq_n_u8((uint8_t)zero)));
#else
    for (int v = 0; v < TILE_VECTORS; v++)
        store_low_bytes(to + v, codes_of(values[v], bounds, zero));
#endif
}

/* Finishes `vectors` vectors from `column` on, which is one vector or a tile's width. Unless `ragged` is true, they
 * must be whole. */
VEC_INLINE void finish_columns(const lt_integer_gemm *gemm, const lt_integer_sums *part, int64_t column, int vectors,
                               bool ragged, const int32_t *row_sums, outcome kind) {
    coding code = {gemm->requantising, gemm->residual_type == LT_I8 ? 0x80 : 0, 0};
    code.shift = -(code.q.residual_zero + (float)code.flip) * code.q.residual_scale;
    const lt_bounds bounds = kind == BYTES_WITH_RESIDUAL ? code.q.sum_bounds : code.q.bounds;
    void *const *outputs = gemm->outputs;
    const void *const *residuals = gemm->residuals;
    const words *sums = (const words *)part->sums + (column - part->column) / VEC_LANES;
    columns c[TILE_VECTORS];
    VEC_UNROLL
    for (int64_t v = 0; v < vectors; v++)
        c[v] = columns_at(gemm, column + v * VEC_LANES, ragged ? gemm->columns - column : VEC_LANES);
    for (int64_t row = part->row, end = row + part->rows; row < end; row++, sums += TILE_VECTORS) {
        void *output = outputs[row];
        if (!output)
            continue;
        const uint8_t *residual = kind == BYTES_WITH_RESIDUAL ? residuals[row] : NULL;
        vec values[TILE_VECTORS];
        VEC_UNROLL
        for (int v = 0; v < vectors; v++) {
            words sum = sums[v] + c[v].offset;
            if (row_sums)
                sum -= c[v].weight_zero * (uint32_t)row_sums[row];
            values[v] = scaled_value(sum, &c[v], &code, residual, c[v].count, kind);
            if (kind < BYTES)
                vec_store_upto((float *)output + c[v].at, values[v], c[v].count);
        }
        if (kind >= BYTES && vectors == TILE_VECTORS)
            store_codes((uint8_t *)output + c->at, values, bounds, code.q.zero);
        else if (kind >= BYTES)
            store_low_bytes_upto((uint8_t *)output + c->at, codes_of(*values, bounds, code.q.zero), c->count);
    }
}

static void finish_integers(const lt_integer_gemm *gemm, const lt_integer_sums *part) {
    outcome kind = gemm->output_type == LT_I32   ? SUMS
                   : gemm->output_type == LT_F32 ? FLOATS
                   : gemm->residuals             ? BYTES_WITH_RESIDUAL
                                                 : BYTES;
    int64_t end = lt_min(part->column + TILE_COLUMNS, gemm->columns);
    bool usual = VEC_LANES > 1 && kind >= BYTES && !gemm->row_sums, whole = end == part->column + TILE_COLUMNS;
    if (whole && usual && kind == BYTES)
        finish_columns(gemm, part, part->column, TILE_VECTORS, false, NULL, BYTES);
    else if (whole && usual)
        finish_columns(gemm, part, part->column, TILE_VECTORS, false, NULL, BYTES_WITH_RESIDUAL);
    else if (whole && VEC_LANES > 1 && kind < BYTES)
        finish_columns(gemm, part, part->column, TILE_VECTORS, false, gemm->row_sums, kind == SUMS ? SUMS : FLOATS);
    else
        for (int64_t column = part->column; column < end; column += VEC_LANES) {
            if (usual && kind == BYTES && column + VEC_LANES <= end)
                finish_columns(gemm, part, column, 1, false, NULL, BYTES);
            else
                finish_columns(gemm, part, column, 1, true, gemm->row_sums, kind);
        }
}

const lt_integer_finisher LT_THIS_ISA(lt_finish_integers) = finish_integers;
