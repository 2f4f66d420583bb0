/* Finds the file behind a caller's memory. Only Linux is asked: elsewhere no memory is found to map a file. */
#ifndef LT_BASE_MAPPING_H
#define LT_BASE_MAPPING_H

#include "base/file.h"
#include "base/path.h"

typedef struct lt_mapping {
    uint64_t device, number; /* of the file */
    int64_t offset;          /* of the memory within it */
    bool shared;             /* writing to the memory changes the file */
    lt_path path;
} lt_mapping;

/* False if the first byte of `memory`, which is read, is the process's own. */
bool lt_find_mapping(const void *memory, lt_mapping *mapping);

bool lt_mapping_is_of(const lt_mapping *mapping, const lt_file *file);

#endif
