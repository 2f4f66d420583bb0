/* Finds out whether a caller's memory is a mapped file, and which. This works only on Linux: on other systems no memory
 * is ever found to be one. */
#ifndef LT_BASE_MAPPING_H
#define LT_BASE_MAPPING_H

#include "base/file.h"
#include "base/path.h"

typedef struct lt_mapping {
    uint64_t device, inode; /* these identify the file */
    int64_t offset;         /* the memory's position in the file */
    bool shared;            /* writing to the memory changes the file */
    lt_path path;
} lt_mapping;

/* Returns false if `memory` does not map a file. It reads the first byte, to fault its page in. */
bool lt_find_mapping(const void *memory, lt_mapping *mapping);

bool lt_mapping_is_of(const lt_mapping *mapping, const lt_file *file);

#endif
