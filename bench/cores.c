/* Estimates a run's time on more cores than the machine has. This file replaces base/threads.c and the clock in a build
 * of the command, so `--threads 16` makes the real plan for 16 threads and runs every real item of it on one core.
 *
 * Each imagined thread has a clock, which advances by the processor time that its items take. Items are dealt out as
 * the real pool deals them. A loop ends with its last thread, and then costs a wait. Outputs stay in memory.
 * Nothing here knows of caches or of the memory's bandwidth. */
#define _POSIX_C_SOURCE 200809L
#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "base/threads.h"

#define MOST_THREADS 1024
#define MOST_OUTPUTS 64

/* The wait of a loop, for its start and its end together. LOWTIDE_BENCH_WAITS multiplies it. */
#define LOOP_SECONDS 1.5e-6
#define THREAD_SECONDS 0.25e-6

struct lt_threads {
    int count;
    double background_end; /* The last thread is busy until then. */
};

static double ahead;       /* How far the clock of the thread that is being played is ahead of the processor time. */
static double wait_factor; /* See LOOP_SECONDS. */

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

static void *place_output(void *user, const lt_tensor_info *output, size_t bytes) {
    (void)output;
    return *(void **)user = realloc(*(void **)user, bytes);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
double __wrap_lt_now(void);
double __wrap_process_seconds(void);
lt_status __wrap_lt_session_run(lt_session *session, const lt_run_options *options, lt_error *error);
lt_status __real_lt_session_run(lt_session *session, const lt_run_options *options, lt_error *error);

double __wrap_lt_now(void) {
    return now();
}

double __wrap_process_seconds(void) {
    return now();
}

lt_status __wrap_lt_session_run(lt_session *session, const lt_run_options *options, lt_error *error) {
    static void *outputs[MOST_OUTPUTS];
    for (int i = 0; i < lt_min(lt_session_output_count(session), MOST_OUTPUTS); i++)
        LT_TRY(lt_bind_output_allocator(session, i, place_output, &outputs[i], error));
    return __real_lt_session_run(session, options, error);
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

/* One thread's items run in a row, so that they find the cache as they would on a core of their own. */
static void time_items(range items, lt_work work, void *context, int thread, double *seconds) {
    double before = processor_seconds();
    for (int64_t item = items.front; item < items.back; item++) {
        work(context, item, thread);
        double after = processor_seconds();
        seconds[item] = after - before;
        before = after;
    }
}

void lt_parallel_for(lt_threads *threads, int64_t count, lt_work work, void *context) {
    if (!lt_threads_have_workers(threads) || count < 2) {
        for (int64_t item = 0; item < count; item++)
            work(context, item, 0);
        return;
    }
    static double clocks[MOST_THREADS];
    static range ranges[MOST_THREADS];
    double end = now(), *seconds = calloc((size_t)count, sizeof *seconds);
    if (!seconds)
        abort();
    for (int64_t i = 0, first = 0; i < threads->count; first = ranges[i++].back) {
        ranges[i] = (range){first, first + count / threads->count + (i < count % threads->count)};
        clocks[i] = i == threads->count - 1 ? fmax(end, threads->background_end) : end;
        time_items(ranges[i], work, context, (int)i, seconds);
    }
    for (int64_t left = count; left > 0; left--) {
        int thread = earliest(clocks, threads->count);
        end = fmax(end, clocks[thread] += seconds[take_item(ranges, threads->count, thread)]);
    }
    free(seconds);
    set_clock(end + wait_seconds(threads->count));
}

void lt_parallel_for_teams(lt_threads *threads, lt_teams teams, int64_t count, lt_team_work work, void *context) {
    teams.count = threads ? teams.count : 1;
    double clocks[MOST_THREADS] = {0}, start = now(), end = start;
    for (int team = 0; team < teams.count; team++)
        clocks[team] = start;
    for (int64_t item = 0; item < count; item++) {
        int team = earliest(clocks, teams.count);
        lt_threads members = {teams.size, 0};
        set_clock(clocks[team]);
        work(context, item, team, teams.size > 1 ? &members : NULL);
        end = fmax(end, clocks[team] = now());
    }
    set_clock(end + wait_seconds(teams.count * teams.size));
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
