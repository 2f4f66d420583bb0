#define _POSIX_C_SOURCE 200112L
#include "support/awkward_buffer.h"

#include <stdlib.h>
#include <string.h>

void *poisoned_memory(int64_t bytes) {
    void *memory = NULL;
#if defined(_WIN32)
    assert_non_null(memory = _aligned_malloc((size_t)lt_max(bytes, 1), LT_ALIGNMENT));
#else
    assert_int_equal(posix_memalign(&memory, LT_ALIGNMENT, (size_t)lt_max(bytes, 1)), 0);
#endif
    return memset(memory, POISON, (size_t)bytes);
}

void free_poisoned(void *memory) {
#if defined(_WIN32)
    _aligned_free(memory);
#else
    free(memory);
#endif
}

bool is_poison(const void *memory, int64_t bytes) {
    const unsigned char *first = memory;
    return bytes == 0 || (*first == POISON && memcmp(first, first + 1, (size_t)bytes - 1) == 0);
}

/* Chooses the origin and the ring along one axis, and returns how many indices the buffer needs room for. */
static int64_t place_axis(rng *random, lt_view *view, const lt_region *region, int axis, bool gaps) {
    int64_t extent = lt_max(region->hi[axis] - region->lo[axis], 0);
    int64_t spare = gaps && random_chance(random, 0.4) ? random_int(random, 1, axis == view->rank - 1 ? 5 : 1) : 0;
    int64_t before = random_int(random, 0, spare);
    if (axis == view->ring_axis) {
        view->ring_depth = extent + spare;
        before = random_int(random, 0, view->ring_depth - 1);
    }
    view->origin[axis] = region->lo[axis] - before;
    return extent + spare;
}

awkward_buffer awkward_buffer_make(rng *random, const lt_region *region, int64_t element_bytes) {
    awkward_buffer buffer = {
        .view = {.rank = region->rank, .ring_axis = -1}, .region = *region, .element_bytes = element_bytes};
    bool gaps = random_chance(random, 0.6);
    if (region->rank > 1 && !lt_region_empty(region) && random_chance(random, 0.6))
        buffer.view.ring_axis = (int)random_int(random, 0, region->rank - 2);
    int64_t bytes = element_bytes;
    for (int axis = region->rank - 1; axis >= 0; axis--) {
        buffer.view.stride[axis] = bytes;
        bytes *= place_axis(random, &buffer.view, region, axis, gaps);
    }
    /* Without margins, the address sanitizer catches an access outside the buffer, even a read. */
    int64_t margin = random_chance(random, 0.7) ? 4 * LT_ALIGNMENT : 0;
    buffer.bytes = bytes + 2 * margin;
    buffer.memory = poisoned_memory(buffer.bytes);
    buffer.view.data = (char *)buffer.memory + margin;
    return buffer;
}

void awkward_buffer_free(awkward_buffer *buffer) {
    free_poisoned(buffer->memory);
    buffer->memory = NULL;
}

static size_t row_bytes(const awkward_buffer *buffer) {
    int last = buffer->region.rank - 1;
    return (size_t)(buffer->element_bytes * (last < 0 ? 1 : buffer->region.hi[last] - buffer->region.lo[last]));
}

void awkward_buffer_fill(const awkward_buffer *buffer, const lt_shape *shape, const void *whole) {
    if (lt_region_empty(&buffer->region))
        return;
    lt_region all = lt_region_whole(shape), at = buffer->region;
    lt_view source = lt_view_dense((void *)whole, &all, buffer->element_bytes);
    do
        memcpy(lt_view_at(&buffer->view, at.lo), lt_view_at(&source, at.lo), row_bytes(buffer));
    while (lt_region_next(&buffer->region, at.rank - 1, at.lo));
}

bool awkward_buffer_drain(const awkward_buffer *buffer, void *dense) {
    lt_region at = buffer->region;
    char *next = dense;
    do {
        void *row = lt_view_at(&buffer->view, at.lo);
        memcpy(next, row, row_bytes(buffer));
        memset(row, POISON, row_bytes(buffer));
        next += row_bytes(buffer);
    } while (lt_region_next(&buffer->region, at.rank - 1, at.lo));
    return is_poison(buffer->memory, buffer->bytes);
}
