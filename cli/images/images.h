/* Binds PNG and JPEG files to a session's inputs, and has its outputs written as PNG. */
#ifndef CLI_IMAGES_IMAGES_H
#define CLI_IMAGES_IMAGES_H

#include "codecs.h"

typedef struct image_input image_input;

/* All the images of one session. Start it zeroed but for `code_bytes`, and keep it at one address during the runs. */
typedef struct images {
    image_input *inputs;
    png_settings *outputs; /* one for each output if they are written as PNG; else NULL */
    int64_t code_bytes;    /* from set_aside_image_code; the first image adds them to the session's reserve */
    lt_error failure;      /* why a callback failed, since it can tell the library only that it did */
} images;

static inline bool is_floating(lt_dtype dtype) {
    return dtype == LT_F32 || dtype == LT_F64 || dtype == LT_F16 || dtype == LT_BF16;
}

/* Sets `*opened` to NULL if the file is not an image. It sets a default scale, so call it before applying --scale. */
lt_status open_image(images *all, lt_session *session, int index, const char *path, image_input **opened,
                     lt_error *error);

/* Whether this input is an image; or, for LT_EVERY_TENSOR, whether any is. */
bool reads_image(const images *all, int index);

/* Call this after applying the processing options, which change shapes. */
lt_status bind_image(image_input *input, lt_session *session, int index, lt_error *error);

/* Call this before applying the processing options, since it needs the model's own axes. Floats are multiplied by
 * `scale` to make pixels. */
lt_status write_outputs_as_png(images *all, lt_session *session, double scale, lt_error *error);

/* Applies --layout channels-last to one PNG output, or to LT_EVERY_TENSOR. */
void take_channels_as_last(const images *all, const lt_session *session, int index);

/* Makes the next run decode the files again. */
void forget_pixels(images *all);

/* Frees everything, and returns `status`. If an image's callback caused that failure, it returns the callback's own
 * status instead, with its message in `error`. */
lt_status close_images(images *all, lt_status status, lt_error *error);

#endif
