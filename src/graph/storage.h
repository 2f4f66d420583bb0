/* Storage is where a whole row-major tensor lies outside the arena: in memory, in a file, or behind a callback. The
 * functions here copy one region between storage and a view in host memory. */
#ifndef LT_GRAPH_STORAGE_H
#define LT_GRAPH_STORAGE_H

#include "base/file.h"
#include "base/threads.h"
#include "graph/device.h"
#include "graph/view.h"

/* Exactly one of `memory`, `file` and `callback` is set. */
typedef struct lt_storage {
    void *memory;
    const lt_device *device; /* NULL, or the device on which `memory`, or what `callback` gets, is an address. */
    const lt_file *file;
    int64_t offset;  /* Where the tensor starts in the file. */
    bool swap_bytes; /* True if the file has the opposite byte order. Only reads swap the bytes. */
    lt_region_callback callback;
    void *user;
} lt_storage;

/* True if using the storage runs the caller's code, which only the calling thread may do. */
static inline bool lt_calls_back(const lt_storage *storage) {
    return storage->callback || (storage->file && lt_file_has_reader(storage->file));
}

typedef struct lt_transfer {
    const lt_storage *storage;
    const lt_shape *shape; /* The shape of the whole tensor. */
    int element_bytes;
    const lt_region *region;
    const lt_view *view;
    lt_threads *threads; /* May be NULL. A callback always runs on the calling thread. */
} lt_transfer;

/* A read copies the region from the storage to the view, and a write copies it the other way. A read fails if the file
 * has changed since it was opened. */
lt_status lt_storage_read(const lt_transfer *transfer, lt_error *error);
lt_status lt_storage_write(const lt_transfer *transfer, lt_error *error);

#endif
