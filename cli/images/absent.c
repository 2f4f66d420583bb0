/* Takes the place of libraries/ in a build without libpng and libjpeg. */
#include "../text.h"
#include "codecs.h"

#ifndef HAS_IMAGE_LIBRARIES
#define LACK "this lowtide was built without libpng and libjpeg; install them and build it again, or use .npy files"

lt_status open_png(const lt_file *file, bool labels, decoder **opened, lt_error *error) {
    (void)labels, (void)opened;
    return fail(error, LT_ERROR_DATA, "%s: it is a PNG image, and " LACK, lt_file_path(file));
}

lt_status open_jpeg(const lt_file *file, decoder **opened, lt_error *error) {
    (void)opened;
    return fail(error, LT_ERROR_DATA, "%s: it is a JPEG image, and " LACK, lt_file_path(file));
}

lt_status use_png_encoder(lt_encoder *encoder, png_settings *settings, lt_error *error) {
    (void)encoder, (void)settings;
    return fail(error, LT_ERROR_USAGE, "--output-format png: " LACK);
}
#endif
