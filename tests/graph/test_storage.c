/* Tests reading and writing regions of a tensor in each kind of storage. */
#include <stdlib.h>
#include <string.h>

#include "base/new_file.h"
#include "support/awkward_buffer.h"
#include "support/fixture.h"
#include "support/literals.h"
#include "support/naive.h"

typedef struct tensor {
    lt_shape shape;
    int32_t *values;
} tensor;

static tensor counting_tensor(fixture *f) {
    int rank = (int)random_int(&f->random, 0, 4);
    tensor t = {.shape = random_shape(&f->random, rank, 1, rank < 3 ? 300 : 12)};
    t.values = LT_NEW(&f->graph.zone, int32_t, lt_shape_elements(&t.shape));
    for (int32_t i = 0; i < lt_shape_elements(&t.shape); i++)
        t.values[i] = i;
    return t;
}

static int read_positions(void *user, const lt_region *region, void *data) {
    const tensor *t = user;
    int64_t index[LT_MAX_RANK];
    int32_t *out = data;
    memcpy(index, region->lo, sizeof index);
    do
        *out++ = (int32_t)naive_position(&t->shape, index);
    while (lt_region_next(region, region->rank, index));
    return 0;
}

static lt_file *file_holding(fixture *f, const tensor *t, int64_t offset) {
    lt_file *file;
    assert_int_equal(lt_file_temporary(&f->graph.zone, ".", &file, NULL), LT_OK);
    assert_int_equal(lt_file_write(file, offset, t->values, 4 * lt_shape_elements(&t->shape), NULL), LT_OK);
    return file;
}

static void assert_reads(fixture *f, tensor *t, const lt_storage *storage, lt_threads *threads) {
    lt_region whole = lt_region_whole(&t->shape), region = random_region(&f->random, &whole);
    lt_shape extent = lt_region_extent(&region);
    size_t bytes = 4 * (size_t)lt_shape_elements(&extent);
    awkward_buffer buffer = awkward_buffer_make(&f->random, &region, 4);
    lt_transfer transfer = {storage, &t->shape, 4, &region, &buffer.view, threads};
    assert_int_equal(lt_storage_read(&transfer, NULL), LT_OK);
    void *got = malloc(bytes), *expected = malloc(bytes);
    assert_true(awkward_buffer_drain(&buffer, got));
    read_positions(t, &region, expected);
    assert_memory_equal(got, expected, bytes);
    free(got);
    free(expected);
    awkward_buffer_free(&buffer);
}

static void any_region_is_read_from_any_storage(void **state) {
    fixture *f = *state;
    lt_threads *threads;
    assert_int_equal(lt_threads_start(&f->graph.zone, 3, &threads, NULL), LT_OK);
    for (int trial = 0; trial < case_count(100); trial++) {
        tensor t = counting_tensor(f);
        lt_file *file = file_holding(f, &t, 7);
        assert_reads(f, &t, &(lt_storage){.memory = t.values}, threads);
        assert_reads(f, &t, &(lt_storage){.file = file, .offset = 7}, threads);
        assert_reads(f, &t, &(lt_storage){.callback = read_positions, .user = &t}, threads);
        lt_file_close(file);
    }
    lt_threads_stop(threads);
}

static void a_write_touches_its_region_only(void **state) {
    fixture *f = *state;
    for (int trial = 0; trial < case_count(100); trial++) {
        tensor t = counting_tensor(f);
        int64_t count = lt_shape_elements(&t.shape);
        tensor stored = {t.shape, LT_NEW(&f->graph.zone, int32_t, count)};
        lt_file *file = file_holding(f, &stored, 0);
        lt_region whole = lt_region_whole(&t.shape), region = random_region(&f->random, &whole);
        awkward_buffer buffer = awkward_buffer_make(&f->random, &region, 4);
        awkward_buffer_fill(&buffer, &t.shape, t.values);
        lt_transfer transfer = {&(lt_storage){.file = file}, &t.shape, 4, &region, &buffer.view, NULL};
        assert_int_equal(lt_storage_write(&transfer, NULL), LT_OK);
        assert_int_equal(lt_file_read(file, 0, stored.values, 4 * count, NULL), LT_OK);
        for (int64_t i = 0; i < count; i++) {
            lt_region element = {.rank = region.rank};
            naive_index(&t.shape, i, element.lo);
            for (int axis = 0; axis < region.rank; axis++)
                element.hi[axis] = element.lo[axis] + 1;
            assert_int_equal(stored.values[i], lt_region_contains(&region, &element) ? i : 0);
        }
        awkward_buffer_free(&buffer);
        lt_file_close(file);
    }
}

static void bytes_are_swapped_and_a_short_file_is_an_error(void **state) {
    fixture *f = *state;
    int32_t values[2] = {0x01020304, 0x05060708}, got[3];
    tensor t = {*SHAPE(2), values};
    lt_file *file = file_holding(f, &t, 0);
    lt_region region = lt_region_whole(&t.shape);
    lt_view view = lt_view_dense(got, &region, 4);
    lt_transfer transfer = {&(lt_storage){.file = file, .swap_bytes = true}, SHAPE(3), 4, &region, &view, NULL};
    assert_int_equal(lt_storage_read(&transfer, NULL), LT_OK);
    assert_int_equal(got[0], 0x04030201);
    assert_int_equal(got[1], 0x08070605);
    region.hi[0] = 3;
    assert_int_not_equal(lt_storage_read(&transfer, NULL), LT_OK);
    lt_file_close(file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        graph_test(any_region_is_read_from_any_storage),
        graph_test(a_write_touches_its_region_only),
        graph_test(bytes_are_swapped_and_a_short_file_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
