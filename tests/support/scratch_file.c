#define _POSIX_C_SOURCE 200809L

#include "support/scratch_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int scratch_file_setup(void **state) {
    scratch_file *f = *state = test_calloc(1, sizeof *f);
    const char *folder = getenv("TMPDIR");
    (void)snprintf(f->path, sizeof f->path, "%s/lowtide-test-XXXXXX", folder ? folder : "/tmp");
    f->descriptor = mkstemp(f->path);
    f->random = (rng){1};
    return f->descriptor < 0;
}

int scratch_file_teardown(void **state) {
    scratch_file *f = *state;
    bool failed = close(f->descriptor) != 0 || unlink(f->path) != 0 || f->heap.live != 0;
    test_free(f);
    return failed;
}

void scratch_file_write(scratch_file *f, const void *bytes, size_t count) {
    assert_int_equal(pwrite(f->descriptor, bytes, count, 0), count);
    assert_int_equal(ftruncate(f->descriptor, (off_t)count), 0);
}

void scratch_file_corrupt(scratch_file *f, const void *bytes, size_t count) {
    scratch_file_write(f, bytes, count);
    for (int64_t changes = random_int(&f->random, 1, 3); changes > 0; changes--) {
        int64_t at = random_int(&f->random, 0, (int64_t)count - 1);
        int64_t nearby = ((const unsigned char *)bytes)[at] + random_int(&f->random, -2, 2);
        unsigned char byte = (unsigned char)(random_chance(&f->random, 0.5) ? nearby : random_int(&f->random, 0, 255));
        assert_int_equal(pwrite(f->descriptor, &byte, 1, at), 1);
    }
}

void assert_file_refused(const scratch_file *f, lt_status status, const char *words) {
    assert_int_equal(status, LT_ERROR_DATA);
    if (!strstr(f->error.message, f->path) || !strstr(f->error.message, words))
        fail_msg("expected the path and \"%s\" in \"%s\"", words, f->error.message);
}

void assert_fails(const scratch_file *f, lt_status status, lt_status expected, const char *words) {
    assert_int_equal(status, expected);
    if (!strstr(f->error.message, words))
        fail_msg("expected \"%s\" in \"%s\"", words, f->error.message);
}
