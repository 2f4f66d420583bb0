/* Temporary folders, and what the files in them hold. */
#ifndef LT_TESTS_FOLDER_H
#define LT_TESTS_FOLDER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct path {
    char text[512];
} path;

path new_folder(void);
path path_in(const path *folder, const char *name);
void write_file(const path *folder, const char *name, const void *bytes, size_t count);
void empty_folder(const path *folder);
void remove_folder(const path *folder);

typedef struct listed_file {
    char name[64];
    uint64_t hash;
} listed_file;

typedef struct listing {
    listed_file files[16];
    int count;
} listing;

/* The listing includes hidden files. */
listing list_folder(const path *folder);
bool listing_has(const listing *files, const listed_file *file);
void assert_listings_equal(const listing *found, const listing *expected);

#endif
