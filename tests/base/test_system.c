#define _GNU_SOURCE
#include <dirent.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/integers.h"
#include "base/system.h"
#include "support/testing.h"

typedef struct folder {
    char root[256], path[512];
    lt_heap heap;
    lt_zone zone;
    lt_error error;
} folder;

static int make_folder(void **state) {
    folder *f = *state = test_calloc(1, sizeof *f);
    f->zone.heap = &f->heap;
    snprintf(f->root, sizeof f->root, "%s/lowtide-test-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    return mkdtemp(f->root) == NULL;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static int remove_folder(void **state) {
    folder *f = *state;
    int failed = nftw(f->root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    lt_zone_release(&f->zone);
    test_free(f);
    return failed;
}

#define folder_test(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

static const char *path_in(folder *f, const char *name) {
    snprintf(f->path, sizeof f->path, "%s/%s", f->root, name);
    return f->path;
}

static int entry_count(const folder *f) {
    DIR *directory = opendir(f->root);
    int count = -2;
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

static lt_file *create(folder *f, const char *name, const char *text) {
    lt_file *file;
    assert_int_equal(lt_make_parents(path_in(f, name), NULL), LT_OK);
    assert_int_equal(lt_file_create(&f->zone, f->path, &file, NULL), LT_OK);
    assert_int_equal(lt_file_write(file, 0, text, (int64_t)strlen(text), NULL), LT_OK);
    return file;
}

static void put(folder *f, const char *name, const char *text) {
    lt_file *file = create(f, name, text);
    assert_int_equal(lt_file_commit(file, NULL), LT_OK);
    lt_file_close(file);
}

static void assert_holds(folder *f, const char *name, const char *text) {
    lt_file *file;
    char read[64] = "";
    assert_int_equal(lt_file_open(&f->zone, path_in(f, name), &file, NULL), LT_OK);
    assert_true(lt_file_is_at(file, f->path));
    assert_int_equal(lt_file_read(file, 0, read, lt_file_size(file), NULL), LT_OK);
    assert_string_equal(read, text);
    assert_int_equal(lt_file_read(file, 1, read, lt_file_size(file), &f->error), LT_ERROR_DATA);
    assert_non_null(strstr(f->error.message, "cut short"));
    lt_file_close(file);
}

static void a_file_appears_only_when_committed(void **state) {
    folder *f = *state;
    put(f, "a", "old");
    lt_file *abandoned = create(f, "a", "lost"), *staged = create(f, "a", "lost too"), *temporary;
    assert_int_equal(lt_file_stage(staged, NULL), LT_OK);
    assert_int_equal(lt_file_temporary(&f->zone, f->root, &temporary, NULL), LT_OK);
    lt_file_close(abandoned);
    lt_file_close(staged);
    assert_int_equal(entry_count(f), 1);
    lt_file_close(temporary);
    assert_holds(f, "a", "old");
    put(f, "a", "new");
    assert_holds(f, "a", "new");
    assert_int_equal(entry_count(f), 1);
}

static void what_is_not_a_file_is_refused_by_name(void **state) {
    folder *f = *state;
    lt_file *file;
    assert_int_equal(mkfifo(path_in(f, "pipe"), 0600), 0);
    const char *cases[][2] = {{"missing", "No such file"}, {".", "directory"}, {"pipe", "a pipe"}};
    for (int i = 0; i < LT_COUNT(cases); i++) {
        assert_int_equal(lt_file_open(&f->zone, path_in(f, cases[i][0]), &file, &f->error), LT_ERROR_SYSTEM);
        assert_non_null(strstr(f->error.message, f->path));
        assert_non_null(strstr(f->error.message, cases[i][1]));
    }
    assert_int_equal(lt_file_create(&f->zone, path_in(f, "pipe"), &file, NULL), LT_ERROR_SYSTEM);
}

static void version_2_groups_limit_memory_and_cores(void **state) {
    folder *f = *state;
    put(f, "proc/meminfo", "MemTotal: 9000 kB\nMemFree: 10 kB\nMemAvailable:    5000 kB\n");
    put(f, "proc/self/cgroup", "0::/outer/inner\n");
    put(f, "sys/fs/cgroup/outer/inner/memory.max", "max\n");
    put(f, "sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
    assert_int_equal(lt_available_memory(f->root), 5000 * LT_KIB);

    put(f, "sys/fs/cgroup/outer/memory.max", "1000000\n");
    put(f, "sys/fs/cgroup/outer/memory.current", "700000\n");
    put(f, "sys/fs/cgroup/outer/memory.stat", "anon 400000\ninactive_file 200000\nactive_file 100000\n");
    put(f, "sys/fs/cgroup/cpu.max", "50000 100000\n");
    assert_int_equal(lt_available_memory(f->root), 600000);
    assert_int_equal(lt_available_cores(f->root), 1);
}

static void version_1_groups_do_too_inside_a_container(void **state) {
    folder *f = *state;
    put(f, "proc/meminfo", "MemAvailable: 5000 kB\n");
    put(f, "proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/docker/x\n3:memory:/docker/x\n");
    put(f, "sys/fs/cgroup/memory/memory.limit_in_bytes", "800000\n");
    put(f, "sys/fs/cgroup/memory/memory.usage_in_bytes", "300000\n");
    put(f, "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "100000\n");
    put(f, "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    assert_int_equal(lt_available_memory(f->root), 500000);
    assert_int_equal(lt_available_cores(f->root), 1);
}

static void a_long_context_leaves_room_for_the_cause(void **state) {
    folder *f = *state;
    lt_fail(&f->error, LT_ERROR_DATA, "the cause");
    assert_int_equal(lt_error_context(&f->error, "%*s", 5000, "name"), LT_ERROR_DATA);
    assert_non_null(strstr(f->error.message, ": the cause"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        folder_test(a_file_appears_only_when_committed),       folder_test(what_is_not_a_file_is_refused_by_name),
        folder_test(version_2_groups_limit_memory_and_cores),  folder_test(version_1_groups_do_too_inside_a_container),
        folder_test(a_long_context_leaves_room_for_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
