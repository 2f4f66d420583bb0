/* Reads TIFF files a tile or a strip at a time. The pages that are as large as the first one make a stack. Others are
 * passed over: they are the smaller levels of a pyramid, a slide's label, or a preview. */
#include <stdlib.h>
#include <string.h>

#include "../../text.h"
#include "../tile_cache.h"
#include "reading.h"
#include "tiff_page.h"

#define BAND_BYTES                                                                                                     \
    (256 * 1024) /* A strip that is larger than this is read in bands of rows, where that can be done.                 \
                  */
#define MOST_PAGES (1 << 20)

/* Bounds on libtiff's memory. It holds a page's tags up to three times while it reads them, two numbers for each block,
 * and a record of each page that it has seen. */
#define LIBRARY_BYTES (512 * 1024)
#define TAG_COPIES 3
#define BYTES_PER_BLOCK 16
#define BYTES_PER_PAGE 192

typedef enum access {
    BY_BLOCKS,      /* a tile or a strip is decoded whole */
    BY_SCANLINES,   /* a large strip is decoded forwards, a row at a time */
    BY_STORED_ROWS, /* rows that are not compressed are read from where they lie */
} access;

typedef struct tiff_decoder {
    decoder base;
    tiff_file file;
    tiff_page page;
    tiff_colours colours;
    palette_use use;
    uint64_t *directories; /* where each page of the stack lies */
    int64_t current_page;
    int64_t directory_bytes, largest_block; /* the most that any page's tags take, and its compressed data */

    access access;
    int64_t next_scanline;
    tile_cache tiles;
    uint8_t *stored, *pixels; /* one plane of a tile as libtiff gives it, and the tile */
} tiff_decoder;

static int64_t stored_row_bytes(const tiff_page *page) {
    return divide_up((int64_t)page->block_width * (page->samples / page->planes) * page->bits, 8);
}

static int64_t sample_row_bytes(const tiff_decoder *self) {
    return (int64_t)self->page.block_width * self->page.samples * (int64_t)lt_dtype_size(self->colours.dtype);
}

static int64_t stored_bytes(const tiff_decoder *self) {
    return self->tiles.tile_height * stored_row_bytes(&self->page);
}

static int64_t tile_bytes(const tiff_decoder *self) {
    return self->tiles.tile_height *
           larger(sample_row_bytes(self), self->page.block_width * pixel_bytes(self->colours.format));
}

/* ---- Decoding ---- */

