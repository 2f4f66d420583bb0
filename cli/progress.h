/* A progress bar on standard error, where that is a terminal and the work takes more than a second. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include <stdbool.h>

typedef struct progress_bar {
    bool terminal, shown;
    double start, next_draw;
    int run, runs;
} progress_bar;

progress_bar progress_start(int runs);

void progress_update(progress_bar *bar, double done); /* the share of the present run */
void progress_clear(progress_bar *bar);

#endif
