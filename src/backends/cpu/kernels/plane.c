#include "backends/cpu/kernels/plane.h"

#include <stdlib.h>
#include <string.h>

#include "base/integers.h"

/* In a transposing copy, this many columns are taken at a time, so that their cache lines are still there for the next
 * row. */
#define BAND_COLUMNS 64
#define LONGEST_INLINE_UNIT 128
#define LEAST_REPEATS 16
#define REPEAT_BYTES (4 * LT_KIB)

/* Copies each unit as one piece, or as two pieces that may overlap. If `piece` and `twice` are constants, the copies
 * compile to plain loads and stores. */
static inline __attribute__((always_inline)) void copy_pieces(const lt_plane *plane, size_t piece, bool twice) {
    const lt_plane p = *plane;
    size_t second = (size_t)p.unit_bytes - piece;
    for (int64_t row = 0; row < p.rows; row++) {
        char *to = p.to + row * p.to_row;
        const char *from = p.from + row * p.from_row;
#pragma GCC unroll 4
        for (int64_t column = 0; column < p.columns; column++) {
            memcpy(to + column * p.to_column, from + column * p.from_column, piece);
            if (twice)
                memcpy(to + column * p.to_column + second, from + column * p.from_column + second, piece);
        }
    }
}

static void copy_band(const lt_plane *plane) {
    int64_t unit = plane->unit_bytes;
    if (unit == 4)
        copy_pieces(plane, 4, false);
    else if (unit == 8)
        copy_pieces(plane, 8, false);
    else if (unit == 1)
        copy_pieces(plane, 1, false);
    else if (unit < 4)
        copy_pieces(plane, 2, true);
    else if (unit < 8)
        copy_pieces(plane, 4, true);
    else if (unit <= 16)
        copy_pieces(plane, 8, true);
    else if (unit <= 32)
        copy_pieces(plane, 16, true);
    else if (unit <= 64)
        copy_pieces(plane, 32, true);
    else if (unit <= LONGEST_INLINE_UNIT)
        copy_pieces(plane, 64, true);
    else
        copy_pieces(plane, (size_t)unit, false);
}

/* Fills each row with repeats of one unit, by doubling the part that is already filled. */
static void repeat_units(const lt_plane *plane) {
    lt_plane start = *plane;
    start.columns = LEAST_REPEATS;
    copy_band(&start);
    int64_t bytes = plane->columns * plane->unit_bytes;
    for (int64_t row = 0; row < plane->rows; row++) {
        char *to = plane->to + row * plane->to_row;
        int64_t pattern = LEAST_REPEATS * plane->unit_bytes;
        for (int64_t done = pattern; done < bytes;) {
            memcpy(to + done, to, (size_t)lt_min(pattern, bytes - done));
            done += pattern;
            pattern = pattern < REPEAT_BYTES ? done : pattern;
        }
    }
}

void lt_copy_plane(const lt_plane *plane) {
    bool small = plane->unit_bytes < LT_ALIGNMENT;
    if (small && plane->from_column == 0 && plane->to_column == plane->unit_bytes &&
        plane->columns >= 4 * LEAST_REPEATS) {
        repeat_units(plane);
        return;
    }
    bool crosswise = llabs(plane->from_row) < llabs(plane->from_column) || plane->to_row < plane->to_column;
    int64_t width = small && crosswise ? BAND_COLUMNS : plane->columns;
    lt_plane band = *plane;
    for (int64_t column = 0; column < plane->columns; column += width) {
        band.to = plane->to + column * plane->to_column;
        band.from = plane->from + column * plane->from_column;
        band.columns = lt_min(width, plane->columns - column);
        copy_band(&band);
    }
}
