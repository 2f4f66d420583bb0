#include "backends/cpu/product/tiling.h"

lt_axis_tiling lt_tile_extent(int64_t extent, int64_t outputs, int64_t dilation) {
    int64_t phase = extent / dilation;
    lt_axis_tiling tiling = {.outputs = outputs, .dilation = dilation, .long_phases = extent % dilation};
    tiling.long_tiles = phase / outputs + 1;
    tiling.short_tiles = lt_ceil_div(phase, outputs);
    tiling.count = tiling.long_phases * tiling.long_tiles + (dilation - tiling.long_phases) * tiling.short_tiles;
    tiling.partial =
        ((phase + 1) % outputs ? tiling.long_phases : 0) + (phase % outputs ? dilation - tiling.long_phases : 0);
    return tiling;
}

int64_t lt_tile_start(const lt_axis_tiling *tiling, int64_t tile, int64_t *left) {
    int64_t in_long = tiling->long_phases * tiling->long_tiles, phase = 0, per_phase = tiling->long_tiles;
    if (tile >= in_long) {
        tile -= in_long;
        phase = tiling->long_phases;
        per_phase = tiling->short_tiles;
    }
    *left = per_phase - tile % per_phase;
    return phase + tile / per_phase + tile % per_phase * tiling->outputs * tiling->dilation;
}
