/* Lists the files of a folder that are to be run, and gives each a folder of its own for its outputs. */
#ifndef CLI_FOLDER_LISTING_H
#define CLI_FOLDER_LISTING_H

#include "../files.h"
#include "../images/images.h"

typedef enum entry_kind {
    ENTRY_INPUT,   /* its extension is that of a picture or an array, whether or not that format is read */
    ENTRY_UNKNOWN, /* it has no extension, so its contents have to tell */
    ENTRY_OTHER
} entry_kind;

typedef struct entry {
    char *name;
    entry_kind kind;
    int output_length, output_number; /* Its outputs' folder has this much of the name, and then any number. */

    /* What a survey of the headers has found. Files with the same `traits` share a plan. */
    uint64_t traits;
    int64_t elements, decoding_bytes;

    file_identity written; /* of the outputs' folder, once they are there */
} entry;

typedef struct listing {
    const char *folder;
    entry *entries;
    int count, capacity;
    int64_t bytes; /* the most memory that it takes, sorting included */
} listing;

typedef struct path_text {
    char text[4096];
} path_text;

/* Leaves hidden files out. Free the listing whether or not this succeeds. */
lt_status list_entries(listing *self, const char *folder, lt_error *error);
void free_listing(listing *self);

/* Names the outputs' folders of the entries that are inputs. It depends only on their names, and reorders them. */
void name_outputs(listing *self);

/* A path that is too long comes out empty, which no file has. */
path_text input_path(const listing *self, const entry *file);
path_text output_path(const char *directory, const entry *file);

/* Fails if the file system takes `path` for the folder of the inputs, or for that of an earlier file's outputs. */
lt_status check_output_is_own(const listing *self, const entry *file, const char *path, lt_error *error);

#endif
