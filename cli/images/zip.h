/* Finds an array in a NumPy .npz file, which is a zip archive of .npy files. */
#ifndef CLI_IMAGES_ZIP_H
#define CLI_IMAGES_ZIP_H

#include "codecs.h"

/* Finds the only array, or else the one called `name`. Leaves `member->file` NULL if the file is no .npz archive. */
lt_status find_array(const lt_file *file, const char *name, zip_member *member, lt_error *error);

#endif
