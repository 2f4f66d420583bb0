#include "tiff_page.h"

#include <string.h>

#include "../../text.h"

#define INKS 4
#define LONGEST_SIDE (1 << 24)

/* ---- Tags ---- */

static uint16_t short_tag(TIFF *tiff, uint32_t tag, uint16_t otherwise) {
    uint16_t value;
    return TIFFGetField(tiff, tag, &value) ? value : otherwise;
}

static uint32_t long_tag(TIFF *tiff, uint32_t tag, uint32_t otherwise) {
    uint32_t value;
    return TIFFGetField(tiff, tag, &value) ? value : otherwise;
}

static bool has_alpha(TIFF *tiff) {
    uint16_t count, *kinds;
    return TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) && count == 1 && *kinds != EXTRASAMPLE_UNSPECIFIED;
}

tiff_page read_tiff_page(TIFF *tiff) {
    tiff_page page = {.width = long_tag(tiff, TIFFTAG_IMAGEWIDTH, 0),
                      .height = long_tag(tiff, TIFFTAG_IMAGELENGTH, 0),
                      .samples = short_tag(tiff, TIFFTAG_SAMPLESPERPIXEL, 1),
                      .bits = short_tag(tiff, TIFFTAG_BITSPERSAMPLE, 1),
                      .sample_format = short_tag(tiff, TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT),
                      .photometric = short_tag(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISBLACK),
                      .compression = short_tag(tiff, TIFFTAG_COMPRESSION, COMPRESSION_NONE),
                      .fill_order = short_tag(tiff, TIFFTAG_FILLORDER, FILLORDER_MSB2LSB),
                      .orientation = short_tag(tiff, TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT),
                      .tiled = TIFFIsTiled(tiff) != 0,
                      .has_alpha = has_alpha(tiff)};
    bool separate = short_tag(tiff, TIFFTAG_PLANARCONFIG, PLANARCONFIG_CONTIG) == PLANARCONFIG_SEPARATE;
    page.planes = separate ? page.samples : 1;
    page.block_width = page.tiled ? long_tag(tiff, TIFFTAG_TILEWIDTH, 0) : page.width;
    page.block_height = page.tiled ? long_tag(tiff, TIFFTAG_TILELENGTH, 0)
                                   : (uint32_t)smaller(long_tag(tiff, TIFFTAG_ROWSPERSTRIP, UINT32_MAX), page.height);
    return page;
}

/* ---- What is read ---- */

static bool is_readable(uint16_t compression) {
    static const uint16_t known[] = {COMPRESSION_NONE,     COMPRESSION_LZW,       COMPRESSION_ADOBE_DEFLATE,
                                     COMPRESSION_DEFLATE,  COMPRESSION_PACKBITS,  COMPRESSION_JPEG,
                                     COMPRESSION_ZSTD,     COMPRESSION_LZMA,      COMPRESSION_WEBP,
                                     COMPRESSION_CCITTRLE, COMPRESSION_CCITTFAX3, COMPRESSION_CCITTFAX4};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (known[i] == compression)
            return TIFFIsCODECConfigured(compression);
    return false;
}

static lt_status check_storage(const tiff_file *file, const tiff_page *page, lt_dtype *dtype, lt_error *error) {
    char cause[200];
    bool packed = (page->bits == 1 || page->bits == 2 || page->bits == 4);
    const TIFFCodec *codec = TIFFFindCODEC(page->compression);
    double block_bytes = (double)page->block_width * page->block_height * page->samples * page->bits / 8;
    if (!page->width || !page->height || block_bytes == 0 || block_bytes > 0x1p40 ||
        larger(larger(page->width, page->height), page->block_width) > LONGEST_SIDE)
        return refuse_tiff(file, "its sizes are damaged", error);
    if (long_tag(file->tiff, TIFFTAG_IMAGEDEPTH, 1) != 1)
        return refuse_tiff(file, "it is a volume in one page; save it with a page for each slice", error);
    if (!is_readable(page->compression))
        snprintf(cause, sizeof cause, "its compression is %s (%d), which is not read; save it with deflate",
                 codec ? codec->name : "JPEG 2000, JPEG XL or another", page->compression);
    else if (!find_tiff_dtype(packed ? 8 : page->bits, page->sample_format, dtype) || (packed && *dtype != LT_U8))
        snprintf(cause, sizeof cause,
                 "its samples have %d bits and format %d; save them as integers or floats of 8, "
                 "16, 32 or 64 bits",
                 page->bits, page->sample_format);
    else
        return LT_OK;
    return refuse_tiff(file, cause, error);
}

