/* What reading and writing through libpng share. */
#ifndef CLI_IMAGES_LIBRARIES_PNG_COMMON_H
#define CLI_IMAGES_LIBRARIES_PNG_COMMON_H

#include <png.h>

/* libpng warns of what it has worked around, which leaves the pixels right. */
static inline void ignore_warning(png_structp png, png_const_charp message) {
    (void)png, (void)message;
}

/* A file's 16-bit samples are big-endian. */
static inline void use_native_byte_order(png_structp png) {
    const png_uint_16 one = 1;
    if (*(const png_byte *)&one)
        png_set_swap(png);
}

#endif
