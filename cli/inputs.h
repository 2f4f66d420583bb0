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

/* The steps of bind_inputs, in their order, for a caller that goes through several files. */
lt_status assign_inputs(const lt_session *session, const arguments *parsed, input_source **sources, lt_error *error);
lt_status open_input_files(lt_session *session, images *pictures, const input_source *sources, lt_error *error);
lt_status describe_inputs(lt_session *session, const arguments *parsed, const images *pictures, lt_error *error);
lt_status bind_opened_inputs(lt_session *session, const arguments *parsed, images *pictures, input_source *sources,
                             lt_error *error);

/* NULL for an input without a file. The path is not copied. */
const char *input_file(const input_source *sources, int index);
void set_input_file(input_source *sources, int index, const char *path);

/* The shape that bind_inputs has found for an input, or NULL if it has a file. */
const lt_shape *shape_without_file(const input_source *sources, int index);

/* Appends the names of the model's inputs or outputs to a message. */
void append_names(const lt_session *session, const lt_tensor_info *(*tensor_at)(const lt_session *, int),
                  lt_error *error);

lt_status bind_targets(lt_trainer *trainer, const arguments *parsed, lt_error *error);

#endif
