/* The options that process inputs and outputs, from --channel-axis to --argmax. */
#ifndef CLI_PROCESSING_H
#define CLI_PROCESSING_H

#include "images/images.h"
#include "values.h"

/* Each word is [NAME=]VALUE. Those of --argmax are names, or empty. */
typedef struct processing_arguments {
    word_list channel_axes, layouts, resizes, crops, scales, means, deviations, paddings, labelled;
} processing_arguments;

bool has_processing(const processing_arguments *parsed);

/* Applies --channel-axis. Call it first, since images and the other options depend on the axes. */
lt_status set_channel_axes(lt_session *session, const processing_arguments *parsed, lt_error *error);

/* Finds what --resize and --crop say of one input. Returns false if they also name another, or are wrong. */
bool find_framing(const lt_session *session, const processing_arguments *parsed, int index, lt_input_processing *sizes);

/* Applies the other options. --layout skips the inputs and outputs that are images, and --resize and --crop are
 * left out if a picture is framed apart. */
lt_status apply_processing(lt_session *session, const processing_arguments *parsed, const images *pictures,
                           lt_error *error);

#endif
