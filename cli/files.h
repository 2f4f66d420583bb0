/* What the command line asks of the file system apart from the library. Paths are UTF-8 on Windows too. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Both are false if the system cannot tell, as for a folder that may not be searched. */
bool file_exists(const char *path);
bool file_is_absent(const char *path);

/* Follows links, as the next one does. */
bool file_is_directory(const char *path);

/* Two paths lead to the same file or directory if they have the same identity. None is all zeros. */
typedef struct file_identity {
    uint64_t device, number;
} file_identity;

bool identify_file(const char *path, file_identity *identity);

/* Calls `visit` with each name in a directory. Returns false, with errno set, if that or the system fails. */
bool visit_directory(const char *path, bool (*visit)(void *user, const char *name), void *user);

/* Does nothing to a directory that has anything in it. */
void remove_empty_directory(const char *path);

/* A binary stream to write and read, which vanishes with the process. NULL, with errno set, if there is none. */
FILE *file_temporary(void);

#endif
