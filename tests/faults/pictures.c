#include "faults/pictures.h"

#ifdef HAS_IMAGE_LIBRARIES
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>
#include <png.h>
#include <zlib.h>
#ifdef HAS_TIFF
#include <tiffio.h>
#endif
#ifdef HAS_WEBP
#include <webp/encode.h>
#endif

#include "support/testing.h"

enum { WIDTH = 9, HEIGHT = 10, MOST_PIXEL_BYTES = 8, EXIF_NAME_BYTES = 6, ORIENTATION_BYTE = 25 };

typedef struct exif {
    uint8_t bytes[32];
} exif;

static exif exif_with(int orientation) {
    exif data = {"Exif\0\0MM\0*\0\0\0\x08\0\x01\x01\x12\0\x03\0\0\0\x01"};
    data.bytes[ORIENTATION_BYTE] = (uint8_t)orientation;
    return data;
}

/* The rows are valid until the next call. */
static uint8_t **draw_rows(void) {
    static uint8_t pixels[HEIGHT][WIDTH * MOST_PIXEL_BYTES], *rows[HEIGHT];
    rng random = {1};
    for (int y = 0; y < HEIGHT; y++) {
        rows[y] = pixels[y];
        for (size_t i = 0; i < sizeof pixels[y]; i++)
            pixels[y][i] = (uint8_t)random_int(&random, 0, UINT8_MAX);
    }
    return rows;
}

static FILE *create(const path *folder, const char *name) {
    FILE *file = fopen(path_in(folder, name).text, "wb");
    assert_non_null(file);
    return file;
}

static void write_png(FILE *file, int type, int bits, int interlacing, int orientation) {
    static const png_color palette[] = {{255, 0, 0}, {0, 255, 0}, {0, 0, 255}, {9, 99, 199}};
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, NULL, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, file);
    png_set_IHDR(png, info, WIDTH, HEIGHT, bits, type, interlacing, PNG_COMPRESSION_TYPE_BASE, PNG_FILTER_TYPE_BASE);
    if (type == PNG_COLOR_TYPE_PALETTE) {
        png_set_PLTE(png, info, palette, 4);
        png_set_tRNS(png, info, (const png_byte[]){0, 128}, 2, NULL);
    }
    png_write_info(png, info);
    png_write_image(png, draw_rows());
    png_write_chunk(png, (png_const_bytep) "eXIf", exif_with(orientation).bytes + EXIF_NAME_BYTES,
                    sizeof(exif) - EXIF_NAME_BYTES);
    png_write_end(png, NULL);
    png_destroy_write_struct(&png, &info);
    assert_int_equal(fclose(file), 0);
}

static void write_jpeg(FILE *file, J_COLOR_SPACE colours, bool progressive, int orientation) {
    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
    jpeg_create_compress(&jpeg);
    jpeg_stdio_dest(&jpeg, file);
    jpeg.image_width = WIDTH;
    jpeg.image_height = HEIGHT;
    jpeg.in_color_space = colours;
    jpeg.input_components = colours == JCS_GRAYSCALE ? 1 : colours == JCS_RGB ? 3 : 4;
    jpeg_set_defaults(&jpeg);
    jpeg.optimize_coding = TRUE;
    if (progressive)
        jpeg_simple_progression(&jpeg);
    jpeg_start_compress(&jpeg, TRUE);
    jpeg_write_marker(&jpeg, JPEG_APP0 + 1, exif_with(orientation).bytes, sizeof(exif));
    jpeg_write_scanlines(&jpeg, draw_rows(), HEIGHT);
    jpeg_finish_compress(&jpeg);
    jpeg_destroy_compress(&jpeg);
    assert_int_equal(fclose(file), 0);
}

#ifdef HAS_TIFF
/* A tiled file has separate planes of 16 bits, and a second page that is half as large. */
static void write_tiff(const path *folder, const char *name, bool tiled, int compression) {
    enum { TILE = 16 };
    TIFF *tiff = TIFFOpen(path_in(folder, name).text, tiled ? "w8" : "wb");
    assert_non_null(tiff);
    for (int level = 0; level <= tiled; level++) {
        TIFFSetField(tiff, TIFFTAG_IMAGEWIDTH, WIDTH >> level);
        TIFFSetField(tiff, TIFFTAG_IMAGELENGTH, HEIGHT >> level);
        TIFFSetField(tiff, TIFFTAG_SAMPLESPERPIXEL, 3);
        TIFFSetField(tiff, TIFFTAG_BITSPERSAMPLE, tiled ? 16 : 8);
        TIFFSetField(tiff, TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_RGB);
        TIFFSetField(tiff, TIFFTAG_PLANARCONFIG, tiled ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG);
        TIFFSetField(tiff, TIFFTAG_COMPRESSION, compression);
        TIFFSetField(tiff, tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, tiled ? TILE : 4);
        if (tiled)
            TIFFSetField(tiff, TIFFTAG_TILEWIDTH, TILE);
        for (uint32_t i = 0; i < (tiled ? 3 : HEIGHT); i++) {
            uint16_t tile[TILE * TILE] = {(uint16_t)(1000 * i), 50000};
            assert_true((tiled ? TIFFWriteEncodedTile(tiff, i, tile, sizeof tile)
                               : TIFFWriteScanline(tiff, draw_rows()[i], i, 0)) > 0);
        }
        assert_true(TIFFWriteDirectory(tiff));
    }
    TIFFClose(tiff);
}
#endif

