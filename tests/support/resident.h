/* Measures the memory that the test's process really holds. */
#ifndef LT_TESTS_RESIDENT_H
#define LT_TESTS_RESIDENT_H

#include <stdint.h>

/* Returns the process's current resident set size. Skips the test under AddressSanitizer and QEMU, whose own memory
 * would count. */
int64_t resident_bytes(void);

#endif
