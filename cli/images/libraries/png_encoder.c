/* Writes PNG files by rows. libpng and zlib get all their memory from the workspace, so a run that stops midway leaves
 * nothing to free. */
#include <stdalign.h>
#include <string.h>
#include <zlib.h>

#include "../../text.h"
#include "../palette.h"
#include "png_common.h"

#define CHUNK_BYTES (32 * 1024)

/* The workspace holds zlib's 256 KiB and the structs, and then some rows: one of ours and up to four of libpng's. */
#define WORKSPACE_BYTES (288 * 1024 + CHUNK_BYTES)
#define WORKSPACE_ROWS 5

typedef struct geometry {
    int64_t height, width;
    pixel_format format;
} geometry;

/* Lies at the start of the workspace. */
typedef struct writer {
    const lt_encoding *encoding;
    lt_error *failure;
    png_structp png;
    geometry image;
    int64_t used_bytes; /* How much of the workspace is taken. */
    int64_t offset;     /* in the file */
    int64_t rows_written;
    uint8_t *row;
    size_t row_bytes, row_filled;
} writer;

/* Reads an output's shape as height by width, perhaps after a batch of one, and perhaps before the channels. */
static bool find_geometry(const lt_tensor_info *output, const encoder_settings *settings, geometry *image) {
    const int64_t *dims = output->shape.dims;
    int rank = output->shape.rank;
    bool is_map = rank == 3 && !(settings->has_channel_axis && settings->model_rank == 3 && dims[2] <= MOST_CHANNELS);
    for (; rank > (is_map ? 2 : 3) && dims[0] == 1; rank--)
        dims++;
    int64_t channels = rank == 3 ? dims[2] : 1;
    if (rank < 2 || rank > 3 || channels < 1 || channels > MOST_CHANNELS)
        return false;
    *image = (geometry){dims[0], dims[1], {(int)channels, output->dtype, false}};
    return image->height > 0 && image->width > 0 && image->height <= PNG_UINT_31_MAX && image->width <= PNG_UINT_31_MAX;
}

static int64_t measure(void *user, const lt_tensor_info *output) {
    const encoder_settings *settings = user;
    geometry image;
    if (find_geometry(output, settings, &image))
        return WORKSPACE_BYTES + WORKSPACE_ROWS * image.width * pixel_bytes(image.format);
    fail(settings->failure, LT_ERROR_DATA,
         "%.400s: output '%.200s' is %s with its channels last, and a PNG file holds one image of 1 to 4 channels; "
         "--argmax makes labels of scores",
         output->path, output->name, format_shape(&output->shape).text);
    return -1;
}

static void *take_memory(writer *self, size_t bytes) {
    int64_t alignment = alignof(max_align_t), start = (self->used_bytes + alignment - 1) / alignment * alignment;
    if ((int64_t)bytes > self->encoding->workspace_bytes - start)
        return NULL;
    self->used_bytes = start + (int64_t)bytes;
    return (char *)self->encoding->workspace + start;
}

static png_voidp on_allocate(png_structp png, png_alloc_size_t bytes) {
    return take_memory(png_get_mem_ptr(png), bytes);
}

static void on_free(png_structp png, png_voidp memory) {
    (void)png, (void)memory;
}

static void on_error(png_structp png, png_const_charp message) {
    const writer *self = png_get_error_ptr(png);
    fail(self->failure, LT_ERROR_SYSTEM, "%s: cannot encode the PNG image: %s", self->encoding->output->path, message);
    png_longjmp(png, 1);
}

static void on_write(png_structp png, png_bytep data, size_t bytes) {
    writer *self = png_get_io_ptr(png);
    if (lt_file_write(self->encoding->file, self->offset, data, (int64_t)bytes, self->failure) != LT_OK)
        png_longjmp(png, 1);
    self->offset += (int64_t)bytes;
}

static void on_flush(png_structp png) {
    (void)png;
}

static void set_palette(png_structp png, png_infop info) {
    png_color palette[PALETTE_SIZE];
    for (int label = 0; label < PALETTE_SIZE; label++) {
        colour shown = label_colour(label);
        palette[label] = (png_color){shown.red, shown.green, shown.blue};
    }
    png_set_PLTE(png, info, palette, PALETTE_SIZE);
}

static void write_header(writer *self) {
    static const int types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GA, PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGBA};
    png_structp png = self->png;
    const geometry *image = &self->image;
    png_infop info = png_create_info_struct(png);
    png_set_write_fn(png, self, on_write, on_flush);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    bool is_mask = self->encoding->labels && pixel_bytes(image->format) == 1;
    png_set_IHDR(png, info, (png_uint_32)image->width, (png_uint_32)image->height,
                 8 * (int)lt_dtype_size(image->format.dtype),
                 is_mask ? PNG_COLOR_TYPE_PALETTE : types[image->format.channels - 1], PNG_INTERLACE_NONE,
                 PNG_COMPRESSION_TYPE_BASE, PNG_FILTER_TYPE_BASE);
    if (is_mask)
        set_palette(png, info);
    /* A search for longer matches would take more time than a small network, and finds few in a photograph. */
    png_set_filter(png, PNG_FILTER_TYPE_BASE, PNG_FILTER_PAETH);
    png_set_compression_strategy(png, Z_RLE);
    png_set_compression_buffer_size(png, CHUNK_BYTES);
    png_write_info(png, info);
    use_native_byte_order(png);
}

static void write_elements(writer *self, const uint8_t *data, size_t bytes) {
    if (self->offset == 0)
        write_header(self);
    for (size_t part; bytes > 0; data += part, bytes -= part) {
        part = bytes < self->row_bytes - self->row_filled ? bytes : self->row_bytes - self->row_filled;
        memcpy(self->row + self->row_filled, data, part);
        self->row_filled = (self->row_filled + part) % self->row_bytes;
        if (self->row_filled > 0)
            continue;
        png_write_row(self->png, self->row);
        if (++self->rows_written == self->image.height)
            png_write_end(self->png, NULL);
    }
}

static lt_status start(writer *self, const lt_encoding *encoding, const encoder_settings *settings) {
    *self = (writer){.encoding = encoding, .failure = settings->failure, .used_bytes = sizeof *self};
    find_geometry(encoding->output, settings, &self->image);
    self->row_bytes = (size_t)(self->image.width * pixel_bytes(self->image.format));
    self->row = take_memory(self, self->row_bytes);
    self->png =
        png_create_write_struct_2(PNG_LIBPNG_VER_STRING, self, on_error, ignore_warning, self, on_allocate, on_free);
    return self->png ? LT_OK : fail(self->failure, LT_ERROR_SYSTEM, "%s: cannot start libpng", encoding->output->path);
}

static int encode(void *settings, const lt_encoding *encoding, const void *data, size_t bytes) {
    writer *self = encoding->workspace;
    if (!self->png && start(self, encoding, settings) != LT_OK)
        return 1;
    if (setjmp(png_jmpbuf(self->png)))
        return 1;
    write_elements(self, data, bytes);
    return 0;
}

lt_status use_png_encoder(lt_encoder *encoder, encoder_settings *settings, lt_error *error) {
    (void)error;
    encoder->extension = ".png";
    encoder->measure = measure;
    encoder->encode = encode;
    encoder->user = settings;
    return LT_OK;
}
