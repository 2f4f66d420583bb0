/* Replacing files: links, permissions, several at once, locks, and disk space. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/disk_space.h"
#include "base/integers.h"
#include "base/new_file.h"
#include "base/path_lock.h"
#include "base/system.h"
#include "support/scratch_folder.h"

static struct stat status_of(scratch_folder *f, const char *name) {
    struct stat status;
    assert_int_equal(lstat(path_in(f, name), &status), 0);
    return status;
}

static void assert_says(const scratch_folder *f, const char *words) {
    if (!strstr(f->error.message, words))
        fail_msg("the message is \"%s\"", f->error.message);
}

/* ---- One file ---- */

static void links_stay_and_their_target_is_written(void **state) {
    scratch_folder *f = *state;
    put_file(f, "far/other", "");
    assert_int_equal(symlink("far/second", path_in(f, "first")), 0);
    assert_int_equal(symlink("../far/target", path_in(f, "far/second")), 0);
    put_file(f, "first", "made");
    assert_file_holds(f, "far/target", "made");
    put_file(f, "first", "replaced");
    assert_file_holds(f, "far/target", "replaced");
    assert_true(S_ISLNK(status_of(f, "first").st_mode) && S_ISLNK(status_of(f, "far/second").st_mode));

    lt_file *file;
    assert_int_equal(symlink("loop", path_in(f, "loop")), 0);
    assert_int_equal(lt_file_create(&f->zone, f->path, &file, NULL), LT_ERROR_SYSTEM);
}

static void anothers_link_in_a_public_folder_is_not_followed(void **state) {
    scratch_folder *f = *state;
    put_file(f, "own", "kept");
    assert_int_equal(chmod(f->root, 01777), 0);
    assert_int_equal(symlink("own", path_in(f, "planted")), 0);
    if (lchown(f->path, geteuid() + 1, getegid()) != 0)
        skip();
    lt_file *file;
    assert_int_equal(lt_file_create(&f->zone, f->path, &file, &f->error), LT_ERROR_SYSTEM);
    assert_says(f, "Permission denied");
}

static void permissions_pass_to_the_new_file(void **state) {
    scratch_folder *f = *state;
    mode_t before = umask(022);
    put_file(f, "a", "0");
    assert_int_equal(status_of(f, "a").st_mode & 0777, 0644);
    for (const mode_t *mode = (const mode_t[]){0600, 0664, 0440, 0}; *mode; mode++) {
        lt_file *file = start_file(f, "a", "1");
        assert_int_equal(chmod(f->path, *mode), 0);
        assert_int_equal(lt_file_commit(file, NULL), LT_OK);
        lt_file_close(file);
        assert_int_equal(status_of(f, "a").st_mode & 0777, *mode);
    }
    umask(before);
    if (chown(f->path, 1234, 5678) != 0)
        return;
    put_file(f, "a", "2");
    assert_true(status_of(f, "a").st_uid == 1234 && status_of(f, "a").st_gid == 5678);
}

/* The access list lets one more user read, and the mode then looks as if the whole group could. */
static void an_access_list_passes_too(void **state) {
    scratch_folder *f = *state;
    static const char name[] = "system.posix_acl_access";
    const uint32_t list[] = {2, 0x60001, ~0U, 0x40002, 1234, 0x00004, ~0U, 0x40010, ~0U, 0x00020, ~0U};
    uint32_t found[LT_COUNT(list)];
    put_file(f, "a", "old");
    if (setxattr(f->path, name, list, sizeof list, 0) != 0)
        skip();
    put_file(f, "a", "new");
    assert_int_equal(getxattr(f->path, name, found, sizeof found), sizeof list);
    assert_memory_equal(found, list, sizeof list);
}

/* ---- Several files ---- */

static void files_that_cannot_all_be_replaced_all_stay(void **state) {
    scratch_folder *f = *state;
    put_file(f, "a", "old");
    lt_file *files[] = {start_file(f, "a", "new"), start_file(f, "b", "new"), start_file(f, "c", "new")};
    assert_int_equal(mkdir(path_in(f, "c"), 0700), 0);
    assert_int_equal(lt_files_commit(files, LT_COUNT(files), &f->error), LT_ERROR_SYSTEM);
    for (int i = 0; i < LT_COUNT(files); i++)
        lt_file_close(files[i]);
    assert_file_holds(f, "a", "old");
    assert_int_equal(count_entries(f->root), 2);
}

static void two_files_cannot_take_one_name(void **state) {
    scratch_folder *f = *state;
    put_file(f, "a", "old");
    assert_int_equal(symlink("a", path_in(f, "b")), 0);
    lt_file *files[] = {start_file(f, "a", "one"), start_file(f, "b", "two"), start_file(f, "in/a", "three")};
    assert_true(lt_files_collide(files[0], files[1]));
    assert_false(lt_files_collide(files[0], files[2]));
    assert_int_equal(lt_files_commit(files, LT_COUNT(files), &f->error), LT_ERROR_USAGE);
    for (int i = 0; i < LT_COUNT(files); i++)
        lt_file_close(files[i]);
    assert_file_holds(f, "a", "old");
    assert_int_equal(count_entries(f->root), 3);
}

