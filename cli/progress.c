#include "progress.h"

#include <stdio.h>
#include <string.h>

#include "process.h"

#define QUIET_SECONDS 1.0
#define REDRAW_SECONDS 0.1
#define BAR_WIDTH 30
#define LINE_WIDTH 76

progress_bar progress_start(int runs) {
    double now = process_seconds();
    return (progress_bar){
        .terminal = process_is_terminal(stderr), .start = now, .next_draw = now + QUIET_SECONDS, .runs = runs};
}

static void draw(double done, double elapsed, const char *note) {
    char cells[BAR_WIDTH + 1] = "", left[32] = "";
    memset(cells, '#', (size_t)(done * BAR_WIDTH));
    if (done > 0.01) {
        long seconds = (long)(elapsed * (1 - done) / done + 0.5);
        snprintf(left, sizeof left, "%ld:%02ld left", seconds / 60, seconds % 60);
    }
    fprintf(stderr, "\r[%-*s] %3d%% %-16s %-19s", BAR_WIDTH, cells, (int)(done * 100), left, note);
    fflush(stderr);
}

static void update(progress_bar *bar, double done) {
    double now = bar->terminal ? process_seconds() : 0;
    if (bar->terminal && now >= bar->next_draw) {
        draw((bar->run + done) / bar->runs, now - bar->start, bar->note);
        bar->shown = true;
        bar->next_draw = now + REDRAW_SECONDS;
    }
}

/* The first report comes before the run creates a file. Until then there is nothing to clean up, so signals are not
 * caught, and one ends a long planning at once. */
bool progress_report(void *bar, double done) {
    process_catch_signals();
    update(bar, done);
    return !process_interrupted();
}

void progress_clear(progress_bar *bar) {
    if (bar->shown)
        fprintf(stderr, "\r%*s\r", LINE_WIDTH, "");
    fflush(stderr);
    bar->shown = false;
}
