/* Keeps the code of libpng and libjpeg out of memory, and out of the budget, in a run that has no images. */
#ifndef CLI_IMAGES_CODE_H
#define CLI_IMAGES_CODE_H

#include <stdint.h>

/* Returns the bytes of the program that now stay out of memory until an image is read or written. */
int64_t set_aside_image_code(void);

#endif
