#define _POSIX_C_SOURCE 200809L
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/integers.h"
#include "base/native_file.h"
#include "base/new_file.h"
#include "base/system.h"
#include "support/scratch_folder.h"

static void a_file_appears_only_when_committed(void **state) {
    scratch_folder *f = *state;
    put_file(f, "a", "old");
    lt_file *abandoned = start_file(f, "a", "lost"), *staged = start_file(f, "a", "lost too"), *temporary;
    assert_true(lt_native_stage(staged));
    assert_int_equal(lt_file_temporary(&f->zone, f->root, &temporary, NULL), LT_OK);
    lt_file_close(abandoned);
    lt_file_close(staged);
#if !defined(_WIN32) /* where a temporary file has a name for as long as it is open */
    assert_int_equal(count_entries(f->root), 1);
#endif
    lt_file_close(temporary);
    assert_int_equal(count_entries(f->root), 1);
    assert_file_holds(f, "a", "old");
    put_file(f, "a", "new");
    assert_file_holds(f, "a", "new");
    assert_int_equal(count_entries(f->root), 1);
}

static void what_is_not_a_file_is_refused_by_name(void **state) {
    scratch_folder *f = *state;
    lt_file *file;
#if defined(_WIN32)
    const char *missing = "cannot open: ", *special = "NUL"; /* the reason is in the user's language */
#else
    const char *missing = "No such file", *special = "pipe";
    assert_int_equal(mkfifo(path_in(f, special), 0600), 0);
#endif
    const char *cases[][2] = {{"missing", missing}, {".", "directory"}, {special, "a pipe or a device"}};
    for (int i = 0; i < LT_COUNT(cases); i++) {
        assert_int_equal(lt_file_open(&f->zone, path_in(f, cases[i][0]), &file, &f->error), LT_ERROR_SYSTEM);
        assert_non_null(strstr(f->error.message, f->path));
        assert_non_null(strstr(f->error.message, cases[i][1]));
    }
    assert_int_equal(lt_file_create(&f->zone, path_in(f, special), &file, NULL), LT_ERROR_SYSTEM);
}

static void a_path_may_be_long_and_of_any_script(void **state) {
    scratch_folder *f = *state;
    char name[400];
    snprintf(name, sizeof name, "réseau 模型/%0150d/%0150d/ж🌊.npy", 1, 2);
    put_file(f, name, "old");
    put_file(f, name, "new");
    assert_file_holds(f, name, "new");
    lt_disk disk;
    assert_int_equal(lt_disk_of(path_in(f, "réseau 模型"), &disk, NULL), LT_OK);
    assert_true(disk.free_bytes > 0);
    assert_int_equal(lt_disk_of(path_in(f, "réseau ??"), &disk, NULL), LT_ERROR_SYSTEM);
}

static void offsets_pass_32_bits(void **state) {
    scratch_folder *f = *state;
    const int64_t far = INT64_C(1) << 32;
    lt_file *file = start_file(f, "a", "near");
    assert_int_equal(lt_file_read(file, far, &(char){0}, 1, NULL), LT_ERROR_DATA);
    lt_file_close(file);
}

static void a_long_context_leaves_room_for_the_cause(void **state) {
    scratch_folder *f = *state;
    lt_fail(&f->error, LT_ERROR_DATA, "the cause");
    assert_int_equal(lt_error_context(&f->error, "%*s", 5000, "name"), LT_ERROR_DATA);
    assert_non_null(strstr(f->error.message, ": the cause"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        folder_test(a_file_appears_only_when_committed),       folder_test(what_is_not_a_file_is_refused_by_name),
        folder_test(a_path_may_be_long_and_of_any_script),     folder_test(offsets_pass_32_bits),
        folder_test(a_long_context_leaves_room_for_the_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
