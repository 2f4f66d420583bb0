#include "backends/cuda/device/link.h"

#include "backends/cuda/device/boxes.h"

#define BUFFERS 8 /* for each direction */
#define BUFFER_BYTES (LT_CUDA_STAGING_BYTES / 2 / BUFFERS)

/* The events are used in turn. A mark whose event has been recorded again only makes a load wait longer. */
#define MARKS 64

/* The buffers, what a plan spills, and a trainer's state. */
#define PINNED_BLOCKS 3

typedef struct buffer {
    char *memory;
    lt_cu_event copied;
    lt_cu_stream stream; /* One event can stand only for the copies of one stream. */
    int64_t used;        /* 0 if no copy uses the buffer. Small loads share one, and a save has its own. */

    /* For a save, where its elements belong. */
    lt_storage storage;
    lt_shape shape;
    lt_region region;
    int element_bytes;
} buffer;

typedef struct lane {
    lt_cu_stream stream;
    lt_cu_event copied; /* The end of the latest copy. */
    buffer buffers[BUFFERS];
    int latest;
} lane;

typedef struct lt_cuda_link {
    lane lanes[2]; /* by lt_direction */
    lt_cu_event marks[MARKS];
    int latest_mark;
    lt_resizable_block staging, pinned[PINNED_BLOCKS];
    lt_error failure;
} lt_cuda_link;

lt_error *lt_cuda_later_error(const lt_cuda_device *device) {
    return device->link->failure.status == LT_OK ? &device->link->failure : NULL;
}

/* ---- Pinned memory ---- */

/* Returns the entry for the block that holds this address, or for NULL a free entry. */
static lt_resizable_block *find_pinned(lt_cuda_link *link, const void *address) {
    for (lt_resizable_block *block = link->pinned; block < link->pinned + PINNED_BLOCKS; block++)
        if (address ? (uintptr_t)address - (uintptr_t)block->memory < (uintptr_t)block->bytes : !block->memory)
            return block;
    return NULL;
}

bool lt_cuda_resize_pinned(lt_cuda_device *device, lt_heap *heap, lt_resizable_block *block, int64_t bytes) {
    lt_resizable_block *entry = find_pinned(device->link, block->memory);
    if (entry && block->memory) {
        device->driver.cuMemHostUnregister(block->memory);
        *entry = (lt_resizable_block){0};
    }
    bool resized = lt_block_resize(heap, block, bytes);
    if (resized && !block->memory)
        return true;
    entry = find_pinned(device->link, NULL);
    if (resized && entry &&
        device->driver.cuMemHostRegister_v2(block->memory, (size_t)block->bytes, 0) == LT_CU_SUCCESS) {
        *entry = *block;
        return true;
    }
    lt_block_resize(heap, block, 0);
    return false;
}

/* ---- Copies through the buffers ---- */

typedef struct mover {
    lt_cuda_device *device;
    lt_direction direction;
    lt_cu_stream stream;
    const lt_transfer *transfer;
} mover;

static lt_status copy_box(const mover *self, const lt_view *host, const lt_region *region, lt_error *error) {
    const lt_transfer *transfer = self->transfer;
    lt_cuda_box_copy copy = {&self->device->driver,  self->stream, self->direction,
                             transfer->view,         host,         transfer->storage->device != NULL,
                             transfer->element_bytes};
    return lt_cuda_copy_box(&copy, region, error);
}

/* Waits for the buffer's copies, and passes on what it has saved. */
static lt_status empty(const lt_cuda_device *device, lt_direction direction, buffer *full, lt_error *error) {
    if (full->used == 0)
        return LT_OK;
    full->used = 0;
    LT_TRY(LT_CU(&device->driver, error, cuEventSynchronize, full->copied));
    if (direction == LT_TO_ARENA)
        return LT_OK;
    lt_view view = lt_view_dense(full->memory, &full->region, full->element_bytes);
    return lt_storage_write(
        &(lt_transfer){&full->storage, &full->shape, full->element_bytes, &full->region, &view, NULL}, error);
}

