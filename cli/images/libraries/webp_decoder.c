/* Reads WebP files. libwebp decodes only whole images, which the format limits to 16,383 pixels in each direction. */
#include <stdlib.h>
#include <string.h>
#include <webp/decode.h>

#include "../../text.h"
#include "../codecs.h"
#include "reading.h"

#define RIFF_BYTES 12
#define CHUNK_BYTES 8
#define FEATURE_BYTES 32 /* the beginning of a chunk of pixels, which has their sizes */

/* Beside the file and the pixels, libwebp holds tables and some rows. A lossless image or alpha channel also takes
 * 4 bytes a pixel, and up to 1 more for its transforms and codes. */
#define TABLE_BYTES (1 << 20)
#define BYTES_PER_COLUMN 256
#define LOSSLESS_PIXEL_BYTES 5

typedef struct webp_decoder {
    decoder base;
    int64_t encoded_bytes;
    uint8_t *pixels;
} webp_decoder;

static lt_status refuse(const decoder *base, const char *cause, lt_error *error) {
    return fail(error, LT_ERROR_DATA, "%s: cannot decode the WebP image: %s", lt_file_path(base->file), cause);
}

static lt_status decode(webp_decoder *self, uint8_t *encoded, lt_error *error) {
    const decoder *base = &self->base;
    TRY(read_encoded(base->file, 0, encoded, self->encoded_bytes, error));
    int64_t stride = base->width * base->format.channels;
    WebPDecoderConfig config;
    if (!WebPInitDecoderConfig(&config))
        return fail(error, LT_ERROR_SYSTEM, "%s: cannot start libwebp", lt_file_path(base->file));
    config.output.colorspace = base->format.channels == MOST_CHANNELS ? MODE_RGBA : MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA = (WebPRGBABuffer){self->pixels, (int)stride, (size_t)(stride * base->height)};
    errno = 0;
    VP8StatusCode status = WebPDecode(encoded, (size_t)self->encoded_bytes, &config);
    if (status != VP8_STATUS_OK && ran_out_of_memory())
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    bool whole = status == VP8_STATUS_OK && config.output.width == base->width && config.output.height == base->height;
    return whole ? LT_OK : refuse(base, "its data is damaged", error);
}

static lt_status start(decoder *base, lt_error *error) {
    webp_decoder *self = (webp_decoder *)base;
    if (!self->pixels)
        self->pixels = malloc((size_t)(base->width * base->height * base->format.channels));
    uint8_t *encoded = malloc((size_t)self->encoded_bytes);
    lt_status status =
        self->pixels && encoded ? decode(self, encoded, error) : fail(error, LT_ERROR_SYSTEM, "out of memory");
    free(encoded);
    return status;
}

static lt_status read_pixels(decoder *base, int64_t z, int64_t y, int64_t x, int64_t count, void *pixels,
                             lt_error *error) {
    (void)z, (void)error;
    int64_t size = base->format.channels;
    memcpy(pixels, ((webp_decoder *)base)->pixels + (y * base->width + x) * size, (size_t)(count * size));
    return LT_OK;
}

static void close_decoder(decoder *base) {
    free(((webp_decoder *)base)->pixels);
    free(base);
}

/* `at` is where the chunk of pixels begins, of which libwebp needs only the first bytes. */
static lt_status describe(webp_decoder *self, int64_t at, bool lossless, bool alpha, lt_error *error) {
    decoder *base = &self->base;
    uint8_t head[FEATURE_BYTES];
    int64_t bytes = smaller(sizeof head, self->encoded_bytes - at);
    WebPBitstreamFeatures features;
    TRY(read_encoded(base->file, at, head, bytes, error));
    if (WebPGetFeatures(head, (size_t)bytes, &features) != VP8_STATUS_OK)
        return refuse(base, "its header is damaged", error);
    base->width = features.width;
    base->height = features.height;
    base->format = (pixel_format){3 + (alpha || features.has_alpha), LT_U8, false};
    int64_t pixel = base->format.channels + (lossless || alpha ? LOSSLESS_PIXEL_BYTES : 0) + alpha;
    base->whole_bytes = self->encoded_bytes + base->width * base->height * pixel;
    base->working_bytes = base->whole_bytes + TABLE_BYTES + BYTES_PER_COLUMN * base->width;
    return LT_OK;
}

/* Some programs begin the chunk as a JPEG's segment begins. */
static lt_status read_exif(decoder *base, int64_t start, int64_t end, lt_error *error) {
    char name[6] = "";
    if (end - start >= (int64_t)sizeof name)
        TRY(read_encoded(base->file, start, name, sizeof name, error));
    start += memcmp(name, "Exif\0", sizeof name) == 0 ? (int64_t)sizeof name : 0;
    return read_orientation(base->file, start, end, &base->orientation, error);
}

static lt_status read_chunks(webp_decoder *self, lt_error *error) {
    decoder *base = &self->base;
    uint8_t head[CHUNK_BYTES];
    TRY(read_encoded(base->file, 0, head, sizeof head, error));
    self->encoded_bytes = CHUNK_BYTES + (int64_t)unpack_number(head + 4, 4, false);
    TRY(read_encoded(base->file, self->encoded_bytes - 1, head, 1, error));
    bool alpha = false;
    for (int64_t at = RIFF_BYTES, end; at + CHUNK_BYTES <= self->encoded_bytes; at = end + end % 2) {
        TRY(read_encoded(base->file, at, head, sizeof head, error));
        end = at + CHUNK_BYTES + unpack_number(head + 4, 4, false);
        bool lossless = memcmp(head, "VP8L", 4) == 0;
        alpha |= memcmp(head, "ALPH", 4) == 0;
        if (memcmp(head, "ANIM", 4) == 0)
            return refuse(base, "it is an animation", error);
        if (memcmp(head, "EXIF", 4) == 0)
            TRY(read_exif(base, at + CHUNK_BYTES, smaller(end, self->encoded_bytes), error));
        if (!base->width && (lossless || memcmp(head, "VP8 ", 4) == 0))
            TRY(describe(self, at, lossless, alpha, error));
    }
    return base->width ? LT_OK : refuse(base, "it has no pixels", error);
}

lt_status open_webp(const lt_file *file, palette_use use, decoder **opened, lt_error *error) {
    (void)use;
    webp_decoder *self = calloc(1, sizeof *self);
    if (!self)
        return fail(error, LT_ERROR_SYSTEM, "out of memory");
    *opened = &self->base;
    self->base = (decoder){
        .file = file, .depth = 1, .orientation = 1, .start = start, .read = read_pixels, .close = close_decoder};
    return read_chunks(self, error);
}
