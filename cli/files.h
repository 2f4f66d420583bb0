/* What the command line asks of the file system apart from the library. Paths are UTF-8 on Windows too. */
#ifndef CLI_FILES_H
#define CLI_FILES_H

#include <stdbool.h>
#include <stdio.h>

/* Both are false if the system cannot tell, as for a folder that may not be searched. */
bool file_exists(const char *path);
bool file_is_absent(const char *path);

/* A binary stream to write and read, which vanishes with the process. NULL, with errno set, if there is none. */
FILE *file_temporary(void);

#endif
