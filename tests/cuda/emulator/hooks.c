/* Kernels are compiled with the calls that ThreadSanitizer and UndefinedBehaviorSanitizer insert, but without their
 * libraries. The linker sends the calls here, under names that a sanitised program does not define too. */
#include "ordering.h"
#include "threads.h"

typedef struct source_location {
    const char *file;
    uint32_t line, column;
} source_location;

#define ACCESSES(bytes)                                                                                                \
    ENTRY_POINT void __wrap___tsan_read##bytes(const void *address) {                                                  \
        thread_accesses(address, bytes, false);                                                                        \
    }                                                                                                                  \
    ENTRY_POINT void __wrap___tsan_write##bytes(const void *address) {                                                 \
        thread_accesses(address, bytes, true);                                                                         \
    }

ACCESSES(1)
ACCESSES(2)
ACCESSES(4)
ACCESSES(8)
ACCESSES(16)

ENTRY_POINT void __wrap___tsan_read_range(const void *address, size_t bytes) {
    thread_accesses(address, bytes, false);
}

ENTRY_POINT void __wrap___tsan_write_range(const void *address, size_t bytes) {
    thread_accesses(address, bytes, true);
}

ENTRY_POINT void __wrap___tsan_init(void) {}

static _Noreturn void undefined(CUresult result, const source_location *at, const char *what) {
    fault(result, "%s has %s, at %s:%u", operation_name(), what, at->file, at->line);
    abandon_kernel();
}

#define HANDLER(name, result, what)                                                                                    \
    ENTRY_POINT void __wrap___ubsan_handle_##name##_abort(const source_location *at) {                                 \
        undefined(result, at, what);                                                                                   \
    }

HANDLER(type_mismatch_v1, CUDA_ERROR_MISALIGNED_ADDRESS, "an unaligned operand")
HANDLER(out_of_bounds, CUDA_ERROR_ILLEGAL_ADDRESS, "an index outside its array")
HANDLER(divrem_overflow, CUDA_ERROR_LAUNCH_FAILED, "an integer division by 0")
HANDLER(shift_out_of_bounds, CUDA_ERROR_LAUNCH_FAILED, "a shift that is out of range")
HANDLER(add_overflow, CUDA_ERROR_LAUNCH_FAILED, "a signed sum that overflows")
HANDLER(sub_overflow, CUDA_ERROR_LAUNCH_FAILED, "a signed difference that overflows")
HANDLER(mul_overflow, CUDA_ERROR_LAUNCH_FAILED, "a signed product that overflows")
HANDLER(negate_overflow, CUDA_ERROR_LAUNCH_FAILED, "a negation that overflows")
