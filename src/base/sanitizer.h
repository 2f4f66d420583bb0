/* Tells AddressSanitizer which bytes of a block are in use. Without it these do nothing. */
#ifndef LT_BASE_SANITIZER_H
#define LT_BASE_SANITIZER_H

#if defined(__SANITIZE_ADDRESS__)
#define LT_ASAN 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define LT_ASAN 1
#endif
#endif

#if defined(LT_ASAN)
#include <sanitizer/asan_interface.h>
#define LT_POISON(memory, bytes) ASAN_POISON_MEMORY_REGION(memory, (size_t)(bytes))
#define LT_UNPOISON(memory, bytes) ASAN_UNPOISON_MEMORY_REGION(memory, (size_t)(bytes))
#define LT_RED_ZONE 16
#else
#define LT_POISON(memory, bytes) ((void)(memory), (void)(bytes))
#define LT_UNPOISON(memory, bytes) ((void)(memory), (void)(bytes))
#define LT_RED_ZONE 0
#endif

#endif
