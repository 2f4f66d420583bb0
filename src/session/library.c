/* The public functions that need no session. */
#include "base/dtype.h"
#include "base/integers.h"
#include "base/system.h"
#include "graph/shape.h"

const char *lt_version(void) {
    return LT_VERSION;
}

int64_t lt_available_bytes(void) {
    return lt_min(lt_available_memory(""), lt_available_addresses(""));
}

static bool is_dtype(lt_dtype dtype) {
    return (unsigned)dtype <= LT_BOOL;
}

const char *lt_dtype_name(lt_dtype dtype) {
    return is_dtype(dtype) ? lt_dtype_text(dtype) : NULL;
}

size_t lt_dtype_size(lt_dtype dtype) {
    return is_dtype(dtype) ? (size_t)lt_dtype_bytes(dtype) : 0;
}
