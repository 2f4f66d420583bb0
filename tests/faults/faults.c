/* Makes the calls of each job fail in turn. Allocations are so many that only the first from each place in the code
 * fails, unless LOWTIDE_EVERY_ALLOCATION is set. */
#define _POSIX_C_SOURCE 200809L
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/integers.h"
#include "base/path_lock.h"
#include "faults/commands.h"
#include "faults/inject.h"
#include "support/testing.h"

typedef struct symptom {
    lt_status status;
    const char *words;
    bool names_a_file;
} symptom;

static const symptom symptoms[] = {
    [NO_MEMORY] = {LT_ERROR_SYSTEM, "out of memory", false},
    [NO_MALLOC] = {LT_ERROR_SYSTEM, "out of memory", false},
    [NO_THREAD] = {LT_ERROR_SYSTEM, "cannot start", false},
    [NO_DESCRIPTOR] = {LT_ERROR_SYSTEM, "Too many open files", true},
    [BAD_READ] = {LT_ERROR_SYSTEM, "cannot read: Input/output error", true},
    [SHRUNK_FILE] = {LT_ERROR_DATA, "cut short", true},
    [FULL_DISK] = {LT_ERROR_SYSTEM, "No space left", true},
    [REWRITTEN_FILE] = {LT_ERROR_DATA, "was changed", true},
    [BAD_CLOSE] = {LT_ERROR_SYSTEM, "cannot write: Disk quota exceeded", true},
    [BAD_FOLDER_SYNC] = {LT_ERROR_SYSTEM, "Input/output error", true},
    [BAD_RENAME] = {LT_ERROR_SYSTEM, "cannot create", true},
    [CANCELLED] = {LT_ERROR_CANCELLED, "cancelled", false},
};

typedef struct trial {
    job job;
    fault kind;
    int64_t call;
    int step_count;
    listing before[MAX_JOB_STEPS + 1]; /* The results before each step and at the end, when nothing fails. */
} trial;

static trial current;

static bool goes_on(void *user, double done) {
    (void)user, (void)done;
    return !strikes(CANCELLED);
}

static int set_up(void **state) {
    current = (trial){.job = {.sources = write_sources(), .results = new_folder(), .threads = 1, .progress = goes_on}};
    write_command_sources(&current.job.sources);
    *state = &current;
    return 0;
}

static int tear_down(void **state) {
    trial *t = *state;
    inject(NO_FAULT, 0);
    pretend_folders_are_remote(false);
    if (t->job.recipe && t->job.recipe->name)
        print_error("that was in %s, at call %lld\n", t->job.recipe->name, (long long)t->call);
    end_job(&t->job);
    remove_folder(&t->job.sources);
    remove_folder(&t->job.results);
    return 0;
}

static void assert_succeeds(const trial *t, lt_status status) {
    if (status != LT_OK)
        fail_msg("%s", t->job.error.message);
}

static void assert_results(const trial *t, int step) {
    listing found = list_folder(&t->job.results);
    assert_listings_equal(&found, &t->before[step]);
}

/* Apart from hidden files, all the files that are left must match one single moment of the job that did not fail. */
static void assert_no_mixture(const trial *t) {
    listing found = list_folder(&t->job.results);
    for (int step = 0; step <= t->step_count; step++) {
        bool agrees = true;
        for (const listed_file *file = found.files; file < found.files + found.count; file++)
            agrees &= file->name[0] == '.' || listing_has(&t->before[step], file);
        if (agrees)
            return;
    }
    fail_msg("the files that are left are not whole, or do not belong together");
}

static void rehearse(trial *t) {
    const job_step *steps = t->job.recipe->steps;
    prepare_results(&t->job);
    t->job.spill_bytes = 0;
    inject(t->kind, 0);
    t->before[0] = list_folder(&t->job.results);
    for (t->step_count = 0; steps[t->step_count];) {
        assert_succeeds(t, steps[t->step_count++](&t->job));
        t->before[t->step_count] = list_folder(&t->job.results);
    }
    end_job(&t->job);
    assert_int_equal(t->job.spill_bytes > 0, t->job.recipe->spills);
}

