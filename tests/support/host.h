/* Services of the operating system that tests need and the library does not offer. */
#ifndef LT_TESTS_HOST_H
#define LT_TESTS_HOST_H

#include <stdbool.h>
#include <stddef.h>

/* Creates a folder, and writes its path to `path` with forward slashes. */
bool make_temporary_folder(char *path, size_t size);

/* Removes the folder and everything in it. */
bool remove_folder(const char *path);

int count_entries(const char *folder);

#endif