static lt_status turn_to_page(tiff_decoder *self, int64_t z, lt_error *error) {
    if (self->current_page == z)
        return LT_OK;
    TIFF *tiff = self->file.tiff;
    self->current_page = -1;
    self->next_scanline = 0;
    self->file.decoding = false;
    begin_tiff_call(&self->file);
    bool found = TIFFCurrentDirOffset(tiff) == self->directories[z] || TIFFSetSubDirectory(tiff, self->directories[z]);
    if (found && self->page.photometric == PHOTOMETRIC_YCBCR)
        found = TIFFSetField(tiff, TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    TRY(end_tiff_call(&self->file, found, error));
    tiff_page page = read_tiff_page(tiff);
    int64_t row_bytes = page.tiled ? TIFFTileRowSize(tiff) : TIFFScanlineSize(tiff);
    if (memcmp(&page, &self->page, sizeof page) != 0 || row_bytes != stored_row_bytes(&page))
        return refuse_tiff(&self->file, "its tags contradict each other", error);
    TRY(interpret_tiff_page(&self->file, &page, self->use, &self->colours, error));
    self->current_page = z;
    self->file.decoding = true;
    return LT_OK;
}

/* GDAL leaves out the blocks that hold only zeros. */
static bool is_left_out(TIFF *tiff, uint32_t block) {
    return TIFFGetStrileByteCount(tiff, block) == 0 && TIFFGetStrileOffset(tiff, block) == 0;
}

static lt_status read_block(tiff_decoder *self, int64_t y, int64_t x, int plane, int64_t rows, lt_error *error) {
    TIFF *tiff = self->file.tiff;
    bool tiled = self->page.tiled;
    uint32_t block = tiled ? TIFFComputeTile(tiff, (uint32_t)x, (uint32_t)y, 0, (uint16_t)plane)
                           : TIFFComputeStrip(tiff, (uint32_t)y, (uint16_t)plane);
    tmsize_t bytes = (tmsize_t)(tiled ? stored_bytes(self) : rows * stored_row_bytes(&self->page));
    memset(self->stored, 0, (size_t)bytes);
    if (is_left_out(tiff, block))
        return LT_OK;
    begin_tiff_call(&self->file);
    tmsize_t decoded = (tiled ? TIFFReadEncodedTile : TIFFReadEncodedStrip)(tiff, block, self->stored, bytes);
    return end_tiff_call(&self->file, decoded == bytes, error);
}

/* A codec cannot skip rows, so those from the strip's start or from the latest row on are decoded too. */
static lt_status read_scanline(tiff_decoder *self, int64_t y, uint8_t *row, lt_error *error) {
    int64_t first = y - y % self->page.block_height;
    if (self->next_scanline < first || self->next_scanline > y)
        self->next_scanline = first;
    for (; self->next_scanline <= y; self->next_scanline++) {
        begin_tiff_call(&self->file);
        int decoded = TIFFReadScanline(self->file.tiff, row, (uint32_t)self->next_scanline, 0);
        TRY(end_tiff_call(&self->file, decoded == 1, error));
    }
    return LT_OK;
}

static void swap_bytes(uint8_t *row, int64_t bytes, int bits) {
    if (bits == 16)
        TIFFSwabArrayOfShort((uint16_t *)row, (tmsize_t)bytes / 2);
    if (bits == 32)
        TIFFSwabArrayOfLong((uint32_t *)row, (tmsize_t)bytes / 4);
    if (bits == 64)
        TIFFSwabArrayOfLong8((uint64_t *)row, (tmsize_t)bytes / 8);
}

/* libtiff would load the whole strip, and many programs write an image as one. */
static lt_status read_stored_row(tiff_decoder *self, int64_t y, int plane, uint8_t *row, lt_error *error) {
    TIFF *tiff = self->file.tiff;
    uint32_t strip = TIFFComputeStrip(tiff, (uint32_t)y, (uint16_t)plane);
    int64_t bytes = stored_row_bytes(&self->page), offset = y % self->page.block_height * bytes;
    if ((uint64_t)(offset + bytes) > TIFFGetStrileByteCount(tiff, strip))
        return refuse_tiff(&self->file, "a strip is too short for its rows", error);
    TRY(read_encoded(self->base.file, (int64_t)TIFFGetStrileOffset(tiff, strip) + offset, row, bytes, error));
    if (TIFFIsByteSwapped(tiff))
        swap_bytes(row, bytes, self->page.bits);
    return LT_OK;
}

static lt_status read_plane(tiff_decoder *self, int64_t y, int64_t x, int plane, int64_t rows, lt_error *error) {
    if (self->access == BY_BLOCKS)
        return read_block(self, y, x, plane, rows, error);
    for (int64_t i = 0; i < rows; i++) {
        uint8_t *row = self->stored + i * stored_row_bytes(&self->page);
        TRY(self->access == BY_SCANLINES ? read_scanline(self, y + i, row, error)
                                         : read_stored_row(self, y + i, plane, row, error));
    }
    return LT_OK;
}

static lt_status decode_tile(decoder *base, int64_t z, int64_t y, int64_t x, const uint8_t **pixels, lt_error *error) {
    tiff_decoder *self = (tiff_decoder *)base;
    const tiff_page *page = &self->page;
    int64_t rows = smaller(self->tiles.tile_height, base->height - y);
    TRY(turn_to_page(self, z, error));
    for (int plane = 0; plane < page->planes; plane++) {
        TRY(read_plane(self, y, x, plane, rows, error));
        for (int64_t i = 0; i < rows; i++)
            unpack_tiff_row(page, self->stored + i * stored_row_bytes(page), plane, page->block_width,
                            self->pixels + i * sample_row_bytes(self));
    }
    finish_tiff_pixels(page, &self->colours, rows * page->block_width, self->pixels);
    *pixels = self->pixels;
    return LT_OK;
}

static lt_status start(decoder *base, lt_error *error) {
    tiff_decoder *self = (tiff_decoder *)base;
    if (!self->stored)
        self->stored = malloc((size_t)stored_bytes(self));
    if (!self->pixels)
        self->pixels = calloc(1, (size_t)tile_bytes(self));
    if (!self->stored || !self->pixels)
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    return start_tile_cache(&self->tiles, error);
}

static lt_status read_pixels(decoder *base, int64_t z, int64_t y, int64_t x, int64_t count, void *pixels,
                             lt_error *error) {
    return read_tiles(&((tiff_decoder *)base)->tiles, z, y, x, count, pixels, error);
}

/* ---- Pages ---- */

/* A file that lacks some of its blocks is refused before the model's work starts. */
static lt_status measure_blocks(tiff_decoder *self, lt_error *error) {
    TIFF *tiff = self->file.tiff;
    uint64_t size = (uint64_t)self->file.size;
    uint32_t count = self->page.tiled ? TIFFNumberOfTiles(tiff) : TIFFNumberOfStrips(tiff), present = 0;
    for (uint32_t block = 0; block < count; block++) {
        uint64_t offset = TIFFGetStrileOffset(tiff, block), bytes = TIFFGetStrileByteCount(tiff, block);
        if (offset > size || bytes > size - offset)
            return fail(error, LT_ERROR_DATA, "%s: the file is cut short", lt_file_path(self->base.file));
        self->largest_block = larger(self->largest_block, (int64_t)bytes);
        present += !is_left_out(tiff, block);
    }
    /* libtiff fills up a list of blocks that is too short, and those would pass for blocks that are left out. */
    if (present < count && self->file.read_bytes < 2 * (int64_t)sizeof(uint16_t) * count)
        return refuse_tiff(&self->file, "it has fewer strips or tiles than its size needs", error);
    return LT_OK;
}

static bool is_preview(TIFF *tiff) {
    uint32_t kind;
    return TIFFGetField(tiff, TIFFTAG_SUBFILETYPE, &kind) && (kind & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK));
}

