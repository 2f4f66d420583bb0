/* A named tensor that lies in a file or in memory, and is only ever passed through a small buffer. */
#ifndef LT_GRAPH_STORED_H
#define LT_GRAPH_STORED_H

#include "base/writer.h"
#include "graph/storage.h"

typedef struct lt_stored {
    const char *name;
    lt_dtype dtype;
    lt_shape shape;
    lt_storage storage; /* a callback sees the tensor as a vector */
} lt_stored;

/* False for a weight that a model was opened without. */
static inline bool lt_stored_has_values(const lt_stored *tensor) {
    return tensor->storage.memory || tensor->storage.file || tensor->storage.callback;
}

/* Fails with LT_ERROR_DATA unless the tensor has values. */
lt_status lt_stored_require_values(const lt_stored *tensor, lt_error *error);

static inline int64_t lt_stored_bytes(const lt_stored *tensor) {
    return lt_shape_elements(&tensor->shape) * lt_dtype_bytes(tensor->dtype);
}

/* Reads `count` elements in row-major order from `first` on, converted to `dtype`. */
lt_status lt_stored_read(const lt_stored *tensor, int64_t first, int64_t count, lt_dtype dtype, void *data,
                         lt_error *error);

/* Copies all elements to memory or a file, converted to `dtype`. */
lt_status lt_stored_copy(const lt_stored *tensor, lt_dtype dtype, const lt_storage *to, lt_buffer buffer,
                         lt_error *error);

/* Appends all elements, converted to `dtype`, to a writer that has a file or only counts. */
void lt_put_stored(lt_writer *out, const lt_stored *tensor, lt_dtype dtype);

#endif
