#include "store.h"

#include <stdlib.h>
#include <string.h>

#include "../text.h"

lt_status store_open(store *self, lt_session *session, lt_error *error) {
    return self->bytes ? lt_session_spill_file(session, self->bytes, &self->file, error) : LT_OK;
}

void store_close(store *self) {
    free(self->memory);
}

lt_status store_write(store *self, int64_t offset, const void *data, int64_t bytes, lt_error *error) {
    if (self->file)
        return lt_file_write(self->file, offset, data, bytes, error);
    if (!self->memory && !(self->memory = malloc((size_t)self->bytes)))
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    memcpy(self->memory + offset, data, (size_t)bytes);
    return LT_OK;
}

lt_status store_read(const store *self, int64_t offset, void *data, int64_t bytes, lt_error *error) {
    if (self->file)
        return lt_file_read(self->file, offset, data, bytes, error);
    memcpy(data, self->memory + offset, (size_t)bytes);
    return LT_OK;
}
