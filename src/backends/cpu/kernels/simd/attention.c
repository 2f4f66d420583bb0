/* The vector kernels of attention. */
#include "backends/cpu/kernels/attention.h"

#include "backends/cpu/kernels/simd/tile.h"
#include "backends/cpu/kernels/simd/vec_math.h"

/* A product takes this much of its depth at a time, so that the right operand stays in the first cache. */
#define DEPTH_BLOCK 96

#define LINE_BYTES 64
#define STEPS_FOR_A_LINE 16 /* A tile fetches a line for this many vectors of its right operand. */
#define ROWS_AHEAD 8        /* Rows may lie too far apart for the processor to prefetch them by itself. */

/* ---- Products ---- */

/* A tile that hangs over the last row reads that row again, and does not store the copies. */
VEC_INLINE void multiply_tile(const lt_block_product *p, int64_t row, int64_t column, int rows, int vectors) {
    const int64_t left_step = p->left_step, right_row = p->right_row, sums_row = p->sums_row, stored = p->rows - row;
    const float *sources[LT_TILE_ROWS], *right = p->right + column;
    vec sums[TILE_SUMS];
    clear(sums, rows * vectors);
    VEC_UNROLL
    for (int r = 0; r < rows; r++)
        sources[r] = p->left + lt_min(row + r, p->rows - 1) * p->left_row;
    for (int64_t k = 0, end = p->depth * left_step; k < end; k += left_step, right += right_row)
        add_outer_product(sums, sources, k, right, VEC_LANES, rows, vectors);
    const bool adds = p->adds;
    const float *factors = p->factors;
    float *to = p->sums + row * sums_row + column;
    VEC_UNROLL
    for (int64_t v = 0; v < vectors; v++) {
        vec factor = factors ? vec_load(factors + column + v * VEC_LANES) : vec_set(1);
        VEC_UNROLL
        for (int64_t r = 0; r < rows; r++) {
            float *at = to + r * sums_row + v * VEC_LANES;
            if (r < stored)
                vec_store(at, adds ? vec_fma(vec_load(at), factor, sums[r * vectors + v]) : sums[r * vectors + v]);
        }
    }
}

VEC_INLINE void fetch_lines(lt_upcoming *upcoming, int64_t lines) {
    int64_t row = upcoming->row, offset = upcoming->offset;
    for (; lines > 0 && row < upcoming->count; lines--) {
        __builtin_prefetch(upcoming->starts[row] + offset, 0, 2);
        offset += LINE_BYTES;
        if (offset >= upcoming->bytes[row])
            row++, offset = 0;
    }
    upcoming->row = row;
    upcoming->offset = offset;
}

static void multiply_block(const lt_block_product *p) {
    int64_t lines = 1 + p->depth * lt_min(p->columns, TILE_COLUMNS) / VEC_LANES / STEPS_FOR_A_LINE;
    for (int64_t column = 0; column < p->columns; column += TILE_COLUMNS) {
        for (int64_t row = 0, rows; row < p->rows; row += rows) {
            rows = lt_tile_rows(p->rows - row);
            fetch_lines(p->upcoming, lines);
            WITH_TILE_SIZE(multiply_tile, TILE_VECTORS, rows, p->columns - column, p, row, column);
        }
    }
}

static void multiply(const lt_block_product *product) {
    lt_block_product block = *product;
    int64_t most = lt_ceil_div(product->depth, lt_ceil_div(product->depth, DEPTH_BLOCK));
    for (int64_t done = 0; done < product->depth; done += most) {
        block.depth = lt_min(most, product->depth - done);
        block.left = product->left + done * product->left_step;
        block.right = product->right + done * product->right_row;
        multiply_block(&block);
        block.adds = true;
        block.factors = NULL;
    }
}

/* ---- Loads and stores ---- */

__attribute__((noinline)) static vec load_other(lt_dtype dtype, const void *row, int64_t at, int64_t count) {
    if (dtype != LT_BOOL)
        return vec_load_as(dtype, row, at, count);
    uint8_t bytes[VEC_LANES] = {0};
    float truths[VEC_LANES];
    if (count >= VEC_LANES)
        memcpy(bytes, (const uint8_t *)row + at, VEC_LANES);
    else
        memcpy(bytes, (const uint8_t *)row + at, (size_t)count);
    for (int i = 0; i < VEC_LANES; i++)
        truths[i] = (float)(bytes[i] != 0);
    return vec_load(truths);
}