static void a_commit_waits_for_its_turn(void **state) {
    scratch_folder *f = *state;
    lt_file *files[] = {start_file(f, "one/a", "new"), start_file(f, "two/b", "new")};
    lt_path_lock other;
    assert_int_equal(lt_native_try_lock(path_in(f, "two/"), LT_FOLDER_KEY, &other), LT_LOCK_ACQUIRED);
    pid_t child = fork();
    if (child == 0)
        _exit((int)lt_files_commit(files, LT_COUNT(files), NULL));
    usleep(100000);
    assert_false(lt_path_exists(path_in(f, "one/a")));
    lt_unlock_path(&other);
    int ending;
    assert_true(waitpid(child, &ending, 0) == child && ending == 0);
    assert_file_holds(f, "one/a", "new");
    assert_file_holds(f, "two/b", "new");
    lt_file_close(files[0]);
    lt_file_close(files[1]);
}

/* ---- Locks ---- */

static void a_lock_is_on_the_name_however_it_is_reached(void **state) {
    scratch_folder *f = *state;
    lt_path_lock first, second;
    assert_int_equal(symlink("./a", path_in(f, "link")), 0);
    assert_int_equal(lt_lock_path(path_in(f, "a"), &first, NULL), LT_OK);
    put_file(f, "a", "replaced meanwhile");
    assert_int_equal(lt_lock_path(path_in(f, "link"), &second, &f->error), LT_ERROR_SYSTEM);
    assert_says(f, "another job");
    assert_int_equal(lt_lock_path(path_in(f, "b"), &second, NULL), LT_OK);
    lt_unlock_path(&second);
    lt_unlock_path(&first);
    assert_int_equal(lt_lock_path(path_in(f, "link"), &second, NULL), LT_OK);
    lt_unlock_path(&second);
    assert_int_equal(count_entries(f->root), 2);
}

static void a_lock_ends_with_its_process(void **state) {
    scratch_folder *f = *state;
    lt_path_lock lock;
    pid_t child = fork();
    if (child == 0)
        _exit(lt_lock_path(path_in(f, "a"), &lock, NULL) == LT_OK ? raise(SIGKILL) : 1);
    int ending;
    assert_true(waitpid(child, &ending, 0) == child && WIFSIGNALED(ending));
    assert_int_equal(lt_lock_path(path_in(f, "a"), &lock, NULL), LT_OK);
    lt_unlock_path(&lock);
    assert_int_equal(count_entries(f->root), 0);
}

/* ---- Disk space ---- */

static void files_have_to_fit_together(void **state) {
    scratch_folder *f = *state;
    lt_disk disk;
    put_file(f, "in/old", "");
    assert_int_equal(lt_disk_of(f->root, &disk, NULL), LT_OK);
    int64_t most = disk.free_bytes / 4 * 3;
    lt_planned_file files[] = {{path_in(f, "in/new"), most, 0}, {f->root, most, most}};
    assert_int_equal(lt_check_disk_space(files, 2, NULL), LT_OK);
    files[1].taken_bytes = 0;
    assert_int_equal(lt_check_disk_space(files, 2, &f->error), LT_ERROR_SYSTEM);
    assert_says(f, "not enough space");
}

/* SIGXFSZ is left as it is, and would end the test. */
static void the_limit_on_a_files_size_is_an_error_and_no_signal(void **state) {
    scratch_folder *f = *state;
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){LT_MIB, before.rlim_max}), 0);
    lt_file *file = start_file(f, "a", "");
    lt_status fitting[] = {
        lt_check_disk_space((lt_planned_file[]){{f->path, LT_MIB, 0}, {f->root, LT_MIB, 0}}, 2, NULL),
        lt_file_write(file, LT_MIB - 1, "x", 1, NULL)};
    lt_status beyond[] = {lt_check_disk_space(&(lt_planned_file){f->path, LT_MIB + 1, 0}, 1, NULL),
                          lt_file_reserve(file, LT_MIB + 1, NULL), lt_file_write(file, LT_MIB, "x", 1, &f->error)};
    setrlimit(RLIMIT_FSIZE, &before);
    lt_file_close(file);
    for (int i = 0; i < LT_COUNT(fitting); i++)
        assert_int_equal(fitting[i], LT_OK);
    for (int i = 0; i < LT_COUNT(beyond); i++)
        assert_int_equal(beyond[i], LT_ERROR_SYSTEM);
    assert_says(f, "ulimit -f");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        folder_test(links_stay_and_their_target_is_written),
        folder_test(anothers_link_in_a_public_folder_is_not_followed),
        folder_test(permissions_pass_to_the_new_file),
        folder_test(an_access_list_passes_too),
        folder_test(files_that_cannot_all_be_replaced_all_stay),
        folder_test(two_files_cannot_take_one_name),
        folder_test(a_commit_waits_for_its_turn),
        folder_test(a_lock_is_on_the_name_however_it_is_reached),
        folder_test(a_lock_ends_with_its_process),
        folder_test(files_have_to_fit_together),
        folder_test(the_limit_on_a_files_size_is_an_error_and_no_signal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
