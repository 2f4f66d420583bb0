/* A folder for a test's files: list the test as `folder_test(name)`, and take `scratch_folder *f = *state`. */
#ifndef LT_TESTS_SCRATCH_FOLDER_H
#define LT_TESTS_SCRATCH_FOLDER_H

#include "base/file.h"
#include "support/host.h"
#include "support/testing.h"

typedef struct scratch_folder {
    char root[256], path[1024]; /* `path` holds the last path that one of the functions below built. */
    lt_heap heap;
    lt_zone zone;
    lt_error error;
} scratch_folder;

int scratch_folder_setup(void **state);
int scratch_folder_teardown(void **state);

#define folder_test(test) cmocka_unit_test_setup_teardown(test, scratch_folder_setup, scratch_folder_teardown)

const char *path_in(scratch_folder *f, const char *name);

/* Both create a file with this text, and any folders in `name`. start_file leaves the file open and uncommitted. */
lt_file *start_file(scratch_folder *f, const char *name, const char *text);
void put_file(scratch_folder *f, const char *name, const char *text);

void assert_file_holds(scratch_folder *f, const char *name, const char *text);

#endif
