/* The colours that masks are written with, and what the palette of a file that is read says about its pixels. */
#ifndef CLI_IMAGES_PALETTE_H
#define CLI_IMAGES_PALETTE_H

#include "codecs.h"

#define PALETTE_SIZE 256

typedef struct colour {
    uint8_t red, green, blue;
} colour;

/* The colours of PASCAL VOC's masks: 0 is black, and no two of the 256 labels look the same. */
colour label_colour(int label);

/* Whether the pixels are to be given as indices, and whether those are certainly labels. */
sample_meaning meaning_of_palette(const colour *palette, int count, palette_use use);

#endif
