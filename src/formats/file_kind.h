/* Tells what a file is from its first bytes, so that a wrong one is named for what it is. */
#ifndef LT_FORMATS_FILE_KIND_H
#define LT_FORMATS_FILE_KIND_H

#include "base/file.h"

/* A phrase such as "a Git LFS pointer", with advice where there is some; NULL for a kind that is not known. */
const char *lt_file_kind(const lt_file *file);

/* Fails with "PATH: not WANTED: it is KIND", or returns LT_OK if the kind is not known. */
lt_status lt_refuse_known_kind(const lt_file *file, const char *wanted, lt_error *error);

/* The same for a file with no header, which may start as any kind does: it fails only for what a download leaves in
 * place of a file. */
lt_status lt_refuse_placeholder(const lt_file *file, const char *wanted, lt_error *error);

#endif
