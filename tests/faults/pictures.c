#include "faults/pictures.h"

#ifdef HAS_IMAGE_LIBRARIES
#include <stdio.h>
#include <string.h>

#include <jpeglib.h>
#include <png.h>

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

void write_pictures(const path *folder) {
    write_png(create(folder, "palette.png"), PNG_COLOR_TYPE_PALETTE, 2, PNG_INTERLACE_NONE, 1);
    write_png(create(folder, "interlaced and turned.png"), PNG_COLOR_TYPE_GRAY, 16, PNG_INTERLACE_ADAM7, 6);
    write_jpeg(create(folder, "inks.jpg"), JCS_CMYK, false, 2);
    write_jpeg(create(folder, "progressive and turned.jpg"), JCS_RGB, true, 8);
    write_jpeg(create(folder, "progressive and upside down.jpg"), JCS_GRAYSCALE, true, 3);
}
#endif
