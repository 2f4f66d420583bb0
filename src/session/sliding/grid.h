/* Where sliding windows lie, as MONAI's sliding_window_inference places them, and the order in which they are run.
 *
 * Weighted sums are kept only for a *band*: the depth of one window along one axis, which moves on as rows of windows
 * are finished. If even that does not fit, the volume is cut across the other axes into *blocks*, each with a band of
 * its own. A window that touches several blocks is run once for each. */
#ifndef LT_SESSION_SLIDING_GRID_H
#define LT_SESSION_SLIDING_GRID_H

#include "graph/shape.h"

#define LT_MOST_WINDOW_AXES 3

/* An axis that is shorter than the window is padded to it, and positions count from the start of that padding. */
typedef struct lt_grid_axis {
    int64_t window, step, count;
    int64_t size, pad; /* The axis with its padding, and the padding at its start. */
    int64_t lo, hi;    /* The part that is wanted. */
    int64_t blocks;
} lt_grid_axis;

typedef struct lt_window_grid {
    int rank, band_axis;
    lt_grid_axis axes[LT_MOST_WINDOW_AXES];
} lt_window_grid;

/* The indices from `lo` up to, but not including, `hi`. */
typedef struct lt_indices {
    int64_t lo, hi;
} lt_indices;

lt_grid_axis lt_place_windows(int64_t given, int64_t window, double overlap);

/* The last window is moved back so that it ends with the axis. */
static inline int64_t lt_grid_start(const lt_grid_axis *axis, int64_t index) {
    return lt_min(index * axis->step, axis->size - axis->window);
}

/* The numbers of the windows that touch some positions, and the positions that some windows cover. */
lt_indices lt_windows_touching(const lt_grid_axis *axis, lt_indices positions);
lt_indices lt_covered_by(const lt_grid_axis *axis, lt_indices windows);

lt_indices lt_block_span(const lt_grid_axis *axis, int64_t block);

/* The most positions that a block has along an axis. For the band's axis that is the band's depth. */
int64_t lt_held_along(const lt_window_grid *grid, int axis);

/* The most blocks along an axis. More would be thinner than a window, and save little for much work. */
int64_t lt_most_blocks(const lt_grid_axis *axis);

/* How often a window is run in all. */
int64_t lt_window_runs(const lt_window_grid *grid);

/* Sets the blocks that take the fewest runs, among those for which `bytes_of` gives at most `limit`. */
void lt_choose_blocks(lt_window_grid *grid, int64_t limit, int64_t (*bytes_of)(const void *user), const void *user);

#endif
