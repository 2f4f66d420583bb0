/* Writes TIFF files. The run has left the output in a file of its own, in whatever order suited the plan, and this
 * compresses it a tile or a strip at a time. */
#include <string.h>

#include "../../text.h"
#include "../palette.h"
#include "../pixels.h"
#include "reading.h"
#include "tiff_file.h"

#define BLOCK_BYTES (256 * 1024)
#define BAND_BYTES                                                                                                     \
    (1024 * 1024) /* Neighbouring tiles are read together, so that a read is not just one tile's row.                  \
                   */
#define LARGEST_TILE 256
#define SMALLEST_TILE 16
#define LONGEST_STRIPPED_SIDE 4096
#define FASTEST_LEVEL 1

/* libtiff allocates its own memory: the compressors, a block twice, and a page's lists of blocks twice. That is counted
 * as a part of the workspace which is never touched. */
#define LIBRARY_BYTES (1024 * 1024)
#define BYTES_PER_BLOCK 32
#define BYTES_PER_PAGE 192

typedef struct geometry {
    int64_t pages, height, width;
    pixel_format format;
    bool tiled;
    int64_t block_width, block_height, band_width;
} geometry;

static int64_t block_bytes(const geometry *image) {
    return image->block_height * image->block_width * pixel_bytes(image->format);
}

static int64_t band_bytes(const geometry *image) {
    return image->block_height * image->band_width * pixel_bytes(image->format);
}

static int64_t block_count(const geometry *image) {
    return divide_up(image->height, image->block_height) * divide_up(image->width, image->block_width);
}

static void choose_blocks(geometry *image) {
    int64_t size = pixel_bytes(image->format), side = LARGEST_TILE;
    while (side > SMALLEST_TILE && side * side * size > BLOCK_BYTES)
        side /= 2;
    image->tiled = larger(image->height, image->width) > LONGEST_STRIPPED_SIDE;
    image->block_width = image->tiled ? side : image->width;
    image->block_height = image->tiled ? side : smaller(divide_up(BLOCK_BYTES, image->width * size), image->height);
    image->band_width = smaller(image->block_width * divide_up(BAND_BYTES, block_bytes(image)), image->width);
}

/* The last axes are the height, the width and any channels, which an argmax has taken away. The others are pages. */
static bool find_geometry(const lt_tensor_info *output, const encoder_settings *settings, geometry *image) {
    const int64_t *dims = output->shape.dims;
    int rank = output->shape.rank;
    bool has_channels =
        settings->model_rank < 0 ? rank > 3 : settings->has_channel_axis && rank == settings->model_rank;
    int64_t channels = has_channels ? dims[--rank] : 1;
    if (rank < 2 || channels < 1 || channels > UINT16_MAX)
        return false;
    *image = (geometry){
        .pages = 1, .height = dims[rank - 2], .width = dims[rank - 1], .format = {(int)channels, output->dtype, false}};
    for (int axis = 0; axis < rank - 2; axis++)
        image->pages *= dims[axis];
    if (image->pages < 1 || smaller(image->height, image->width) < 1 || larger(image->height, image->width) > INT32_MAX)
        return false;
    choose_blocks(image);
    return true;
}

static int64_t measure(void *user, const lt_tensor_info *output) {
    const encoder_settings *settings = user;
    geometry image;
    if (find_geometry(output, settings, &image))
        return band_bytes(&image) + 4 * block_bytes(&image) + LIBRARY_BYTES + BYTES_PER_BLOCK * block_count(&image) +
               BYTES_PER_PAGE * image.pages;
    fail(settings->failure, LT_ERROR_DATA,
         "%.400s: output '%.200s' is %s with its channels last, and a TIFF file holds images with a height and a width",
         output->path, output->name, format_shape(&output->shape).text);
    return -1;
}

/* ---- Tags ---- */

static bool set_palette(TIFF *tiff) {
    uint16_t red[PALETTE_SIZE], green[PALETTE_SIZE], blue[PALETTE_SIZE];
    for (int label = 0; label < PALETTE_SIZE; label++) {
        colour shown = label_colour(label);
        red[label] = (uint16_t)(shown.red * 257);
        green[label] = (uint16_t)(shown.green * 257);
        blue[label] = (uint16_t)(shown.blue * 257);
    }
    return TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_PALETTE) &&
           TIFFSetField(tiff, TIFFTAG_COLORMAP, red, green, blue);
}

/* Three channels are RGB. Two or four intensities end with an alpha, as in a PNG file. All else is bands. `kinds` has
 * room for a number for each channel. */
static bool set_colours(TIFF *tiff, pixel_format format, bool labels, uint16_t *kinds) {
    if (labels && format.channels == 1 && format.dtype == LT_U8)
        return set_palette(tiff);
    bool alpha = white_of(format.dtype) && (format.channels == 2 || format.channels == MOST_CHANNELS);
    bool rgb = format.channels - alpha == 3;
    int extras = format.channels - (rgb ? 3 : 1);
    for (int i = 0; i < extras; i++)
        kinds[i] = alpha ? EXTRASAMPLE_UNASSALPHA : EXTRASAMPLE_UNSPECIFIED;
    return TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, rgb ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK) &&
           (!extras || TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, extras, kinds));
}

