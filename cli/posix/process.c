#define _GNU_SOURCE
#include "../process.h"

#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

/* The main stack with the arguments, the C library's heap, and the error in the kernel's count of pages. */
#define STACK_AND_HEAP_BYTES (512 * 1024)

static volatile sig_atomic_t noted_signal;

static int add_segments(struct dl_phdr_info *object, size_t size, void *total) {
    (void)size;
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++)
        if (segment->p_type == PT_LOAD)
            *(uint64_t *)total += (segment->p_vaddr % page + segment->p_memsz + page - 1) / page * page;
    return 0;
}

/* Counts every page of code and data, touched or not: the kernel maps pages ahead of use. */
int64_t process_reserved_bytes(void) {
    uint64_t total = STACK_AND_HEAP_BYTES;
    dl_iterate_phdr(add_segments, &total);
    return (int64_t)total;
}

/* getrusage also counts the parent's size before exec, so it is only the fallback. */
int64_t process_peak_bytes(void) {
    struct rusage usage;
    int64_t kib = getrusage(RUSAGE_SELF, &usage) == 0 ? usage.ru_maxrss : 0;
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (strncmp(line, "VmHWM:", 6) == 0)
            kib = strtoll(line + 6, NULL, 10);
    if (status)
        fclose(status);
    return kib * 1024;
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