static lt_status add_page(tiff_decoder *self, lt_error *error) {
    decoder *base = &self->base;
    tiff_page page = read_tiff_page(self->file.tiff);
    if (is_preview(self->file.tiff))
        return LT_OK;
    if ((uint64_t)page.width * page.height > (uint64_t)self->page.width * self->page.height)
        return refuse_tiff(&self->file, "a later page is larger than the first; save the one that you mean", error);
    if (page.width != self->page.width || page.height != self->page.height)
        return LT_OK;
    tiff_colours colours;
    TRY(interpret_tiff_page(&self->file, &page, self->use, &colours, error));
    if (memcmp(&page, &self->page, sizeof page) != 0 || colours.meaning != self->colours.meaning)
        return refuse_tiff(&self->file, "its pages have one size, but are stored in different ways", error);
    if ((base->depth & (base->depth - 1)) == 0) {
        uint64_t *grown = realloc(self->directories, (size_t)larger(2 * base->depth, 1) * sizeof *grown);
        if (!grown)
            return fail(error, LT_ERROR_SYSTEM, "out of memory");
        self->directories = grown;
    }
    self->directories[base->depth++] = TIFFCurrentDirOffset(self->file.tiff);
    return measure_blocks(self, error);
}

static lt_status list_pages(tiff_decoder *self, lt_error *error) {
    tiff_file *file = &self->file;
    for (int64_t pages = 1; pages <= MOST_PAGES; pages++) {
        int64_t blocks = TIFFIsTiled(file->tiff) ? TIFFNumberOfTiles(file->tiff) : TIFFNumberOfStrips(file->tiff);
        self->directory_bytes = larger(self->directory_bytes, TAG_COPIES * file->read_bytes + BYTES_PER_BLOCK * blocks);
        self->base.working_bytes += BYTES_PER_PAGE;
        TRY(add_page(self, error));
        if (TIFFLastDirectory(file->tiff))
            return LT_OK;
        file->read_bytes = 0;
        begin_tiff_call(file);
        int found = TIFFReadDirectory(file->tiff);
        TRY(end_tiff_call(file, found, error));
    }
    return refuse_tiff(file, "it has too many pages", error);
}

/* The number after `key` in a description, or 1. */
static int64_t described(const char *description, const char *key) {
    const char *at = strstr(description, key);
    return at ? strtoll(at + strlen(key), NULL, 10) : 1;
}

/* What ImageJ or OME-XML says of the pages. Those programs also store channels and times as pages. */
typedef struct stack_description {
    int64_t pages; /* 1 unless it is stated */
    bool mixes_axes;
} stack_description;

static stack_description describe_stack(const tiff_decoder *self) {
    const char *text;
    if (!TIFFGetField(self->file.tiff, TIFFTAG_IMAGEDESCRIPTION, &text))
        return (stack_description){1, false};
    bool ome = strstr(text, "<OME") != NULL;
    if (!ome && strncmp(text, "ImageJ=", 7) != 0)
        return (stack_description){1, false};
    bool channels = described(text, ome ? " SizeC=\"" : "\nchannels=") > self->page.samples;
    bool slices = described(text, ome ? " SizeZ=\"" : "\nslices=") > 1;
    bool times = described(text, ome ? " SizeT=\"" : "\nframes=") > 1;
    return (stack_description){ome ? 1 : described(text, "\nimages="), channels || (slices && times)};
}

