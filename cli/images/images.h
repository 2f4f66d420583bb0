/* Binds PNG and JPEG files to a session's inputs, and has its outputs written as PNG. */
#ifndef CLI_IMAGES_IMAGES_H
#define CLI_IMAGES_IMAGES_H

#include "codecs.h"

typedef struct image_input image_input;

/* Starts zeroed but for `code_bytes`, stays where it is, and outlives the runs. */
typedef struct images {
    image_input *inputs;
    png_terms *outputs; /* one for each, if they are written as PNG */
    int64_t code_bytes; /* that were set aside, and that the first image adds to what the session reserves */
    lt_error failure;   /* of a callback, which can tell the library only that it failed */
} images;

/* Returns how much of the program is not resident unless an image is read or written. */
int64_t set_aside_image_code(void);

static inline bool is_floating(lt_dtype dtype) {
    return dtype == LT_F32 || dtype == LT_F64 || dtype == LT_F16 || dtype == LT_BF16;
}

/* Sets `*opened` to NULL if the file is no image. Comes before --scale is applied, since it sets the default. */
lt_status open_image(images *all, lt_session *session, int index, const char *path, image_input **opened,
                     lt_error *error);

/* For LT_EVERY_TENSOR, whether any input is an image. */
bool reads_image(const images *all, int index);

/* Comes after the processing options, which change shapes. */
lt_status bind_image(image_input *input, lt_session *session, int index, lt_error *error);

/* Comes before them, to see the model's own axes. Floats are written multiplied by `scale`. */
lt_status write_outputs_as_png(images *all, lt_session *session, double scale, lt_error *error);

/* The user says that a PNG output, or LT_EVERY_TENSOR, has its channels last. */
void take_channels_as_last(const images *all, const lt_session *session, int index);

/* The next run reads the files again. */
void forget_pixels(images *all);

/* Returns `status`; or, if an image is behind that, the true one, with its message in `error`. */
lt_status close_images(images *all, lt_status status, lt_error *error);

#endif
