/* Bytes that have to be kept whole: in the spill directory where there is one, and otherwise in the budget. */
#ifndef CLI_IMAGES_STORE_H
#define CLI_IMAGES_STORE_H

#include "lowtide.h"

typedef struct store {
    int64_t bytes;
    const lt_file *file;
    char *memory; /* allocated at the first write, when the budget is known to hold it */
} store;

/* Reserves `self->bytes`, which may be 0, in the spill directory or in the budget. */
lt_status store_open(store *self, lt_session *session, lt_error *error);
void store_close(store *self);

lt_status store_write(store *self, int64_t offset, const void *data, int64_t bytes, lt_error *error);

/* Reads a range that has been written. */
lt_status store_read(const store *self, int64_t offset, void *data, int64_t bytes, lt_error *error);

#endif