VEC_INLINE bool load_rows_of(lt_token_rows t, float scale, float *to, int64_t to_row, bool floats) {
    vec flaws = vec_zero(); /* x - x is 0 for a finite x, and NaN for any other. */
    for (int64_t row = 0; row < t.count; row++, to += to_row) {
        const float *source = t.rows[row], *ahead = t.rows[lt_min(row + ROWS_AHEAD, t.count - 1)];
        for (int64_t at = 0; at < t.columns; at += VEC_LANES) {
            if (floats)
                __builtin_prefetch(ahead + at);
            vec x = floats ? vec_load_upto(source + at, t.columns - at)
                           : load_other(t.dtype, t.rows[row], at, t.columns - at);
            x = vec_mul(x, vec_set(scale));
            flaws = vec_or(flaws, vec_sub(x, x));
            vec_store(to + at, x);
        }
    }
    return !vec_mask_any(vec_is_nan(flaws));
}

static bool load_rows(const lt_token_rows *from, float scale, float *to, int64_t to_row) {
    return from->dtype == LT_F32 ? load_rows_of(*from, scale, to, to_row, true)
                                 : load_rows_of(*from, scale, to, to_row, false);
}

VEC_INLINE void put(float *to, vec x, int64_t count, bool adds) {
    vec_store_upto(to, adds ? vec_add(x, vec_load_upto(to, count)) : x, count);
}

static void store_rows(const float *from, int64_t from_row, bool adds, const lt_token_rows *to) {
    const lt_token_rows t = *to; /* The stores cannot alias this copy. */
    for (int64_t row = 0; row < t.count; row++, from += from_row) {
        float *target = t.rows[row], *ahead = t.rows[lt_min(row + ROWS_AHEAD, t.count - 1)];
        for (int64_t at = 0; at < t.columns; at += VEC_LANES) {
            __builtin_prefetch(ahead + at, 1);
            put(target + at, vec_load(from + at), t.columns - at, adds);
        }
    }
}

/* Transposes up to VEC_LANES rows and columns of floats. The lanes of missing rows get zeros. */
VEC_INLINE void load_square(void *const *rows, int64_t count, int64_t at, int64_t columns, float scale, float *to) {
    vec square[VEC_LANES];
    VEC_UNROLL
    for (int i = 0; i < VEC_LANES; i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): `count` rows are set */
        square[i] = i < count ? vec_load_upto((const float *)rows[i] + at, columns) : vec_zero();
    vec_transpose(square);
    VEC_UNROLL
    for (int64_t i = 0; i < VEC_LANES; i++)
        if (i < columns)
            vec_store(to + i * LT_STRIP, vec_mul(square[i], vec_set(scale)));
}

static void load_strip(const lt_token_rows *from, float scale, float *to) {
    const lt_token_rows t = *from;
    float widened_rows[VEC_LANES][VEC_LANES];
    void *widened_places[VEC_LANES];
    for (int64_t lane = 0; lane < t.count; lane += VEC_LANES) {
        int64_t count = lt_min(t.count - lane, VEC_LANES);
        for (int64_t at = 0; at < t.columns; at += VEC_LANES) {
            for (int64_t i = 0; t.dtype != LT_F32 && i < count; i++) {
                vec_store(widened_rows[i], load_other(t.dtype, t.rows[lane + i], at, t.columns - at));
                widened_places[i] = widened_rows[i];
            }
            void *const *rows = t.dtype == LT_F32 ? t.rows + lane : widened_places;
            int64_t offset = t.dtype == LT_F32 ? at : 0;
            if (count == VEC_LANES && t.columns - at >= VEC_LANES)
                load_square(rows, VEC_LANES, offset, VEC_LANES, scale, to + at * LT_STRIP + lane);
            else
                load_square(rows, count, offset, t.columns - at, scale, to + at * LT_STRIP + lane);
        }
    }
}

__attribute__((noinline)) static void store_narrowed(const lt_token_rows *to, int64_t lane, int64_t at,
                                                     const vec *square) {
    for (int i = 0; i < VEC_LANES && lane + i < to->count; i++)
        vec_store_as((lt_narrowing){to->dtype, to->overflowed}, to->rows[lane + i], at, square[i], to->columns - at);
}

