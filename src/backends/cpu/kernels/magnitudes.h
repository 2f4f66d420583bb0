/* Kernels that measure the magnitudes of pixels. Winograd's method uses them to find the outputs that it would compute
 * inaccurately. */
#ifndef LT_BACKENDS_CPU_KERNELS_MAGNITUDES_H
#define LT_BACKENDS_CPU_KERNELS_MAGNITUDES_H

#include <stdbool.h>

#include "backends/cpu/kernels/convert.h"

/* An absolute value. Its bits are ordered as the values are, with NaN above infinity, so a maximum keeps a NaN. */
typedef union lt_magnitude {
    float value;
    uint32_t bits;
} lt_magnitude;

static inline lt_magnitude lt_larger_magnitude(lt_magnitude a, lt_magnitude b) {
    return a.bits > b.bits ? a : b;
}

typedef struct lt_magnitude_kernels {
    /* Whether every pixel has a channel whose magnitude is at least `least`. */
    bool (*all_reach)(const lt_pixels *pixels, float least);

    /* Gives each pixel's largest magnitude over its channels. */
    void (*measure)(const lt_pixels *pixels, lt_magnitude *magnitudes);

    /* Updates each to[i] with the maximum of itself and `terms` magnitudes, which start at from[i] and lie `stride`
     * apart. It works on whole vectors, so both arrays must have room for LT_PANEL more than `count`. */
    void (*raise)(lt_magnitude *to, const lt_magnitude *from, int64_t count, int64_t terms, int64_t stride);
} lt_magnitude_kernels;

LT_DECLARE_TABLES(lt_magnitude_kernels, lt_magnitude_kernels);

#endif
