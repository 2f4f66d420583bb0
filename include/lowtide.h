/* lowtide: runs convolutional networks inside a memory budget. */
#ifndef LOWTIDE_H
#define LOWTIDE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define LT_MAX_RANK 8

typedef enum lt_status {
    LT_OK = 0,
    LT_ERROR_SYSTEM = 1, /* no memory, a full disk, a file that cannot be opened */
    LT_ERROR_USAGE = 2,  /* the call itself is wrong */
    LT_ERROR_DATA = 3,   /* a model or an input that cannot be used */
    LT_ERROR_BUDGET = 4, /* the budget is too small */
    LT_ERROR_CANCELLED = 5
} lt_status;

/* Filled in by any call that fails. */
typedef struct lt_error {
    lt_status status;
    char message[1024];
} lt_error;

typedef enum lt_dtype {
    LT_F32,
    LT_F64,
    LT_F16,
    LT_BF16,
    LT_I8,
    LT_I16,
    LT_I32,
    LT_I64,
    LT_U8,
    LT_U16,
    LT_U32,
    LT_U64,
    LT_BOOL /* one byte, 0 or 1 */
} lt_dtype;

typedef struct lt_shape {
    int32_t rank;
    int64_t dims[LT_MAX_RANK];
} lt_shape;

/* The indices lo[axis] <= i < hi[axis] of a tensor. */
typedef struct lt_region {
    int32_t rank;
    int64_t lo[LT_MAX_RANK];
    int64_t hi[LT_MAX_RANK];
} lt_region;

/* Moves one region of a tensor to or from `data`, which is dense and row-major. Returns 0 on success. */
typedef int (*lt_region_callback)(void *user, const lt_region *region, void *data);

#ifdef __cplusplus
}
#endif

#endif
