#include "support/scratch_folder.h"
#include "base/directory.h"
#include "base/new_file.h"

#include <stdio.h>
#include <string.h>

#include "base/path.h"

int scratch_folder_setup(void **state) {
    scratch_folder *f = *state = test_calloc(1, sizeof *f);
    f->zone.heap = &f->heap;
    return !make_temporary_folder(f->root, sizeof f->root);
}

int scratch_folder_teardown(void **state) {
    scratch_folder *f = *state;
    bool removed = remove_folder(f->root);
    lt_zone_release(&f->zone);
    test_free(f);
    return !removed;
}

const char *path_in(scratch_folder *f, const char *name) {
    snprintf(f->path, sizeof f->path, "%s/%s", f->root, name);
    return f->path;
}

lt_file *start_file(scratch_folder *f, const char *name, const char *text) {
    lt_file *file;
    assert_int_equal(lt_make_parents(path_in(f, name), NULL), LT_OK);
    assert_int_equal(lt_file_create(&f->zone, f->path, &file, NULL), LT_OK);
    assert_int_equal(lt_file_write(file, 0, text, (int64_t)strlen(text), NULL), LT_OK);
    return file;
}

void put_file(scratch_folder *f, const char *name, const char *text) {
    lt_file *file = start_file(f, name, text);
    assert_int_equal(lt_file_commit(file, NULL), LT_OK);
    lt_file_close(file);
}

void assert_file_holds(scratch_folder *f, const char *name, const char *text) {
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
