#include "text.h"

#include <inttypes.h>
#include <stdarg.h>

lt_status fail(lt_error *error, lt_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    error->status = status;
    return status;
}

int write_to_stream(void *stream, const char *text, size_t length) {
    return fwrite(text, 1, length, stream) != length;
}

/* Callers find a failure with ferror. */
void print_text(FILE *stream, const char *text) {
    (void)lt_name_write(text, LT_FORMAT_TEXT, 0, write_to_stream, stream);
}

void complain(const char *kind, const char *message) {
    fprintf(stderr, "lowtide: %s", kind);
    print_text(stderr, message);
    fputc('\n', stderr);
    fflush(stderr);
}

void print_cell(const char *text, int width) {
    (void)lt_name_write(text, LT_FORMAT_TEXT, width, write_to_stream, stdout);
}

phrase format_bytes(int64_t bytes) {
    phrase result;
    lt_format_bytes(bytes, result.text);
    return result;
}

phrase format_seconds(double seconds) {
    phrase result;
    lt_format_seconds(seconds, result.text);
    return result;
}

phrase format_shape(const lt_shape *shape) {
    phrase result = {"scalar"};
    size_t length = 0;
    for (int axis = 0; axis < shape->rank; axis++)
        length += (size_t)snprintf(result.text + length, sizeof result.text - length, "%s%" PRId64, axis ? "x" : "",
                                   shape->dims[axis]);
    return result;
}