static void assert_symptom(const trial *t, lt_status status) {
    const symptom *expected = &symptoms[t->kind];
    const char *message = t->job.error.message;
    bool names_a_file = strstr(message, t->job.sources.text) || strstr(message, t->job.results.text);
    if (status != expected->status || t->job.error.status != status || !strstr(message, expected->words) ||
        names_a_file < expected->names_a_file)
        fail_msg("the status is %d, with \"%s\"", status, message);
}

/* The library has other ways to make a file, and a training step that has begun to change weights runs to its end. */
static bool may_go_unnoticed(const trial *t) {
    return t->kind == NO_DESCRIPTOR || t->kind == CANCELLED;
}

/* Returns the step that failed, or the number of steps. */
static int run_into_fault(trial *t) {
    for (int step = 0; step < t->step_count; step++) {
        t->job.error = (lt_error){0};
        lt_status status = t->job.recipe->steps[step](&t->job);
        if (status == LT_OK && (!has_struck() || may_go_unnoticed(t)))
            continue;
        assert_symptom(t, status);
        bool renamed = strstr(t->job.error.message, "cannot sync its folder");
        assert_results(t, renamed ? step + 1 : step);
        return step;
    }
    assert_true(has_struck());
    return t->step_count;
}

/* After the failure the job goes on, and ends as if there had been none. */
static void fail_and_recover(trial *t) {
    holdings before = holdings_now();
    inject(t->kind, t->call);
    int step = run_into_fault(t);
    inject(NO_FAULT, 0);
    assert_succeeds(t, mend_job(&t->job));
    for (; step < t->step_count; step++)
        assert_succeeds(t, t->job.recipe->steps[step](&t->job));
    end_job(&t->job);
    assert_results(t, step);
    holdings after = holdings_now();
    assert_int_equal(after.mapped_bytes, before.mapped_bytes);
    assert_int_equal(after.blocks, before.blocks);
    assert_int_equal(after.threads, before.threads);
    assert_int_equal(after.descriptors, before.descriptors);
}

/* A finished file has a hidden name for a moment, before it takes its own. */
static void kill_and_inspect(trial *t) {
    pid_t child = fork();
    if (child == 0) {
        inject(KILLED, t->call);
        _exit((int)do_job(&t->job));
    }
    int ending;
    assert_int_equal(waitpid(child, &ending, 0), child);
    assert_true(WIFSIGNALED(ending) && WTERMSIG(ending) == SIGKILL);
    assert_no_mixture(t);
}

/* The commands follow the library's jobs. */
static const recipe *next_recipe(const recipe *last) {
    const recipe *end = recipes;
    while (end->name)
        end++;
    return last + 1 == end ? commands : last + 1;
}

static void try_calls(trial *t, fault kind, void (*attempt)(trial *t)) {
    bool every = kind != NO_MEMORY || getenv("LOWTIDE_EVERY_ALLOCATION");
    int64_t tried = 0, calls = 0;
    t->kind = kind;
    for (t->job.recipe = recipes; t->job.recipe->name; t->job.recipe = next_recipe(t->job.recipe)) {
        /* The lossless decoder of libwebp 1.2 frees a table that it has failed to allocate, and crashes. */
        if (kind == NO_MALLOC && strcmp(t->job.recipe->name, "lossless.webp") == 0)
            continue;
        /* If libtiff cannot grow its list of tags, it overwrites its pointer to the list, and may then crash. */
        spare_reallocations(strstr(t->job.recipe->name, ".tif") || strstr(t->job.recipe->name, "TIFF"));
        rehearse(t);
        calls += surveyed_calls();
        for (t->call = 1; t->call <= surveyed_calls(); t->call++) {
            if (!every && !is_first_from_its_place(t->call))
                continue;
            prepare_results(&t->job);
            attempt(t);
            tried++;
        }
        t->call = 0;
    }
    print_message("failed %lld of %lld calls\n", (long long)tried, (long long)calls);
    assert_true(tried > 0);
}

