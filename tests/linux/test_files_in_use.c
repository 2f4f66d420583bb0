/* Files that are changed, moved or mapped while they are read. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/integers.h"
#include "base/native_file.h"
#include "formats/npy.h"
#include "support/onnx_writer.h"
#include "support/scratch_folder.h"

enum { COUNT = 1024, BYTES = COUNT * sizeof(float), DATA_BYTES = 4 * BYTES };

static void write_in_place(scratch_folder *f, const char *name, const void *data, size_t bytes) {
    int descriptor = open(path_in(f, name), O_WRONLY | O_CREAT, 0644);
    assert_int_equal(write(descriptor, data, bytes), bytes);
    close(descriptor);
}

static lt_file *open_file(scratch_folder *f, const char *name) {
    lt_file *file;
    assert_int_equal(lt_file_open(&f->zone, path_in(f, name), &file, NULL), LT_OK);
    return file;
}

static void assert_refused(const scratch_folder *f, lt_status status, lt_status expected, const char *words) {
    if (status != expected || !strstr(f->error.message, words))
        fail_msg("the status is %d, with \"%s\"", status, f->error.message);
}

/* ---- Changes ---- */

static void a_rewrite_is_noticed_however_soon_and_whatever_the_time_is_set_to(void **state) {
    scratch_folder *f = *state;
    for (int round = 0; round < 20; round++) {
        struct stat before;
        write_in_place(f, "a", "old", 3);
        assert_int_equal(stat(f->path, &before), 0);
        lt_file *file = open_file(f, "a");
        write_in_place(f, "a", "new", 3);
        if (round % 2)
            assert_int_equal(utimensat(AT_FDCWD, f->path, (struct timespec[]){before.st_atim, before.st_mtim}, 0), 0);
        assert_refused(f, lt_file_read(file, 0, &(char){0}, 1, &f->error), LT_ERROR_DATA, "was changed");
        lt_file_close(file);
    }
}

static void handling_a_file_is_no_change(void **state) {
    scratch_folder *f = *state;
    char other[sizeof f->path];
    for (int way = 0; way < 5; way++) {
        snprintf(other, sizeof other, "%s/other%d", f->root, way);
        put_file(f, "a", "old");
        lt_file *file = open_file(f, "a");
        if (way == 0)
            put_file(f, "a", "new");
        else
            assert_int_equal(way == 1   ? link(f->path, other)
                             : way == 2 ? rename(f->path, other)
                             : way == 3 ? chmod(f->path, 0400)
                                        : unlink(f->path),
                             0);
        char text[4] = "";
        assert_int_equal(lt_file_read(file, 0, text, 3, NULL), LT_OK);
        assert_string_equal(text, "old");
        lt_file_close(file);
    }
}

/* As if the links came between resolving the path and opening it. */
static void a_real_path_is_opened_through_no_link(void **state) {
    scratch_folder *f = *state;
    put_file(f, "in/a", "");
    assert_int_equal(symlink("in", path_in(f, "folder")), 0);
    assert_int_equal(symlink("a", path_in(f, "in/file")), 0);
    const char *names[] = {"in/a", "folder/a", "in/file"};
    for (int i = 0; i < LT_COUNT(names); i++) {
        lt_file *file = lt_file_new(&f->zone, path_in(f, names[i]), LT_FILE_READ);
        assert_int_equal(lt_native_open_real(file, f->path, strlen(f->root) + 1), i == 0);
        lt_file_close(file);
    }
}

/* ---- Mapped outputs ---- */

/* Its outputs are -x and |x|. The input is x.npy, and the first output has memory of its own. */
static lt_session *open_session(scratch_folder *f) {
    static float first[COUNT];
    static char array[DATA_BYTES];
    onnx_writer w = start_model();
    put_input(&w, "x", ONNX_FLOAT, DIMS(COUNT));
    put_node(&w, "Neg", "x", "negative");
    put_node(&w, "Abs", "x", "size");
    put_floats(&w, "unused", DIMS(COUNT), first);
    put_output(&w, "negative");
    put_output(&w, "size");
    end_model(&w);
    write_in_place(f, "model.onnx", w.bytes, w.count);
    free_model(&w);
    lt_session *session;
    assert_int_equal(lt_session_open(f->path, NULL, &session, NULL), LT_OK);
    write_in_place(f, "data", array, sizeof array);
    write_in_place(f, "x.npy", array, (size_t)lt_npy_format_header(LT_F32, DIMS(COUNT), array) + BYTES);
    memset(array, 0, sizeof array);
    assert_int_equal(lt_bind_input_file(session, 0, f->path, NULL), LT_OK);
    assert_int_equal(lt_bind_output_memory(session, 0, first, BYTES, NULL), LT_OK);
    return session;
}

static float *map(scratch_folder *f, const char *name, int sharing) {
    int descriptor = open(path_in(f, name), O_RDWR);
    void *memory = mmap(NULL, DATA_BYTES, PROT_READ | PROT_WRITE, sharing, descriptor, 0);
    assert_true(memory != MAP_FAILED);
    close(descriptor);
    return memory;
}

static lt_status run_into(scratch_folder *f, lt_session *session, float *second) {
    assert_int_equal(lt_bind_output_memory(session, 1, second, BYTES, NULL), LT_OK);
    return lt_session_run(session, NULL, &f->error);
}

static void an_output_may_not_map_a_file_that_is_read(void **state) {
    scratch_folder *f = *state;
    lt_session *session = open_session(f);
    for (const char *const *name = (const char *[]){"x.npy", "model.onnx", NULL}; *name; name++) {
        float *shared = map(f, *name, MAP_SHARED), *copied = map(f, *name, MAP_PRIVATE);
        assert_refused(f, run_into(f, session, shared), LT_ERROR_USAGE, *name);
        assert_int_equal(run_into(f, session, copied), LT_OK); /* so the file is as it was */
        munmap(shared, DATA_BYTES);
        munmap(copied, DATA_BYTES);
    }
    lt_session_close(session);
}

static void two_mappings_of_a_file_may_not_share_bytes(void **state) {
    scratch_folder *f = *state;
    lt_session *session = open_session(f);
    float *one = map(f, "data", MAP_SHARED), *two = map(f, "data", MAP_SHARED);
    one[0] = -3;
    assert_int_equal(lt_bind_input_memory(session, 0, LT_F32, DIMS(COUNT), one, NULL), LT_OK);
    assert_refused(f, run_into(f, session, two + COUNT - 1), LT_ERROR_USAGE, "overlaps input 'x'");
    assert_int_equal(lt_bind_output_memory(session, 0, one + COUNT, BYTES, NULL), LT_OK);
    assert_refused(f, run_into(f, session, one + COUNT + 1), LT_ERROR_USAGE, "overlaps output");
    assert_refused(f, run_into(f, session, two + COUNT + 1), LT_ERROR_USAGE, "overlaps output");
    assert_int_equal(run_into(f, session, two + COUNT + COUNT), LT_OK);
    assert_true(one[0] == -3 && one[COUNT] == 3 && one[COUNT + COUNT] == 3);
    munmap(one, DATA_BYTES);
    munmap(two, DATA_BYTES);
    lt_session_close(session);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        folder_test(a_rewrite_is_noticed_however_soon_and_whatever_the_time_is_set_to),
        folder_test(handling_a_file_is_no_change),
        folder_test(a_real_path_is_opened_through_no_link),
        folder_test(an_output_may_not_map_a_file_that_is_read),
        folder_test(two_mappings_of_a_file_may_not_share_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
