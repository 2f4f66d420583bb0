/* A file that a test writes and the library reads: list the test as `file_test(name)`, and take `scratch_file *f =
 * *state`. */
#ifndef LT_TESTS_SCRATCH_FILE_H
#define LT_TESTS_SCRATCH_FILE_H

#include "base/error.h"
#include "base/memory.h"
#include "support/testing.h"

typedef struct scratch_file {
    char path[512];
    lt_heap heap;
    lt_error error;
    rng random;
} scratch_file;

int scratch_file_setup(void **state);

/* Removes the file, and fails if anything is left on the heap. */
int scratch_file_teardown(void **state);

#define file_test(test) cmocka_unit_test_setup_teardown(test, scratch_file_setup, scratch_file_teardown)

void scratch_file_write(scratch_file *f, const void *bytes, size_t count);

/* Writes the bytes with a few of them changed. */
void scratch_file_corrupt(scratch_file *f, const void *bytes, size_t count);

/* Asserts that a call refused the file with a message that names it and holds `words`. */
void assert_file_refused(const scratch_file *f, lt_status status, const char *words);

#define assert_ok(f, call)                                                                                             \
    do {                                                                                                               \
        if ((call) != LT_OK)                                                                                           \
            fail_msg("%s", (f)->error.message);                                                                        \
    } while (0)

/* Asserts that a call failed with this status, and a message that holds `words`. */
void assert_fails(const scratch_file *f, lt_status status, lt_status expected, const char *words);

#endif
