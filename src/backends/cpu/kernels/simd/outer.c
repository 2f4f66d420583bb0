/* The kernels of the weight gradient: sums of outer products, and the copies before and after them. */
#include "backends/cpu/kernels/outer.h"

#include <stddef.h>

#include "backends/cpu/kernels/simd/tile.h"

#define TERM_UNROLL 4
#define PIXELS_AHEAD 4
#define DEPTHWISE_VECTORS 8

VEC_INLINE int64_t column_place(int64_t column, int64_t panel_stride) {
    return column / LT_PANEL * panel_stride + column % LT_PANEL;
}

/* A strip of register tiles of one size, which runs down the rows. Each tile prefetches some lines of the next point's
 * terms. */
typedef struct strip {
    const float *left, *right;
    float *sums;
    int64_t count;
    const float *ahead, *ahead_end;
    int64_t ahead_lines;
} strip;

VEC_INLINE void add_term(vec *sums, const float *left, const float *right, int rows, int vectors) {
    const float *sources[LT_TILE_ROWS];
    VEC_UNROLL
    for (int r = 0; r < rows; r++)
        sources[r] = left + r;
    add_outer_product(sums, sources, 0, right, VEC_LANES, rows, vectors);
}

VEC_INLINE void sum_tile(const lt_outer_sum *sum, const float *left, const float *right, float *to, int rows,
                         int vectors) {
    const int64_t stride = sum->term_stride, vector_stride = VEC_LANES < LT_PANEL ? VEC_LANES : sum->panel_stride;
    vec sums[TILE_SUMS];
    clear(sums, rows * vectors);
    VEC_UNROLL
    for (int64_t r = 0; r < rows; r++) {
        VEC_UNROLL
        for (int64_t v = 0; v < vectors; v += LT_PANEL / VEC_LANES)
            __builtin_prefetch(to + r * LT_PANEL + v * vector_stride, 1);
    }
    int64_t left_over = sum->count;
    for (; left_over >= TERM_UNROLL; left_over -= TERM_UNROLL) {
        VEC_UNROLL
        for (int i = 0; i < TERM_UNROLL; i++, left += stride, right += stride)
            add_term(sums, left, right, rows, vectors);
    }
    for (; left_over > 0; left_over--, left += stride, right += stride)
        add_term(sums, left, right, rows, vectors);
    if (sum->adds) {
        VEC_UNROLL
        for (int64_t i = 0; i < (int64_t)rows * vectors; i++)
            sums[i] = vec_add(sums[i], vec_load(to + i / vectors * LT_PANEL + i % vectors * vector_stride));
    }
    VEC_UNROLL
    for (int64_t i = 0; i < (int64_t)rows * vectors; i++)
        vec_store(to + i / vectors * LT_PANEL + i % vectors * vector_stride, sums[i]);
}

VEC_INLINE void sum_tiles(const lt_outer_sum *sum, strip *s, int rows, int vectors) {
    for (; s->count > 0; s->count--, s->left += rows, s->sums += (int64_t)rows * LT_PANEL) {
        for (int64_t line = 0; line < s->ahead_lines && s->ahead < s->ahead_end; line++, s->ahead += LT_PANEL)
            __builtin_prefetch(s->ahead, 0, 2);
        sum_tile(sum, s->left, s->right, s->sums, rows, vectors);
    }
}

__attribute__((noinline)) static void sum_strip(const lt_outer_sum *sum, strip *s, int64_t rows, int64_t columns) {
    WITH_TILE_SIZE(sum_tiles, TILE_VECTORS, rows, columns, sum, s);
}

static void sum_outer_products(const lt_outer_sum *sum) {
    int64_t tiles = lt_ceil_div(sum->rows, LT_TILE_ROWS) * lt_ceil_div(sum->columns, TILE_COLUMNS);
    int64_t floats = sum->count * sum->term_stride;
    strip s = {.ahead_lines = lt_ceil_div(floats, tiles * LT_PANEL)};
    for (int64_t point = 0; point < sum->points; point++) {
        const float *terms = sum->terms + point * sum->term_point_stride;
        s.ahead = s.ahead_end = terms;
        if (point + 1 < sum->points) {
            s.ahead = terms + sum->term_point_stride;
            s.ahead_end = s.ahead + floats;
        }
        for (int64_t column = 0; column < sum->columns; column += TILE_COLUMNS) {
            s.left = terms;
            s.right = terms + sum->column_offset + column;
            s.sums = sum->sums + point * sum->sum_point_stride + column_place(column, sum->panel_stride);
            for (int64_t left = sum->rows; left > 0; left = sum->rows - (s.left - terms)) {
                s.count = equal_tiles(left);
                sum_strip(sum, &s, lt_tile_rows(left), sum->columns - column);
            }
        }
    }
}