static void store_strip(const float *from, const float *factors, float scale, bool adds, const lt_token_rows *to) {
    const lt_token_rows t = *to;
    for (int64_t lane = 0; lane < t.count; lane += VEC_LANES) {
        vec factor = factors ? vec_mul(vec_load(factors + lane), vec_set(scale)) : vec_set(scale);
        for (int64_t at = 0; at < t.columns; at += VEC_LANES) {
            vec square[VEC_LANES];
            VEC_UNROLL
            for (int i = 0; i < VEC_LANES; i++)
                square[i] = vec_mul(vec_load(from + lt_min(at + i, t.columns - 1) * LT_STRIP + lane), factor);
            vec_transpose(square);
            if (t.dtype != LT_F32) {
                vec copy[VEC_LANES]; /* This lets the compiler keep the square itself in registers. */
                store_narrowed(to, lane, at, memcpy(copy, square, sizeof copy));
                continue;
            }
            VEC_UNROLL
            for (int i = 0; i < VEC_LANES; i++)
                if (lane + i < t.count)
                    put((float *)t.rows[lane + i] + at, square[i], t.columns - at, adds);
        }
    }
}

/* ---- Edits ---- */

VEC_INLINE vec edited(vec x, vec operand, const lt_edit *edit, lt_edit_action action) {
    if (action == LT_EDIT_ADD)
        return vec_add(x, operand);
    if (action == LT_EDIT_DROP)
        return vec_mul(x, vec_select(vec_le(vec_set(edit->ratio), operand), vec_set(1), vec_zero()));
    vec_mask is_false = vec_eq(operand, vec_zero());
    vec fill = vec_set(edit->fill);
    if (action == LT_EDIT_ADD_EITHER)
        return vec_add(x, vec_select(is_false, fill, vec_set(edit->if_true)));
    return action == LT_EDIT_KEEP ? vec_select(is_false, fill, x) : vec_select(is_false, x, fill);
}

VEC_INLINE void edit_by(lt_strip s, lt_edit edit, lt_edit_operand operand, lt_edit_action action) {
    for (int64_t row = 0; row < s.rows; row++, s.data += LT_STRIP) {
        const float *numbers = operand.data + row * operand.row_step;
        for (int64_t lane = 0; lane < s.lanes; lane += VEC_LANES) {
            vec by = operand.has_lanes ? vec_load(numbers + lane) : vec_set(*numbers);
            vec_store(s.data + lane, edited(vec_load(s.data + lane), by, &edit, action));
        }
    }
}

static void edit_strip(const lt_strip *strip, const lt_edit *edit, const lt_edit_operand *operand) {
    if (edit->action == LT_EDIT_ADD)
        edit_by(*strip, *edit, *operand, LT_EDIT_ADD);
    else if (edit->action == LT_EDIT_ADD_EITHER)
        edit_by(*strip, *edit, *operand, LT_EDIT_ADD_EITHER);
    else if (edit->action == LT_EDIT_KEEP)
        edit_by(*strip, *edit, *operand, LT_EDIT_KEEP);
    else if (edit->action == LT_EDIT_HIDE)
        edit_by(*strip, *edit, *operand, LT_EDIT_HIDE);
    else
        edit_by(*strip, *edit, *operand, LT_EDIT_DROP);
}

static void cap_scores(const lt_strip *scores, float cap, float *slopes) {
    const lt_strip s = *scores;
    for (int64_t start = 0; start < s.rows * LT_STRIP; start += LT_STRIP) {
        for (int64_t at = start; at < start + s.lanes; at += VEC_LANES) {
            vec bounded = vec_tanh(vec_load(s.data + at));
            vec_store(s.data + at, vec_mul(bounded, vec_set(cap)));
            if (slopes)
                vec_store(slopes + at, vec_mul(vec_fnma(bounded, bounded, vec_set(1)), vec_set(cap)));
        }
    }
}

/* ---- The softmax ---- */

/* e^x for an x that is not positive. At the lower bound the power of two is 0, so a masked score has no weight. */
VEC_INLINE vec power_of(vec x) {
    vec bounded = vec_max(vec_set(-88), x), rate = vec_set(1.44269504F);
    vec n = vec_fma(bounded, rate, vec_set(EXPONENT_ROUNDER));
    vec f = vec_fma(bounded, rate, vec_sub(vec_set(EXPONENT_ROUNDER), n));
    return vec_mul(vec_exp2_fraction(f), vec_bits_to_exponent(n));
}

