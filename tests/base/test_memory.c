#include <string.h>

#include "base/integers.h"
#include "base/memory.h"
#include "support/resident.h"
#include "support/testing.h"

#define NOISE (256 * LT_KIB)

static void heaps_count_whole_pages_up_to_their_parent(void **state) {
    (void)state;
    lt_heap parent = {0}, heap = {.parent = &parent};
    int64_t page = lt_heap_rounded(1);
    char *first = lt_heap_alloc(&heap, page + 1), *second = lt_heap_alloc(&parent, 0);
    assert_int_equal(first[page], 0);
    assert_int_equal(heap.live, 2 * page);
    assert_int_equal(parent.live, 3 * page);
    lt_heap_free(&heap, first, page + 1);
    lt_heap_free(&parent, second, 0);
    assert_int_equal(parent.live, 0);
    assert_int_equal(parent.peak, 3 * page);

    parent.fail_at = parent.allocations + 1;
    assert_null(lt_heap_alloc(&heap, 1));
    assert_null(lt_heap_alloc(&heap, -1));
    assert_null(lt_heap_alloc(&heap, INT64_MAX));
    assert_int_equal(heap.live, 0);
}

static void what_is_counted_is_what_is_resident(void **state) {
    (void)state;
    lt_heap heap = {0};
    lt_resizable_block block = {0};
    int64_t before = resident_bytes();
    /* No size is a whole number of huge pages, and some end inside a huge page that an earlier size filled. */
    const int64_t sizes[] = {13 * LT_MIB, 4 * LT_MIB + 1, 8 * LT_MIB + 1, 17 * LT_MIB, 1, 0};
    for (int i = 0; i < LT_COUNT(sizes); i++) {
        assert_true(lt_block_resize(&heap, &block, sizes[i]));
        char *plain = lt_heap_alloc(&heap, sizes[i]);
        memset(plain, 1, (size_t)sizes[i]);
        if (sizes[i])
            memset(block.memory, 1, (size_t)sizes[i]);
        assert_true(resident_bytes() - before <= heap.live + NOISE);
        lt_heap_free(&heap, plain, sizes[i]);
    }
    assert_int_equal(heap.live, 0);
    assert_true(resident_bytes() - before <= NOISE);
}

static void spares_come_back_zeroed_and_never_raise_the_peak(void **state) {
    (void)state;
    lt_spares spares = {0};
    lt_heap parent = {0}, heap = {.parent = &parent, .spares = &spares}, child = {.parent = &heap};
    int64_t page = lt_heap_rounded(1);
    char *first = memset(lt_heap_alloc(&child, 3 * page), 1, (size_t)(3 * page));
    lt_heap_free(&child, first, 3 * page);
    assert_true(child.live == 0 && parent.live == 3 * page);
    char *again = lt_heap_alloc(&child, 3 * page - 1);
    assert_true(again == first && again[0] == 0 && again[3 * page - 2] == 0);
    lt_heap_free(&child, again, 3 * page - 1);

    lt_heap_free(&child, lt_heap_alloc(&child, 2 * page), 2 * page);
    assert_true(parent.live == 2 * page && parent.peak == 3 * page);
    lt_heap_limit_spares(&heap, 0);
    assert_int_equal(parent.live, 0);
}

typedef struct hoard {
    lt_heap heap;
    lt_resizable_block block;
} hoard;

static void give_up(void *owner, int64_t bytes) {
    hoard *h = owner;
    assert_true(lt_block_resize(&h->heap, &h->block, h->block.bytes - bytes));
}

static void a_heap_reclaims_before_it_passes_its_ceiling(void **state) {
    (void)state;
    hoard h = {.heap = {.reclaim = give_up, .owner = &h, .ceiling = 4 * LT_MIB}};
    lt_heap child = {.parent = &h.heap};
    assert_true(lt_block_resize(&h.heap, &h.block, 3 * LT_MIB));
    h.block.memory[0] = 7;
    void *memory = lt_heap_alloc(&child, 2 * LT_MIB);
    assert_int_equal(h.heap.peak, 4 * LT_MIB);
    assert_int_equal(h.block.bytes, 2 * LT_MIB);
    assert_int_equal(h.block.memory[0], 7);
    lt_heap_free(&child, memory, 2 * LT_MIB);
    lt_block_resize(&h.heap, &h.block, 0);
    assert_int_equal(h.heap.live, 0);
}

static void zone_objects_are_zeroed_aligned_apart_and_close(void **state) {
    (void)state;
    enum { COUNT = 4000 };
    static unsigned char *objects[COUNT];
    static int64_t sizes[COUNT];
    rng random = {1};
    lt_heap heap = {0};
    lt_zone zone = {.heap = &heap};
    int64_t asked = 0;
    for (int i = 0; i < COUNT; i++) {
        asked += sizes[i] = random_int(&random, 0, random_chance(&random, 0.02) ? 100000 : 600);
        objects[i] = LT_NEW(&zone, unsigned char, sizes[i]);
        assert_non_null(objects[i]);
        assert_int_equal((uintptr_t)objects[i] % (sizes[i] >= LT_KIB ? LT_ALIGNMENT : 16), 0);
        for (int64_t j = 0; j < sizes[i]; j++)
            objects[i][j] += (unsigned char)i;
    }
    for (int i = 0; i < COUNT; i++)
        for (int64_t j = 0; j < sizes[i]; j++)
            if (objects[i][j] != (unsigned char)i)
                fail_msg("object %d was not zeroed, or was overwritten", i);
    assert_int_equal(zone.bytes, heap.live);
    if (lt_heap_rounded(1) == 4096)
        assert_true(zone.bytes < asked + asked / 6);
    assert_null(lt_zone_array(&zone, INT64_MAX / 2, 8));
    assert_null(lt_zone_array(&zone, -1, 1));
    lt_zone_release(&zone);
    assert_int_equal(heap.live, 0);
}

static void a_growing_array_keeps_its_items(void **state) {
    (void)state;
    lt_heap heap = {0};
    lt_zone zone = {.heap = &heap};
    int *items = NULL, capacity = 0;
    for (int count = 0; count < 1000; count++) {
        items = lt_zone_grow(&zone, items, count, &capacity, sizeof *items);
        items[count] = count;
    }
    for (int i = 0; i < 1000; i++)
        assert_int_equal(items[i], i);
    assert_string_equal(lt_zone_string(&zone, "lowtide", 3), "low");
    lt_zone_release(&zone);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(heaps_count_whole_pages_up_to_their_parent),
        cmocka_unit_test(what_is_counted_is_what_is_resident),
        cmocka_unit_test(spares_come_back_zeroed_and_never_raise_the_peak),
        cmocka_unit_test(a_heap_reclaims_before_it_passes_its_ceiling),
        cmocka_unit_test(zone_objects_are_zeroed_aligned_apart_and_close),
        cmocka_unit_test(a_growing_array_keeps_its_items),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
