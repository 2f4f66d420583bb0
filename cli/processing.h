/* The options that process inputs and outputs, from --channel-axis to --argmax. */
#ifndef CLI_PROCESSING_H
#define CLI_PROCESSING_H

#include "images/images.h"
#include "values.h"

/* Each word is [NAME=]VALUE. Those of --argmax are names, or empty. */
typedef struct processing_arguments {
    word_list channel_axes, layouts, scales, means, deviations, paddings, labelled;
} processing_arguments;

bool has_processing(const processing_arguments *parsed);

/* Applies --channel-axis. Call it first, since images and the other options depend on the axes. */
lt_status set_channel_axes(lt_session *session, const processing_arguments *parsed, lt_error *error);

/* Applies the other options. --layout skips the inputs and outputs that are images. */
lt_status apply_processing(lt_session *session, const processing_arguments *parsed, const images *pictures,
                           lt_error *error);

#endif
