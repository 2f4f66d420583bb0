/* The ways in which a stage may run, few enough to try them all. */
#ifndef LT_PLAN_SEARCH_SCHEDULE_H
#define LT_PLAN_SEARCH_SCHEDULE_H

#include "plan/search/survey.h"

typedef struct lt_schedule {
    uint8_t lane;       /* its sweeps stream along this lane, or the next that they have */
    uint8_t price;      /* of memory */
    uint8_t splits;     /* how often tiles are halved: samples first, then strips */
    bool channel_tiles; /* channels are halved instead of strips */
} lt_schedule;

/* Tiles, on the axes of a stage's last node. */
typedef struct lt_tiling {
    int axes[LT_TILE_AXES];
    int64_t tiles[LT_TILE_AXES];
    bool has_strips; /* so it may compute some things twice */
} lt_tiling;

/* The axis along which steps go through a tensor in row-major order; LT_NO_AXIS for a single element. */
int lt_row_major_axis(const lt_shape *shape);

/* The axis along which a root streams, given its extent in a tile. */
int lt_stream_axis(const lt_survey *survey, const lt_node *node, const lt_shape *extent, int lane);

/* False if the node cannot be split so often. */
bool lt_tiling_of(const lt_survey *survey, const lt_node *last, const lt_schedule *schedule, lt_tiling *tiling);

/* The axis of `node` in this lane that tiles may split, or LT_NO_AXIS. */
int lt_tile_axis(const lt_survey *survey, const lt_node *node, int lane);

#endif
