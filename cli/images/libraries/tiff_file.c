#include "tiff_file.h"

#include <string.h>

#include "../../text.h"
#include "../store.h"
#include "reading.h"

/* These take the place of two of a static libtiff's own codecs, which no image that is read may use. JBIG's library is
 * under the GPL, and LERC's needs the C++ library, which every run would pay for. */
int TIFFInitJBIG(TIFF *tiff, int scheme);
int TIFFInitLERC(TIFF *tiff, int scheme);

int TIFFInitJBIG(TIFF *tiff, int scheme) {
    (void)tiff, (void)scheme;
    return 1;
}

int TIFFInitLERC(TIFF *tiff, int scheme) {
    return TIFFInitJBIG(tiff, scheme);
}

/* ---- Failures ---- */

lt_status refuse_tiff(const tiff_file *self, const char *cause, lt_error *error) {
    return fail(error, self->writes ? LT_ERROR_SYSTEM : LT_ERROR_DATA, "%s: cannot %s the TIFF image: %s",
                lt_file_path(self->file), self->writes ? "encode" : "decode", cause);
}

static void on_error(thandle_t handle, const char *module, const char *format, va_list arguments) {
    (void)module;
    tiff_file *self = handle;
    if (self && !*self->complaint)
        vsnprintf(self->complaint, sizeof self->complaint, format, arguments);
}

/* Two codecs only warn of damage, and make pixels up. Stray bytes in a JPEG stream cost no pixels. */
static void on_warning(thandle_t handle, const char *module, const char *format, va_list arguments) {
    tiff_file *self = handle;
    char text[sizeof self->complaint];
    if (!self || !self->decoding || !module || *self->complaint)
        return;
    vsnprintf(text, sizeof text, format, arguments);
    bool jpeg_is_damaged =
        strstr(text, "Premature end of JPEG") || (strstr(text, "Corrupt JPEG") && !strstr(text, "extraneous"));
    if (jpeg_is_damaged || strncmp(module, "Fax", 3) == 0)
        memcpy(self->complaint, text, sizeof text);
}

void begin_tiff_call(tiff_file *self) {
    *self->complaint = '\0';
    errno = 0;
}

lt_status end_tiff_call(tiff_file *self, bool succeeded, lt_error *error) {
    if (self->failure.status != LT_OK) {
        *error = self->failure;
        return error->status;
    }
    if (ran_out_of_memory())
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    if (succeeded && !(self->decoding && *self->complaint))
        return LT_OK;
    return refuse_tiff(self, *self->complaint ? self->complaint : "it is damaged", error);
}

/* ---- The file ---- */

/* A failure is given as no bytes moved, since libtiff 4.5 takes a count of -1 as an offset into its buffer. */
static tmsize_t on_read(thandle_t handle, void *data, tmsize_t bytes) {
    tiff_file *self = handle;
    if (self->writes)
        bytes = (tmsize_t)larger(smaller(bytes, self->size - self->offset), 0);
    if (self->failure.status != LT_OK ||
        (self->writes ? lt_file_read : read_encoded)(self->file, self->offset, data, bytes, &self->failure) != LT_OK)
        return 0;
    self->offset += bytes;
    self->read_bytes += bytes;
    return bytes;
}

static tmsize_t on_write(thandle_t handle, void *data, tmsize_t bytes) {
    tiff_file *self = handle;
    if (self->failure.status != LT_OK || lt_file_write(self->file, self->offset, data, bytes, &self->failure) != LT_OK)
        return 0;
    self->offset += bytes;
    self->size = larger(self->size, self->offset);
    return bytes;
}

static toff_t on_seek(thandle_t handle, toff_t offset, int origin) {
    tiff_file *self = handle;
    offset += (toff_t)(origin == SEEK_CUR ? self->offset : origin == SEEK_END ? self->size : 0);
    if (offset > INT64_MAX / 2)
        return (toff_t)-1;
    self->offset = (int64_t)offset;
    return offset;
}

static toff_t on_size(thandle_t handle) {
    return (toff_t)((const tiff_file *)handle)->size;
}

static int on_close(thandle_t handle) {
    (void)handle;
    return 0;
}

lt_status open_tiff_file(tiff_file *self, const lt_file *file, const char *mode, lt_error *error) {
    *self = (tiff_file){.file = file, .writes = *mode == 'w', .size = *mode == 'w' ? 0 : lt_file_size(file)};
    TIFFSetErrorHandler(NULL);
    TIFFSetWarningHandler(NULL);
    TIFFSetErrorHandlerExt(on_error);
    TIFFSetWarningHandlerExt(on_warning);
    begin_tiff_call(self);
    self->tiff = TIFFClientOpen("libtiff", mode, self, on_read, on_write, on_seek, on_close, on_size, NULL, NULL);
    return end_tiff_call(self, self->tiff, error);
}

void close_tiff_file(tiff_file *self) {
    if (self->tiff)
        TIFFClose(self->tiff);
    self->tiff = NULL;
}

/* ---- Types ---- */

uint16_t tiff_sample_format(lt_dtype dtype) {
    if (dtype == LT_F16 || dtype == LT_F32 || dtype == LT_F64)
        return SAMPLEFORMAT_IEEEFP;
    return dtype == LT_I8 || dtype == LT_I16 || dtype == LT_I32 || dtype == LT_I64 ? SAMPLEFORMAT_INT
                                                                                   : SAMPLEFORMAT_UINT;
}

bool find_tiff_dtype(int bits, int sample_format, lt_dtype *dtype) {
    for (*dtype = LT_F32; *dtype < LT_BOOL; ++*dtype)
        if (*dtype != LT_BF16 && (int)lt_dtype_size(*dtype) * 8 == bits && tiff_sample_format(*dtype) == sample_format)
            return true;
    return false;
}