/* NaN is passed over. It still reaches the result, through its own power. */
VEC_INLINE vec larger(vec largest, const float *next) {
    vec x = vec_load(next);
    return vec_select(vec_lt(largest, x), x, largest);
}

VEC_INLINE vec largest_down(const float *column, int64_t rows, vec largest) {
    enum { CHAINS = 4 };
    vec chains[CHAINS] = {largest, largest, largest, largest};
    for (; rows >= CHAINS; rows -= CHAINS) {
        VEC_UNROLL
        for (int i = 0; i < CHAINS; i++, column += LT_STRIP)
            chains[i] = larger(chains[i], column);
    }
    for (; rows > 0; rows--, column += LT_STRIP)
        chains[0] = larger(chains[0], column);
    return vec_max(vec_max(chains[0], chains[1]), vec_max(chains[2], chains[3]));
}

static void take_scores(const lt_strip *scores, lt_softmax_lines *softmax, float *decay) {
    const lt_strip s = *scores;
    for (int64_t lane = 0; lane < s.lanes; lane += VEC_LANES) {
        vec before = vec_load(softmax->largest + lane), largest = largest_down(s.data + lane, s.rows, before);
        /* A later block may still have a score that is not masked, so -inf must not turn into NaN yet. */
        vec shift = vec_select(vec_eq(largest, vec_set(-INFINITY)), vec_zero(), largest), sum = vec_zero();
        for (int64_t at = lane; at < s.rows * LT_STRIP; at += LT_STRIP) {
            vec power = power_of(vec_sub(vec_load(s.data + at), shift));
            vec_store(s.data + at, power);
            sum = vec_add(sum, power);
        }
        vec factor = power_of(vec_sub(before, shift));
        vec_store(decay + lane, factor);
        vec_store(softmax->largest + lane, largest);
        vec_store(softmax->sum + lane, vec_fma(vec_load(softmax->sum + lane), factor, sum));
    }
}

static void weigh(const lt_strip *scores, const float *largest, const float *factors) {
    const lt_strip s = *scores;
    for (int64_t lane = 0; lane < s.lanes; lane += VEC_LANES) {
        vec shift = vec_load(largest + lane), factor = vec_load(factors + lane);
        for (int64_t at = lane; at < s.rows * LT_STRIP; at += LT_STRIP)
            vec_store(s.data + at, vec_mul(power_of(vec_sub(vec_load(s.data + at), shift)), factor));
    }
}

static void scale_strip(const lt_strip *strip, const float *factors, int64_t row_step) {
    lt_strip s = *strip;
    for (int64_t row = 0; row < s.rows; row++, s.data += LT_STRIP, factors += row_step)
        for (int64_t lane = 0; lane < s.lanes; lane += VEC_LANES)
            vec_store(s.data + lane, vec_mul(vec_load(s.data + lane), vec_load(factors + lane)));
}

static void sum_products(const lt_strip *a, const float *b, float *sums) {
    for (int64_t lane = 0; lane < a->lanes; lane += VEC_LANES) {
        vec sum = vec_zero();
        for (int64_t at = lane; at < a->rows * LT_STRIP; at += LT_STRIP)
            sum = vec_fma(vec_load(a->data + at), vec_load(b + at), sum);
        vec_store(sums + lane, sum);
    }
}

static void through_softmax(const lt_strip *gradients, const float *weights, const float *means) {
    const lt_strip s = *gradients;
    for (int64_t lane = 0; lane < s.lanes; lane += VEC_LANES) {
        vec mean = vec_load(means + lane);
        for (int64_t at = lane; at < s.rows * LT_STRIP; at += LT_STRIP)
            vec_store(s.data + at, vec_mul(vec_load(weights + at), vec_sub(vec_load(s.data + at), mean)));
    }
}

const lt_attention_kernels LT_THIS_ISA(lt_attention_kernels) = {
    .multiply = multiply,
    .load_rows = load_rows,
    .store_rows = store_rows,
    .load_strip = load_strip,
    .store_strip = store_strip,
    .edit = edit_strip,
    .cap = cap_scores,
    .take_scores = take_scores,
    .weigh = weigh,
    .scale = scale_strip,
    .sum_products = sum_products,
    .through_softmax = through_softmax,
};
