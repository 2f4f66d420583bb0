#include "session/sliding/grid.h"

/* A search tries every number of blocks up to this, and beyond it only numbers that grow by one part in this many. */
#define FINE_STEPS 64

lt_grid_axis lt_place_windows(int64_t given, int64_t window, double overlap) {
    lt_grid_axis axis = {.window = window, .size = lt_max(given, window), .blocks = 1};
    axis.step = lt_max((int64_t)((double)window * (1 - overlap)), 1);
    axis.count = lt_ceil_div(axis.size - window, axis.step) + 1;
    axis.pad = axis.lo = (axis.size - given) / 2;
    axis.hi = axis.lo + given;
    return axis;
}

lt_indices lt_windows_touching(const lt_grid_axis *axis, lt_indices positions) {
    int64_t first = lt_clamp(lt_floor_div(positions.lo - axis->window, axis->step) + 1, 0, axis->count - 1);
    bool touches_last = positions.hi > axis->size - axis->window;
    return (lt_indices){first, touches_last ? axis->count : lt_ceil_div(positions.hi, axis->step)};
}

lt_indices lt_covered_by(const lt_grid_axis *axis, lt_indices windows) {
    return (lt_indices){lt_grid_start(axis, windows.lo), lt_grid_start(axis, windows.hi - 1) + axis->window};
}

/* Blocks meet where a window starts, so that as few windows as possible touch both. */
static int64_t steps_wanted(const lt_grid_axis *axis) {
    return lt_ceil_div(axis->hi, axis->step) - axis->lo / axis->step;
}

static int64_t steps_per_block(const lt_grid_axis *axis) {
    return lt_ceil_div(steps_wanted(axis), axis->blocks);
}

lt_indices lt_block_span(const lt_grid_axis *axis, int64_t block) {
    int64_t length = steps_per_block(axis) * axis->step, lo = axis->lo - axis->lo % axis->step + block * length;
    return (lt_indices){lt_clamp(lo, axis->lo, axis->hi), lt_min(lo + length, axis->hi)};
}

int64_t lt_held_along(const lt_window_grid *grid, int axis) {
    const lt_grid_axis *along = &grid->axes[axis];
    return lt_min(axis == grid->band_axis ? along->window : steps_per_block(along) * along->step,
                  along->hi - along->lo);
}

int64_t lt_most_blocks(const lt_grid_axis *axis) {
    return lt_max(lt_ceil_div(steps_wanted(axis), lt_ceil_div(axis->window, axis->step)), 1);
}

static int64_t runs_along(const lt_grid_axis *axis) {
    int64_t runs = 0;
    for (int64_t block = 0; block < axis->blocks; block++) {
        lt_indices positions = lt_block_span(axis, block), windows = lt_windows_touching(axis, positions);
        runs += positions.lo < positions.hi ? windows.hi - windows.lo : 0;
    }
    return runs;
}

int64_t lt_window_runs(const lt_window_grid *grid) {
    int64_t runs = 1;
    for (int axis = 0; axis < grid->rank; axis++)
        runs *= runs_along(&grid->axes[axis]);
    return runs;
}

/* Goes through all numbers of blocks along the axes other than the band's. Returns false after the last. */
static bool next_blocks(lt_window_grid *grid) {
    for (int i = 0; i < grid->rank; i++) {
        lt_grid_axis *axis = &grid->axes[i];
        int64_t most = i == grid->band_axis ? 1 : lt_most_blocks(axis);
        if (axis->blocks < most) {
            axis->blocks = lt_min(axis->blocks + 1 + axis->blocks / FINE_STEPS, most);
            return true;
        }
        axis->blocks = 1;
    }
    return false;
}

void lt_choose_blocks(lt_window_grid *grid, int64_t limit, int64_t (*bytes_of)(const void *user), const void *user) {
    lt_window_grid best = *grid;
    int64_t fewest = INT64_MAX, least = INT64_MAX;
    for (int i = 0; i < grid->rank; i++) {
        best.axes[i].blocks = i == grid->band_axis ? 1 : lt_most_blocks(&grid->axes[i]);
        grid->axes[i].blocks = 1;
    }
    do {
        int64_t bytes = bytes_of(user), runs = bytes <= limit ? lt_window_runs(grid) : INT64_MAX;
        if (bytes <= limit && (runs < fewest || (runs == fewest && bytes < least)))
            best = *grid, fewest = runs, least = bytes;
    } while (next_blocks(grid));
    *grid = best;
}
