#include <stdio.h>
#include <string.h>

#include "base/new_file.h"
#include "formats/safetensors.h"
#include "support/naive.h"
#include "support/scratch_file.h"

typedef struct opened {
    lt_zone zone;
    lt_file *file;
    lt_safetensors contents;
    lt_status status;
} opened;

static opened open_file(scratch_file *f) {
    opened o = {.zone.heap = &f->heap};
    o.status = lt_file_open(&o.zone, f->path, &o.file, &f->error);
    if (o.status == LT_OK)
        o.status = lt_safetensors_read(o.file, &o.zone, &o.contents, &f->error);
    return o;
}

static lt_status close_file(opened o) {
    lt_file_close(o.file);
    lt_zone_release(&o.zone);
    return o.status;
}

/* Apostrophes stand for quotation marks. Returns the size of the file. */
static size_t compose(char *bytes, const char *header, size_t data_bytes) {
    uint64_t length = strlen(header);
    memcpy(bytes, &length, 8);
    for (size_t i = 0; i < length; i++)
        bytes[8 + i] = (char)(header[i] == '\'' ? '"' : header[i]);
    memset(bytes + 8 + length, 1, data_bytes);
    return 8 + length + data_bytes;
}

static opened open_text(scratch_file *f, const char *header, size_t data_bytes) {
    char bytes[1024];
    scratch_file_write(f, bytes, compose(bytes, header, data_bytes));
    return open_file(f);
}

static lt_status write_file(scratch_file *f, const lt_safetensors *contents) {
    _Alignas(16) char memory[LT_MIN_BUFFER_BYTES + 8];
    lt_zone zone = {.heap = &f->heap};
    lt_file *file;
    assert_int_equal(lt_file_create(&zone, f->path, &file, NULL), LT_OK);
    lt_status status = lt_safetensors_write(file, contents, (lt_buffer){memory, sizeof memory}, &f->error);
    if (status == LT_OK)
        assert_int_equal(lt_file_commit(file, NULL), LT_OK);
    lt_file_close(file);
    lt_zone_release(&zone);
    return status;
}

#define ELEMENTS 600
#define AWKWARD "q\"b\\s/\n\t\x01\x7f\xc3\xa9\xe2\x82\xac\xf0\x9f\x8c\x8a"

static void written_files_read_back(void **state) {
    scratch_file *f = *state;
    static double values[ELEMENTS], read[ELEMENTS];
    for (int i = 0; i < ELEMENTS; i++)
        values[i] = random_real(&f->random, -1, 1);
    const lt_metadatum metadata[] = {{"format", "pt"}, {AWKWARD, AWKWARD}};
    for (int count = 0; count < 30; count++) {
        char names[30][40];
        lt_stored tensors[30];
        for (int i = 0; i < count; i++) {
            (void)snprintf(names[i], sizeof names[i], "%d" AWKWARD "%d", (int)random_int(&f->random, 0, 9), i);
            tensors[i] = (lt_stored){names[i], (lt_dtype)random_int(&f->random, LT_F32, LT_BOOL),
                                     .shape.rank = (int)random_int(&f->random, 0, 3), .storage.memory = values + i};
            for (int axis = 0; axis < tensors[i].shape.rank; axis++)
                tensors[i].shape.dims[axis] = random_int(&f->random, 0, 7);
        }
        assert_int_equal(write_file(f, &(lt_safetensors){tensors, count, metadata, count % 3}), LT_OK);
        opened o = open_file(f);
        assert_int_equal(o.status, LT_OK);
        assert_int_equal(o.contents.tensor_count, count);
        for (int i = 0; i < count; i++) {
            const lt_stored *found = lt_safetensors_tensor(&o.contents, names[i]);
            assert_true(found && found->dtype == tensors[i].dtype && lt_shape_equal(&found->shape, &tensors[i].shape));
            assert_int_equal(found->storage.offset % lt_dtype_bytes(found->dtype), 0);
            assert_int_equal(lt_stored_read(found, 0, lt_shape_elements(&found->shape), found->dtype, read, NULL),
                             LT_OK);
            assert_memory_equal(read, values + i, lt_stored_bytes(found));
        }
        assert_null(lt_safetensors_tensor(&o.contents, "5"));
        const char *value = lt_safetensors_metadatum(&o.contents, AWKWARD);
        assert_true(count % 3 == 2 ? value && strcmp(value, AWKWARD) == 0 : !value);
        close_file(o);
    }
}

static void elements_convert_within_their_own_room(void **state) {
    scratch_file *f = *state;
    static double stored[ELEMENTS], read[ELEMENTS + 1];
    for (int trial = 0; trial < case_count(400); trial++) {
        lt_stored tensor = {"t", (lt_dtype)random_int(&f->random, LT_F32, LT_U64), {1, {ELEMENTS}}, {.memory = stored}};
        for (int i = 0; i < ELEMENTS; i++)
            naive_store(tensor.dtype, stored, i, i % 101);
        lt_dtype dtype = (lt_dtype)random_int(&f->random, LT_F32, LT_U64);
        int64_t first = random_int(&f->random, 0, ELEMENTS), count = random_int(&f->random, 0, ELEMENTS - first);
        naive_store(dtype, read, count, 127);
        assert_int_equal(lt_stored_read(&tensor, first, count, dtype, read, NULL), LT_OK);
        for (int64_t i = 0; i <= count; i++)
            assert_int_equal(naive_load(dtype, read, i), i < count ? (first + i) % 101 : 127);
    }
}

