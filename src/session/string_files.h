/* Writes an output of strings to a .npy file. The plan gives indices, and the file gets the text that they stand for.
 */
#ifndef LT_SESSION_STRING_FILES_H
#define LT_SESSION_STRING_FILES_H

#include "session/binding.h"

/* Writes the header, and makes a storage that takes the output's indices. */
lt_status lt_place_strings_in_file(lt_binding *output, lt_storage *storage, lt_error *error);

#endif
