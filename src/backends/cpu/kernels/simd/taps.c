/* The vector kernels of the two passes of a separable filter. */
#include "backends/cpu/kernels/taps.h"

#include "backends/cpu/kernels/simd/vec_math.h"
#include "backends/cpu/kernels/simd/vec_typed.h"

#define WIDE 4 /* The number of vectors that a loop takes at a time, while that many are left. */

VEC_INLINE vec start_with(bool takes_max, vec x, float weight) {
    return takes_max ? x : vec_mul(x, vec_set(weight));
}

VEC_INLINE vec combine(bool takes_max, vec sum, vec x, float weight) {
    return takes_max ? vec_max_or_nan(x, sum) : vec_fma(x, vec_set(weight), sum);
}

VEC_INLINE void combine_vectors_of_rows(const lt_row_pass *pass, bool takes_max, int64_t offset, float *line,
                                        int vectors, int64_t count, bool adds, lt_dtype dtype) {
    vec sums[WIDE];
    VEC_UNROLL
    for (int v = 0; v < vectors; v++)
        sums[v] = adds ? vec_load_upto(line + v * VEC_LANES, count)
                       : start_with(takes_max, vec_load_as(dtype, pass->rows[0], offset + v * VEC_LANES, count),
                                    pass->weights[0]);
    for (int row = adds ? 0 : 1; row < pass->count; row++) {
        VEC_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] = combine(takes_max, sums[v], vec_load_as(dtype, pass->rows[row], offset + v * VEC_LANES, count),
                              pass->weights[row]);
    }
    VEC_UNROLL
    for (int v = 0; v < vectors; v++)
        vec_store_upto(line + v * VEC_LANES, sums[v], count);
}

VEC_INLINE void combine_rows_as(const lt_row_pass *pass, bool takes_max, int64_t offset, float *line, int64_t count,
                                bool adds, lt_dtype dtype) {
    int64_t i = 0;
    for (; i + WIDE * VEC_LANES <= count; i += WIDE * VEC_LANES)
        combine_vectors_of_rows(pass, takes_max, offset + i, line + i, WIDE, VEC_LANES, adds, dtype);
    for (; i < count; i += VEC_LANES)
        combine_vectors_of_rows(pass, takes_max, offset + i, line + i, 1, count - i, adds, dtype);
}

static void combine_rows(const lt_row_pass *pass, int64_t offset, float *line, int64_t count, bool adds) {
    if (pass->takes_max)
        WITH_HALVES_APART(combine_rows_as, pass->dtype, pass, true, offset, line, count, adds);
    else
        WITH_HALVES_APART(combine_rows_as, pass->dtype, pass, false, offset, line, count, adds);
}

/* The taps of one output pixel. */
typedef struct pixel {
    const float *inputs, *weights;
    int64_t count, input_step, weight_step;
    lt_narrowing output_type;
} pixel;

VEC_INLINE void combine_vectors_of_pixel(pixel taps, bool takes_max, int64_t channel, int vectors, void *out,
                                         int64_t room) {
    vec sums[WIDE];
    const float *inputs = taps.inputs + channel;
    VEC_UNROLL
    for (int v = 0; v < vectors; v++)
        sums[v] = start_with(takes_max, vec_load(inputs + v * VEC_LANES), taps.weights[0]);
    for (int64_t tap = 1; tap < taps.count; tap++) {
        VEC_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] = combine(takes_max, sums[v], vec_load(inputs + tap * taps.input_step + v * VEC_LANES),
                              taps.weights[tap * taps.weight_step]);
    }
    VEC_UNROLL
    for (int v = 0; v < vectors; v++)
        vec_store_as(taps.output_type, out, channel + v * VEC_LANES, sums[v],
                     v + 1 < vectors ? VEC_LANES : room - v * VEC_LANES);
}

/* `vectors` is the constant number of vectors in a pixel, or 0 for the general loop. `room` elements at `out` may be
 * written. Those beyond the pixel get garbage, which later pixels overwrite. */
VEC_INLINE void combine_pixel(pixel taps, bool takes_max, int vectors, int64_t channels, void *out, int64_t room) {
    if (vectors) {
        combine_vectors_of_pixel(taps, takes_max, 0, vectors, out, room);
        return;
    }
    int64_t channel = 0;
    for (; channel + WIDE * VEC_LANES <= channels; channel += WIDE * VEC_LANES)
        combine_vectors_of_pixel(taps, takes_max, channel, WIDE, out, WIDE * VEC_LANES);
    for (; channel < channels; channel += VEC_LANES)
        combine_vectors_of_pixel(taps, takes_max, channel, 1, out, room - channel);
}

VEC_INLINE void combine_pixels_of(const lt_pixel_pass *pass, bool takes_max, int vectors, char *out, int64_t stride,
                                  lt_dtype dtype) {
    const float *line = pass->line;
    int64_t channels = pass->channels, first = pass->first, weight_count = pass->weight_count;
    /* The lanes that spill into the next pixel may come from beyond the line. Float16 must not spill, because such
     * garbage could be reported as an overflow. */
    int64_t shrink = stride == channels && dtype != LT_F16 ? channels : 0, room = channels + (pass->count - 1) * shrink;
    pixel taps = {.weights = pass->weights, .input_step = pass->dilation * channels, .weight_step = weight_count > 1};
    taps.output_type = (lt_narrowing){dtype, pass->output_type.overflowed};
    for (const lt_taps *next = pass->taps, *end = next + pass->count; next < end; next++) {
        taps.count = next->count;
        /* Two taps are so common that they get a copy of the code without a loop over taps. */
        if (taps.count == 2 && dtype == LT_F32) {
            taps.inputs = line + (next->first - first) * channels;
            combine_pixel(taps, takes_max, vectors, channels, out, room);
        } else if (taps.count > 0) {
            taps.inputs = line + (next->first - first) * channels;
            combine_pixel(taps, takes_max, vectors, channels, out, room);
        } else {
            for (int64_t channel = 0; channel < channels; channel++)
                vec_store_as(taps.output_type, out, channel, vec_set(pass->empty), 1);
        }
        taps.weights += weight_count;
        out += stride * lt_dtype_bytes(dtype);
        room -= shrink;
    }
}

VEC_INLINE void combine_pixels_as(const lt_pixel_pass *pass, bool takes_max, void *out, int64_t stride) {
    if (pass->output_type.dtype != LT_F32)
        combine_pixels_of(pass, takes_max, 0, out, stride, pass->output_type.dtype == LT_F16 ? LT_F16 : LT_BF16);
    else if (pass->channels <= VEC_LANES)
        combine_pixels_of(pass, takes_max, 1, out, stride, LT_F32);
    else if (pass->channels <= 2 * VEC_LANES)
        combine_pixels_of(pass, takes_max, 2, out, stride, LT_F32);
    else if (pass->channels <= 3 * VEC_LANES)
        combine_pixels_of(pass, takes_max, 3, out, stride, LT_F32);
    else
        combine_pixels_of(pass, takes_max, 0, out, stride, LT_F32);
}

static void combine_pixels(const lt_pixel_pass *pass, void *out, int64_t stride) {
    if (pass->takes_max)
        combine_pixels_as(pass, true, out, stride);
    else
        combine_pixels_as(pass, false, out, stride);
}

const lt_taps_kernels LT_THIS_ISA(lt_taps_kernels) = {.combine_rows = combine_rows, .combine_pixels = combine_pixels};
