/* A whole row-major tensor kept outside the arena, and the one way to move a region to or from it. */
#ifndef LT_GRAPH_STORAGE_H
#define LT_GRAPH_STORAGE_H

#include "base/file.h"
#include "base/threads.h"
#include "graph/view.h"

/* Exactly one of `memory`, `file` and `callback` is set. */
typedef struct lt_storage {
    void *memory;
    const lt_file *file;
    int64_t offset;  /* in the file */
    bool swap_bytes; /* the file to be read has the other byte order */
    lt_region_callback callback;
    void *user;
} lt_storage;

typedef struct lt_transfer {
    const lt_storage *storage;
    const lt_shape *shape; /* of the whole tensor */
    int element_bytes;
    const lt_region *region;
    const lt_view *view;
    lt_threads *threads; /* may be NULL; callbacks run on the calling thread */
} lt_transfer;

lt_status lt_storage_read(const lt_transfer *transfer, lt_error *error);
lt_status lt_storage_write(const lt_transfer *transfer, lt_error *error);

/* A write that may go on behind the computation. Zeroed, it is idle. */
typedef struct lt_pending_write {
    lt_threads *threads; /* on one of which it is under way; else NULL */
    lt_storage storage;
    lt_region region;
    lt_view view;
    lt_transfer transfer;
    lt_status status;
    lt_error error;
} lt_pending_write;

/* Finishes the pending write, and starts this one. The memory of its view has to stay as it is, and nothing may read
 * its storage, until it is finished in turn. */
lt_status lt_storage_start_write(const lt_transfer *transfer, lt_pending_write *pending, lt_error *error);

/* Waits for the pending write, if there is one, and gives its status. `error` may be NULL. */
lt_status lt_storage_finish_write(lt_pending_write *pending, lt_error *error);

#endif
