/* A schedule says how a stage runs, as a Halide schedule does for a pipeline. There are few enough to try them all. */
#ifndef LT_PLAN_SEARCH_SCHEDULE_H
#define LT_PLAN_SEARCH_SCHEDULE_H

#include "plan/search/analysis.h"

typedef struct lt_schedule {
    uint8_t lane;  /* The sweeps stream along this lane, or along the next lane that their tensors have. */
    uint8_t price; /* How much time a byte of memory is worth: see pacing.h. */
    /* How often the tiles are halved. The batch is divided first, and then the spatial axes, into strips. */
    uint8_t splits;
    bool channel_tiles; /* True if the channels are divided in place of the spatial axes. */

    /* 0, or the threads in each team. Before any halving, the stage is then divided into one tile for each team. */
    uint8_t team_size;
    bool bands; /* True if that division may cut the stream axis too, so that each team streams through a band of it. */

    bool overwrites; /* True if stored results take over the memory of inputs where they can: see overwriting.h. */
} lt_schedule;

/* How the tiles divide the last node of a stage. */
typedef struct lt_tiling {
    int axes[LT_TILE_AXES];
    int64_t tiles[LT_TILE_AXES];
    bool has_strips; /* True if more than the batch is halved, so that tiles may compute their halos twice. */
    int teams;
} lt_tiling;

/* The axis along which steps go through a tensor in row-major order; LT_NO_AXIS for a single element. */
int lt_row_major_axis(const lt_shape *shape);

/* The axis along which a root streams, given its extent in a tile. */
int lt_stream_axis(const lt_analysis *analysis, const lt_node *node, const lt_shape *extent, int lane);

/* Returns false if the node cannot be divided as often as the schedule asks. */
bool lt_tiling_of(const lt_analysis *analysis, const lt_node *last, const lt_schedule *schedule, lt_tiling *tiling);

/* Makes a schedule ask for fewer tiles. One that asks for a single tile suits every node. */
static inline void lt_coarsen(lt_schedule *schedule) {
    if (schedule->splits > 0)
        schedule->splits--;
    else
        schedule->team_size = 0;
}

/* The axis of `node` in this lane that tiles may split, or LT_NO_AXIS. */
int lt_tile_axis(const lt_analysis *analysis, const lt_node *node, int lane);

#endif
