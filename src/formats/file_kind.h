/* Tells what a file is from its first bytes, so that a wrong one is named for what it is. */
#ifndef LT_FORMATS_FILE_KIND_H
#define LT_FORMATS_FILE_KIND_H

#include "base/file.h"

/* A phrase such as "a Git LFS pointer", with advice where there is some; NULL for a kind that is not known. */
const char *lt_file_kind(const lt_file *file);

/* Fails with "PATH: not WANTED: it is KIND", or returns LT_OK if the kind is not known. */
lt_status lt_refuse_known_kind(const lt_file *file, const char *wanted, lt_error *error);

/* As lt_refuse_known_kind, for a file with no header, whose first bytes may look like any kind's. It fails only for
 * what a failed download leaves in place of a file. */
lt_status lt_refuse_placeholder(const lt_file *file, const char *wanted, lt_error *error);

#endif
