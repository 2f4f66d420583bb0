#ifndef LT_TESTS_RESIDENT_H
#define LT_TESTS_RESIDENT_H

#include <stdint.h>

/* The process's resident size now. Skips the test under AddressSanitizer and QEMU, whose own memory would count. */
int64_t resident_bytes(void);

#endif
