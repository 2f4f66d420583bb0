/* Cuts an integer product into work items, and estimates their time and scratch.
 *
 * A block of rows first copies what it reads into a window. The copy is in the form that the kernel multiplies, and has
 * the zero point as padding. The window has a plane for each segment. Where taps are joined, neighbouring rows overlap
 * in the window as they do in the input, so each byte is copied once for a whole line of taps. In Winograd's algorithm,
 * the input lines are copied to a small plane each, and transformed from there into [rows][points][depth]. */
#ifndef LT_BACKENDS_CPU_CONV_INTEGER_BLOCKING_H
#define LT_BACKENDS_CPU_CONV_INTEGER_BLOCKING_H

#include "backends/cpu/conv/integer/plan.h"
#include "backends/cpu/product/tiling.h"

/* Shallow products take this many rows in a block, so that an item is worth its setup. */
#define LT_MOST_INTEGER_ROWS 288

typedef struct lt_integer_window {
    int64_t stride, overhang; /* A line of n rows takes n * stride + overhang pixels of each plane. */
    int64_t channels, pixel_bytes;
    int64_t pixels, plane_bytes;      /* The capacity of one plane. */
    int64_t rows;                     /* A block of this many rows always fits. */
    int64_t lines_bytes, point_bytes; /* These are 0 without a Winograd transform. */
    int64_t bytes;
} lt_integer_window;

/* The scratch of one thread is these tables, followed by its window. */
typedef struct lt_integer_tables {
    _Alignas(LT_ALIGNMENT) const uint8_t *sources[LT_MOST_INTEGER_ROWS + LT_TILE_ROWS];
    void *outputs[LT_MOST_INTEGER_ROWS];
    const void *residuals[LT_MOST_INTEGER_ROWS];
    int32_t row_sums[LT_MOST_INTEGER_ROWS];

    /* The pixels of a line that Winograd's algorithm has copied, and their sums. */
    const uint8_t *pixels[LT_MOST_INTEGER_ROWS + LT_WINOGRAD_TAPS - 1];
    int32_t pixel_sums[LT_MOST_INTEGER_ROWS + LT_WINOGRAD_TAPS - 1];
} lt_integer_tables;

typedef struct lt_integer_blocking {
    lt_shape rows; /* The region's extent, counted in the plan's rows. */
    lt_integer_window window;
    lt_item_grid items;
    int threads;    /* The number of threads that are worth using. */
    double seconds; /* The time of all the work on one thread. */
} lt_integer_blocking;

void lt_integer_choose_blocking(const lt_integer_plan *plan, const lt_node *node, const lt_machine *machine,
                                const lt_shape *extent, lt_integer_blocking *blocking);

static inline int64_t lt_integer_thread_bytes(const lt_integer_window *window) {
    return (int64_t)sizeof(lt_integer_tables) + window->bytes + LT_ALIGNMENT;
}

#endif
