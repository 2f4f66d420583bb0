/* Copies a two-dimensional array between any strides. */
#ifndef LT_BACKENDS_CPU_KERNELS_PLANE_H
#define LT_BACKENDS_CPU_KERNELS_PLANE_H

#include <stdint.h>

#include "backends/cpu/kernels/convert.h"

/* Strides are in bytes. Those of the source may be 0 or negative. The two sides do not overlap. */
typedef struct lt_plane {
    char *to;
    const char *from;
    int64_t rows, columns, unit_bytes;
    int64_t to_row, to_column, from_row, from_column;
} lt_plane;

void lt_copy_plane(const lt_plane *plane);

typedef struct lt_transpose_kernels {
    int64_t least_side; /* of a plane that gains from vectors */

    /* For units of 4 bytes, with to_column and from_row both 4. */
    void (*transpose)(const lt_plane *plane);

    /* The same for units of 2 bytes, or of 1. */
    void (*transpose_short)(const lt_plane *plane);

    /* Copies between any strides, from one floating-point type to another. `unit_bytes` is ignored. */
    void (*convert)(const lt_plane *plane, lt_dtype from, lt_narrowing to);
} lt_transpose_kernels;

LT_DECLARE_TABLES(lt_transpose_kernels, lt_transpose_table);

#endif
