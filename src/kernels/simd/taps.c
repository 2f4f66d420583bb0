#include "kernels/taps.h"

#include "kernels/simd/vec_math.h"

#define WIDE 4 /* vectors at a time, where there are so many */

VEC_INLINE vec start_with(bool takes_max, vec x, float weight) {
    return takes_max ? x : vec_mul(x, vec_set(weight));
}

VEC_INLINE vec combine(bool takes_max, vec sum, vec x, float weight) {
    return takes_max ? vec_max_or_nan(x, sum) : vec_fma(x, vec_set(weight), sum);
}

VEC_INLINE void combine_vectors_of_rows(const lt_row_pass *pass, bool takes_max, int64_t offset, float *line,
                                        int vectors, int64_t count, bool adds) {
    vec sums[WIDE];
    VEC_UNROLL
    for (int v = 0; v < vectors; v++)
        sums[v] = adds ? vec_load_upto(line + v * VEC_LANES, count)
                       : start_with(takes_max, vec_load_upto(pass->rows[0] + offset + v * VEC_LANES, count),
                                    pass->weights[0]);
    for (int row = adds ? 0 : 1; row < pass->count; row++) {
        VEC_UNROLL
        for (int v = 0; v < vectors; v++)
            sums[v] = combine(takes_max, sums[v], vec_load_upto(pass->rows[row] + offset + v * VEC_LANES, count),
                              pass->weights[row]);
    }
    VEC_UNROLL
    for (int v = 0; v < vectors; v++)
        vec_store_upto(line + v * VEC_LANES, sums[v], count);
}

VEC_INLINE void combine_rows_as(const lt_row_pass *pass, bool takes_max, int64_t offset, float *line, int64_t count,
                                bool adds) {
    int64_t i = 0;
    for (; i + WIDE * VEC_LANES <= count; i += WIDE * VEC_LANES)
        combine_vectors_of_rows(pass, takes_max, offset + i, line + i, WIDE, VEC_LANES, adds);
    for (; i < count; i += VEC_LANES)
        combine_vectors_of_rows(pass, takes_max, offset + i, line + i, 1, count - i, adds);
}

static void combine_rows(const lt_row_pass *pass, int64_t offset, float *line, int64_t count, bool adds) {
    if (pass->takes_max)
        combine_rows_as(pass, true, offset, line, count, adds);
    else
        combine_rows_as(pass, false, offset, line, count, adds);
}

/* The taps of one output pixel. */
typedef struct pixel {
    const float *inputs, *weights;
    int64_t count, input_step, weight_step;
} pixel;

VEC_INLINE void combine_vectors_of_pixel(pixel taps, bool takes_max, int64_t channel, int vectors, float *out,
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
        vec_store_upto(out + channel + v * VEC_LANES, sums[v], room);
}

/* `room` floats from `out` may be written, of which those after the pixel will be written again. */
VEC_INLINE void combine_pixel(pixel taps, bool takes_max, int64_t channels, float *out, int64_t room) {
    int64_t channel = 0;
    for (; channel + WIDE * VEC_LANES <= channels; channel += WIDE * VEC_LANES)
        combine_vectors_of_pixel(taps, takes_max, channel, WIDE, out, VEC_LANES);
    for (; channel < channels; channel += VEC_LANES)
        combine_vectors_of_pixel(taps, takes_max, channel, 1, out, room - channel);
}

VEC_INLINE void combine_pixels_as(lt_pixel_pass pass, bool takes_max, int64_t lo, int64_t hi, float *out,
                                  int64_t stride) {
    int64_t channels = pass.channels, shrink = stride == channels ? channels : 0,
            room = channels + (hi - lo - 1) * shrink;
    for (int64_t i = lo; i < hi; i++, out += stride, room -= shrink) {
        if (pass.taps[i].count == 0) {
            for (int64_t channel = 0; channel < channels; channel++)
                out[channel] = pass.empty;
            continue;
        }
        pixel taps = {pass.line + (pass.taps[i].first - pass.first) * channels, pass.weights + i * pass.weight_count,
                      pass.taps[i].count, pass.dilation * channels, pass.weight_count > 1};
        /* Two taps are so common that they get a copy of the loop without a loop over taps. */
        if (taps.count == 2)
            combine_pixel((pixel){taps.inputs, taps.weights, 2, taps.input_step, taps.weight_step}, takes_max, channels,
                          out, room);
        else
            combine_pixel(taps, takes_max, channels, out, room);
    }
}

static void combine_pixels(const lt_pixel_pass *pass, int64_t lo, int64_t hi, float *out, int64_t stride) {
    if (pass->takes_max)
        combine_pixels_as(*pass, true, lo, hi, out, stride);
    else
        combine_pixels_as(*pass, false, lo, hi, out, stride);
}

const lt_taps_kernels LT_THIS_ISA(lt_taps_kernels) = {.combine_rows = combine_rows, .combine_pixels = combine_pixels};
