/* Takes the place of those files in libraries/ whose libraries a build lacks. */
#include "../text.h"
#include "codecs.h"

#define LACK(libraries)                                                                                                \
    "this lowtide was built without " libraries "; install that and build it again, or use .npy files"

#define ABSENT_DECODER(name, kind, libraries)                                                                          \
    lt_status name(const lt_file *file, palette_use use, decoder **opened, lt_error *error) {                          \
        (void)use, (void)opened;                                                                                       \
        return fail(error, LT_ERROR_DATA, "%s: it is a " kind " image, and " LACK(libraries), lt_file_path(file));     \
    }

#define ABSENT_ENCODER(name, kind, libraries)                                                                          \
    lt_status name(lt_encoder *encoder, encoder_settings *settings, lt_error *error) {                                 \
        (void)encoder, (void)settings;                                                                                 \
        return fail(error, LT_ERROR_USAGE, "--output-format " kind ": " LACK(libraries));                              \
    }

#ifndef HAS_IMAGE_LIBRARIES
ABSENT_DECODER(open_png, "PNG", "libpng and libjpeg")
ABSENT_DECODER(open_jpeg, "JPEG", "libpng and libjpeg")
ABSENT_ENCODER(use_png_encoder, "png", "libpng and libjpeg")

lt_status open_unpacker(const zip_member *member, const lt_file *spill, unpacker **opened, lt_error *error) {
    (void)spill, (void)opened;
    return fail(error, LT_ERROR_DATA, "%s: it is a NumPy .npz archive, and " LACK("libpng, libjpeg and zlib"),
                lt_file_path(member->file));
}
#endif

#ifndef HAS_TIFF
ABSENT_DECODER(open_tiff, "TIFF", "libtiff")
ABSENT_ENCODER(use_tiff_encoder, "tiff", "libtiff")
#endif

#ifndef HAS_WEBP
ABSENT_DECODER(open_webp, "WebP", "libwebp")
#endif