static lt_status stage_piece(const mover *self, const lt_region *piece, int64_t bytes, lt_error *error) {
    const lt_cuda_device *device = self->device;
    lane *way = &device->link->lanes[self->direction];
    const buffer *latest = &way->buffers[way->latest];
    if (self->direction == LT_FROM_ARENA || latest->used + bytes > BUFFER_BYTES || latest->stream != self->stream) {
        way->latest = (way->latest + 1) % BUFFERS;
        LT_TRY(empty(device, self->direction, &way->buffers[way->latest], error));
    }
    buffer *through = &way->buffers[way->latest];
    lt_transfer part = *self->transfer;
    lt_view view = lt_view_dense(through->memory + through->used, piece, part.element_bytes);
    part.region = piece;
    part.view = &view;
    if (self->direction == LT_TO_ARENA)
        LT_TRY(lt_storage_read(&part, error));
    LT_TRY(copy_box(self, &view, piece, error));
    through->used += lt_round_up(bytes, LT_ALIGNMENT);
    through->stream = self->stream;
    through->storage = *part.storage;
    through->shape = *part.shape;
    through->region = *piece;
    through->element_bytes = part.element_bytes;
    return LT_CU(&device->driver, error, cuEventRecord, through->copied, self->stream);
}

/* The pieces follow each other in row-major order, which an encoder or a decoder needs. Each is some slices along the
 * outermost axis whose slices fit in a buffer. */
static lt_status stage(const mover *self, lt_error *error) {
    const lt_region *region = self->transfer->region;
    int axis = region->rank - 1;
    int64_t slice_bytes = self->transfer->element_bytes;
    if (axis < 0)
        return stage_piece(self, region, slice_bytes, error);
    for (; axis > 0 && slice_bytes * (region->hi[axis] - region->lo[axis]) <= BUFFER_BYTES; axis--)
        slice_bytes *= region->hi[axis] - region->lo[axis];
    lt_region piece = *region;
    do {
        for (int outer = 0; outer < axis; outer++)
            piece.hi[outer] = piece.lo[outer] + 1;
        for (piece.lo[axis] = region->lo[axis]; piece.lo[axis] < region->hi[axis]; piece.lo[axis] = piece.hi[axis]) {
            piece.hi[axis] = lt_min(piece.lo[axis] + BUFFER_BYTES / slice_bytes, region->hi[axis]);
            LT_TRY(stage_piece(self, &piece, (piece.hi[axis] - piece.lo[axis]) * slice_bytes, error));
        }
    } while (lt_region_next(region, axis, piece.lo));
    return LT_OK;
}

/* ---- Copies ---- */

static bool calls_back_on_card(const lt_storage *storage) {
    return storage->callback && storage->device;
}

/* The callback queues the copy itself, among the kernels. The host only passes the view's addresses on to it. */
static lt_status call_back(const mover *self, lt_error *error) {
    lt_transfer transfer = *self->transfer;
    lt_storage callback = {.callback = transfer.storage->callback, .user = transfer.storage->user};
    transfer.storage = &callback;
    LT_TRY(lt_cuda_enter(self->device, error)); /* The callback may replace the current context. */
    lt_status status = (self->direction == LT_TO_ARENA ? lt_storage_read : lt_storage_write)(&transfer, error);
    lt_cuda_leave(self->device);
    return status;
}

static lt_status move(const mover *self, lt_error *error) {
    const lt_transfer *transfer = self->transfer;
    void *memory = transfer->storage->memory;
    if (lt_region_empty(transfer->region))
        return LT_OK;
    if (calls_back_on_card(transfer->storage))
        return call_back(self, error);
    if (!memory || !(transfer->storage->device || find_pinned(self->device->link, memory)))
        return stage(self, error);
    lt_region whole = lt_region_whole(transfer->shape);
    lt_view view = lt_view_dense(memory, &whole, transfer->element_bytes);
    return copy_box(self, &view, transfer->region, error);
}

int lt_cuda_mark(lt_cuda_device *device) {
    lt_cuda_link *link = device->link;
    link->latest_mark = (link->latest_mark + 1) % MARKS;
    LT_CU(&device->driver, lt_cuda_later_error(device), cuEventRecord, link->marks[link->latest_mark], device->stream);
    return link->latest_mark;
}

