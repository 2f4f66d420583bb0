/* Every transform F(m, r) evaluates polynomials at 0, at some pairs +p and -p, and at infinity, in that order. A pair
 * shares its even and odd terms, which halves the work. The sizes and tables are constants in each instance, so that
 * all loops over them unroll and the coefficients fold. */
#include "backends/cpu/kernels/winograd.h"

#include "backends/cpu/kernels/simd/activation.h"
#include "backends/cpu/kernels/simd/vec_typed.h"

#define WIDENED_FLOATS 64
#define MAX_PAIRS (LT_MAX_POINTS / 2 - 1)

/* The points p, indexed by the number of pairs. Points with a magnitude near 1 give small coefficients, and therefore
 * small rounding errors. */
static const double pair_points[MAX_PAIRS + 1][MAX_PAIRS] = {
    {0}, {1}, {5.0 / 8, 3.0 / 2}, {1, 2, 1.0 / 2}, {3.0 / 8, 7.0 / 8, 5.0 / 4, 17.0 / 8}};

VEC_INLINE double power(double base, int exponent) {
    double result = 1;
    VEC_UNROLL
    for (int i = 0; i < exponent; i++)
        result *= base;
    return result;
}

/* Coefficient j of the product of (y - p^2) over all pairs but `skipped`. */
VEC_INLINE double coefficient(int pairs, int skipped, int j) {
    double terms[MAX_PAIRS + 1] = {1};
    VEC_UNROLL
    for (int pair = 0; pair < pairs; pair++) {
        VEC_UNROLL
        for (int i = MAX_PAIRS; i >= 0; i--)
            if (pair != skipped)
                terms[i] = (i > 0 ? terms[i - 1] : 0) - terms[i] * power(pair_points[pairs][pair], 2);
    }
    return terms[j];
}

/* The denominator of Lagrange's polynomial for either point of a pair. */
VEC_INLINE double pair_scale(int pairs, int pair) {
    double square = power(pair_points[pairs][pair], 2), scale = 2 * square;
    VEC_UNROLL
    for (int other = 0; other < pairs; other++)
        if (other != pair)
            scale *= square - power(pair_points[pairs][other], 2);
    return scale;
}

/* sum + factor * x. Plain additions have their own pipes on some processors. */
VEC_INLINE vec add_scaled(vec sum, double factor, vec x) {
    return factor == 1 ? vec_add(sum, x) : factor == -1 ? vec_sub(sum, x) : vec_fma(vec_set((float)factor), x, sum);
}

VEC_INLINE vec scaled(double factor, vec x) {
    return factor == 1 ? x : vec_mul(vec_set((float)factor), x);
}

/* Every second value, weighted by the polynomial of all pairs but `skipped`. */
VEC_INLINE vec weigh_alternate(const vec *values, int pairs, int skipped) {
    int degree = skipped < 0 ? pairs : pairs - 1;
    vec sum = values[2 * degree];
    VEC_UNROLL
    for (int j = 0; j < degree; j++)
        sum = add_scaled(sum, coefficient(pairs, skipped, j), values[2 * j]);
    return sum;
}

VEC_INLINE void transform_input(const vec *pixels, vec *points, int outputs, int taps) {
    int count = outputs + taps - 1, pairs = (count - 1) / 2;
    points[0] = weigh_alternate(pixels, pairs, -1);
    VEC_UNROLL
    for (int pair = 0; pair < pairs; pair++) {
        vec odd = weigh_alternate(pixels + 1, pairs, pair), even = weigh_alternate(pixels + 2, pairs, pair);
        points[1 + 2 * pair] = add_scaled(even, pair_points[pairs][pair], odd);
        points[2 + 2 * pair] = add_scaled(even, -pair_points[pairs][pair], odd);
    }
    if (count > 1)
        points[count - 1] = weigh_alternate(pixels + 1, pairs, -1);
}

VEC_INLINE void transform_filter(const vec *filter, vec *points, int outputs, int taps) {
    int count = outputs + taps - 1, pairs = (count - 1) / 2;
    points[0] = scaled(1 / coefficient(pairs, -1, 0), filter[0]);
    VEC_UNROLL
    for (int pair = 0; pair < pairs; pair++) {
        double point = pair_points[pairs][pair], scale = pair_scale(pairs, pair);
        vec parts[2] = {scaled(1 / scale, filter[0]), scaled(point / scale, filter[1])};
        VEC_UNROLL
        for (int tap = 2; tap < taps; tap++)
            parts[tap % 2] = add_scaled(parts[tap % 2], power(point, tap) / scale, filter[tap]);
        points[1 + 2 * pair] = vec_add(parts[0], parts[1]);
        points[2 + 2 * pair] = vec_sub(parts[0], parts[1]);
    }
    points[count - 1] = filter[taps - 1];
}

