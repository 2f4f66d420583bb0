/* What tests need of the system beside the library. */
#ifndef LT_TESTS_HOST_H
#define LT_TESTS_HOST_H

#include <stdbool.h>
#include <stddef.h>

/* Writes the new folder's path, with slashes. */
bool make_temporary_folder(char *path, size_t size);

/* With all that is in it. */
bool remove_folder(const char *path);

int count_entries(const char *folder);

#endif
