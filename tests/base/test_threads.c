#define _POSIX_C_SOURCE 200809L
#include <stdatomic.h>
#include <time.h>

#include "base/integers.h"
#include "base/threads.h"
#include "support/testing.h"

enum { THREADS = 4, MOST_ITEMS = 40 };

typedef struct job {
    int runs[MOST_ITEMS];
    atomic_int busy[THREADS], clashes;
    bool slow;
} job;

/* Long enough for a thread that waits to go to sleep. */
static void doze(void) {
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

static void count_item(void *context, int64_t item, int thread) {
    job *j = context;
    if (thread < 0 || thread >= THREADS || atomic_exchange(&j->busy[thread], 1))
        atomic_fetch_add(&j->clashes, 1);
    if (j->slow && thread > 0)
        doze();
    j->runs[item]++;
    atomic_store(&j->busy[thread], 0);
}

static void check_job(lt_threads *pool, int64_t count, bool slow) {
    job j = {.slow = slow};
    lt_parallel_for(pool, count, count_item, &j);
    assert_int_equal(j.clashes, 0);
    for (int item = 0; item < MOST_ITEMS; item++)
        assert_int_equal(j.runs[item], item < count);
}

static void every_item_runs_once_whether_workers_spin_or_sleep(void **state) {
    (void)state;
    rng random = {1};
    lt_heap heap = {0};
    lt_zone zone = {.heap = &heap};
    check_job(NULL, 5, false);
    for (int threads = 1; threads <= THREADS; threads++) {
        lt_threads *pool;
        assert_int_equal(lt_threads_start(&zone, threads, &pool, NULL), LT_OK);
        for (int round = 0; round < 5000; round++) {
            if (round % 500 == 0)
                doze();
            check_job(pool, random_int(&random, 0, MOST_ITEMS), round % 250 == 0);
        }
        lt_threads_stop(pool);
    }
    lt_zone_release(&zone);
}

static void meet(void *arrived, int64_t item, int thread) {
    (void)item, (void)thread;
    atomic_fetch_add((atomic_int *)arrived, 1);
    for (int i = 0; i < 20000 && atomic_load((atomic_int *)arrived) < THREADS; i++)
        doze();
    if (atomic_load((atomic_int *)arrived) < THREADS)
        atomic_store((atomic_int *)arrived, 2 * THREADS);
}

static void sleeping_workers_all_wake(void **state) {
    (void)state;
    lt_heap heap = {0};
    lt_zone zone = {.heap = &heap};
    lt_threads *pool;
    assert_int_equal(lt_threads_start(&zone, THREADS, &pool, NULL), LT_OK);
    for (int round = 0; round < 10; round++) {
        atomic_int arrived = 0;
        doze();
        lt_parallel_for(pool, THREADS, meet, &arrived);
        assert_int_equal(arrived, THREADS);
    }
    lt_threads_stop(pool);
    lt_zone_release(&zone);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_item_runs_once_whether_workers_spin_or_sleep),
        cmocka_unit_test(sleeping_workers_all_wake),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