VEC_INLINE void transform_output(const vec *points, vec *pixels, int outputs, int taps) {
    int count = outputs + taps - 1, pairs = (count - 1) / 2;
    pixels[outputs - 1] = points[count - 1];
    pixels[0] = points[0];
    VEC_UNROLL
    for (int pair = 0; pair < pairs; pair++) {
        vec plus = points[1 + 2 * pair], minus = points[2 + 2 * pair];
        vec parts[2] = {vec_add(plus, minus), vec_sub(plus, minus)};
        VEC_UNROLL
        for (int i = 0; i < outputs; i++) {
            double factor = power(pair_points[pairs][pair], i);
            bool first = pair == 0 && i > 0 && i < outputs - 1;
            pixels[i] = first ? scaled(factor, parts[i % 2]) : add_scaled(pixels[i], factor, parts[i % 2]);
        }
    }
}

/* A GRADIENT is transformed as a FILTER is, but may end in a partial vector and has its peaks recorded. */
typedef enum transform { INPUT, GRADIENT, FILTER, OUTPUT } transform;

VEC_INLINE vec largest_magnitude(const vec *values, int count) {
    vec largest = vec_abs(values[0]);
    VEC_UNROLL
    for (int i = 1; i < count; i++)
        largest = vec_max_magnitude(largest, vec_abs(values[i]));
    return largest;
}

/* `lanes` is the constant VEC_LANES for a whole vector, and a smaller number for a partial one. */
VEC_INLINE void transform_vector(const lt_pass *pass, int64_t repeat, int64_t at, int lanes, vec *peak, transform kind,
                                 int outputs, int taps, lt_dtype dtype) {
    bool of_taps = kind == FILTER || kind == GRADIENT;
    int points = outputs + taps - 1, reads = of_taps ? taps : points, writes = kind == OUTPUT ? outputs : points;
    vec values[LT_MAX_POINTS], results[LT_MAX_POINTS];
    VEC_UNROLL
    for (int i = 0; i < reads; i++)
        values[i] = vec_load_as(dtype, pass->from[i], repeat * pass->from_step + at, lanes);
    if (kind < FILTER && pass->peaks)
        *peak = vec_max_magnitude(*peak, largest_magnitude(values, reads));
    if (of_taps)
        transform_filter(values, results, outputs, taps);
    else if (kind == INPUT)
        transform_input(values, results, outputs, taps);
    else
        transform_output(values, results, outputs, taps);
    VEC_UNROLL
    for (int i = 0; i < writes; i++)
        vec_store(pass->to + repeat * pass->to_step + at + i * pass->to_stride, results[i]);
}

/* The partial vectors come first, since storing them overwrites the start of the next repeat. */
VEC_INLINE void run_pass(const lt_pass *given, transform kind, int outputs, int taps, lt_dtype dtype) {
    const lt_pass pass = *given; /* The stores cannot alias this copy. */
    int64_t whole = pass.count / VEC_LANES * VEC_LANES;
    vec peak = vec_zero();
    if (kind < FILTER && dtype == LT_F32 && whole < pass.count)
        for (int64_t repeat = 0; repeat < pass.repeats; repeat++)
            transform_vector(&pass, repeat, whole, (int)(pass.count % VEC_LANES), &peak, kind, outputs, taps, dtype);
    for (int64_t repeat = 0; repeat < pass.repeats && whole > 0; repeat++)
        for (int64_t at = 0; at < whole; at += VEC_LANES)
            transform_vector(&pass, repeat, at, VEC_LANES, &peak, kind, outputs, taps, dtype);
    if (kind < FILTER && pass.peaks)
        vec_store(pass.peaks, vec_max_magnitude(vec_load(pass.peaks), peak));
}

