/* Writes a file from start to end through a buffer, or only counts the bytes.
 *
 * It fails softly: the first failure is kept, and from then on nothing is written. */
#ifndef LT_FORMATS_SINK_H
#define LT_FORMATS_SINK_H

#include "formats/stored.h"

/* Start one with the first three members, or with none to count. */
typedef struct lt_sink {
    const lt_file *file;
    lt_buffer buffer;
    lt_error *error;
    lt_status status;
    int64_t bytes;    /* put so far */
    int64_t buffered; /* of those */
} lt_sink;

void lt_sink_put(lt_sink *sink, const void *data, int64_t bytes);
void lt_sink_text(lt_sink *sink, const char *text);
void lt_sink_copy(lt_sink *sink, const lt_file *file, int64_t offset, int64_t bytes);
void lt_sink_tensor(lt_sink *sink, const lt_stored *tensor, lt_dtype dtype);

/* Writes what is buffered, and returns the first failure. */
lt_status lt_sink_flush(lt_sink *sink);

#endif
