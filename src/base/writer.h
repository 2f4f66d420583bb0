/* A buffered writer. It sends bytes to a file or to a caller's callback, or it only counts them, which lets the code
 * that writes a format also measure it.
 *
 * Errors are sticky: after the first failure nothing more is sent, so callers check once, at lt_writer_flush. */
#ifndef LT_BASE_WRITER_H
#define LT_BASE_WRITER_H

#include "base/error.h"

/* The caller's scratch memory: aligned for any number, and at least LT_MIN_BUFFER_BYTES long. */
typedef struct lt_buffer {
    void *memory;
    int64_t bytes;
} lt_buffer;

#define LT_MIN_BUFFER_BYTES 64

/* A buffer for text, on the stack until the end of the enclosing block. */
#define LT_STACK_BUFFER(bytes) ((lt_buffer){(int64_t[(bytes) / sizeof(int64_t)]){0}, bytes})

/* A zero-initialised writer only counts. */
typedef struct lt_writer {
    const lt_file *file;
    lt_write_callback write;
    void *user;
    const char *failure; /* the message to record if `write` fails */
    lt_buffer buffer;
    lt_error *error;
    lt_status status;
    int64_t bytes;    /* all that have been put, which is also the offset of the next one in the file */
    int64_t buffered; /* The bytes that have been put and not yet sent. */
} lt_writer;

/* Writes a file from its start. */
lt_writer lt_file_writer(const lt_file *file, lt_buffer buffer, lt_error *error);

/* If the callback fails, the writer fails with LT_ERROR_SYSTEM and the message `failure`. */
lt_writer lt_callback_writer(lt_write_callback write, void *user, const char *failure, lt_buffer buffer,
                             lt_error *error);

void lt_put_bytes(lt_writer *out, const void *data, int64_t bytes);
void lt_put_text(lt_writer *out, const char *text);
void lt_put_repeated(lt_writer *out, char character, int count);

/* Cuts the result at 255 bytes, so it is not for names. */
void lt_put_format(lt_writer *out, const char *format, ...) LT_PRINTF(2, 3);

/* Copies a range of another file through the buffer. A writer that only counts reads nothing. */
void lt_put_file_range(lt_writer *out, const lt_file *file, int64_t offset, int64_t bytes);

/* Sends what is buffered, and returns the first failure. */
lt_status lt_writer_flush(lt_writer *out);

#endif
