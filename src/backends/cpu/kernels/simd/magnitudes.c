/* The kernels that measure the magnitudes of pixels. */
#include "backends/cpu/kernels/magnitudes.h"

#include "backends/cpu/kernels/simd/vec_typed.h"

VEC_INLINE vec magnitudes_at(const lt_pixels *pixels, int64_t pixel, int64_t channel) {
    return vec_abs(
        vec_load_as(pixels->dtype, pixels->from, pixel * pixels->step + channel, pixels->channels - channel));
}

/* In ordinary data, a pixel's first vector of channels is enough to pass the test. */
static bool all_reach(const lt_pixels *pixels, float least) {
    for (int64_t pixel = 0; pixel < pixels->count; pixel++) {
        int64_t channel = 0;
        while (!vec_mask_any(vec_le(vec_set(least), magnitudes_at(pixels, pixel, channel))))
            if ((channel += VEC_LANES) >= pixels->channels)
                return false;
    }
    return true;
}

static void measure(const lt_pixels *given, lt_magnitude *magnitudes) {
    const lt_pixels pixels = *given; /* The stores cannot alias this copy. */
    if (pixels.channels == 1 && pixels.step == 1) {
        for (int64_t at = 0; at < pixels.count; at += VEC_LANES) {
            vec values = vec_load_as(pixels.dtype, pixels.from, at, pixels.count - at);
            vec_store_upto(&magnitudes[at].value, vec_abs(values), pixels.count - at);
        }
        return;
    }
    for (int64_t pixel = 0; pixel < pixels.count; pixel++) {
        vec largest = vec_zero();
        for (int64_t channel = 0; channel < pixels.channels; channel += VEC_LANES)
            largest = vec_max_magnitude(largest, magnitudes_at(&pixels, pixel, channel));
        magnitudes[pixel].value = vec_mask_any(vec_is_nan(largest)) ? NAN : vec_max_lanes(largest);
    }
}

static void raise_to_largest(lt_magnitude *to, const lt_magnitude *from, int64_t count, int64_t terms, int64_t stride) {
    for (int64_t at = 0; at < count; at += VEC_LANES) {
        vec largest = vec_load(&to[at].value);
        for (int64_t term = 0; term < terms; term++)
            largest = vec_max_magnitude(largest, vec_load(&from[at + term * stride].value));
        vec_store(&to[at].value, largest);
    }
}

const lt_magnitude_kernels LT_THIS_ISA(lt_magnitude_kernels) = {all_reach, measure, raise_to_largest};