VEC_INLINE void copy_pixels_of(const lt_pixels *given, float *to, int64_t to_step, lt_dtype dtype) {
    const lt_pixels p = *given; /* The stores cannot alias this copy. */
    int64_t whole = p.channels / VEC_LANES * VEC_LANES;
    for (int64_t pixel = 0; pixel < p.count && whole > 0; pixel++) {
        int64_t from = pixel * p.step, ahead = pixel + PIXELS_AHEAD < p.count ? from + PIXELS_AHEAD * p.step : from;
        for (int64_t at = 0; at < whole; at += VEC_LANES) {
            __builtin_prefetch((const char *)p.from + (ahead + at) * lt_dtype_bytes(dtype));
            vec_store(to + pixel * to_step + at, vec_load_as(dtype, p.from, from + at, VEC_LANES));
        }
    }
    for (int64_t pixel = 0; pixel < p.count && whole < p.channels; pixel++)
        vec_store(to + pixel * to_step + whole,
                  vec_load_as(dtype, p.from, pixel * p.step + whole, p.channels % VEC_LANES));
}

static void copy_pixels(const lt_pixels *pixels, float *to, int64_t to_step) {
    WITH_TYPE(copy_pixels_of, pixels->dtype, pixels, to, to_step);
}

/* `lanes` is the number of lanes used in each vector. It is a constant unless there is just one vector. */
VEC_INLINE void sum_channels(const lt_pixels *a, const lt_pixels *b, int64_t channel, float *sums, int64_t panel_stride,
                             int vectors, int64_t lanes) {
    vec products[DEPTHWISE_VECTORS];
    clear(products, vectors);
    for (int64_t pixel = 0; pixel < a->count; pixel++) {
        int64_t x = pixel * a->step + channel, y = pixel * b->step + channel;
        VEC_UNROLL
        for (int64_t v = 0; v < vectors; v++)
            products[v] = vec_fma(vec_load_as(a->dtype, a->from, x + v * VEC_LANES, lanes),
                                  vec_load_as(b->dtype, b->from, y + v * VEC_LANES, lanes), products[v]);
    }
    VEC_UNROLL
    for (int64_t v = 0; v < vectors; v++) {
        float *to = sums + column_place(channel + v * VEC_LANES, panel_stride);
        vec_store(to, vec_add(vec_load(to), products[v]));
    }
}

VEC_INLINE void sum_all_channels(const lt_pixels *a, const lt_pixels *b, float *sums, int64_t panel_stride) {
    int64_t channel = 0;
    VEC_UNROLL
    for (int halvings = 0; halvings < 3; halvings++) {
        const int64_t wide = (int64_t)(DEPTHWISE_VECTORS >> halvings) * VEC_LANES;
        for (; channel + wide <= a->channels; channel += wide)
            sum_channels(a, b, channel, sums, panel_stride, DEPTHWISE_VECTORS >> halvings, VEC_LANES);
    }
    for (; channel < a->channels; channel += VEC_LANES)
        sum_channels(a, b, channel, sums, panel_stride, 1, a->channels - channel);
}

static void sum_depthwise(const lt_pixels *a, const lt_pixels *b, float *sums, int64_t panel_stride) {
    lt_pixels first = *a, second = *b;
    if (a->dtype != LT_F32 || b->dtype != LT_F32) {
        sum_all_channels(a, b, sums, panel_stride);
        return;
    }
    first.dtype = second.dtype = LT_F32; /* This lets the compiler specialise the inlined loops. */
    sum_all_channels(&first, &second, sums, panel_stride);
}

/* Transposes `count` places of the panel to each row, from `at` on. */
VEC_INLINE void unpack_square(const lt_panel_unpack *unpack, const float *const *places, int64_t at, int64_t count,
                              int64_t columns) {
    for (int first = 0; first < columns; first += VEC_LANES) {
        vec square[VEC_LANES];
        VEC_UNROLL
        for (int i = 0; i < VEC_LANES; i++)
            square[i] = i < count ? vec_load(places[i] + first) : vec_zero();
        vec_transpose(square);
        VEC_UNROLL
        for (int i = 0; i < VEC_LANES; i++) {
            if (first + i >= columns)
                continue;
            float *to = unpack->rows[first + i] + at;
            vec_store_upto(to, unpack->adds ? vec_add(square[i], vec_load_upto(to, count)) : square[i], count);
        }
    }
}

static void unpack_panel(const lt_panel_unpack *unpack) {
    int64_t total = unpack->end - unpack->first, tap = unpack->first % unpack->taps;
    const float *channel = unpack->panel + unpack->first / unpack->taps * LT_PANEL;
    for (int64_t at = 0; at < total; at += VEC_LANES) {
        int64_t count = lt_min(VEC_LANES, total - at);
        const float *places[VEC_LANES] = {NULL};
        for (int i = 0; i < count; i++) {
            places[i] = channel + tap * unpack->tap_stride;
            if (++tap == unpack->taps) {
                tap = 0;
                channel += LT_PANEL;
            }
        }
        if (count == VEC_LANES && unpack->columns == LT_PANEL)
            unpack_square(unpack, places, at, VEC_LANES, LT_PANEL);
        else
            unpack_square(unpack, places, at, count, unpack->columns);
    }
}

const lt_outer_kernels LT_THIS_ISA(lt_outer_kernels) = {sum_outer_products, copy_pixels, sum_depthwise, unpack_panel};