#ifdef HAS_WEBP
static void write_webp(FILE *file, bool lossless) {
    uint8_t *data, *pixels = draw_rows()[0];
    size_t bytes = lossless ? WebPEncodeLosslessRGB(pixels, WIDTH, HEIGHT, WIDTH * MOST_PIXEL_BYTES, &data)
                            : WebPEncodeRGB(pixels, WIDTH, HEIGHT, WIDTH * MOST_PIXEL_BYTES, 50, &data);
    assert_int_equal(fwrite(data, 1, bytes, file), bytes);
    WebPFree(data);
    assert_int_equal(fclose(file), 0);
}
#endif

static void put_numbers(FILE *file, const uint32_t *numbers, int count) {
    assert_int_equal(fwrite(numbers, sizeof *numbers, (size_t)count, file), count);
}

/* A zip archive of one deflated file, which is 1x3x4x5 bytes. Its records are written as words of 32 bits. */
static void write_archive(FILE *file) {
    enum { HEADER_BYTES = 80, ARRAY_BYTES = HEADER_BYTES + 60, NAME_BYTES = 5, WRAPPING_BYTES = 6 };
    uint8_t array[ARRAY_BYTES] = "\x93NUMPY\1\0\x46\0{'descr': '|u1', 'fortran_order': False, 'shape': (1, 3, 4, 5)}";
    memcpy(array + HEADER_BYTES, draw_rows()[0], ARRAY_BYTES - HEADER_BYTES);
    uint8_t wrapped[2 * ARRAY_BYTES];
    uLongf length = sizeof wrapped;
    assert_int_equal(compress(wrapped, &length, array, sizeof array), Z_OK);
    uint32_t stored = (uint32_t)length - WRAPPING_BYTES;
    const uint32_t common[] = {8U << 16, 0, (uint32_t)crc32(0, array, sizeof array), stored, ARRAY_BYTES, NAME_BYTES};
    fwrite("PK\3\4\x14", 1, 6, file);
    put_numbers(file, common, 6);
    fputs("x.npy", file);
    fwrite(wrapped + 2, 1, stored, file);
    uint32_t directory = (uint32_t)ftell(file);
    fwrite("PK\1\2\x14\0\x14", 1, 8, file);
    put_numbers(file, common, 6);
    fwrite((const char[14]){0}, 1, 14, file);
    fputs("x.npy", file);
    put_numbers(file, (const uint32_t[]){0x06054b50, 0, 0x10001, (uint32_t)ftell(file) - directory, directory}, 5);
    fwrite("\0", 1, 2, file);
    assert_int_equal(fclose(file), 0);
}

void write_pictures(const path *folder) {
#ifdef HAS_TIFF
    write_tiff(folder, "strips.tif", false, COMPRESSION_LZW);
    write_tiff(folder, "pyramid.tif", true, COMPRESSION_ADOBE_DEFLATE);
#endif
#ifdef HAS_WEBP
    write_webp(create(folder, "lossless.webp"), true);
    write_webp(create(folder, "lossy.webp"), false);
#endif
    write_archive(create(folder, "array.npz"));
    write_png(create(folder, "palette.png"), PNG_COLOR_TYPE_PALETTE, 2, PNG_INTERLACE_NONE, 1);
    write_png(create(folder, "interlaced and turned.png"), PNG_COLOR_TYPE_GRAY, 16, PNG_INTERLACE_ADAM7, 6);
    write_jpeg(create(folder, "inks.jpg"), JCS_CMYK, false, 2);
    write_jpeg(create(folder, "progressive and turned.jpg"), JCS_RGB, true, 8);
    write_jpeg(create(folder, "progressive and upside down.jpg"), JCS_GRAYSCALE, true, 3);
}
#endif
