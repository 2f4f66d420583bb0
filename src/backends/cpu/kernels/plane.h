/* Copies, transposes and converts a plane, which is a two-dimensional strided array. */
#ifndef LT_BACKENDS_CPU_KERNELS_PLANE_H
#define LT_BACKENDS_CPU_KERNELS_PLANE_H

#include <stdint.h>

#include "backends/cpu/kernels/convert.h"

/* A copy of `rows` by `columns` units. A unit is an element, or a contiguous run of elements. The strides are in bytes,
 * and those of the source may be 0 or negative. The source and the destination do not overlap. */
typedef struct lt_plane {
    char *to;
    const char *from;
    int64_t rows, columns, unit_bytes;
    int64_t to_row, to_column, from_row, from_column;
} lt_plane;

void lt_copy_plane(const lt_plane *plane);

typedef struct lt_transpose_kernels {
    int64_t least_side; /* A plane with a shorter side than this gains nothing from the vector kernels. */

    /* Transposes units of 4 bytes. Both to_column and from_row must be 4. */
    void (*transpose)(const lt_plane *plane);

    /* Transposes units of 2 bytes or 1 byte. Both to_column and from_row must be the size of a unit. */
    void (*transpose_short)(const lt_plane *plane);

    /* Copies between any strides, from one floating-point type to another. `unit_bytes` is ignored. */
    void (*convert)(const lt_plane *plane, lt_dtype from, lt_narrowing to);
} lt_transpose_kernels;

LT_DECLARE_TABLES(lt_transpose_kernels, lt_transpose_table);

#endif