/* Widens 16-bit sources from the float `first` on, a piece at a time, and runs the float32 form of a pass on them. */
__attribute__((noinline)) static void run_widened(const lt_pass *pass, void (*run)(const lt_pass *), int reads,
                                                  int64_t first) {
    float widened[LT_MAX_POINTS][WIDENED_FLOATS];
    lt_pass piece = {.to_stride = pass->to_stride, .repeats = 1, .from_type = LT_F32, .peaks = pass->peaks};
    for (int i = 0; i < reads; i++)
        piece.from[i] = widened[i];
    for (int64_t repeat = 0; repeat < pass->repeats; repeat++) {
        for (int64_t at = first; at < pass->count; at += piece.count) {
            piece.count = lt_min(WIDENED_FLOATS, pass->count - at);
            piece.to = pass->to + repeat * pass->to_step + at;
            LT_THIS_ISA(lt_convert_kernels)
                .widen_rows(pass->from_type, (const void *const *)pass->from, reads, repeat * pass->from_step + at,
                            piece.count, widened[0], WIDENED_FLOATS);
            run(&piece);
        }
    }
}

VEC_INLINE void run_input_pass(const lt_pass *pass, void (*itself)(const lt_pass *), int outputs, int taps) {
    if (pass->from_type != LT_F32 && pass->count % VEC_LANES != 0)
        run_widened(pass, itself, outputs + taps - 1, pass->count / VEC_LANES * VEC_LANES);
    WITH_HALVES_APART(run_pass, pass->from_type, pass, INPUT, outputs, taps);
}

/* Loads the vector at `at` of each source. Each further piece replaces the lanes from its own start on. */
VEC_INLINE void join_pieces(const lt_pass *pass, lt_pieces pieces, int64_t first, int64_t offset, int64_t at,
                            vec *values, int points) {
    static const float numbers[LT_PANEL] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    int64_t end = lt_min(at + VEC_LANES, pass->count), skip = pieces.stride - pieces.floats;
    offset += at + first * skip;
    VEC_UNROLL
    for (int i = 0; i < points; i++)
        values[i] = vec_load(pass->from[i] + offset);
    for (int64_t start = (first + 1) * pieces.floats; start < end; start += pieces.floats) {
        vec_mask earlier = vec_lt(vec_load(numbers), vec_set(numbers[start - at]));
        offset += skip;
        VEC_UNROLL
        for (int i = 0; i < points; i++)
            values[i] = vec_select(earlier, values[i], vec_load(pass->from[i] + offset));
    }
}

VEC_INLINE void run_joined_pass(const lt_pass *given, lt_pieces pieces, int outputs, int taps) {
    const lt_pass pass = *given; /* The stores cannot alias this copy. */
    for (int64_t at = 0, first = 0; at < pass.count; at += VEC_LANES) {
        while ((first + 1) * pieces.floats <= at)
            first++;
        for (int64_t repeat = 0; repeat < pass.repeats; repeat++) {
            vec values[LT_MAX_POINTS], results[LT_MAX_POINTS];
            join_pieces(&pass, pieces, first, repeat * pass.from_step, at, values, outputs + taps - 1);
            transform_input(values, results, outputs, taps);
            VEC_UNROLL
            for (int i = 0; i < outputs + taps - 1; i++)
                vec_store(pass.to + repeat * pass.to_step + at + i * pass.to_stride, results[i]);
        }
    }
}

VEC_INLINE void finish_vector(const lt_last_pass *pass, const float *tile, int64_t pixel, int64_t channel, int outputs,
                              int taps, lt_dtype dtype) {
    vec points[LT_MAX_POINTS], values[LT_MAX_TILE_OUTPUTS];
    VEC_UNROLL
    for (int i = 0; i < outputs + taps - 1; i++)
        points[i] = vec_load(tile + i * pass->point_stride + channel);
    transform_output(points, values, outputs, taps);
    if (dtype != LT_F32) {
        vec scale = vec_load(pass->scales + channel);
        VEC_UNROLL
        for (int i = 0; i < outputs; i++)
            values[i] = vec_mul(values[i], scale);
    }
    if (pass->bias) {
        vec bias = vec_load(pass->bias + channel);
        VEC_UNROLL
        for (int i = 0; i < outputs; i++)
            values[i] = vec_add(values[i], bias);
    }
    if (pass->residual) {
        VEC_UNROLL
        for (int i = 0; i < outputs; i++)
            values[i] = vec_add(
                values[i], vec_load_as(dtype, pass->residual + pass->residual_offsets[pixel + i], channel, VEC_LANES));
    }
    bound(&pass->activation, values, outputs);
    VEC_UNROLL
    for (int i = 0; i < outputs; i++)
        vec_store_as((lt_narrowing){dtype, pass->output_type.overflowed},
                     pass->output + pass->output_offsets[pixel + i], channel, values[i], VEC_LANES);
}

