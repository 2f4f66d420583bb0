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
        for (int round = 0; round < case_count(5000); round++) {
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

typedef struct race {
    atomic_int arrived, finished;
    int first_item[THREADS], thread_of[MOST_ITEMS];
} race;

/* All threads start together, and the last is then held up until the others have done every other item. */
static void run_in_race(void *context, int64_t item, int thread) {
    race *r = context;
    r->thread_of[item] = thread;
    if (r->first_item[thread] < 0) {
        r->first_item[thread] = (int)item;
        meet(&r->arrived, item, thread);
    }
    for (int i = 0; thread == THREADS - 1 && i < 20000 && atomic_load(&r->finished) < MOST_ITEMS - 1; i++)
        doze();
    atomic_fetch_add(&r->finished, 1);
}

static void threads_start_on_their_own_items_and_relieve_a_slow_one(void **state) {
    (void)state;
    lt_heap heap = {0};
    lt_zone zone = {.heap = &heap};
    lt_threads *pool;
    assert_int_equal(lt_threads_start(&zone, THREADS, &pool, NULL), LT_OK);
    race r = {.first_item = {-1, -1, -1, -1}};
    lt_parallel_for(pool, MOST_ITEMS, run_in_race, &r);
    for (int thread = 0; thread < THREADS; thread++)
        assert_int_equal(r.first_item[thread], thread * MOST_ITEMS / THREADS);
    for (int item = r.first_item[THREADS - 1] + 1; item < MOST_ITEMS; item++)
        assert_int_not_equal(r.thread_of[item], THREADS - 1);
    lt_threads_stop(pool);
    lt_zone_release(&zone);
}

static void background_jobs_run_once_beside_loops(void **state) {
    (void)state;
    lt_heap heap = {0};
    lt_zone zone = {.heap = &heap};
    for (int threads = 2; threads <= THREADS; threads++) {
        lt_threads *pool;
        assert_int_equal(lt_threads_start(&zone, threads, &pool, NULL), LT_OK);
        for (int round = 0; round < case_count(1000); round++) {
            job background = {.slow = round % 100 == 1};
            if (round % 100 == 0)
                doze();
            lt_background_start(pool, count_item, &background);
            check_job(pool, round % MOST_ITEMS, false);
            lt_background_wait(pool);
            assert_int_equal(background.runs[0], 1);
        }
        lt_threads_stop(pool);
    }
    lt_zone_release(&zone);
}

typedef struct team_job {
    int team_of[MOST_ITEMS], runs[MOST_ITEMS];
    job inner[MOST_ITEMS];
    atomic_int busy[THREADS], clashes;
} team_job;

static void run_inner_loop(void *context, int64_t item, int team, lt_threads *members) {
    team_job *j = context;
    if (atomic_exchange(&j->busy[team], 1))
        atomic_fetch_add(&j->clashes, 1);
    lt_parallel_for(members, item, count_item, &j->inner[item]);
    j->runs[item]++;
    j->team_of[item] = team;
    atomic_store(&j->busy[team], 0);
}

static void check_teams(lt_threads *pool, lt_teams teams, int64_t count) {
    static team_job j;
    j = (team_job){0};
    lt_parallel_for_teams(pool, teams, count, run_inner_loop, &j);
    assert_int_equal(j.clashes, 0);
    for (int item = 0; item < MOST_ITEMS; item++) {
        assert_int_equal(j.runs[item], item < count);
        assert_in_range(j.team_of[item], 0, teams.count - 1);
        assert_int_equal(j.inner[item].clashes, 0);
        for (int inner = 0; inner < MOST_ITEMS; inner++)
            assert_int_equal(j.inner[item].runs[inner], item < count && inner < item);
    }
}

static void teams_run_each_item_once_with_loops_of_their_own(void **state) {
    (void)state;
    rng random = {1};
    lt_heap heap = {0};
    lt_zone zone = {.heap = &heap};
    check_teams(NULL, (lt_teams){2, 2}, 5);
    for (int threads = 1; threads <= THREADS; threads++) {
        lt_threads *pool;
        assert_int_equal(lt_threads_start(&zone, threads, &pool, NULL), LT_OK);
        for (int round = 0; round < case_count(60); round++) {
            lt_teams teams = {(int)random_int(&random, 1, THREADS), (int)random_int(&random, 1, THREADS)};
            check_teams(pool, teams, random_int(&random, 0, MOST_ITEMS));
            check_job(pool, MOST_ITEMS, false);
        }
        lt_threads_stop(pool);
    }
    lt_zone_release(&zone);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_item_runs_once_whether_workers_spin_or_sleep),
        cmocka_unit_test(sleeping_workers_all_wake),
        cmocka_unit_test(threads_start_on_their_own_items_and_relieve_a_slow_one),
        cmocka_unit_test(background_jobs_run_once_beside_loops),
        cmocka_unit_test(teams_run_each_item_once_with_loops_of_their_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
