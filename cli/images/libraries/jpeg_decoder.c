/* Reads JPEG files by rows. Where there are several scans, as in a progressive file, no row is known before the last
 * scan; libjpeg then keeps all coefficients in "virtual arrays", which here lie in a store. */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

#include <jerror.h>

#include "../../text.h"
#include "../codecs.h"
#include "reading.h"

#define INPUT_BYTES (16 * 1024)
#define MOST_SCANS 500 /* a scan of a few bytes can visit every block; encoders write about ten scans */
#define INKS 4

/* A bound on libjpeg's memory: its tables and the slack of its pools, and for each component a row of blocks, the
 * neighbouring rows and the upsampled ones. Those are fewer than this many rows for each unit of vertical sampling. */
#define TABLE_BYTES (128 * 1024)
#define SAMPLE_ROWS 20

typedef struct jpeg_decoder {
    decoder base;
    struct jpeg_decompress_struct jpeg;
    struct jpeg_error_mgr errors;
    struct jpeg_source_mgr source;
    struct jpeg_progress_mgr progress;
    jmp_buf escape;
    lt_error *error;      /* where the call in progress reports a failure */
    int64_t offset;       /* the position in the file of the byte after `input` */
    int64_t placed_bytes; /* the part of the store that virtual arrays have taken so far */
    int orientation;      /* 0 until one is found */
    bool ended;           /* the file has ended, and libjpeg has been given an end marker in its place */
    bool warned;
    JSAMPARRAY inks; /* a row of a CMYK file */
    JOCTET input[INPUT_BYTES];
} jpeg_decoder;

/* ---- Errors ---- */

static void must(jpeg_decoder *self, lt_status status) {
    if (status != LT_OK)
        longjmp(self->escape, 1);
}

static void refuse(jpeg_decoder *self, const char *cause) {
    must(self, fail(self->error, LT_ERROR_DATA, "%s: cannot decode the JPEG image: %s", lt_file_path(self->base.file),
                    cause));
}

static void refuse_as_cut_short(jpeg_decoder *self) {
    must(self, fail(self->error, LT_ERROR_DATA, "%s: the file is cut short", lt_file_path(self->base.file)));
}

static void on_error(j_common_ptr jpeg) {
    jpeg_decoder *self = jpeg->client_data;
    char message[JMSG_LENGTH_MAX];
    if (self->errors.msg_code == JERR_OUT_OF_MEMORY)
        must(self, fail(self->error, LT_ERROR_SYSTEM, "out of memory"));
    self->errors.format_message(jpeg, message);
    refuse(self, message);
}

/* As in Pillow, what libjpeg only warns of is no failure. But where it has had to make pixels up, the user is told. */
static void on_message(j_common_ptr jpeg, int level) {
    jpeg_decoder *self = jpeg->client_data;
    int code = self->errors.msg_code;
    bool harmless = code == JWRN_JFIF_MAJOR || code == JWRN_NOT_SEQUENTIAL || code == JWRN_ADOBE_XFORM ||
                    code == JWRN_EXTRANEOUS_DATA;
    if (level >= 0 || harmless)
        return;
    if (self->ended)
        refuse_as_cut_short(self);
    char cause[JMSG_LENGTH_MAX];
    lt_error warning;
    self->errors.format_message(jpeg, cause);
    fail(&warning, LT_OK, "%.700s: some of its pixels may be wrong: %s", lt_file_path(self->base.file), cause);
    if (!self->warned)
        complain("warning: ", warning.message);
    self->warned = true;
}

static void on_progress(j_common_ptr jpeg) {
    jpeg_decoder *self = jpeg->client_data;
    if (self->jpeg.input_scan_number > MOST_SCANS)
        refuse(self, "it has too many scans");
}

/* ---- The file ---- */

static int64_t position(const jpeg_decoder *self) {
    return self->offset - (int64_t)self->source.bytes_in_buffer;
}

/* libjpeg reads ahead, so a file with one scan may lack its end marker and still have all its pixels. */
static boolean fill_input(j_decompress_ptr jpeg) {
    static const JOCTET end_marker[] = {0xff, JPEG_EOI};
    jpeg_decoder *self = jpeg->client_data;
    int64_t bytes = smaller(lt_file_size(self->base.file) - self->offset, INPUT_BYTES);
    if (bytes <= 0) {
        if (self->ended || !jpeg->input_scan_number || self->base.scans.bytes)
            refuse_as_cut_short(self);
        self->ended = true;
        self->source.next_input_byte = end_marker;
        self->source.bytes_in_buffer = sizeof end_marker;
        return TRUE;
    }
    must(self, read_encoded(self->base.file, self->offset, self->input, bytes, self->error));
    self->offset += bytes;
    self->source.next_input_byte = self->input;
    self->source.bytes_in_buffer = (size_t)bytes;
    return TRUE;
}

