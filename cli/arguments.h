/* The command line's words, parsed. */
#ifndef CLI_ARGUMENTS_H
#define CLI_ARGUMENTS_H

#include "processing.h"
#include "training_arguments.h"

typedef enum command {
    COMMAND_HELP,
    COMMAND_VERSION,
    COMMAND_RUN,
    COMMAND_PLAN,
    COMMAND_INFO,
    COMMAND_STREAM,
    COMMAND_TRAIN
} command;

/* Each is NULL unless it is given. */
typedef struct stream_arguments {
    const char *axis, *dtype, *output;
} stream_arguments;

typedef struct arguments {
    command command;
    const char *model, *output_directory, *spill_directory, *html, *device, *gpu_profile;
    word_list inputs, shapes;
    int64_t budget, host_budget;
    uint64_t seed;
    int threads, repeat;
    lt_precision precision;
    processing_arguments processing;
    lt_windows windows; /* its shape has no axes unless --window is given */
    output_format output_format;
    double output_scale; /* 0 unless it is given */
    bool random_inputs, json, full, no_winograd, eval, profile;
    bool trains; /* the command is train, or plan --train */
    training_arguments training;
    bool streams; /* the command is stream, or plan --axis */
    stream_arguments stream;
} arguments;

extern const char usage_text[];

/* Free the result whether or not this succeeds. */
lt_status parse_arguments(int count, char **words, arguments *parsed, lt_error *error);
void free_arguments(arguments *parsed);

#endif
