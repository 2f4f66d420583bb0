/* Reads PNG files by rows. An interlaced file holds seven passes in sequence, each with some of the pixels. Each pass
 * gets a libpng reader of its own, so that such a file needs no buffer for the whole image either. */
#include <stdlib.h>
#include <string.h>

#include "../../text.h"
#include "../palette.h"
#include "png_common.h"
#include "reading.h"

#define SIGNATURE_BYTES 8
#define CHECKSUM_BYTES 4

/* libpng's structs and input buffer, and zlib's window. Beside them it has two rows, of up to 8 bytes a pixel. */
#define READER_BYTES (80 * 1024)
#define READER_PIXEL_BYTES 16

typedef struct png_decoder png_decoder;

typedef struct reader {
    png_decoder *owner;
    png_structp png;
    png_infop info;
    int64_t offset;
} reader;

struct png_decoder {
    decoder base;
    reader readers[PNG_INTERLACE_ADAM7_PASSES];
    bool interlaced;
    uint8_t *pass_row;
    int64_t y;
    bool lacks_memory;
    lt_error *error; /* where the call in progress reports a failure */
};

/* libpng reports a failed allocation as if the file were damaged, so the real cause is recorded here. */
static png_voidp on_allocate(png_structp png, png_alloc_size_t bytes) {
    png_decoder *self = png_get_mem_ptr(png);
    void *memory = malloc(bytes);
    self->lacks_memory |= !memory;
    return memory;
}

static void on_error(png_structp png, png_const_charp message) {
    const png_decoder *self = png_get_error_ptr(png);
    if (self->lacks_memory)
        fail(self->error, LT_ERROR_SYSTEM, "out of memory");
    else
        fail(self->error, LT_ERROR_DATA, "%s: cannot decode the PNG image: %s", lt_file_path(self->base.file), message);
    png_longjmp(png, 1);
}

static void on_read(png_structp png, png_bytep data, size_t bytes) {
    reader *from = png_get_io_ptr(png);
    if (read_encoded(from->owner->base.file, from->offset, data, (int64_t)bytes, from->owner->error) != LT_OK)
        png_longjmp(png, 1);
    from->offset += (int64_t)bytes;
}

