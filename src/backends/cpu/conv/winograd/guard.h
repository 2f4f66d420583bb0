/* Finds the outputs for which Winograd's method is too inaccurate.
 *
 * The rounding error of a direct sum is proportional to the largest value in the output's own window. That of
 * Winograd's method is proportional to the largest in the whole tile, so a no-data pixel would ruin outputs whose
 * windows do not contain it, and a window of zeros would give noise. An output is called spoiled if its tile holds a
 * magnitude over LT_MOST_CONTRAST times the largest in its window, or one that could overflow in a transform. Spoiled
 * outputs are computed by direct sums, or set to zero if their window holds only zeros. */
#ifndef LT_BACKENDS_CPU_CONV_WINOGRAD_GUARD_H
#define LT_BACKENDS_CPU_CONV_WINOGRAD_GUARD_H

#include "backends/cpu/conv/winograd/tiles.h"

#define LT_MOST_CONTRAST 128

/* A tile has at most 2 planes of 4 rows of outputs. In a mask of outputs, each row takes LT_MAX_TILE_OUTPUTS bits, and
 * each plane LT_MOST_TILE_PIXELS. */
#define LT_MOST_TILE_ROWS 4
#define LT_MOST_TILE_PIXELS (LT_MOST_TILE_ROWS * LT_MAX_TILE_OUTPUTS)

typedef struct lt_spoiled_tile {
    int64_t tile;
    uint64_t direct; /* A mask of the outputs that need direct sums. */
    uint64_t zero;   /* A mask of the outputs whose sums are exactly 0. */
} lt_spoiled_tile;

/* Lists the tiles with spoiled outputs among those just loaded into `buffer`, and returns their number. Whether an
 * output is spoiled depends on its own tile alone. */
int64_t lt_find_spoiled_outputs(const lt_tiles *tiles, const lt_tile_buffer *buffer, lt_spoiled_tile *spoiled);

/* The same search for the gradient of the filters, where a tile is one term of a sum. It lists the tiles whose rounding
 * error would dwarf all the products that they stand for. The caller replaces each by the products of its `direct`
 * outputs. */
int64_t lt_find_spoiled_terms(const lt_tiles *inputs, const lt_tile_buffer *input_buffer, const lt_tiles *gradients,
                              const lt_tile_buffer *gradient_buffer, lt_spoiled_tile *spoiled);

/* Writes the index of each output in a tile's mask, and returns their number. */
int64_t lt_list_tile_outputs(const lt_tiles *tiles, int64_t tile, uint64_t mask, lt_row_index *indices);

#endif
