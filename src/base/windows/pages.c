#include "base/pages.h"

#include "base/windows/wide.h"

/* Pages have this size on every processor that Windows runs on. Asking would add a system call to each allocation. */
int64_t lt_page_bytes(void) {
    return 4096;
}

bool lt_addresses_are_free(void) {
    return true;
}

char *lt_pages_map(int64_t bytes, bool usable) {
    return VirtualAlloc(NULL, (size_t)bytes, usable ? MEM_RESERVE | MEM_COMMIT : MEM_RESERVE, PAGE_READWRITE);
}

void lt_pages_unmap(char *range, int64_t bytes) {
    (void)bytes;
    VirtualFree(range, 0, MEM_RELEASE);
}

bool lt_pages_commit(char *first, int64_t bytes) {
    return VirtualAlloc(first, (size_t)bytes, MEM_COMMIT, PAGE_READWRITE) != NULL;
}

bool lt_pages_decommit(char *first, int64_t bytes) {
    return VirtualFree(first, (size_t)bytes, MEM_DECOMMIT);
}