static lt_status read_header(png_decoder *self, reader *from) {
    png_destroy_read_struct(&from->png, &from->info, NULL);
    *from = (reader){.owner = self};
    from->png =
        png_create_read_struct_2(PNG_LIBPNG_VER_STRING, self, on_error, ignore_warning, self, on_allocate, NULL);
    if (!from->png || !(from->info = png_create_info_struct(from->png)))
        return fail(self->error, LT_ERROR_SYSTEM, "out of memory");
    if (setjmp(png_jmpbuf(from->png)))
        return self->error->status;
    png_set_read_fn(from->png, from, on_read);
    png_set_crc_action(from->png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
    /* Text and colour profiles are skipped, and so may have any size. */
    png_set_keep_unknown_chunks(from->png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_chunk_malloc_max(from->png, 0);
    png_read_info(from->png, from->info);
    return LT_OK;
}

/* ---- Rows ---- */

static int pass_count(const png_decoder *self) {
    return self->interlaced ? PNG_INTERLACE_ADAM7_PASSES : 1;
}

/* A small image has passes without columns, which are left out of the file. */
static int64_t rows_in_pass(const decoder *base, int pass) {
    return PNG_PASS_COLS(base->width, pass) > 0 ? PNG_PASS_ROWS(base->height, pass) : 0;
}

static lt_status reach_pass(png_decoder *self, int pass) {
    const reader *from = &self->readers[pass];
    if (setjmp(png_jmpbuf(from->png)))
        return self->error->status;
    if (self->base.meaning != SAMPLES_ARE_VALUES)
        png_set_packing(from->png);
    else
        png_set_expand(from->png);
    use_native_byte_order(from->png);
    png_read_update_info(from->png, from->info);
    if (png_get_image_width(from->png, from->info) != self->base.width ||
        (int64_t)png_get_rowbytes(from->png, from->info) != self->base.width * pixel_bytes(self->base.format))
        png_error(from->png, "it has changed since it was opened");
    for (int earlier = 0; earlier < pass; earlier++)
        for (int64_t row = 0; row < rows_in_pass(&self->base, earlier); row++)
            png_read_row(from->png, NULL, NULL);
    return LT_OK;
}

static lt_status start(decoder *base, lt_error *error) {
    png_decoder *self = (png_decoder *)base;
    self->error = error;
    self->y = 0;
    if (self->interlaced && !self->pass_row &&
        !(self->pass_row = malloc((size_t)(base->width * pixel_bytes(base->format)))))
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    for (int pass = 0; pass < pass_count(self); pass++) {
        TRY(read_header(self, &self->readers[pass]));
        TRY(reach_pass(self, pass));
    }
    return LT_OK;
}

static lt_status read_row(const reader *from, uint8_t *row) {
    if (setjmp(png_jmpbuf(from->png)))
        return from->owner->error->status;
    png_read_row(from->png, row, NULL);
    return LT_OK;
}

static lt_status read_end(const reader *from) {
    if (setjmp(png_jmpbuf(from->png)))
        return from->owner->error->status;
    png_read_end(from->png, NULL);
    return LT_OK;
}

static lt_status gather_passes(png_decoder *self, uint8_t *row) {
    int64_t size = pixel_bytes(self->base.format);
    for (int pass = 0; pass < PNG_INTERLACE_ADAM7_PASSES; pass++) {
        if (!PNG_ROW_IN_INTERLACE_PASS(self->y, pass) || rows_in_pass(&self->base, pass) == 0)
            continue;
        TRY(read_row(&self->readers[pass], self->pass_row));
        for (int64_t i = 0; i < PNG_PASS_COLS(self->base.width, pass); i++)
            memcpy(row + PNG_COL_FROM_PASS_COL(i, pass) * size, self->pass_row + i * size, (size_t)size);
    }
    return LT_OK;
}

static lt_status next_row(decoder *base, void *row, lt_error *error) {
    png_decoder *self = (png_decoder *)base;
    self->error = error;
    TRY(self->interlaced ? gather_passes(self, row) : read_row(self->readers, row));
    return ++self->y == base->height ? read_end(&self->readers[pass_count(self) - 1]) : LT_OK;
}

/* ---- Opening ---- */

static void close_decoder(decoder *base) {
    png_decoder *self = (png_decoder *)base;
    for (reader *from = self->readers; from < self->readers + PNG_INTERLACE_ADAM7_PASSES; from++)
        png_destroy_read_struct(&from->png, &from->info, NULL);
    free(self->pass_row);
    free(self);
}

/* Reads the EXIF chunk directly. libpng would load it whole, and would find one that follows the pixels too late. */
static lt_status find_orientation(decoder *base, lt_error *error) {
    uint8_t head[8] = {0}; /* a chunk's length and type */
    for (int64_t at = SIGNATURE_BYTES; memcmp(head + 4, "IEND", 4) != 0;) {
        TRY(read_encoded(base->file, at, head, sizeof head, error));
        int64_t data = at + (int64_t)sizeof head, end = data + unpack_number(head, 4, true);
        if (memcmp(head + 4, "eXIf", 4) == 0)
            TRY(read_orientation(base->file, data, end, &base->orientation, error));
        at = end + CHECKSUM_BYTES;
    }
    return LT_OK;
}

static sample_meaning meaning_of_pixels(const reader *from, palette_use use) {
    png_colorp stored;
    int count = 0;
    colour palette[PALETTE_SIZE];
    png_get_PLTE(from->png, from->info, &stored, &count);
    for (int i = 0; i < count; i++)
        palette[i] = (colour){stored[i].red, stored[i].green, stored[i].blue};
    return meaning_of_palette(palette, count, use);
}

lt_status open_png(const lt_file *file, palette_use use, decoder **opened, lt_error *error) {
    png_decoder *self = calloc(1, sizeof *self);
    if (!self)
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    decoder *base = *opened = &self->base;
    *base = (decoder){.file = file,
                      .depth = 1,
                      .orientation = 1,
                      .sequential = true,
                      .start = start,
                      .next_row = next_row,
                      .close = close_decoder};
    self->error = error;
    TRY(read_header(self, self->readers));

    png_const_structp png = self->readers->png;
    png_const_infop info = self->readers->info;
    int type = png_get_color_type(png, info);
    bool alpha = (type & PNG_COLOR_MASK_ALPHA) || png_get_valid(png, info, PNG_INFO_tRNS);
    base->width = png_get_image_width(png, info);
    base->height = png_get_image_height(png, info);
    base->meaning = type == PNG_COLOR_TYPE_PALETTE ? meaning_of_pixels(self->readers, use) : SAMPLES_ARE_VALUES;
    int channels = base->meaning != SAMPLES_ARE_VALUES ? 1 : (type & PNG_COLOR_MASK_COLOR ? 3 : 1) + alpha;
    base->format = (pixel_format){channels, png_get_bit_depth(png, info) > 8 ? LT_U16 : LT_U8, false};
    self->interlaced = png_get_interlace_type(png, info) != PNG_INTERLACE_NONE;
    base->working_bytes = pass_count(self) * (READER_BYTES + READER_PIXEL_BYTES * base->width) +
                          self->interlaced * base->width * pixel_bytes(base->format);
    return find_orientation(base, error);
}
