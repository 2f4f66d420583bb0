/* The loss and the time of every step. They count towards the budget like all else, so only the latest are in memory,
 * and the others in a temporary file. */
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
    int count;
    step_record latest[HISTORY_BLOCK];
} history;

lt_status history_add(history *steps, step_record step, lt_error *error);

/* Prints all the losses, or all the times, with commas between them. */
void history_print(const history *steps, bool losses);

void history_release(history *steps);

#endif