/* The addresses may lie outside the tensor, so they are integers. */
VEC_INLINE void prefetch_pixels(const lt_last_pass *pass, int64_t pixel, int64_t end) {
    uintptr_t bytes = (uintptr_t)(pass->channels * lt_dtype_bytes(pass->output_type.dtype));
    for (; pixel < end; pixel++) {
        uintptr_t output = (uintptr_t)pass->output + (uintptr_t)(pass->output_offsets[pixel] + pass->output_ahead);
        uintptr_t residual =
            (uintptr_t)pass->residual + (uintptr_t)(pass->residual_offsets[pixel] + pass->residual_ahead);
        for (uintptr_t at = 0; at < bytes; at += LT_PANEL * sizeof(float)) {
            __builtin_prefetch((const void *)(output + at), 1); // NOLINT(performance-no-int-to-ptr)
            if (pass->residual)
                __builtin_prefetch((const void *)(residual + at)); // NOLINT(performance-no-int-to-ptr)
        }
    }
}

/* Takes whole tiles and whole vectors only. Returns the number of pixels that are done. The output and the residual
 * have the type `dtype`, and the weights have scales if that has 16 bits. */
VEC_INLINE int64_t finish_tiles(const lt_last_pass *given, int outputs, int taps, lt_dtype dtype) {
    const lt_last_pass pass = *given; /* The stores cannot alias this copy. */
    int64_t pixel = 0;
    for (const float *tile = pass.from; pixel + outputs <= pass.pixels; pixel += outputs, tile += pass.tile_stride) {
        prefetch_pixels(&pass, pixel, pixel + outputs);
        for (int64_t channel = 0; channel < pass.channels; channel += VEC_LANES)
            finish_vector(&pass, tile, pixel, channel, outputs, taps, dtype);
    }
    return pixel;
}

VEC_INLINE void finish_channels(const lt_last_pass *pass, const float *sums, const char *residual, char *output,
                                int64_t at, int vectors, int64_t lanes, lt_dtype dtype) {
    vec values[2];
    VEC_UNROLL
    for (int64_t v = 0; v < vectors; v++) {
        values[v] = vec_load(sums + at + v * VEC_LANES);
        if (pass->scales)
            values[v] = vec_mul(values[v], vec_load(pass->scales + at + v * VEC_LANES));
        if (pass->bias)
            values[v] = vec_add(values[v], vec_load_upto(pass->bias + at + v * VEC_LANES, lanes));
        if (residual)
            values[v] = vec_add(values[v], vec_load_as(pass->residual_type, residual, at + v * VEC_LANES, lanes));
    }
    if (pass->activation.function) {
        vec copy[2] = {values[0], values[vectors - 1]}; /* The values themselves can then stay in registers. */
        run_function(&pass->activation, (float *)copy, vectors * VEC_LANES);
        values[vectors - 1] = copy[vectors - 1];
        values[0] = copy[0];
    }
    bound(&pass->activation, values, vectors);
    VEC_UNROLL
    for (int64_t v = 0; v < vectors; v++)
        vec_store_as((lt_narrowing){dtype, pass->output_type.overflowed}, output, at + v * VEC_LANES, values[v], lanes);
}

VEC_INLINE void finish_pixel(const lt_last_pass *pass, const float *sums, int64_t pixel, lt_dtype dtype) {
    const char *residual = pass->residual ? pass->residual + pass->residual_offsets[pixel] : NULL;
    char *output = pass->output + pass->output_offsets[pixel];
    int64_t at = 0;
    for (; at + 2 * VEC_LANES <= pass->channels; at += 2 * VEC_LANES)
        finish_channels(pass, sums, residual, output, at, 2, VEC_LANES, dtype);
    for (; at + VEC_LANES <= pass->channels; at += VEC_LANES)
        finish_channels(pass, sums, residual, output, at, 1, VEC_LANES, dtype);
    if (at < pass->channels)
        finish_channels(pass, sums, residual, output, at, 1, pass->channels % VEC_LANES, dtype);
}

VEC_INLINE void finish_pixels(const lt_last_pass *given, float *tile, int64_t pixel, int outputs, lt_dtype dtype) {
    const lt_last_pass pass = *given; /* The stores cannot alias this copy. */
    for (; pixel < pass.pixels; tile += pass.tile_stride) {
        int64_t end = lt_min(pixel + outputs, pass.pixels);
        prefetch_pixels(&pass, pixel, end);
        for (float *sums = tile; pixel < end; pixel++, sums += pass.point_stride)
            finish_pixel(&pass, sums, pixel, dtype);
    }
}

