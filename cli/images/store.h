/* Bytes that have to be kept whole: in the spill directory where there is one, and otherwise in the budget. */
#ifndef CLI_IMAGES_STORE_H
#define CLI_IMAGES_STORE_H

#include "lowtide.h"

typedef struct store {
    int64_t bytes;
    const lt_file *file;
    char *memory; /* taken at the first write, by when the budget is known to hold it */
} store;

/* Accounts for `self->bytes`, which may be 0. */
lt_status store_open(store *self, lt_session *session, lt_error *error);
void store_close(store *self);

lt_status store_write(store *self, int64_t offset, const void *data, int64_t bytes, lt_error *error);

/* Only what was written. */
lt_status store_read(const store *self, int64_t offset, void *data, int64_t bytes, lt_error *error);

#endif
