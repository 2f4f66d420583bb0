/* Binds a model's inputs to what --input, --shape and --random-inputs say, and its outputs to --loss and
 * --target. */
#ifndef CLI_INPUTS_H
#define CLI_INPUTS_H

#include "arguments.h"
#include "images/images.h"

typedef struct input_source input_source;

/* Also applies the options that process inputs and outputs. `sources` must outlive the runs; free it whether or not
 * this succeeds. Without `pictures`, every file is taken for an array. */
lt_status bind_inputs(lt_session *session, const arguments *parsed, images *pictures, input_source **sources,
                      lt_error *error);

/* The shape that bind_inputs has found for an input, or NULL if it has a file. */
const lt_shape *shape_without_file(const input_source *sources, int index);

/* Appends the names of the model's inputs or outputs to a message. */
void append_names(const lt_session *session, const lt_tensor_info *(*tensor_at)(const lt_session *, int),
                  lt_error *error);

lt_status bind_targets(lt_trainer *trainer, const arguments *parsed, lt_error *error);

#endif
