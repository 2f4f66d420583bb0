#include <stdio.h>
#include <string.h>

#include "formats/npy.h"
#include "support/scratch_file.h"

static lt_status read_header(scratch_file *f, lt_npy *npy) {
    lt_zone zone = {.heap = &f->heap};
    lt_file *file;
    assert_int_equal(lt_file_open(&zone, f->path, &file, NULL), LT_OK);
    lt_status status = lt_npy_read_header(file, npy, &f->error);
    lt_file_close(file);
    lt_zone_release(&zone);
    return status;
}

/* The file has room for 1000 bytes of elements. */
static lt_status read_text(scratch_file *f, int version, const char *dictionary, int padding, lt_npy *npy) {
    static char bytes[80000];
    int text_at = version == 1 ? 10 : 12;
    int length = snprintf(bytes + text_at, sizeof bytes - 12, "%s%*s\n", dictionary, padding, "");
    const char start[] = {
        '\x93', 'N', 'U', 'M', 'P', 'Y', (char)version, 0, (char)length, (char)(length >> 8), (char)(length >> 16), 0};
    memcpy(bytes, start, (size_t)text_at);
    scratch_file_write(f, bytes, (size_t)text_at + (size_t)length + 1000);
    return read_header(f, npy);
}

static void written_headers_read_back(void **state) {
    scratch_file *f = *state;
    for (int trial = 0; trial < case_count(200); trial++) {
        lt_dtype dtype = (lt_dtype)random_int(&f->random, LT_F32, LT_BOOL);
        lt_shape shape = {.rank = (int)random_int(&f->random, 0, LT_MAX_RANK)};
        for (int axis = 0; axis < shape.rank; axis++)
            shape.dims[axis] = axis ? random_int(&f->random, 0, 40) : 0;
        char bytes[LT_NPY_MAX_HEADER + 8] = {0};
        int length = lt_npy_format_header(dtype, &shape, bytes);
        assert_int_equal(length == 0, dtype == LT_BF16);
        assert_int_equal(length % 64, 0);
        if (length == 0)
            continue;
        scratch_file_write(f, bytes, (size_t)length + 8);
        lt_npy npy;
        assert_int_equal(read_header(f, &npy), LT_OK);
        assert_true(npy.dtype == dtype && lt_shape_equal(&npy.shape, &shape) && npy.offset == length);
        assert_false(npy.column_major || npy.swap_bytes);
    }
}

static void other_writers_spellings_are_read(void **state) {
    static const char *const spellings[] = {
        "{'descr': '>i2', 'fortran_order': True, 'shape': (3, 5), }",
        "{\"shape\":(3,5),\"fortran_order\":True,\"descr\":\">i2\"}",
        "{'descr': '>i2', 'fortran_order': True, 'shape': (3L, 5L), }",
        " {\t'fortran_order' : True ,\r\n 'descr' : '>i2' , 'shape' : ( 3 , 5 , ) }",
    };
    for (int i = 0; i < LT_COUNT(spellings); i++) {
        for (int version = 1; version <= 3; version++) {
            lt_npy npy;
            int padding = version == 2 ? 70000 : 0;
            assert_int_equal(read_text(*state, version, spellings[i], padding, &npy), LT_OK);
            assert_true(npy.dtype == LT_I16 && npy.column_major && npy.swap_bytes);
            assert_true(lt_shape_equal(&npy.shape, &(lt_shape){2, {3, 5}}));
            assert_int_equal(npy.offset, (version == 1 ? 11 : 13) + (int)strlen(spellings[i]) + padding);
        }
    }
}

static void unusable_arrays_are_explained(void **state) {
    static const char *const cases[][3] = {
        {"'|O'", "(2,)", "Python objects"},
        {"'<U8'", "(2,)", "strings"},
        {"'<c8'", "(2,)", "complex"},
        {"'<V2'", "(2,)", "bfloat16"},
        {"'<f16'", "(2,)", "float64"},
        {"''", "(2,)", "unknown type"},
        {"[('a', '<f4')]", "(2,)", "structured"},
        {"'<f4'", "(1,1,1,1,1,1,1,1,1)", "more than 8 axes"},
        {"'<f4'", "(4294967296, 4294967296)", "2^44"},
        {"'<f4'", "(99999999999999999999999999,)", "2^44"},
        {"'<f4'", "(-1,)", "damaged"},
        {"'<f4'", "(2 3)", "damaged"},
        {"'<f4'", "(251,)", "cut short"},
    };
    lt_npy npy;
    for (int i = 0; i < LT_COUNT(cases); i++) {
        char text[200];
        (void)snprintf(text, sizeof text, "{'descr': %s, 'fortran_order': False, 'shape': %s}", cases[i][0],
                       cases[i][1]);
        assert_file_refused(*state, read_text(*state, 1, text, 0, &npy), cases[i][2]);
    }
    assert_file_refused(*state, read_text(*state, 1, "{'descr': '<f4', 'shape': ()}", 0, &npy), "damaged");
    assert_file_refused(*state, read_text(*state, 4, "{}", 0, &npy), "version 4.0");
}

static void every_truncation_is_refused(void **state) {
    char bytes[LT_NPY_MAX_HEADER + 24] = {0};
    int size = lt_npy_format_header(LT_F32, &(lt_shape){2, {2, 3}}, bytes) + 24;
    for (int kept = 0; kept < size; kept++) {
        lt_npy npy;
        scratch_file_write(*state, bytes, (size_t)kept);
        assert_file_refused(*state, read_header(*state, &npy), kept ? "cut short" : "empty");
    }
}

static void a_corrupt_header_never_points_past_the_file(void **state) {
    scratch_file *f = *state;
    char bytes[LT_NPY_MAX_HEADER] = {0};
    int size = lt_npy_format_header(LT_U8, &(lt_shape){2, {2, 3}}, bytes) + 6;
    for (int trial = 0; trial < case_count(3000); trial++) {
        lt_npy npy;
        scratch_file_corrupt(f, bytes, (size_t)size);
        lt_status status = read_header(f, &npy);
        if (status == LT_OK)
            assert_true(npy.offset + lt_shape_elements(&npy.shape) * lt_dtype_bytes(npy.dtype) <= size);
        else
            assert_file_refused(f, status, "");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        file_test(written_headers_read_back),
        file_test(other_writers_spellings_are_read),
        file_test(unusable_arrays_are_explained),
        file_test(every_truncation_is_refused),
        file_test(a_corrupt_header_never_points_past_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
