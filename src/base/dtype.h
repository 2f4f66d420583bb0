/* Facts about element types. */
#ifndef LT_BASE_DTYPE_H
#define LT_BASE_DTYPE_H

#include <stdbool.h>

#include "lowtide.h"

static inline int lt_dtype_bytes(lt_dtype dtype) {
    static const unsigned char bytes[] = {
        [LT_F32] = 4, [LT_F64] = 8, [LT_F16] = 2, [LT_BF16] = 2, [LT_I8] = 1,  [LT_I16] = 2, [LT_I32] = 4,
        [LT_I64] = 8, [LT_U8] = 1,  [LT_U16] = 2, [LT_U32] = 4,  [LT_U64] = 8, [LT_BOOL] = 1};
    return bytes[dtype];
}

static inline bool lt_dtype_is_half(lt_dtype dtype) {
    return dtype == LT_F16 || dtype == LT_BF16;
}

static inline bool lt_dtype_is_byte(lt_dtype dtype) {
    return dtype == LT_I8 || dtype == LT_U8;
}

/* Whether kernels compute in float32 on elements of this type. */
static inline bool lt_dtype_widens(lt_dtype dtype) {
    return dtype == LT_F32 || lt_dtype_is_half(dtype);
}

static inline bool lt_dtype_is_float(lt_dtype dtype) {
    return dtype == LT_F32 || dtype == LT_F64 || dtype == LT_F16 || dtype == LT_BF16;
}

#endif
