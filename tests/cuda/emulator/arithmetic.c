#include "arithmetic.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ordering.h"

typedef union word {
    float real;
    uint32_t bits;
} word;

static float from_float16(uint16_t bits) {
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent == 31  ? (fraction ? NAN : INFINITY)
                 : exponent == 0 ? (float)fraction * 0x1p-24F
                                 : (word){.bits = (uint32_t)(exponent + 112) << 23 | (uint32_t)fraction << 13}.real;
    return bits >> 15 ? -size : size;
}

/* Rounds to the nearest number that has zeros in its last `lost` bits, and to an even one in a tie. */
static uint32_t round_bits(float x, int lost) {
    uint32_t bits = (word){x}.bits;
    return (isnan(x) ? 0x7fc00000U : bits + (1U << (lost - 1)) - 1 + (bits >> lost & 1)) >> lost << lost;
}

static uint16_t to_float16(float x) {
    float size = fabsf(x);
    uint32_t bits = isnan(x)          ? 0x7e00
                    : size >= 65520   ? 0x7c00
                    : size < 0x1p-14F ? (uint32_t)rintf(size * 0x1p24F)
                                      : (round_bits(size, 13) >> 13) - (112 << 10);
    return (uint16_t)(bits | (signbit(x) ? 0x8000 : 0));
}

bool load_reals(float *to, const void *from, real_type type, int64_t count) {
    if (!access_memory(from, (size_t)count * real_bytes(type), false))
        return false;
    const uint16_t *halves = from;
    const float *floats = from;
    for (int64_t i = 0; i < count; i++)
        to[i] = type == FLOAT32   ? floats[i]
                : type == TF32    ? (word){.bits = round_bits(floats[i], 13)}.real
                : type == FLOAT16 ? from_float16(halves[i])
                                  : (word){.bits = (uint32_t)halves[i] << 16}.real;
    return true;
}

bool store_reals(void *to, real_type type, const float *from, int64_t count) {
    if (!access_memory(to, (size_t)count * real_bytes(type), true))
        return false;
    if (real_bytes(type) == sizeof(float))
        memcpy(to, from, (size_t)count * sizeof(float));
    for (int64_t i = 0; i < count && real_bytes(type) == 2; i++)
        ((uint16_t *)to)[i] = type == FLOAT16 ? to_float16(from[i]) : (uint16_t)(round_bits(from[i], 16) >> 16);
    return true;
}

bool spoil_workspace(void *workspace, int64_t bytes) {
    int64_t moved = counts.moved_bytes;
    if (bytes > 0 && !access_memory(workspace, (size_t)bytes, true))
        return false;
    counts.moved_bytes = moved;
    if (bytes > 0)
        memset(workspace, 0xff, (size_t)bytes);
    return true;
}

#define LANES 8

float dot(const float *a, const float *b, int64_t count) {
    float lanes[LANES] = {0}, sum = 0;
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        for (int lane = 0; lane < LANES; lane++)
            lanes[lane] += a[i + lane] * b[i + lane];
    for (; i < count; i++)
        sum += a[i] * b[i];
    for (int lane = 0; lane < LANES; lane++)
        sum += lanes[lane];
    return sum;
}

static int64_t volume(const int64_t *sizes) {
    return sizes[0] * sizes[1] * sizes[2];
}

/* The input's pixel that a tap reads for a pixel of the output, or -1 for padding. */
static int64_t source_pixel(const convolution *c, int64_t pixel, int64_t tap) {
    int64_t source = 0, stride = 1;
    for (int axis = 2; axis >= 0; axis--) {
        int64_t at = pixel % c->output[axis] * c->stride[axis] + tap % c->taps[axis] * c->dilation[axis] - c->pad[axis];
        if (at < 0 || at >= c->input[axis])
            return -1;
        source += at * stride;
        stride *= c->input[axis];
        pixel /= c->output[axis];
        tap /= c->taps[axis];
    }
    return source + pixel * stride;
}

static void add_multiple(float *restrict to, const float *restrict from, float factor, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        to[i] += factor * from[i];
}

void convolve(const convolution *c, bool for_filters, const float *x, float *w, float *y) {
    int64_t taps = volume(c->taps), depth = taps * c->inputs, columns = c->groups * c->outputs;
    float *windows = allocate((size_t)(c->groups * depth) * sizeof(float));
    for (int64_t pixel = 0; pixel < c->samples * volume(c->output); pixel++, y += columns) {
        memset(windows, 0, (size_t)(c->groups * depth) * sizeof(float));
        for (int64_t tap = 0; tap < taps; tap++)
            for (int64_t group = 0, source = source_pixel(c, pixel, tap); group < c->groups && source >= 0; group++)
                memcpy(windows + group * depth + tap * c->inputs, x + (source * c->groups + group) * c->inputs,
                       (size_t)c->inputs * sizeof(float));
        for (int64_t column = 0; column < columns; column++) {
            const float *window = windows + column / c->outputs * depth;
            if (for_filters)
                add_multiple(w + column * depth, window, y[column], depth);
            else
                y[column] += dot(w + column * depth, window, depth);
        }
    }
    free(windows);
}
