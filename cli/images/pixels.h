/* Converts pixels to the number of channels that a model takes. */
#ifndef CLI_IMAGES_PIXELS_H
#define CLI_IMAGES_PIXELS_H

#include "codecs.h"

/* The largest value of an intensity of this type, or 0 for a type whose values are measurements. */
static inline uint32_t white_of(lt_dtype dtype) {
    return dtype == LT_U8 ? UINT8_MAX : dtype == LT_U16 ? UINT16_MAX : 0;
}

/* Returns `from` with `channels` channels if its pixels can be converted to that, and otherwise as it is. */
pixel_format converted_format(pixel_format from, int64_t channels);

/* Writes the channels from `first` to `end` of each pixel. */
void convert_pixels(const uint8_t *pixels, int64_t count, pixel_format from, pixel_format to, int first, int end,
                    void *data);

#endif
