/* Opens the model that the arguments name, and binds its inputs, outputs and targets as they say. */
#ifndef CLI_MODEL_H
#define CLI_MODEL_H

#include "arguments.h"
#include "folder/folder.h"
#include "stream_request.h"

/* The library holds pointers into this, so it stays at one address until it is closed. */
typedef struct model {
    lt_session *session;
    lt_trainer *trainer; /* NULL unless the arguments ask for training; it then owns the session */
    images pictures;
    input_source *sources;
    stream_request stream; /* empty unless the arguments ask for a stream */
    folder folder;         /* its session is NULL unless an input is a folder, whose files are then bound in turn */
} model;

/* Call close_model whether or not this succeeds. Unless `warns` is true, the library's warnings are not shown. */
lt_status open_model(model *self, const arguments *parsed, bool warns, lt_error *error);

/* Takes the status of the work on the model, and returns the one to report, as close_images does. */
lt_status close_model(model *self, lt_status status, lt_error *error);

#endif
