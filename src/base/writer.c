#include "base/writer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/integers.h"

lt_writer lt_file_writer(const lt_file *file, lt_buffer buffer, lt_error *error) {
    return (lt_writer){.file = file, .buffer = buffer, .error = error};
}

lt_writer lt_callback_writer(lt_write_callback write, void *user, const char *failure, lt_buffer buffer,
                             lt_error *error) {
    return (lt_writer){.write = write, .user = user, .failure = failure, .buffer = buffer, .error = error};
}

static lt_status send_buffer(const lt_writer *out) {
    if (out->file)
        return lt_file_write(out->file, out->bytes - out->buffered, out->buffer.memory, out->buffered, out->error);
    if (out->write(out->user, out->buffer.memory, (size_t)out->buffered) != 0)
        return lt_fail(out->error, LT_ERROR_SYSTEM, "%s", out->failure);
    return LT_OK;
}

lt_status lt_writer_flush(lt_writer *out) {
    if (out->status == LT_OK && out->buffered > 0)
        out->status = send_buffer(out);
    out->buffered = 0;
    return out->status;
}

static bool is_sending(const lt_writer *out) {
    return (out->file || out->write) && out->status == LT_OK;
}

/* Returns the next part of the buffer for the caller to fill, and lowers `*bytes` to that part's size. */
static char *reserve(lt_writer *out, int64_t *bytes) {
    if (out->buffered == out->buffer.bytes)
        lt_writer_flush(out);
    char *part = (char *)out->buffer.memory + out->buffered;
    *bytes = lt_min(*bytes, out->buffer.bytes - out->buffered);
    out->buffered += *bytes;
    out->bytes += *bytes;
    return part;
}

void lt_put_bytes(lt_writer *out, const void *data, int64_t bytes) {
    int64_t done = 0;
    for (int64_t size; done < bytes && is_sending(out); done += size) {
        size = bytes - done;
        char *part = reserve(out, &size);
        memcpy(part, (const char *)data + done, (size_t)size);
    }
    out->bytes += bytes - done;
}

void lt_put_file_range(lt_writer *out, const lt_file *file, int64_t offset, int64_t bytes) {
    int64_t done = 0;
    for (int64_t size; done < bytes && is_sending(out); done += size) {
        size = bytes - done;
        char *part = reserve(out, &size);
        if (out->status == LT_OK)
            out->status = lt_file_read(file, offset + done, part, size, out->error);
    }
    out->bytes += bytes - done;
}

void lt_put_text(lt_writer *out, const char *text) {
    lt_put_bytes(out, text, (int64_t)strlen(text));
}

void lt_put_repeated(lt_writer *out, char character, int count) {
    while (count-- > 0)
        lt_put_bytes(out, &character, 1);
}

void lt_put_format(lt_writer *out, const char *format, ...) {
    char text[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    lt_put_text(out, text);
}
