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

#endif
