/* The command line's words, parsed. */
#ifndef CLI_ARGUMENTS_H
#define CLI_ARGUMENTS_H

#include "lowtide.h"

typedef enum command { COMMAND_HELP, COMMAND_VERSION, COMMAND_RUN, COMMAND_PLAN } command;

typedef struct word_list {
    const char **words;
    int count;
} word_list;

typedef struct arguments {
    command command;
    const char *model, *output_directory, *spill_directory;
    word_list inputs, shapes;
    int64_t budget;
    int threads, repeat;
    bool random_inputs, json, no_winograd, profile;
} arguments;

extern const char usage_text[];

/* Free the result whether or not this succeeds. */
lt_status parse_arguments(int count, char **words, arguments *parsed, lt_error *error);
void free_arguments(arguments *parsed);

/* "1x3x224x224" or "scalar". */
bool parse_shape(const char *text, lt_shape *shape);

#endif
