#include "pixels.h"

#include <string.h>

#define COLOURS 3
#define OPAQUE (-1)
#define LUMA (-2)

/* The channel of `from` that one of `channels` is a copy of, or how it is computed. */
static int origin_of(pixel_format from, int channels, int channel) {
    if (channels == from.channels)
        return channel;
    if (channels % 2 == 0 && channel == channels - 1)
        return from.channels % 2 == 0 ? from.channels - 1 : OPAQUE;
    return from.channels < COLOURS ? 0 : channels >= COLOURS ? channel : LUMA;
}

pixel_format converted_format(pixel_format from, int64_t channels) {
    if (from.bands || channels < 1 || channels > MOST_CHANNELS)
        return from;
    for (int channel = 0; channel < channels; channel++)
        if (origin_of(from, (int)channels, channel) < 0 && !white_of(from.dtype))
            return from;
    return (pixel_format){(int)channels, from.dtype, false};
}

static uint32_t sample_at(const uint8_t *pixel, lt_dtype dtype, int channel) {
    if (dtype == LT_U8)
        return pixel[channel];
    uint16_t sample;
    memcpy(&sample, pixel + channel * sizeof sample, sizeof sample);
    return sample;
}

/* Grey is the luma of ITU-R BT.601. */
static uint32_t computed_sample(const uint8_t *pixel, lt_dtype dtype, int origin) {
    if (origin == OPAQUE)
        return white_of(dtype);
    uint32_t red = sample_at(pixel, dtype, 0), green = sample_at(pixel, dtype, 1), blue = sample_at(pixel, dtype, 2);
    return (19595 * red + 38470 * green + 7471 * blue + 32768) >> 16;
}

void convert_pixels(const uint8_t *pixels, int64_t count, pixel_format from, pixel_format to, int first, int end,
                    void *data) {
    int64_t size = (int64_t)lt_dtype_size(from.dtype), from_step = pixel_bytes(from), to_step = (end - first) * size;
    if (from.channels == to.channels && end - first == to.channels) {
        memcpy(data, pixels, (size_t)(count * to_step));
        return;
    }
    for (int channel = first; channel < end; channel++) {
        int origin = origin_of(from, to.channels, channel);
        const uint8_t *pixel = pixels;
        uint8_t *sample = (uint8_t *)data + (channel - first) * size;
        for (int64_t i = 0; i < count; i++, pixel += from_step, sample += to_step) {
            if (size == 1)
                *sample = origin >= 0 ? pixel[origin] : (uint8_t)computed_sample(pixel, LT_U8, origin);
            else if (origin >= 0)
                memcpy(sample, pixel + origin * size, (size_t)size);
            else
                memcpy(sample, &(uint16_t){(uint16_t)computed_sample(pixel, LT_U16, origin)}, sizeof(uint16_t));
        }
    }
}
