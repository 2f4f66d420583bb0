#include "graph/storage.h"

#include <stdatomic.h>
#include <string.h>

/* A transfer is shared among threads in pieces of about this size. */
#define PIECE_BYTES (96 * LT_KIB)
/* A system call costs as much as copying this many bytes. */
#define CALL_BYTES (4 * LT_KIB)

/* Carries out a transfer as a series of runs, each of which is contiguous both in the view and in the storage. A run
 * consists of slices, and a slice is all of the region at one index of `axis` and of the axes before it. */
typedef struct mover {
    const lt_transfer *transfer;
    bool writing;
    int axis;
    int64_t slice_bytes;
    int64_t slices, slices_per_piece;
    atomic_int status;
    lt_error *error;
} mover;

/* Returns the outermost axis whose slices are contiguous in both the view and the storage, or -1 for a scalar. A
 * callback takes any box, so for a callback only the view counts. */
static int run_axis(const lt_transfer *transfer, int64_t *slice_bytes) {
    const lt_region *region = transfer->region;
    const lt_view *view = transfer->view;
    int axis = region->rank - 1;
    *slice_bytes = transfer->element_bytes;
    for (; axis > 0 && axis != view->ring_axis; axis--) {
        int64_t extent = region->hi[axis] - region->lo[axis];
        bool joins_in_storage = transfer->storage->callback || extent == transfer->shape->dims[axis];
        if (!joins_in_storage || view->stride[axis - 1] != extent * *slice_bytes)
            break;
        *slice_bytes *= extent;
    }
    return axis;
}

static void swap_bytes(char *data, int64_t bytes, int size) {
    for (char *element = data; element < data + bytes; element += size)
        for (int i = 0; i < size / 2; i++) {
            char first = element[i];
            element[i] = element[size - 1 - i];
            element[size - 1 - i] = first;
        }
}

static lt_status call_back(const mover *m, const int64_t *index, int64_t slices, void *data, lt_error *error) {
    const lt_storage *storage = m->transfer->storage;
    if (storage->device)
        return lt_fail(error, LT_ERROR_USAGE,
                       "the host needs the values of a tensor whose callback works on the card: bind it to memory");
    lt_region part = *m->transfer->region;
    for (int axis = 0; axis <= m->axis; axis++) {
        part.lo[axis] = index[axis];
        part.hi[axis] = index[axis] + (axis == m->axis ? slices : 1);
    }
    if (storage->callback(storage->user, &part, data) == 0)
        return LT_OK;
    return lt_fail(error, LT_ERROR_SYSTEM, "the callback that %s a tensor failed", m->writing ? "writes" : "reads");
}

static lt_status move_run(const mover *m, const int64_t *index, int64_t slices, lt_error *error) {
    const lt_transfer *transfer = m->transfer;
    const lt_storage *storage = transfer->storage;
    char *data = lt_view_at(transfer->view, index);
    if (storage->callback)
        return call_back(m, index, slices, data, error);

    int64_t element = 0, bytes = slices * m->slice_bytes;
    for (int axis = 0; axis < transfer->shape->rank; axis++)
        element = element * transfer->shape->dims[axis] + index[axis];
    int64_t offset = element * transfer->element_bytes;
    if (storage->memory) {
        char *stored = (char *)storage->memory + offset;
        if (storage->device)
            return storage->device->exchange(storage->device, m->writing, stored, data, bytes, error);
        memcpy(m->writing ? stored : data, m->writing ? data : stored, (size_t)bytes);
        return LT_OK;
    }
    if (m->writing)
        return lt_file_write(storage->file, storage->offset + offset, data, bytes, error);
    LT_TRY(lt_file_read_unchecked(storage->file, storage->offset + offset, data, bytes, error));
    if (storage->swap_bytes)
        swap_bytes(data, bytes, transfer->element_bytes);
    return LT_OK;
}

static lt_status move_slices(const mover *m, int64_t first, int64_t end, lt_error *error) {
    const lt_region *region = m->transfer->region;
    int64_t index[LT_MAX_RANK];
    memcpy(index, region->lo, sizeof index);
    if (m->axis < 0)
        return move_run(m, index, 1, error);
    while (first < end) {
        lt_region_seek(region, m->axis + 1, first, index);
        int64_t slices = lt_min(end - first, region->hi[m->axis] - index[m->axis]);
        slices = lt_view_unbroken(m->transfer->view, m->axis, index[m->axis], slices);
        LT_TRY(move_run(m, index, slices, error));
        first += slices;
    }
    return LT_OK;
}

static void move_piece(void *context, int64_t piece, int thread) {
    (void)thread;
    mover *m = context;
    lt_error error;
    int64_t first = piece * m->slices_per_piece;
    int none = LT_OK;
    if (atomic_load(&m->status) != LT_OK)
        return;
    lt_status status = move_slices(m, first, lt_min(first + m->slices_per_piece, m->slices), &error);
    if (status != LT_OK && atomic_compare_exchange_strong(&m->status, &none, (int)status) && m->error)
        *m->error = error;
}

static lt_status move(const lt_transfer *transfer, bool writing, lt_error *error) {
    if (lt_region_empty(transfer->region))
        return LT_OK;
    mover m = {.transfer = transfer, .writing = writing, .slices = 1, .error = error};
    m.axis = run_axis(transfer, &m.slice_bytes);
    lt_shape extent = lt_region_extent(transfer->region);
    for (int axis = 0; axis <= m.axis; axis++)
        m.slices *= extent.dims[axis];

    /* The system serialises writes to one file, so threads would not help there. */
    const lt_storage *storage = transfer->storage;
    bool serial = !transfer->threads || m.axis < 0 || lt_calls_back(storage) || (storage->file && writing);
    if (serial)
        return move_slices(&m, 0, m.slices, error);
    m.slices_per_piece = lt_ceil_div(PIECE_BYTES, m.slice_bytes + CALL_BYTES / lt_max(extent.dims[m.axis], 1));
    lt_parallel_for(transfer->threads, lt_ceil_div(m.slices, m.slices_per_piece), move_piece, &m);
    return (lt_status)atomic_load(&m.status);
}

lt_status lt_storage_read(const lt_transfer *transfer, lt_error *error) {
    const lt_storage *storage = transfer->storage;
    LT_TRY(move(transfer, false, error));
    return storage->file ? lt_file_check_unchanged(storage->file, error) : LT_OK;
}

lt_status lt_storage_write(const lt_transfer *transfer, lt_error *error) {
    return move(transfer, true, error);
}
