/* The options of `train` and `plan --train`. */
#ifndef CLI_TRAINING_ARGUMENTS_H
#define CLI_TRAINING_ARGUMENTS_H

#include "values.h"

#define MAX_STEPS 1000000000

typedef enum schedule { SCHEDULE_CONSTANT, SCHEDULE_LINEAR, SCHEDULE_COSINE } schedule;

/* The codes that getopt_long returns for these options, above those of any letter. */
enum {
    OPTION_TARGET = 256,
    OPTION_LOSS,
    OPTION_FREEZE,
    OPTION_UNFREEZE,
    OPTION_OPTIMIZER,
    OPTION_RATE,
    OPTION_MOMENTUM,
    OPTION_BETAS,
    OPTION_EPSILON,
    OPTION_WEIGHT_DECAY,
    OPTION_CLIP,
    OPTION_SCHEDULE,
    OPTION_WARMUP,
    OPTION_BATCH,
    OPTION_STEPS,
    OPTION_EPOCHS,
    OPTION_SHUFFLE,
    OPTION_DROP_LAST,
    OPTION_SAVE,
    OPTION_CHECKPOINT,
    OPTION_CHECKPOINT_EVERY
};

typedef struct training_arguments {
    lt_trainer_options options; /* all but the loss */
    word_list targets, losses, frozen, unfrozen;
    const char *save, *checkpoint;
    schedule schedule;
    int warmup, steps, epochs, checkpoint_every; /* 0 where they are not given */
    bool has_rate, has_weight_decay;
    const char *first_word; /* the first of these options on the command line, or NULL */
} training_arguments;

/* Parses one training option. Those that may be repeated are collected by arguments.c instead. */
lt_status take_training_option(training_arguments *parsed, int option, const char *value, lt_error *error);

/* Checks that nothing is missing, and fills in the defaults. */
lt_status complete_training_arguments(training_arguments *parsed, bool only_plan, lt_error *error);

lt_status parse_loss(const char *text, lt_loss *loss, lt_error *error);

#endif
