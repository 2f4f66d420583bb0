#include "formats/sink.h"

#include <string.h>

lt_status lt_sink_flush(lt_sink *sink) {
    if (sink->status == LT_OK && sink->buffered > 0)
        sink->status =
            lt_file_write(sink->file, sink->bytes - sink->buffered, sink->buffer.memory, sink->buffered, sink->error);
    sink->buffered = 0;
    return sink->status;
}

static bool writes(const lt_sink *sink) {
    return sink->file && sink->status == LT_OK;
}

/* Takes up to `*bytes` of the buffer, for the caller to fill before the next call. */
static char *take_room(lt_sink *sink, int64_t *bytes) {
    if (sink->buffered == sink->buffer.bytes)
        lt_sink_flush(sink);
    char *room = (char *)sink->buffer.memory + sink->buffered;
    *bytes = lt_min(*bytes, sink->buffer.bytes - sink->buffered);
    sink->buffered += *bytes;
    sink->bytes += *bytes;
    return room;
}

void lt_sink_put(lt_sink *sink, const void *data, int64_t bytes) {
    int64_t done = 0;
    for (int64_t part; done < bytes && writes(sink); done += part) {
        part = bytes - done;
        char *room = take_room(sink, &part);
        memcpy(room, (const char *)data + done, (size_t)part);
    }
    sink->bytes += bytes - done;
}

void lt_sink_text(lt_sink *sink, const char *text) {
    lt_sink_put(sink, text, (int64_t)strlen(text));
}

void lt_sink_copy(lt_sink *sink, const lt_file *file, int64_t offset, int64_t bytes) {
    int64_t done = 0;
    for (int64_t part; done < bytes && writes(sink); done += part) {
        part = bytes - done;
        char *room = take_room(sink, &part);
        if (sink->status == LT_OK)
            sink->status = lt_file_read(file, offset + done, room, part, sink->error);
    }
    sink->bytes += bytes - done;
}

void lt_sink_tensor(lt_sink *sink, const lt_stored *tensor, lt_dtype dtype) {
    lt_storage place = {.file = sink->file, .offset = sink->bytes};
    if (sink->file && lt_sink_flush(sink) == LT_OK)
        sink->status = lt_stored_copy(tensor, dtype, &place, sink->buffer, sink->error);
    sink->bytes += lt_shape_elements(&tensor->shape) * lt_dtype_bytes(dtype);
}
