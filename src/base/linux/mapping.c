#define _GNU_SOURCE
#define _FILE_OFFSET_BITS 64
#include "base/mapping.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/linux/lines.h"
#include "base/native_file.h"
#include "base/pages.h"

/* Bits of an entry in /proc/self/pagemap. */
#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define PAGE_IS_OF_FILE (UINT64_C(1) << 61)

/* A fast path through /proc/self/pagemap. It takes microseconds, where reading all the mappings of a large program
 * takes a millisecond. */
static bool is_surely_private(const void *memory) {
    int descriptor = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    (void)*(const volatile char *)memory; /* only a page that is present is described */
    uint64_t entry;
    off_t page = (off_t)((uintptr_t)memory / (uintptr_t)lt_page_bytes());
    bool known = pread(descriptor, &entry, sizeof entry, page * (off_t)sizeof entry) == sizeof entry;
    close(descriptor);
    return known && (entry & (PAGE_IS_PRESENT | PAGE_IS_OF_FILE)) == PAGE_IS_PRESENT;
}

typedef struct search {
    uint64_t address;
    lt_mapping *found;
} search;

/* Parses a line of /proc/self/maps: START-END rwxs OFFSET MAJOR:MINOR INODE PATH */
static bool take_mapping(char *line, void *context) {
    const search *self = context;
    lt_mapping *mapping = self->found;
    uint64_t start = strtoull(line, &line, 16), end = strtoull(line + 1, &line, 16);
    if (self->address < start || self->address >= end)
        return false;
    mapping->shared = line[4] == 's';
    mapping->offset = (int64_t)(strtoull(line + 5, &line, 16) + self->address - start);
    unsigned long major = strtoul(line, &line, 16), minor = strtoul(line + 1, &line, 16);
    mapping->device = makedev(major, minor);
    mapping->inode = strtoull(line, &line, 10);
    snprintf(mapping->path.text, sizeof mapping->path.text, "%s", line + strspn(line, " "));
    return true;
}

bool lt_find_mapping(const void *memory, lt_mapping *mapping) {
    search self = {(uintptr_t)memory, mapping};
    return !is_surely_private(memory) && lt_find_line("/proc/self", "maps", take_mapping, &self) && mapping->inode != 0;
}

/* Btrfs and overlayfs give a mapping another device than they give its file, so the path counts too. */
bool lt_mapping_is_of(const lt_mapping *mapping, const lt_file *file) {
    lt_file_stat mapped = {.device = mapping->device, .inode = mapping->inode};
    return file->handle != LT_CLOSED && (lt_same_file(&mapped, &file->info) || lt_file_is_at(file, mapping->path.text));
}