/* Deflate would take longer over floats than a small network does, and gain little. */
static bool set_compression(TIFF *tiff, pixel_format format, bool labels) {
    if (tiff_sample_format(format.dtype) == SAMPLEFORMAT_IEEEFP)
        return true;
    return TIFFSetField(tiff, TIFFTAG_COMPRESSION, COMPRESSION_ADOBE_DEFLATE) &&
           TIFFSetField(tiff, TIFFTAG_ZIPQUALITY, FASTEST_LEVEL) &&
           (labels || !white_of(format.dtype) || TIFFSetField(tiff, TIFFTAG_PREDICTOR, PREDICTOR_HORIZONTAL));
}

static bool set_tags(TIFF *tiff, const geometry *image, const lt_encoding *encoding) {
    pixel_format format = image->format;
    bool labels = encoding->labels || format.dtype == LT_BOOL;
    format.dtype = format.dtype == LT_BOOL ? LT_U8 : format.dtype;
    return TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, (uint32_t)image->width) &&
           TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, (uint32_t)image->height) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, format.channels) &&
           TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, 8 * (int)lt_dtype_size(format.dtype)) &&
           TIFFSetField(tiff, TIFFTAG_SAMPLEFORMAT, tiff_sample_format(format.dtype)) &&
           TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG) &&
           TIFFSetField(tiff, image->tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP,
                        (uint32_t)image->block_height) &&
           (!image->tiled || TIFFSetField(tiff, TIFFTAG_TILEWIDTH, (uint32_t)image->block_width)) &&
           set_colours(tiff, format, labels, encoding->workspace) && set_compression(tiff, format, labels);
}

/* ---- Pixels ---- */

typedef struct writer {
    const lt_encoding *encoding;
    geometry image;
    tiff_file file;
    uint8_t *band, *block;
    uint32_t next_block;
} writer;

/* `pixels` lies in the band, whose rows are `stride` bytes apart. A tile at an edge is filled up with zeros. */
static lt_status write_block(writer *self, const uint8_t *pixels, int64_t rows, int64_t columns, int64_t stride,
                             lt_error *error) {
    const geometry *image = &self->image;
    int64_t size = pixel_bytes(image->format);
    tmsize_t bytes = (tmsize_t)(image->tiled ? block_bytes(image) : rows * columns * size);
    memset(self->block, 0, (size_t)bytes);
    for (int64_t row = 0; row < rows; row++)
        memcpy(self->block + row * image->block_width * size, pixels + row * stride, (size_t)(columns * size));
    begin_tiff_call(&self->file);
    tmsize_t written = (image->tiled ? TIFFWriteEncodedTile
                                     : TIFFWriteEncodedStrip)(self->file.tiff, self->next_block++, self->block, bytes);
    return end_tiff_call(&self->file, written == bytes, error);
}

static lt_status write_band(writer *self, int64_t page, int64_t y, int64_t x, lt_error *error) {
    const geometry *image = &self->image;
    int64_t size = pixel_bytes(image->format), rows = smaller(image->block_height, image->height - y);
    int64_t columns = smaller(image->band_width, image->width - x), stride = columns * size;
    int64_t together = columns == image->width ? rows : 1;
    TRY(check_interrupt(error));
    for (int64_t row = 0; row < rows; row += together)
        TRY(lt_file_read(self->encoding->elements, ((page * image->height + y + row) * image->width + x) * size,
                         self->band + row * stride, together * stride, error));
    for (int64_t at = 0; at < columns; at += image->block_width)
        TRY(write_block(self, self->band + at * size, rows, smaller(image->block_width, columns - at), stride, error));
    return LT_OK;
}

static lt_status write_page(writer *self, int64_t page, lt_error *error) {
    const geometry *image = &self->image;
    begin_tiff_call(&self->file);
    TRY(end_tiff_call(&self->file, set_tags(self->file.tiff, image, self->encoding), error));
    self->next_block = 0;
    for (int64_t y = 0; y < image->height; y += image->block_height)
        for (int64_t x = 0; x < image->width; x += image->band_width)
            TRY(write_band(self, page, y, x, error));
    begin_tiff_call(&self->file);
    return end_tiff_call(&self->file, TIFFWriteDirectory(self->file.tiff), error);
}

/* A classic file ends at 4 GiB. This allows for blocks that compression makes longer, and for the tags. */
static bool needs_big_tiff(const geometry *image) {
    double block = 1.01 * (double)block_bytes(image) + 64;
    return (double)image->pages * ((double)block_count(image) * block + 4096) >= UINT32_MAX;
}

static int transcode(void *user, const lt_encoding *encoding) {
    const encoder_settings *settings = user;
    writer self = {.encoding = encoding, .band = encoding->workspace};
    if (!find_geometry(encoding->output, settings, &self.image))
        return 1;
    self.block = self.band + band_bytes(&self.image);
    lt_status status =
        open_tiff_file(&self.file, encoding->file, needs_big_tiff(&self.image) ? "w8" : "w", settings->failure);
    for (int64_t page = 0; status == LT_OK && page < self.image.pages; page++)
        status = write_page(&self, page, settings->failure);
    if (status != LT_OK)
        self.file.failure.status = status; /* Closing would otherwise write the unfinished page. */
    close_tiff_file(&self.file);
    return status != LT_OK;
}

lt_status use_tiff_encoder(lt_encoder *encoder, encoder_settings *settings, lt_error *error) {
    (void)error;
    encoder->extension = ".tif";
    encoder->measure = measure;
    encoder->transcode = transcode;
    encoder->user = settings;
    return LT_OK;
}
