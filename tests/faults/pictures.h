/* Small image files, which between them take every path through the decoders. */
#ifndef LT_TESTS_PICTURES_H
#define LT_TESTS_PICTURES_H

#include "faults/folder.h"

/* Writes the files that `commands` name. */
void write_pictures(const path *folder);

#endif
