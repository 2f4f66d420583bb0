#define _GNU_SOURCE
#define _DARWIN_C_SOURCE
#include "../process.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t noted_signal;

double process_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

bool process_is_terminal(FILE *stream) {
    return isatty(fileno(stream));
}

int64_t process_read_input(void *data, size_t size) {
    ssize_t count;
    do
        count = read(STDIN_FILENO, data, size < INT_MAX ? size : INT_MAX);
    while (count < 0 && errno == EINTR);
    return count;
}

bool process_input_comes_within(int milliseconds) {
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, milliseconds) != 0;
}

void process_allow_many_files(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static void end_by(int number) {
    signal(number, SIG_DFL);
    raise(number);
}

/* One request often arrives twice: timeout(1) signals its child and then its whole group, and wrappers pass on what
 * they were sent too. A supervisor that runs out of patience sends SIGKILL, so only a second SIGINT forces the exit. */
static void note_signal(int number) {
    static double first_interrupt; /* only this handler uses it, and it is never entered twice at once */
    if (!noted_signal)
        noted_signal = number;
    if (number != SIGINT)
        return;
    if (first_interrupt == 0)
        first_interrupt = process_seconds();
    else if (process_seconds() - first_interrupt >= FORCED_EXIT_SECONDS)
        end_by(number);
}

static void catch_unless_ignored(int number) {
    struct sigaction before, action = {.sa_handler = note_signal, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    if (sigaction(number, NULL, &before) == 0 && before.sa_handler == SIG_DFL)
        sigaction(number, &action, NULL);
}

void process_catch_signals(void) {
    /* Batch schedulers announce the end of a job with the last four, each of which would end the process. */
    static const int stops[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXCPU, SIGALRM, SIGUSR1, SIGUSR2};
    static bool catching;
    if (catching)
        return;
    catching = true;
    for (size_t i = 0; i < sizeof stops / sizeof *stops; i++)
        catch_unless_ignored(stops[i]);
    signal(SIGXFSZ, SIG_IGN); /* a file size limit then fails the write, with a message */
}

bool process_interrupted(void) {
    return noted_signal != 0;
}

void process_exit_if_interrupted(void) {
    if (noted_signal)
        end_by(noted_signal);
}