static const char *const spelled_freely =
    " {\r\n\t'\\u00E9\\ud83c\\udf0a\\/\\n' : { 'data_offsets' : [ 2 , 10 ] , 'shape' : [ 1 , 2 ] , 'dtype' : 'F32' ,"
    "'more' : [ {'a': [], 'b': {}}, -1.5e3, true, null, ']' ] } , '__metadata__' : null,"
    "'a':{'dtype':'BF16','shape':[],'data_offsets':[0,2]}}  ";

static void other_writers_spellings_are_read(void **state) {
    opened o = open_text(*state, spelled_freely, 10);
    assert_int_equal(o.status, LT_OK);
    const lt_stored *tensor = lt_safetensors_tensor(&o.contents, "\xc3\xa9\xf0\x9f\x8c\x8a/\n");
    assert_true(tensor && tensor->dtype == LT_F32 && lt_shape_equal(&tensor->shape, &(lt_shape){2, {1, 2}}));
    assert_int_equal(tensor->storage.offset, lt_file_size(o.file) - 8);
    close_file(o);
}

#define BYTES(name, count, offsets) "'" name "':{'dtype':'U8','shape':[" count "],'data_offsets':[" offsets "]}"

static void wrong_headers_are_explained(void **state) {
    static const char *const cases[][2] = {
        {"{" BYTES("a", "3", "0,4") "}", "tensor 'a': its shape needs 3 bytes, and it holds 4"},
        {"{" BYTES("a", "4", "4,0") "}", "holds -4"},
        {"{" BYTES("a", "5", "0,5") "}", "cut short"},
        {"{" BYTES("a", "3", "0,3") "}", "1 bytes follow"},
        {"{" BYTES("a", "3", "1,4") "}", "gap"},
        {"{" BYTES("a", "3", "0,3") "," BYTES("b", "2", "2,4") "}", "'b' overlaps"},
        {"{" BYTES("a", "2", "0,2") "," BYTES("a", "2", "2,4") "}", "two tensors are named 'a'"},
        {"{" BYTES("a", "4", "0,4,4") "}", "pair of data_offsets"},
        {"{" BYTES("a", "-4", "0,4") "}", "a number"},
        {"{" BYTES("a", "9999999999999999999", "0,4") "}", "a number"},
        {"{" BYTES("a", "4294967296,4294967296", "0,0") "}", "2^44"},
        {"{" BYTES("a", "1,1,1,1,1,1,1,1,4", "0,4") "}", "8 axes"},
        {"{" BYTES("\\u0000", "4", "0,4") "}", "other than zero"},
        {"{" BYTES("\\ud800", "4", "0,4") "}", "escaped"},
        {"{" BYTES("\xc0\xaf", "4", "0,4") "}", "UTF-8"},
        {"{" BYTES("a", "4", "0,4") ",}", "a string"},
        {"{" BYTES("a", "4", "0,4") "}x", "nothing more"},
        {"{'a':{'dtype':'F8_E4M3','shape':[4],'data_offsets':[0,4]}}", "F8_E4M3"},
        {"{'a':{'more':[[[[[[[[[[[[[[[[[[[[", "nested"},
        {"{'__metadata__':{'step':1}}", "at byte 32 there should be a string"},
    };
    for (int i = 0; i < LT_COUNT(cases); i++)
        assert_file_refused(*state, close_file(open_text(*state, cases[i][0], 4)), cases[i][1]);
}

static void other_files_are_named(void **state) {
    static const char *const cases[][2] = {{"", "empty"},
                                           {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
                                           {"PK\3\4 archive/data.pkl", "PyTorch"}};
    for (int i = 0; i < LT_COUNT(cases); i++) {
        scratch_file_write(*state, cases[i][0], strlen(cases[i][0]));
        assert_file_refused(*state, close_file(open_file(*state)), cases[i][1]);
    }
    scratch_file_write(*state, "\0\0\0\x7f\0\0\0\0{}", 10);
    assert_file_refused(*state, close_file(open_file(*state)), "the limit is");
}

static void damage_never_points_past_the_file(void **state) {
    scratch_file *f = *state;
    char bytes[1024];
    size_t size = compose(bytes, spelled_freely, 10);
    for (size_t kept = 0; kept < size; kept++) {
        scratch_file_write(f, bytes, kept);
        assert_file_refused(f, close_file(open_file(f)), kept > 8 ? "cut short" : "");
    }
    for (int trial = 0; trial < case_count(3000); trial++) {
        scratch_file_corrupt(f, bytes, size);
        opened o = open_file(f);
        for (int i = 0; i < o.contents.tensor_count; i++)
            assert_true(o.contents.tensors[i].storage.offset + lt_stored_bytes(&o.contents.tensors[i]) <=
                        (int64_t)size);
        if (close_file(o) != LT_OK)
            assert_file_refused(f, o.status, "");
    }
}

static void names_that_would_not_read_back_are_refused(void **state) {
    static const char *const names[] = {"__metadata__", "latin \xe9", "\xed\xa0\x80"};
    for (int i = 0; i < LT_COUNT(names); i++) {
        lt_stored tensor = {names[i], LT_F32, .storage.memory = &(float){1}};
        assert_file_refused(*state, write_file(*state, &(lt_safetensors){.tensors = &tensor, 1}), "the name");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        file_test(written_files_read_back),
        file_test(elements_convert_within_their_own_room),
        file_test(other_writers_spellings_are_read),
        file_test(wrong_headers_are_explained),
        file_test(other_files_are_named),
        file_test(damage_never_points_past_the_file),
        file_test(names_that_would_not_read_back_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