lt_status lt_cuda_start_copy(lt_cuda_device *device, const lt_copy *copy, lt_error *error) {
    lt_transfer transfer = {&copy->storage, copy->shape, copy->element_bytes,
                            &copy->region,  &copy->view, copy->threads};
    if (calls_back_on_card(&copy->storage))
        return lt_cuda_copy_in_order(device, copy->direction, &transfer, error);
    const lane *way = &device->link->lanes[copy->direction];
    int after = copy->direction == LT_TO_ARENA ? copy->after : lt_cuda_mark(device);
    LT_TRY(LT_CU(&device->driver, error, cuStreamWaitEvent, way->stream, device->link->marks[after], 0));
    LT_TRY(move(&(mover){device, copy->direction, way->stream, &transfer}, error));
    return LT_CU(&device->driver, error, cuEventRecord, way->copied, way->stream);
}

void lt_cuda_follow_copy(lt_cuda_device *device, lt_direction direction) {
    lt_cu_event copied = device->link->lanes[direction].copied;
    LT_CU(&device->driver, lt_cuda_later_error(device), cuStreamWaitEvent, device->stream, copied, 0);
}

lt_status lt_cuda_copy_in_order(lt_cuda_device *device, lt_direction direction, const lt_transfer *transfer,
                                lt_error *error) {
    return move(&(mover){device, direction, device->stream, transfer}, error);
}

/* After a failure it still waits for everything, but passes nothing more on. */
lt_status lt_cuda_finish_copies(lt_cuda_device *device, lt_error *error) {
    lt_cuda_link *link = device->link;
    for (lt_direction direction = LT_TO_ARENA; direction <= LT_FROM_ARENA; direction++) {
        lane *way = &link->lanes[direction];
        for (int i = 1; i <= BUFFERS; i++) {
            buffer *next = &way->buffers[(way->latest + i) % BUFFERS];
            if (link->failure.status == LT_OK)
                empty(device, direction, next, &link->failure);
            next->used = 0;
        }
        LT_CU(&device->driver, lt_cuda_later_error(device), cuStreamSynchronize, way->stream);
    }
    LT_CU(&device->driver, lt_cuda_later_error(device), cuStreamSynchronize, device->stream);
    lt_status status = link->failure.status;
    link->failure.status = LT_OK;
    return status == LT_OK ? LT_OK : lt_fail(error, status, "%s", link->failure.message);
}

/* ---- Opening and closing ---- */

static lt_status make_event(const lt_cuda_device *device, lt_cu_event *event, lt_error *error) {
    return LT_CU(&device->driver, error, cuEventCreate, event, LT_CU_EVENT_DISABLE_TIMING);
}

lt_status lt_cuda_open_link(lt_cuda_device *device, lt_error *error) {
    lt_cuda_link *link = device->link = LT_NEW(&device->zone, lt_cuda_link, 1);
    if (!link || !lt_cuda_resize_pinned(device, device->zone.heap, &link->staging, LT_CUDA_STAGING_BYTES))
        return lt_fail(error, LT_ERROR_SYSTEM, "out of memory that the card can copy from");
    char *memory = link->staging.memory;
    for (lane *way = link->lanes; way < link->lanes + LT_COUNT(link->lanes); way++) {
        LT_TRY(LT_CU(&device->driver, error, cuStreamCreate, &way->stream, LT_CU_STREAM_NON_BLOCKING));
        LT_TRY(make_event(device, &way->copied, error));
        for (int i = 0; i < BUFFERS; i++, memory += BUFFER_BYTES) {
            way->buffers[i].memory = memory;
            LT_TRY(make_event(device, &way->buffers[i].copied, error));
        }
    }
    for (int i = 0; i < MARKS; i++)
        LT_TRY(make_event(device, &link->marks[i], error));
    return LT_OK;
}

static void drop_event(const lt_cuda_device *device, lt_cu_event event) {
    if (event)
        device->driver.cuEventDestroy_v2(event);
}

void lt_cuda_close_link(lt_cuda_device *device) {
    lt_cuda_link *link = device->link;
    if (!link)
        return;
    for (lane *way = link->lanes; way < link->lanes + LT_COUNT(link->lanes); way++) {
        if (way->stream)
            device->driver.cuStreamDestroy_v2(way->stream);
        drop_event(device, way->copied);
        for (int i = 0; i < BUFFERS; i++)
            drop_event(device, way->buffers[i].copied);
    }
    for (int i = 0; i < MARKS; i++)
        drop_event(device, link->marks[i]);
    lt_cuda_resize_pinned(device, device->zone.heap, &link->staging, 0);
    device->link = NULL;
}
