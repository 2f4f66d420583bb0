#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../process.h"

/* The main stack with the arguments, the C library's heap, and the error in the kernel's count of pages. */
#define STACK_AND_HEAP_BYTES (512 * 1024)

static int add_segments(struct dl_phdr_info *object, size_t size, void *total) {
    (void)size;
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    for (const ElfW(Phdr) *segment = object->dlpi_phdr; segment < object->dlpi_phdr + object->dlpi_phnum; segment++)
        if (segment->p_type == PT_LOAD)
            *(uint64_t *)total += (segment->p_vaddr % page + segment->p_memsz + page - 1) / page * page;
    return 0;
}

/* Counts every page of code and data, touched or not: the kernel maps pages ahead of use. */
int64_t process_reserved_bytes(void) {
    uint64_t total = STACK_AND_HEAP_BYTES;
    dl_iterate_phdr(add_segments, &total);
    return (int64_t)total;
}

/* getrusage also counts the parent's size before exec, so it is only the fallback. */
int64_t process_peak_bytes(void) {
    struct rusage usage;
    int64_t kib = getrusage(RUSAGE_SELF, &usage) == 0 ? usage.ru_maxrss : 0;
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[256]; status && fgets(line, sizeof line, status);)
        if (strncmp(line, "VmHWM:", 6) == 0)
            kib = strtoll(line + 6, NULL, 10);
    if (status)
        fclose(status);
    return kib * 1024;
}
