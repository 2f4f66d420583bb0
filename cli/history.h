/* The loss and the time of every step. Memory counts towards the budget, so only the latest steps are kept there, and
 * earlier ones go to a temporary file. */
#ifndef CLI_HISTORY_H
#define CLI_HISTORY_H

#include <stdio.h>

#include "lowtide.h"

#define HISTORY_BLOCK 4096

typedef struct step_record {
    float loss, seconds;
} step_record;

/* Zero-initialise to start. */
typedef struct history {
    FILE *earlier;
    int64_t earlier_count; /* the steps in `earlier` */
    int count;             /* the steps in `latest` */
    step_record latest[HISTORY_BLOCK];
} history;

lt_status history_add(history *steps, step_record step, lt_error *error);

/* Returns false past the last step. Ask for the steps in order, starting from 0. */
bool history_read(const history *steps, int64_t index, step_record *step);

void history_release(history *steps);

#endif
