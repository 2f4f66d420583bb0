/* The options that process inputs and outputs: --layout, --scale, --mean, --std, --pad-to and --argmax. */
#ifndef CLI_PROCESSING_H
#define CLI_PROCESSING_H

#include "images/images.h"
#include "values.h"

/* Each word is [NAME=]VALUE. Those of --argmax are names, or empty. */
typedef struct processing_arguments {
    word_list layouts, scales, means, deviations, paddings, labelled;
} processing_arguments;

bool has_processing(const processing_arguments *parsed);

/* --layout passes over the inputs and outputs that are among `pictures`. */
lt_status apply_processing(lt_session *session, const processing_arguments *parsed, const images *pictures,
                           lt_error *error);

#endif