static void skip_input(j_decompress_ptr jpeg, long bytes) {
    jpeg_decoder *self = jpeg->client_data;
    size_t asked = bytes > 0 ? (size_t)bytes : 0;
    size_t buffered = asked < self->source.bytes_in_buffer ? asked : self->source.bytes_in_buffer;
    self->source.next_input_byte += buffered;
    self->source.bytes_in_buffer -= buffered;
    self->offset += (int64_t)(asked - buffered);
}

static void leave_input(j_decompress_ptr jpeg) {
    (void)jpeg;
}

/* Reads the EXIF orientation from an APP1 segment. Left to itself, libjpeg would keep every such segment in memory. */
static boolean read_app1(j_decompress_ptr jpeg) {
    jpeg_decoder *self = jpeg->client_data;
    uint8_t head[8];
    int64_t at = position(self);
    must(self, read_encoded(self->base.file, at, head, sizeof head, self->error));
    uint32_t length = unpack_number(head, 2, true);
    if (!self->orientation && memcmp(head + 2, "Exif\0", 6) == 0)
        must(self, read_orientation(self->base.file, at + (int64_t)sizeof head, at + length, &self->orientation,
                                    self->error));
    skip_input(jpeg, (long)length);
    return TRUE;
}

/* ---- Coefficients ---- */

/* One component's blocks. libjpeg works on a few rows of them at a time, and writes them first from the top down. */
struct jvirt_barray_control {
    int64_t offset; /* in the store */
    JDIMENSION columns, rows, written_rows;
    JBLOCKARRAY window;
    JDIMENSION window_start, window_rows;
    bool changed;
};

static jvirt_barray_ptr request_blocks(j_common_ptr jpeg, int pool, boolean zeroed, JDIMENSION columns, JDIMENSION rows,
                                       JDIMENSION most_at_once) {
    (void)zeroed, (void)most_at_once;
    jpeg_decoder *self = jpeg->client_data;
    jvirt_barray_ptr array = jpeg->mem->alloc_small(jpeg, pool, sizeof *array);
    *array = (struct jvirt_barray_control){.offset = self->placed_bytes, .columns = columns, .rows = rows};
    self->placed_bytes += (int64_t)columns * rows * (int64_t)sizeof(JBLOCK);
    if (self->placed_bytes > self->base.scans.bytes)
        refuse(self, "it has changed since it was opened");
    return array;
}

static JBLOCKARRAY access_blocks(j_common_ptr jpeg, jvirt_barray_ptr array, JDIMENSION start, JDIMENSION count,
                                 boolean writable) {
    jpeg_decoder *self = jpeg->client_data;
    store *scans = &self->base.scans;
    int64_t bytes = array->columns * (int64_t)sizeof(JBLOCK);
    if (!array->window) {
        array->window = jpeg->mem->alloc_barray(jpeg, JPOOL_IMAGE, array->columns, count);
        array->window_rows = count;
    }
    if (count != array->window_rows || start + count > array->rows)
        ERREXIT(jpeg, JERR_BAD_VIRTUAL_ACCESS);
    for (JDIMENSION i = 0, row = array->window_start; array->changed && i < count; i++, row++) {
        must(self, store_write(scans, array->offset + row * bytes, array->window[i], bytes, self->error));
        array->written_rows = row < array->written_rows ? array->written_rows : row + 1;
    }
    for (JDIMENSION i = 0, row = start; i < count; i++, row++) {
        if (row < array->written_rows)
            must(self, store_read(scans, array->offset + row * bytes, array->window[i], bytes, self->error));
        else
            memset(array->window[i], 0, (size_t)bytes);
    }
    array->window_start = start;
    array->changed = writable;
    return array->window;
}

static int64_t round_up(int64_t value, int64_t multiple) {
    return (value + multiple - 1) / multiple * multiple;
}

static void measure_coefficients(decoder *base, const struct jpeg_decompress_struct *jpeg) {
    for (const jpeg_component_info *part = jpeg->comp_info; part < jpeg->comp_info + jpeg->num_components; part++) {
        int64_t row_bytes = round_up(part->width_in_blocks, part->h_samp_factor) * (int64_t)sizeof(JBLOCK);
        base->scans.bytes += round_up(part->height_in_blocks, part->v_samp_factor) * row_bytes;
        base->working_bytes += part->v_samp_factor * row_bytes;
    }
}

