#define _GNU_SOURCE
#define _DARWIN_C_SOURCE
#include "../process.h"

#include <signal.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t noted_signal;

int main(int count, char **words) {
    return command_main(count, words);
}

double process_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

bool process_has_terminal(void) {
    return isatty(STDERR_FILENO);
}

void process_allow_many_files(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
        return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static void note_signal(int number) {
    noted_signal = number;
}

static void catch_unless_ignored(int number) {
    struct sigaction before, action = {.sa_handler = note_signal, .sa_flags = SA_RESETHAND | SA_RESTART};
    if (sigaction(number, NULL, &before) == 0 && before.sa_handler != SIG_IGN)
        sigaction(number, &action, NULL);
}

void process_catch_signals(void) {
    static bool catching;
    if (catching)
        return;
    catching = true;
    catch_unless_ignored(SIGINT);
    catch_unless_ignored(SIGTERM);
    catch_unless_ignored(SIGHUP);
    signal(SIGXFSZ, SIG_IGN); /* a file size limit then fails the write, with a message */
}

bool process_interrupted(void) {
    return noted_signal != 0;
}

void process_obey_signal(void) {
    if (noted_signal)
        raise(noted_signal);
}
