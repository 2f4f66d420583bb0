#include "picture.h"

#include <stdlib.h>
#include <string.h>

#include "../text.h"

/* Rows that become columns are gathered in a band of this size, so that they are not written a pixel at a time. */
#define BAND_BYTES (1 << 20)

/* The steps that make an image upright: first its columns and rows are reversed, and then it is transposed. */
typedef struct turn {
    bool reverse_columns, reverse_rows, transpose;
} turn;

static turn turn_of(const decoder *source) {
    static const turn by_orientation[] = {{0, 0, 0}, {1, 0, 0}, {1, 1, 0}, {0, 1, 0},
                                          {0, 0, 1}, {0, 1, 1}, {1, 1, 1}, {1, 0, 1}};
    return by_orientation[source->orientation - 1];
}

/* The bytes of the longer side, so that one buffer holds a row of the file or of the upright picture. */
static int64_t row_capacity(const picture *self) {
    return (self->width > self->height ? self->width : self->height) * pixel_bytes(self->decoder->format);
}

static int64_t band_rows(const decoder *source) {
    int64_t rows = BAND_BYTES / (source->width * pixel_bytes(source->format)) + 1;
    return rows < source->height ? rows : source->height;
}

static int64_t band_bytes(const decoder *source) {
    return turn_of(source).transpose ? band_rows(source) * source->width * pixel_bytes(source->format) : 0;
}

static lt_status open_decoder(const lt_file *file, bool labels, decoder **opened, lt_error *error) {
    char magic[4];
    if (lt_file_size(file) < (int64_t)sizeof magic)
        return LT_OK;
    TRY(lt_file_read(file, 0, magic, sizeof magic, error));
    if (memcmp(magic, "\x89PNG", 4) == 0)
        return open_png(file, labels, opened, error);
    return memcmp(magic, "\xff\xd8\xff", 3) == 0 ? open_jpeg(file, opened, error) : LT_OK;
}

lt_status picture_open(picture *self, lt_session *session, const lt_file *file, bool labels, lt_error *error) {
    *self = (picture){0};
    TRY(open_decoder(file, labels, &self->decoder, error));
    decoder *source = self->decoder;
    if (!source)
        return LT_OK;
    turn turning = turn_of(source);
    self->width = turning.transpose ? source->height : source->width;
    self->height = turning.transpose ? source->width : source->height;
    if (turning.transpose || turning.reverse_rows)
        self->canvas.bytes = self->width * self->height * pixel_bytes(source->format);
    TRY(store_open(&self->canvas, session, error));
    TRY(store_open(&source->scans, session, error));
    return lt_session_reserve(session, source->working_bytes + row_capacity(self) + band_bytes(source), error);
}

void picture_close(picture *self) {
    if (self->decoder) {
        store_close(&self->decoder->scans);
        self->decoder->close(self->decoder);
    }
    store_close(&self->canvas);
    free(self->row);
}

bool picture_is_sequential(const picture *self) {
    return self->canvas.bytes == 0;
}

/* ---- Decoding ---- */

static void reverse_pixels(uint8_t *row, int64_t count, int64_t size) {
    for (uint8_t *left = row, *right = row + (count - 1) * size; left < right; left += size, right -= size)
        for (int64_t i = 0; i < size; i++) {
            uint8_t byte = left[i];
            left[i] = right[i];
            right[i] = byte;
        }
}

static lt_status restart(picture *self, lt_error *error) {
    self->rows_decoded = 0;
    return self->decoder->start(self->decoder, error);
}

static lt_status decode_row(picture *self, uint8_t *row, lt_error *error) {
    decoder *source = self->decoder;
    TRY(source->next_row(source, row, error));
    self->rows_decoded++;
    if (turn_of(source).reverse_columns)
        reverse_pixels(row, source->width, pixel_bytes(source->format));
    return LT_OK;
}

static lt_status paint_row_from_below(picture *self, lt_error *error) {
    int64_t bytes = self->width * pixel_bytes(self->decoder->format);
    TRY(decode_row(self, self->row, error));
    return store_write(&self->canvas, (self->height - self->rows_decoded) * bytes, self->row, bytes, error);
}

/* The file's next rows become columns of the canvas. */
static lt_status paint_columns(picture *self, lt_error *error) {
    const decoder *source = self->decoder;
    bool reversed = turn_of(source).reverse_rows;
    int64_t size = pixel_bytes(source->format), stride = source->width * size;
    int64_t first = self->rows_decoded, left = source->height - first;
    int64_t count = left < band_rows(source) ? left : band_rows(source), x = reversed ? left - count : first;
    for (int64_t i = 0; i < count; i++)
        TRY(decode_row(self, self->band + (reversed ? count - 1 - i : i) * stride, error));
    for (int64_t y = 0; y < self->height; y++) {
        for (int64_t i = 0; i < count; i++)
            memcpy(self->row + i * size, self->band + i * stride + y * size, (size_t)size);
        TRY(store_write(&self->canvas, (y * self->width + x) * size, self->row, count * size, error));
    }
    return LT_OK;
}

/* Decodes the whole file once, filling any canvas. A damaged file then fails before the model's work starts, even if
 * the model reads only the rows above the damage. */
static lt_status decode_whole(picture *self, lt_error *error) {
    const decoder *source = self->decoder;
    if (!self->row && !(self->row = malloc((size_t)(row_capacity(self) + band_bytes(source)))))
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    self->band = self->row + row_capacity(self);
    TRY(restart(self, error));
    if (picture_is_sequential(self) && source->scans.bytes > 0)
        return LT_OK;
    while (self->rows_decoded < source->height)
        TRY(picture_is_sequential(self) ? decode_row(self, self->row, error)
            : turn_of(source).transpose ? paint_columns(self, error)
                                        : paint_row_from_below(self, error));
    return LT_OK;
}

lt_status picture_pixels(picture *self, int64_t y, int64_t x, int64_t count, const uint8_t **pixels, lt_error *error) {
    if (!self->checked)
        TRY(decode_whole(self, error));
    self->checked = true;
    int64_t size = pixel_bytes(self->decoder->format);
    *pixels = self->row + x * size;
    if (!picture_is_sequential(self))
        return store_read(&self->canvas, (y * self->width + x) * size, self->row + x * size, count * size, error);
    if (y < self->rows_decoded - 1)
        TRY(restart(self, error));
    while (self->rows_decoded <= y)
        TRY(decode_row(self, self->row, error));
    return LT_OK;
}