/* A colour has 16 bits, but some old programs have stored 8 in them. */
static bool read_palette(TIFF *tiff, int count, colour *palette) {
    uint16_t *red, *green, *blue;
    if (!TIFFGetField(tiff, TIFFTAG_COLORMAP, &red, &green, &blue))
        return false;
    int shift = 0;
    for (int i = 0; i < count; i++)
        shift = (red[i] | green[i] | blue[i]) > UINT8_MAX ? 8 : shift;
    for (int i = 0; i < count; i++)
        palette[i] = (colour){(uint8_t)(red[i] >> shift), (uint8_t)(green[i] >> shift), (uint8_t)(blue[i] >> shift)};
    return true;
}

static bool find_colours(TIFF *tiff, const tiff_page *page, palette_use use, tiff_colours *colours) {
    pixel_format *format = &colours->format;
    switch (page->photometric) {
    case PHOTOMETRIC_MINISWHITE:
        return page->samples == 1 && page->sample_format == SAMPLEFORMAT_UINT;
    case PHOTOMETRIC_MINISBLACK:
        format->bands = page->samples > 1 + page->has_alpha;
        return true;
    case PHOTOMETRIC_RGB:
        format->bands = page->samples > MOST_CHANNELS;
        return page->samples >= 3;
    case PHOTOMETRIC_YCBCR:
        return page->compression == COMPRESSION_JPEG && page->samples == 3 && page->planes == 1;
    case PHOTOMETRIC_SEPARATED:
        format->channels = 3;
        return page->samples == INKS && page->bits == 8 && colours->dtype == LT_U8;
    case PHOTOMETRIC_PALETTE:
        if (page->samples != 1 || colours->dtype != LT_U8 || !read_palette(tiff, 1 << page->bits, colours->palette))
            return false;
        colours->meaning = meaning_of_palette(colours->palette, 1 << page->bits, use);
        format->channels = colours->meaning == SAMPLES_ARE_VALUES ? 3 : 1;
        return true;
    default:
        return false;
    }
}

lt_status interpret_tiff_page(const tiff_file *file, const tiff_page *page, palette_use use, tiff_colours *colours,
                              lt_error *error) {
    *colours = (tiff_colours){0};
    TRY(check_storage(file, page, &colours->dtype, error));
    colours->format = (pixel_format){page->samples, colours->dtype, false};
    if (find_colours(file->tiff, page, use, colours))
        return LT_OK;
    char cause[200];
    snprintf(cause, sizeof cause,
             "its colours are of a kind that is not read (photometric %d, %d samples of %d bits); "
             "save it as grey or RGB",
             page->photometric, page->samples, page->bits);
    return refuse_tiff(file, cause, error);
}

/* ---- Samples ---- */

void unpack_tiff_row(const tiff_page *page, const uint8_t *stored, int plane, int64_t count, uint8_t *samples) {
    int64_t bits = page->bits, size = divide_up(bits, 8), step = page->planes * size;
    count *= page->samples / page->planes;
    samples += plane * size;
    if (bits >= 8 && page->planes == 1)
        memcpy(samples, stored, (size_t)(count * size));
    else if (bits > 8)
        for (int64_t i = 0; i < count; i++)
            memcpy(samples + i * step, stored + i * size, (size_t)size);
    else
        for (int64_t i = 0; i < count; i++)
            samples[i * step] = (uint8_t)(stored[i * bits / 8] >> (8 - bits - i * bits % 8) & ((1 << bits) - 1));
}

static void apply_palette(const colour *palette, int64_t count, uint8_t *pixels) {
    for (int64_t i = count - 1; i >= 0; i--) {
        colour shown = palette[pixels[i]];
        memcpy(pixels + 3 * i, (uint8_t[]){shown.red, shown.green, shown.blue}, 3);
    }
}

static void inks_to_rgb(int64_t count, uint8_t *pixels) {
    for (int64_t i = 0; i < count; i++) {
        int paper = UINT8_MAX - pixels[INKS * i + INKS - 1];
        for (int channel = 0; channel < 3; channel++)
            pixels[3 * i + channel] = (uint8_t)(((UINT8_MAX - pixels[INKS * i + channel]) * paper + 127) / 255);
    }
}

void finish_tiff_pixels(const tiff_page *page, const tiff_colours *colours, int64_t count, uint8_t *pixels) {
    if (page->photometric == PHOTOMETRIC_PALETTE) {
        if (colours->meaning == SAMPLES_ARE_VALUES)
            apply_palette(colours->palette, count, pixels);
        return;
    }
    if (page->photometric == PHOTOMETRIC_SEPARATED)
        inks_to_rgb(count, pixels);
    int64_t bytes = count * pixel_bytes(colours->format);
    for (int64_t i = 0; page->bits < 8 && i < bytes; i++)
        pixels[i] = (uint8_t)(pixels[i] * UINT8_MAX / ((1 << page->bits) - 1));
    for (int64_t i = 0; page->photometric == PHOTOMETRIC_MINISWHITE && i < bytes; i++)
        pixels[i] = (uint8_t)~pixels[i];
}
