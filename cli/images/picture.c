#include "picture.h"

#include <stdlib.h>
#include <string.h>

#include "../text.h"

/* Rows that become columns are gathered in a band of this size, so that they are not written a pixel at a time. */
#define BAND_BYTES (1 << 20)
#define MOST_SAMPLES 0x1p44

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

lt_status find_picture_kind(const lt_file *file, const picture_kind **kind, lt_error *error) {
    static const struct {
        const char *magic; /* A question mark stands for any byte. */
        int bytes;
        picture_kind kind;
    } signatures[] = {{"\x89PNG", 4, {open_png, BASIC_CODE}},      {"\xff\xd8\xff", 3, {open_jpeg, BASIC_CODE}},
                      {"II*\0", 4, {open_tiff, TIFF_CODE}},        {"MM\0*", 4, {open_tiff, TIFF_CODE}},
                      {"II+\0", 4, {open_tiff, TIFF_CODE}},        {"MM\0+", 4, {open_tiff, TIFF_CODE}},
                      {"RIFF????WEBP", 12, {open_webp, WEBP_CODE}}};
    char head[12];
    int64_t bytes = smaller(sizeof head, lt_file_size(file));
    *kind = NULL;
    TRY(lt_file_read(file, 0, head, bytes, error));
    for (size_t i = 0; i < sizeof signatures / sizeof *signatures; i++) {
        const char *magic = signatures[i].magic;
        int same = 0;
        while (same < smaller(bytes, signatures[i].bytes) && (magic[same] == '?' || magic[same] == head[same]))
            same++;
        if (same == signatures[i].bytes)
            *kind = &signatures[i].kind;
    }
    return LT_OK;
}

lt_status picture_open(picture *self, lt_session *session, const lt_file *file, decoder_opener *open, palette_use use,
                       lt_error *error) {
    *self = (picture){0};
    TRY(open(file, use, &self->decoder, error));
    decoder *source = self->decoder;
    turn turning = turn_of(source);
    self->width = turning.transpose ? source->height : source->width;
    self->height = turning.transpose ? source->width : source->height;
    if ((double)self->width * (double)self->height * (double)source->depth * source->format.channels > MOST_SAMPLES)
        return fail(error, LT_ERROR_DATA, "%s: the image has more than 2^44 samples", lt_file_path(file));
    if (turning.transpose || turning.reverse_rows)
        self->canvas.bytes = self->width * self->height * pixel_bytes(source->format);
    TRY(store_open(&self->canvas, session, error));
    return store_open(&source->scans, session, error);
}

int64_t picture_bytes(const picture *self) {
    const decoder *source = self->decoder;
    return source->working_bytes + row_capacity(self) + band_bytes(source) + store_memory(&self->canvas) +
           store_memory(&source->scans);
}

void picture_close(picture *self) {
    if (self->decoder) {
        store_close(&self->decoder->scans);
        self->decoder->close(self->decoder);
    }
    store_close(&self->canvas);
    free(self->row);
}

static bool has_canvas(const picture *self) {
    return self->canvas.bytes > 0;
}

bool picture_is_sequential(const picture *self) {
    return !has_canvas(self) && self->decoder->sequential;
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
    TRY(source->read ? source->read(source, 0, self->rows_decoded, 0, source->width, row, error)
                     : source->next_row(source, row, error));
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

lt_status picture_check_rest(picture *self, lt_error *error) {
    const decoder *source = self->decoder;
    /* A file with several scans is decoded whole when it starts. One that is read in parts may be far too large. */
    while (self->checked && source->next_row && !source->scans.bytes && self->rows_decoded < source->height)
        TRY(decode_row(self, self->row, error));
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
    self->checked = true;
    while (has_canvas(self) && self->rows_decoded < source->height)
        TRY(turn_of(source).transpose ? paint_columns(self, error) : paint_row_from_below(self, error));
    return self->checks_later ? LT_OK : picture_check_rest(self, error);
}

lt_status picture_pixels(picture *self, int64_t z, int64_t y, int64_t x, int64_t count, const uint8_t **pixels,
                         lt_error *error) {
    decoder *source = self->decoder;
    if (!self->checked)
        TRY(decode_whole(self, error));
    int64_t size = pixel_bytes(source->format);
    uint8_t *place = self->row + x * size;
    *pixels = place;
    if (has_canvas(self))
        return store_read(&self->canvas, (y * self->width + x) * size, place, count * size, error);
    if (source->read) {
        bool mirrored = turn_of(source).reverse_columns;
        TRY(source->read(source, z, y, mirrored ? self->width - x - count : x, count, place, error));
        if (mirrored)
            reverse_pixels(place, count, size);
        return LT_OK;
    }
    if (y < self->rows_decoded - 1)
        TRY(restart(self, error));
    while (self->rows_decoded <= y)
        TRY(decode_row(self, self->row, error));
    return LT_OK;
}
