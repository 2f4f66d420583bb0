/* Binds the files that the command decodes to a session's inputs, and has its outputs written as images. Those files
 * are pictures, and arrays in .npz archives. */
#ifndef CLI_IMAGES_IMAGES_H
#define CLI_IMAGES_IMAGES_H

#include "code.h"
#include "codecs.h"

typedef struct image_input image_input;

typedef enum output_format { OUTPUT_NPY, OUTPUT_PNG, OUTPUT_TIFF } output_format;

/* All the images of one session. Keep it at one address during the runs. */
typedef struct images {
    image_input *inputs; /* one for each of the model's; NULL until study_inputs */
    int input_count;
    encoder_settings *outputs;       /* one for each output if they are written as images; else NULL */
    int64_t code_bytes[CODE_RANGES]; /* what is still set aside */
    int64_t lasting_bytes;           /* what is needed whatever the files, such as the code that is in use */
    int64_t reserved_bytes;          /* what has been added to the session's reserve */
    bool frugal;                     /* While this is set, no picture that is opened is framed apart. */
    lt_error failure;                /* why a callback failed, since it can tell the library only that it did */
} images;

/* What a file's plan depends on. Files that agree in this can share one. */
typedef struct file_traits {
    bool is_picture, framed; /* `framed` is true if it is resized and cropped apart from the model */
    double scale;            /* the default of --scale, or 0 */
    bool sequential;
    lt_dtype dtype;
    lt_shape shape; /* for an array, its bytes as the only size */
} file_traits;

static inline bool is_floating(lt_dtype dtype) {
    return dtype == LT_F32 || dtype == LT_F64 || dtype == LT_F16 || dtype == LT_BF16;
}

/* Sets the libraries' code aside, and returns its bytes. */
int64_t start_images(images *all);

lt_status study_inputs(images *all, lt_session *session, lt_error *error);

/* Has one input's pictures resized and cropped apart from the model, where the result takes at most `most_bytes`. Call
 * it before applying the processing options. */
lt_status frame_apart(images *all, lt_session *session, int index, const lt_input_processing *sizes, int64_t most_bytes,
                      lt_error *error);

/* Reads a file's header. It may turn out to be none that the command decodes. */
lt_status open_image(images *all, lt_session *session, int index, const char *path, lt_error *error);

/* The rest is about the files that are open. The first takes LT_EVERY_TENSOR for "any". */
bool reads_image(const images *all, int index);
bool is_framed_apart(const images *all);
bool decodes_input(const images *all, int index);
bool holds_tensor(const images *all, int index); /* It is decoded, or is a .npy file. */
file_traits traits_of(const images *all, int index);

/* Tells the session the layout and the default scale of the pixels, so call it before applying --scale. */
lt_status describe_image(const images *all, lt_session *session, int index, lt_error *error);

/* Call this after applying the processing options, which change shapes. */
lt_status bind_image(images *all, lt_session *session, int index, lt_error *error);

/* The least memory that decoding takes. */
int64_t decoding_bytes(const images *all);

/* Reserves that memory, but at least `usual_bytes`, since a reserve that stays the same keeps the session's plan. With
 * `may_plan`, caches also get a share of what the model can spare; all inputs and outputs must then be bound. */
lt_status reserve_for_images(images *all, lt_session *session, int64_t usual_bytes, bool may_plan, lt_error *error);

/* Call this before applying the processing options, since it needs the model's own axes. Floats are multiplied by
 * `scale` to make bytes; for 0, that is 255 in a PNG file, and a TIFF file keeps them as they are. */
lt_status write_outputs_as_images(images *all, lt_session *session, output_format format, double scale,
                                  lt_error *error);

/* Applies --layout channels-last to one output that is an image, or to LT_EVERY_TENSOR. */
void take_channels_as_last(const images *all, const lt_session *session, int index);

/* Makes the next run decode the files again. */
void forget_pixels(images *all);

/* Ends the work on the open files, and returns `status`. If a callback caused that failure, it returns the callback's
 * own status instead, with its message in `error`. */
lt_status close_image_files(images *all, lt_status status, lt_error *error);

/* As close_image_files, and frees everything. */
lt_status close_images(images *all, lt_status status, lt_error *error);

#endif
