/* Resizes and crops a picture apart from the model. Pictures of any size then reach the model with one shape, so that
 * one plan and one packing of the weights serve a whole folder. The library does the work, in a small session of its
 * own whose model changes nothing. */
#ifndef CLI_IMAGES_FRAMER_H
#define CLI_IMAGES_FRAMER_H

#include "lowtide.h"

/* Start one with its first six members. Shapes are 1 x height x width x channels. */
typedef struct framer {
    lt_image_size resize, crop; /* one of them has to fix both sizes */
    lt_dtype dtype;
    lt_shape shape;
    lt_region_callback read;
    void *user;

    float *pixels; /* NULL until the picture is framed */
} framer;

/* The shape of the result, which is float32. */
lt_shape framed_shape(const framer *self);
int64_t framed_bytes(const framer *self);

/* The most memory that framing takes, with the result. */
int64_t framing_bytes(const framer *self);

lt_status frame_picture(framer *self, const char *name, lt_error *error);
void close_framer(framer *self);

#endif
