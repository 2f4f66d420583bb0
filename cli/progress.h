/* A progress bar on standard error, where that is a terminal and the work takes more than a second. */
#ifndef CLI_PROGRESS_H
#define CLI_PROGRESS_H

#include <stdbool.h>

typedef struct progress_bar {
    bool terminal, shown;
    double start, next_draw;
    int run, runs;
    char note[24]; /* shown after the time left */
} progress_bar;

progress_bar progress_start(int runs);

/* The `progress` callback of lt_run_options. Returns false once the user has interrupted the run. */
bool progress_report(void *bar, double done);

void progress_clear(progress_bar *bar);

#endif