/* The last pass from `pixel` on, for partial tiles and vectors, and for other types. It first transforms
 * in place, so that all forms can share the code of the epilogue. */
__attribute__((noinline)) static void finish_any(const lt_last_pass *pass, int64_t pixel,
                                                 void (*output)(const lt_pass *), int outputs, int taps) {
    /* An initialiser would clear the whole struct first, which takes a twentieth of this function's time. */
    lt_pass across;
    across.to = pass->from + (uint32_t)pixel / outputs * pass->tile_stride;
    across.to_stride = pass->point_stride;
    across.from_step = across.to_step = pass->tile_stride;
    across.count = lt_round_up(pass->channels, VEC_LANES);
    across.repeats = (uint32_t)(pass->pixels - pixel + outputs - 1) / outputs;
    for (int i = 0; i < outputs + taps - 1; i++)
        across.from[i] = across.to + i * pass->point_stride;
    output(&across);
    WITH_TYPE(finish_pixels, pass->output_type.dtype, pass, across.to, pixel, outputs);
}

VEC_INLINE void run_last_pass(const lt_last_pass *pass, void (*output)(const lt_pass *), int outputs, int taps) {
    lt_dtype dtype = pass->output_type.dtype;
    bool plain = (!pass->residual || pass->residual_type == dtype) && (pass->scales != NULL) == (dtype != LT_F32) &&
                 !pass->activation.function && pass->channels % VEC_LANES == 0;
    int64_t done = 0;
    if (plain && dtype == LT_F32)
        done = finish_tiles(pass, outputs, taps, LT_F32);
    else if (plain && VEC_LANES > 1 && outputs == 4 && taps <= 5) /* Only the commonest forms are worth this code. */
        done = finish_tiles(pass, outputs, taps, dtype == LT_F16 ? LT_F16 : LT_BF16);
    if (done < pass->pixels)
        finish_any(pass, done, output, outputs, taps);
}

static void add_rows(float *to, const float *from, float factor, int64_t rows) {
    for (int64_t at = 0; at < rows * LT_PANEL; at += VEC_LANES)
        vec_store(to + at, vec_fma(vec_set(factor), vec_load(from + at), vec_load(to + at)));
}

#define DEFINE_FORM(m, r)                                                                                              \
    static void filter_##m##_##r(const lt_pass *pass) {                                                                \
        run_pass(pass, FILTER, m, r, LT_F32);                                                                          \
    }                                                                                                                  \
    static void input_##m##_##r(const lt_pass *pass) {                                                                 \
        run_input_pass(pass, input_##m##_##r, m, r);                                                                   \
    }                                                                                                                  \
    static void joined_##m##_##r(const lt_pass *pass, lt_pieces pieces) {                                              \
        run_joined_pass(pass, pieces, m, r);                                                                           \
    }                                                                                                                  \
    static void output_##m##_##r(const lt_pass *pass) {                                                                \
        run_pass(pass, OUTPUT, m, r, LT_F32);                                                                          \
    }                                                                                                                  \
    static void finish_##m##_##r(const lt_last_pass *pass) {                                                           \
        run_last_pass(pass, output_##m##_##r, m, r);                                                                   \
    }
LT_WINOGRAD_FORMS(DEFINE_FORM)

#define LIST_FORM(m, r) {filter_##m##_##r, input_##m##_##r, output_##m##_##r, joined_##m##_##r, finish_##m##_##r},
const lt_winograd_kernels LT_THIS_ISA(lt_winograd_kernels) = {{LT_WINOGRAD_FORMS(LIST_FORM)}, add_rows};

#define DEFINE_GRADIENT_FORM(m, r)                                                                                     \
    static void gradient_##m##_##r(const lt_pass *pass) {                                                              \
        pass->from_type == LT_F32 ? run_pass(pass, GRADIENT, r, m, LT_F32)                                             \
                                  : run_widened(pass, gradient_##m##_##r, m, 0);                                       \
    }                                                                                                                  \
    static void taps_##m##_##r(const lt_pass *pass) {                                                                  \
        run_pass(pass, OUTPUT, r, m, LT_F32);                                                                          \
    }
LT_PLANAR_FORMS(DEFINE_GRADIENT_FORM)

#define LIST_GRADIENT_FORM(m, r) {.input = gradient_##m##_##r, .output = taps_##m##_##r},
const lt_winograd_kernels LT_THIS_ISA(lt_winograd_gradient_kernels) = {.forms = {LT_PLANAR_FORMS(LIST_GRADIENT_FORM)}};
