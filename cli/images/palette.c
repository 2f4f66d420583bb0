#include "palette.h"

/* The label's bits are dealt to the three channels in turn, from their highest bits down. */
colour label_colour(int label) {
    int channels[3] = {0};
    for (int bit = 0; bit < 8; bit++)
        channels[bit % 3] |= (label >> bit & 1) << (7 - bit / 3);
    return (colour){(uint8_t)channels[0], (uint8_t)channels[1], (uint8_t)channels[2]};
}

static bool has_label_colours(const colour *palette, int count) {
    for (int i = 0; i < count; i++) {
        colour own = label_colour(i);
        if (palette[i].red != own.red || palette[i].green != own.green || palette[i].blue != own.blue)
            return false;
    }
    return count > 1;
}

/* Optimisers store a grey image with few values as a palette of them, in any order. */
static bool has_scale_of_greys(const colour *palette, int count) {
    bool varies = false;
    for (int i = 0; i < count; i++) {
        if (palette[i].red != palette[i].green || palette[i].red != palette[i].blue)
            return false;
        varies |= palette[i].red != palette->red;
    }
    return varies || count == 1;
}

sample_meaning meaning_of_palette(const colour *palette, int count, palette_use use) {
    if (use != PALETTE_FOR_COLOURS && has_label_colours(palette, count))
        return SAMPLES_ARE_LABELS;
    return use == PALETTE_FOR_LABELS && !has_scale_of_greys(palette, count) ? SAMPLES_ARE_INDICES : SAMPLES_ARE_VALUES;
}
