/* The memory of decoders. */
#ifndef CLI_IMAGES_STORE_H
#define CLI_IMAGES_STORE_H

#include "lowtide.h"

static inline int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

static inline int64_t divide_up(int64_t value, int64_t divisor) {
    return (value + divisor - 1) / divisor;
}

/* A cache that works at any size between two. */
typedef struct cache_size {
    int64_t granted; /* The decoder sets this to the least, and it may be raised before the decoder starts. */
    int64_t wanted;
} cache_size;

/* Bytes that have to be kept whole: in the spill directory where there is one, and otherwise in the budget. */
typedef struct store {
    int64_t bytes;
    const lt_file *file;
    char *memory; /* allocated at the first write, when the budget is known to hold it */
} store;

/* What the store takes of the budget. */
static inline int64_t store_memory(const store *self) {
    return self->file ? 0 : self->bytes;
}

/* Finds room for `self->bytes`, which may be 0, in the spill directory if there is one. */
lt_status store_open(store *self, lt_session *session, lt_error *error);
void store_close(store *self);

lt_status store_write(store *self, int64_t offset, const void *data, int64_t bytes, lt_error *error);

/* Reads a range that has been written. */
lt_status store_read(const store *self, int64_t offset, void *data, int64_t bytes, lt_error *error);

#endif
