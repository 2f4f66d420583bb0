#define _POSIX_C_SOURCE 200809L

#include "support/scratch_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#if !defined(O_BINARY)
#define O_BINARY 0
#endif

int scratch_file_setup(void **state) {
    scratch_file *f = *state = test_calloc(1, sizeof *f);
    const char *folder = getenv("TMPDIR") ? getenv("TMPDIR") : getenv("TEMP");
    (void)snprintf(f->path, sizeof f->path, "%s/lowtide-test-XXXXXX", folder ? folder : "/tmp");
    f->random = (rng){1};
    return close(mkstemp(f->path)) != 0;
}

int scratch_file_teardown(void **state) {
    scratch_file *f = *state;
    bool failed = unlink(f->path) != 0 || f->heap.live != 0;
    test_free(f);
    return failed;
}

/* The file is closed between writes, since Windows replaces no open file. Emptying it first would flush it on ext4. */
void scratch_file_write(scratch_file *f, const void *bytes, size_t count) {
    int descriptor = open(f->path, O_WRONLY | O_BINARY);
    assert_int_equal(write(descriptor, bytes, (unsigned)count), count);
    assert_int_equal(ftruncate(descriptor, (off_t)count), 0);
    assert_int_equal(close(descriptor), 0);
}

void scratch_file_corrupt(scratch_file *f, const void *bytes, size_t count) {
    unsigned char *changed = memcpy(test_malloc(count), bytes, count);
    for (int64_t changes = random_int(&f->random, 1, 3); changes > 0; changes--) {
        int64_t at = random_int(&f->random, 0, (int64_t)count - 1);
        int64_t nearby = ((const unsigned char *)bytes)[at] + random_int(&f->random, -2, 2);
        changed[at] = (unsigned char)(random_chance(&f->random, 0.5) ? nearby : random_int(&f->random, 0, 255));
    }
    scratch_file_write(f, changed, count);
    test_free(changed);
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
