#define _DARWIN_C_SOURCE
#include <sys/resource.h>

#include "../process.h"

/* The program, its stack and heap, and the pages of the system's shared libraries that it touches. Darwin has no
 * static C library, and no list of those pages. */
#define RESERVED_BYTES (INT64_C(8) << 20)

int64_t process_reserved_bytes(void) {
    return RESERVED_BYTES;
}

int64_t process_peak_bytes(void) {
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage) == 0 ? usage.ru_maxrss : 0; /* in bytes here */
}