/* ---- Rows ---- */

static void read_header(jpeg_decoder *self) {
    j_decompress_ptr jpeg = &self->jpeg;
    jpeg_destroy_decompress(jpeg);
    jpeg_create_decompress(jpeg);
    self->offset = self->placed_bytes = 0;
    self->ended = false;
    self->source = (struct jpeg_source_mgr){.init_source = leave_input,
                                            .fill_input_buffer = fill_input,
                                            .skip_input_data = skip_input,
                                            .resync_to_restart = jpeg_resync_to_restart,
                                            .term_source = leave_input};
    jpeg->src = &self->source;
    jpeg->progress = &self->progress;
    jpeg->mem->request_virt_barray = request_blocks;
    jpeg->mem->access_virt_barray = access_blocks;
    jpeg_set_marker_processor(jpeg, JPEG_APP0 + 1, read_app1);
    jpeg_read_header(jpeg, TRUE);
    jpeg->do_block_smoothing = FALSE; /* smoothing is for showing a file as it arrives, and reads five times the rows */
    if (jpeg->out_color_space == JCS_UNKNOWN)
        refuse(self, "it is not grey, RGB or CMYK");
}

static int channels_of(const struct jpeg_decompress_struct *jpeg) {
    return jpeg->num_components == 1 ? 1 : 3;
}

static lt_status start(decoder *base, lt_error *error) {
    jpeg_decoder *self = (jpeg_decoder *)base;
    j_decompress_ptr jpeg = &self->jpeg;
    self->error = error;
    if (setjmp(self->escape))
        return error->status;
    read_header(self);
    if (jpeg->image_width != base->width || jpeg->image_height != base->height ||
        channels_of(jpeg) != base->format.channels)
        refuse(self, "it has changed since it was opened");
    jpeg_start_decompress(jpeg);
    self->inks = jpeg->num_components == INKS
                     ? jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, INKS * jpeg->output_width, 1)
                     : NULL;
    return LT_OK;
}

/* CMYK inks are stored inverted, as Adobe's programs store them: 255 means no ink. */
static void inks_to_rgb(const JSAMPLE *inks, int64_t count, JSAMPLE *rgb) {
    for (int64_t i = 0; i < count; i++, inks += INKS)
        for (int channel = 0; channel < 3; channel++)
            *rgb++ = (JSAMPLE)((inks[channel] * inks[INKS - 1] + 127) / 255);
}

static lt_status read_row(jpeg_decoder *self, JSAMPARRAY row) {
    if (setjmp(self->escape))
        return self->error->status;
    jpeg_read_scanlines(&self->jpeg, row, 1);
    return LT_OK;
}

static lt_status next_row(decoder *base, void *row, lt_error *error) {
    jpeg_decoder *self = (jpeg_decoder *)base;
    self->error = error;
    TRY(read_row(self, self->inks ? self->inks : &(JSAMPROW){row}));
    if (self->inks)
        inks_to_rgb(self->inks[0], base->width, row);
    return LT_OK;
}

/* ---- Opening ---- */

static void close_decoder(decoder *base) {
    jpeg_decoder *self = (jpeg_decoder *)base;
    jpeg_destroy_decompress(&self->jpeg);
    free(self);
}

static lt_status describe(jpeg_decoder *self) {
    decoder *base = &self->base;
    j_decompress_ptr jpeg = &self->jpeg;
    if (setjmp(self->escape))
        return self->error->status;
    read_header(self);
    base->width = jpeg->image_width;
    base->height = jpeg->image_height;
    base->format = (pixel_format){channels_of(jpeg), LT_U8, false};
    base->orientation = self->orientation ? self->orientation : 1;
    base->working_bytes = (int64_t)sizeof *self + TABLE_BYTES +
                          base->width * jpeg->num_components * jpeg->max_v_samp_factor * SAMPLE_ROWS;
    if (jpeg_has_multiple_scans(jpeg))
        measure_coefficients(base, jpeg);
    return LT_OK;
}

lt_status open_jpeg(const lt_file *file, palette_use use, decoder **opened, lt_error *error) {
    (void)use;
    jpeg_decoder *self = calloc(1, sizeof *self);
    if (!self)
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    *opened = &self->base;
    self->base = (decoder){
        .file = file, .depth = 1, .sequential = true, .start = start, .next_row = next_row, .close = close_decoder};
    self->error = error;
    self->jpeg.err = jpeg_std_error(&self->errors);
    self->jpeg.client_data = self;
    self->errors.error_exit = on_error;
    self->errors.emit_message = on_message;
    self->progress.progress_monitor = on_progress;
    return describe(self);
}