static void any_allocation_may_fail(void **state) {
    try_calls(*state, NO_MEMORY, fail_and_recover);
}

static void any_malloc_may_fail(void **state) {
    try_calls(*state, NO_MALLOC, fail_and_recover);
}

static void any_thread_may_fail_to_start(void **state) {
    trial *t = *state;
    t->job.threads = 3;
    try_calls(t, NO_THREAD, fail_and_recover);
}

static void any_file_may_fail_to_open(void **state) {
    try_calls(*state, NO_DESCRIPTOR, fail_and_recover);
}

static void any_read_may_fail(void **state) {
    try_calls(*state, BAD_READ, fail_and_recover);
}

static void any_file_may_shrink(void **state) {
    try_calls(*state, SHRUNK_FILE, fail_and_recover);
}

static void the_disk_may_fill_at_any_write(void **state) {
    try_calls(*state, FULL_DISK, fail_and_recover);
}

static void any_rename_may_fail(void **state) {
    try_calls(*state, BAD_RENAME, fail_and_recover);
}

static void any_file_may_be_rewritten(void **state) {
    try_calls(*state, REWRITTEN_FILE, fail_and_recover);
}

static void any_write_may_fail_only_on_closing(void **state) {
    try_calls(*state, BAD_CLOSE, fail_and_recover);
}

static void any_folder_may_fail_to_sync(void **state) {
    try_calls(*state, BAD_FOLDER_SYNC, fail_and_recover);
}

static void a_claim_in_a_remote_folder_is_a_file_that_its_successor_removes(void **state) {
    trial *t = *state;
    path name = path_in(&t->job.results, "checkpoint");
    lt_path_lock first, second;
    pretend_folders_are_remote(true);
    pid_t child = fork();
    if (child == 0)
        _exit((int)lt_lock_path(name.text, &first, NULL));
    assert_int_equal(waitpid(child, NULL, 0), child);
    assert_int_equal(list_folder(&t->job.results).count, 1);
    assert_int_equal(lt_lock_path(name.text, &first, NULL), LT_OK);
    assert_int_equal(lt_lock_path(name.text, &second, NULL), LT_ERROR_SYSTEM);
    lt_unlock_path(&first);
    assert_int_equal(list_folder(&t->job.results).count, 0);
}

static void a_run_may_be_cancelled_at_any_time(void **state) {
    try_calls(*state, CANCELLED, fail_and_recover);
}

static void a_killed_job_leaves_only_whole_files(void **state) {
    try_calls(*state, KILLED, kill_and_inspect);
}

static void interrupted_transfers_are_completed(void **state) {
    trial *t = *state;
    for (t->job.recipe = recipes; t->job.recipe->name; t->job.recipe = next_recipe(t->job.recipe)) {
        rehearse(t);
        prepare_results(&t->job);
        inject(INTERRUPTED, 1);
        assert_succeeds(t, do_job(&t->job));
        assert_true(has_struck());
        assert_results(t, t->step_count);
    }
}

#define fault_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        fault_test(any_allocation_may_fail),
        fault_test(any_malloc_may_fail),
        fault_test(any_thread_may_fail_to_start),
        fault_test(any_file_may_fail_to_open),
        fault_test(any_read_may_fail),
        fault_test(any_file_may_shrink),
        fault_test(the_disk_may_fill_at_any_write),
        fault_test(any_rename_may_fail),
        fault_test(any_file_may_be_rewritten),
        fault_test(any_write_may_fail_only_on_closing),
        fault_test(any_folder_may_fail_to_sync),
        fault_test(a_claim_in_a_remote_folder_is_a_file_that_its_successor_removes),
        fault_test(a_run_may_be_cancelled_at_any_time),
        fault_test(a_killed_job_leaves_only_whole_files),
        fault_test(interrupted_transfers_are_completed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
