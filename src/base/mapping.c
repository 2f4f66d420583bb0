/* For the systems that do not tell what memory maps. Linux has linux/mapping.c. */
#include "base/mapping.h"

#if !defined(__linux__)
bool lt_find_mapping(const void *memory, lt_mapping *mapping) {
    (void)memory, (void)mapping;
    return false;
}

bool lt_mapping_is_of(const lt_mapping *mapping, const lt_file *file) {
    return lt_file_is_at(file, mapping->path.text);
}
#endif