static lt_status find_stack(tiff_decoder *self, lt_error *error) {
    if (is_preview(self->file.tiff))
        return refuse_tiff(&self->file, "its first page is only a preview, as in a camera's raw file", error);
    stack_description stated = describe_stack(self);
    TRY(list_pages(self, error));
    if (stated.pages > self->base.depth)
        return refuse_tiff(&self->file, "it lists fewer pages than ImageJ has put in it; save it as BigTIFF", error);
    if (self->base.depth > 1 && stated.mixes_axes)
        return refuse_tiff(&self->file,
                           "its pages are a hyperstack, with channels or times among the slices; "
                           "save the channels as samples of each pixel, or the array as .npy",
                           error);
    if (self->base.depth > 1 && self->page.orientation != ORIENTATION_TOPLEFT)
        return refuse_tiff(&self->file, "it is a stack whose pages are turned or mirrored", error);
    return LT_OK;
}

/* ---- Opening ---- */

/* What a codec holds beside its input and output: a window, or a block's coefficients or pixels. */
static int64_t codec_bytes(const tiff_decoder *self) {
    const tiff_page *page = &self->page;
    int64_t row = stored_row_bytes(page), block = page->block_height * row;
    switch (page->compression) {
    case COMPRESSION_ZSTD:
    case COMPRESSION_LZMA:
        return block + LIBRARY_BYTES;
    case COMPRESSION_JPEG:
        return self->access == BY_BLOCKS ? 2 * block + 40 * row : 40 * row;
    case COMPRESSION_WEBP:
        return 4 * block + self->largest_block + LIBRARY_BYTES;
    default:
        return page->bits == 1 ? 16 * (int64_t)page->block_width : row;
    }
}

static void choose_access(tiff_decoder *self) {
    const tiff_page *page = &self->page;
    int64_t band_rows = divide_up(BAND_BYTES, sample_row_bytes(self));
    if (!page->tiled && page->block_height > band_rows) {
        if (page->compression == COMPRESSION_NONE && page->fill_order == FILLORDER_MSB2LSB)
            self->access = BY_STORED_ROWS;
        else if (page->planes == 1 && page->compression != COMPRESSION_WEBP)
            self->access = BY_SCANLINES;
    }
    self->tiles = (tile_cache){.image = &self->base,
                               .tile_width = page->block_width,
                               .tile_height = self->access == BY_BLOCKS ? page->block_height : band_rows,
                               .decode = decode_tile};
}

static void measure(tiff_decoder *self) {
    decoder *base = &self->base;
    int64_t input = self->access == BY_STORED_ROWS ? 0 : self->largest_block;
    int64_t blocks = input + codec_bytes(self) + stored_bytes(self) + tile_bytes(self);
    /* The buffer for the input is allocated again for each larger block, which leaves holes. */
    base->working_bytes += LIBRARY_BYTES + self->directory_bytes + blocks + smaller(input, LIBRARY_BYTES);
    base->whole_bytes = blocks > 16 * (int64_t)BAND_BYTES ? blocks : 0;
    measure_tile_cache(&self->tiles);
}

static void close_decoder(decoder *base) {
    tiff_decoder *self = (tiff_decoder *)base;
    close_tiff_file(&self->file);
    close_tile_cache(&self->tiles);
    free(self->directories);
    free(self->stored);
    free(self->pixels);
    free(self);
}

lt_status open_tiff(const lt_file *file, palette_use use, decoder **opened, lt_error *error) {
    tiff_decoder *self = calloc(1, sizeof *self);
    if (!self)
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    decoder *base = *opened = &self->base;
    *base = (decoder){.file = file, .start = start, .read = read_pixels, .close = close_decoder};
    self->use = use;
    self->current_page = -1;
    TRY(open_tiff_file(&self->file, file, "rmc", error)); /* It is not mapped, and its strips are left as they are. */
    self->page = read_tiff_page(self->file.tiff);
    TRY(interpret_tiff_page(&self->file, &self->page, use, &self->colours, error));
    TRY(find_stack(self, error));
    base->width = self->page.width;
    base->height = self->page.height;
    base->format = self->colours.format;
    base->meaning = self->colours.meaning;
    base->orientation = self->page.orientation >= 1 && self->page.orientation <= 8 ? self->page.orientation : 1;
    base->sequential = !self->page.tiled || base->depth > 1;
    choose_access(self);
    measure(self);
    return LT_OK;
}
