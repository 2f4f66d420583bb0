#include "graph/space.h"

#include <math.h>
#include <string.h>

void lt_copy_on_host(lt_copy *copy, lt_threads *threads) {
    lt_transfer transfer = {&copy->storage, copy->shape, copy->element_bytes, &copy->region, &copy->view, threads};
    copy->status = (copy->direction == LT_TO_ARENA ? lt_storage_read : lt_storage_write)(&transfer, &copy->error);
}

/* ---- The host's memory ---- */

#define HOST_BYTE_SECONDS 0.1e-9

static bool copy_at_once(lt_copy *copy) {
    lt_copy_on_host(copy, copy->threads);
    return false;
}

static bool resize_on_host(const lt_space *space, lt_heap *heap, lt_resizable_block *block, int64_t bytes) {
    (void)space;
    return lt_block_resize(heap, block, bytes);
}

static void slide_on_host(const lt_space *space, char *data, int64_t rows, int64_t pitch, int64_t shift,
                          int64_t bytes) {
    (void)space;
    for (int64_t row = 0; row < rows; row++)
        memmove(data + row * pitch, data + row * pitch + shift, (size_t)bytes);
}

static double host_seconds(const lt_space *space, const lt_hardware *hardware, lt_direction direction, double runs,
                           double bytes) {
    (void)space, (void)hardware, (void)direction, (void)runs;
    return bytes * HOST_BYTE_SECONDS;
}

const lt_space lt_host_space = {
    .resize = resize_on_host, .start = copy_at_once, .slide = slide_on_host, .copy_seconds = host_seconds};

/* ---- Files ---- */

/* These were measured on a file in the page cache. */
#define READ_CALL_SECONDS 0.5e-6
#define READ_BYTE_SECONDS 0.13e-9
#define WRITE_CALL_SECONDS 3e-6
#define WRITE_BYTE_SECONDS 0.5e-9
#define READER_SPEED 0.7      /* The speed of each of several threads that read, beside that of one alone. */
#define SHARING_SECONDS 50e-6 /* A read gains one more thread's speed for each such time that it takes. */

/* A smaller write takes no longer than handing it to another thread. */
#define BACKGROUND_BYTES (64 * LT_KIB)

static void write_in_background(void *context, int64_t item, int thread) {
    (void)item, (void)thread;
    lt_copy_on_host(context, NULL);
}

/* All threads share a read. Writes to one file take turns in the system, so the other threads had better compute. */
static bool start_file_copy(lt_copy *copy) {
    lt_shape extent = lt_region_extent(&copy->region);
    if (copy->direction == LT_TO_ARENA || !lt_threads_have_workers(copy->threads) ||
        lt_shape_elements(&extent) * copy->element_bytes < BACKGROUND_BYTES)
        return copy_at_once(copy);
    lt_background_start(copy->threads, write_in_background, copy);
    return true;
}

static void wait_for_file(lt_copy *copy) {
    lt_background_wait(copy->threads);
}

static double file_seconds(const lt_space *space, const lt_hardware *hardware, lt_direction direction, double runs,
                           double bytes) {
    (void)space;
    if (direction == LT_FROM_ARENA)
        return runs * WRITE_CALL_SECONDS + bytes * WRITE_BYTE_SECONDS;
    double seconds = runs * READ_CALL_SECONDS + bytes * READ_BYTE_SECONDS;
    return seconds / fmin(fmax(READER_SPEED * hardware->threads, 1), 1 + seconds / SHARING_SECONDS);
}

const lt_space lt_file_space = {.start = start_file_copy, .wait = wait_for_file, .copy_seconds = file_seconds};

/* ---- Copies ---- */

/* Only a device knows how to reach its memory, so its space makes every copy to and from it. */
static const lt_space *copying_space(const lt_space *arena_space, const lt_storage *storage) {
    return arena_space == &lt_host_space && storage->file ? &lt_file_space : arena_space;
}

static lt_status outcome(const lt_copy *copy, lt_error *error) {
    if (copy->status != LT_OK && error)
        *error = copy->error;
    return copy->status;
}

lt_status lt_copy_start(lt_copy *copy, const lt_space *arena_space, lt_direction direction, const lt_transfer *transfer,
                        lt_error *error) {
    LT_TRY(lt_copy_wait(copy, error));
    copy->direction = direction;
    copy->storage = *transfer->storage;
    copy->shape = transfer->shape;
    copy->element_bytes = transfer->element_bytes;
    copy->region = *transfer->region;
    copy->view = *transfer->view;
    copy->threads = transfer->threads;
    copy->space = copying_space(arena_space, transfer->storage);
    if (!copy->space->start(copy))
        copy->space = NULL;
    return copy->space ? LT_OK : outcome(copy, error);
}

lt_status lt_copy_wait(lt_copy *copy, lt_error *error) {
    if (!copy->space)
        return LT_OK;
    copy->space->wait(copy);
    copy->space = NULL;
    return outcome(copy, error);
}
