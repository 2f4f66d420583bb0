/* Estimates a run's time on more cores than the machine has. This file replaces base/threads.c and the clock in a build
 * of the command, so `--threads 16` makes the real plan for 16 threads and runs every real item of it on one core.
 *
 * Each imagined thread has a clock, which advances by the processor time that its items take. Items are dealt out as
 * the real pool deals them. A loop ends with its last thread, and then costs a wait. Writes to files take turns.
 * Nothing here knows of caches or of the memory's bandwidth. */
#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "base/native_file.h"
#include "base/threads.h"

#define MOST_THREADS 1024

/* The wait of a loop, for its start and its end together. LOWTIDE_BENCH_WAITS multiplies it. */
#define LOOP_SECONDS 1.5e-6
#define THREAD_SECONDS 0.25e-6

struct lt_threads {
    int count;
    double background_end; /* The last thread is busy until then. */
};

static double ahead;         /* How far the clock of the thread that is being played is ahead of the processor time. */
static double wait_factor;   /* See LOOP_SECONDS. */
static double write_seconds; /* The total of all writes so far. */

static double processor_seconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static double now(void) {
    return processor_seconds() + ahead;
}

static void set_clock(double seconds) {
    ahead = seconds - processor_seconds();
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
double __wrap_lt_now(void);
double __wrap_process_seconds(void);
int64_t __wrap_lt_native_write(const lt_file *file, int64_t offset, const void *data, int64_t bytes);
int64_t __real_lt_native_write(const lt_file *file, int64_t offset, const void *data, int64_t bytes);

double __wrap_lt_now(void) {
    return now();
}

double __wrap_process_seconds(void) {
    return now();
}

int64_t __wrap_lt_native_write(const lt_file *file, int64_t offset, const void *data, int64_t bytes) {
    double start = processor_seconds();
    int64_t written = __real_lt_native_write(file, offset, data, bytes);
    write_seconds += processor_seconds() - start;
    return written;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static double wait_seconds(int threads) {
    return threads > 1 ? wait_factor * (LOOP_SECONDS + THREAD_SECONDS * threads) : 0;
}

static int earliest(const double *clocks, int count) {
    int first = 0;
    for (int i = 1; i < count; i++)
        first = clocks[i] < clocks[first] ? i : first;
    return first;
}

lt_status lt_threads_start(lt_zone *zone, int count, lt_threads **threads, lt_error *error) {
    const char *waits = getenv("LOWTIDE_BENCH_WAITS");
    wait_factor = waits ? strtod(waits, NULL) : 1;
    if (!(*threads = LT_NEW(zone, lt_threads, 1)))
        return lt_out_of_memory(error);
    (*threads)->count = count;
    return LT_OK;
}

void lt_threads_stop(lt_threads *threads) {
    (void)threads;
}

bool lt_threads_have_workers(const lt_threads *threads) {
    return threads && threads->count > 1;
}

typedef struct range {
    int64_t front, back;
} range;

/* A thread takes its own items from the front, and then its neighbours' from the back. */
static int64_t take_item(range *ranges, int count, int thread) {
    if (ranges[thread].front < ranges[thread].back)
        return ranges[thread].front++;
    while (ranges[thread].front == ranges[thread].back)
        thread = (thread + 1) % count;
    return --ranges[thread].back;
}

void lt_parallel_for(lt_threads *threads, int64_t count, lt_work work, void *context) {
    if (!lt_threads_have_workers(threads) || count < 2) {
        for (int64_t item = 0; item < count; item++)
            work(context, item, 0);
        return;
    }
    static double clocks[MOST_THREADS];
    static range ranges[MOST_THREADS];
    double end = now();
    for (int64_t i = 0, first = 0; i < threads->count; first = ranges[i++].back) {
        ranges[i] = (range){first, first + count / threads->count + (i < count % threads->count)};
        clocks[i] = i == threads->count - 1 ? fmax(end, threads->background_end) : end;
    }
    for (int64_t left = count; left > 0; left--) {
        int thread = earliest(clocks, threads->count);
        int64_t item = take_item(ranges, threads->count, thread);
        set_clock(clocks[thread]);
        work(context, item, thread);
        end = fmax(end, clocks[thread] = now());
    }
    set_clock(end + wait_seconds(threads->count));
}

void lt_parallel_for_teams(lt_threads *threads, lt_teams teams, int64_t count, lt_team_work work, void *context) {
    static double clocks[MOST_THREADS];
    double start = now(), end = start, written = write_seconds;
    for (int team = 0; team < teams.count; team++)
        clocks[team] = start;
    for (int64_t item = 0; item < count; item++) {
        int team = earliest(clocks, teams.count);
        lt_threads members = {teams.size, 0};
        set_clock(clocks[team]);
        work(context, item, team, teams.size > 1 ? &members : NULL);
        end = fmax(end, clocks[team] = now());
    }
    set_clock(fmax(end, start + write_seconds - written) + wait_seconds(threads->count));
}

void lt_background_start(lt_threads *threads, lt_work work, void *context) {
    double start = now();
    work(context, 0, threads->count - 1);
    threads->background_end = now();
    set_clock(start);
}

void lt_background_wait(lt_threads *threads) {
    set_clock(fmax(now(), threads->background_end));
}
