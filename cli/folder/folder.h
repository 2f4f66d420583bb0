/* An input that is given a folder, whose files take turns in one session. A plan, and with it the packed weights, lasts
 * while the input's shape and the session's reserve stay the same. So the files' headers are surveyed first, files that
 * can share a plan are put together, and one reserve is chosen for all but unusually costly files. */
#ifndef CLI_FOLDER_FOLDER_H
#define CLI_FOLDER_FOLDER_H

#include "../inputs.h"
#include "listing.h"

/* Start one with its first four members, once the inputs are assigned. */
typedef struct folder {
    lt_session *session;
    const arguments *parsed;
    images *pictures;
    input_source *sources;

    int index;     /* of the input that has the folder */
    listing files; /* the inputs come first, in the order in which they run */
    int input_count;
    path_text path;      /* of the file whose turn it is */
    int64_t usual_bytes; /* the reserve that suits the usual file */
    bool is_described;
    file_traits described; /* the file that the session's processing was last set for */
} folder;

/* Whether an --input is a folder. It is known before the model is. */
bool names_folder(const arguments *parsed);

/* Close the folder whether or not this succeeds. For a plan, it binds the largest file. */
lt_status open_folder(folder *self, lt_error *error);
void close_folder(folder *self);

/* Binds the inputs and the outputs for one file. A `frugal` binding takes the least memory, and may cost a plan of its
 * own. */
lt_status bind_entry(folder *self, const entry *file, const char *output_directory, bool frugal, lt_error *error);

/* Call this after bind_entry in any case. It returns the status to report, as close_image_files does. */
lt_status release_entry(folder *self, lt_status status, lt_error *error);

#endif
