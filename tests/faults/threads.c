/* Sessions and trainers on several threads at once. `make races` runs this under ThreadSanitizer. */
#include <pthread.h>

#include "faults/jobs.h"
#include "support/testing.h"

#define MAX_JOBS 16

static void *work(void *argument) {
    job *self = argument;
    self->error.status = do_job(self);
    return NULL;
}

/* Each recipe runs twice at a time, and each job has workers of its own. They all read the same files. */
static void jobs_at_once_give_what_they_give_alone(void **state) {
    (void)state;
    static job jobs[MAX_JOBS];
    static listing alone[MAX_JOBS];
    pthread_t threads[MAX_JOBS];
    path sources = write_sources();
    int count = 0;
    for (; recipes[count / 2].name; count++) {
        assert_true(count < MAX_JOBS);
        job *next = &jobs[count];
        *next = (job){.recipe = &recipes[count / 2], .sources = sources, .results = new_folder(), .threads = 3};
        prepare_results(next);
    }
    /* The jobs run together before they run alone, so that a race in anything that is set up on first use shows. */
    for (int i = 0; i < count; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, &jobs[i]), 0);
    for (int i = 0; i < count; i++)
        assert_int_equal(pthread_join(threads[i], NULL), 0);
    for (int i = 0; i < count; i++) {
        if (jobs[i].error.status != LT_OK)
            fail_msg("%s: %s", jobs[i].recipe->name, jobs[i].error.message);
        listing together = list_folder(&jobs[i].results);
        if (i % 2 == 0) {
            prepare_results(&jobs[i]);
            assert_int_equal(do_job(&jobs[i]), LT_OK);
            alone[i / 2] = list_folder(&jobs[i].results);
        }
        assert_listings_equal(&together, &alone[i / 2]);
        remove_folder(&jobs[i].results);
    }
    remove_folder(&sources);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(jobs_at_once_give_what_they_give_alone)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
