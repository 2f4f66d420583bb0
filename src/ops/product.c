#include "ops/product.h"

#include "backends/cpu/parallel.h"

#define WEIGHT_BYTES_PER_SECOND 20e9 /* for one core, between the last-level cache's rate and memory's */
#define THREADS_THAT_FILL_MEMORY 6
#define UNHIDDEN_SHARE 0.2 /* of the shorter of fetching and multiplying */

_Alignas(LT_ALIGNMENT) const float lt_zeros[LT_ZERO_FLOATS] = {0};

int64_t lt_product_panel(const lt_product *product, int64_t column) {
    int64_t series = lt_product_series(product);
    if (column == 0 || column < series)
        return column / LT_PANEL;
    return column / series * lt_ceil_div(series, LT_PANEL) + column % series / LT_PANEL;
}

static void needs_rows(const lt_product *product, const lt_shape *shape, const lt_region *region, lt_region *need) {
    int last = product->axes;
    need->rank = last + 1;
    for (int i = 0; i < last; i++) {
        const lt_product_axis *axis = &product->axis[i];
        int64_t end = lt_product_source(axis, region->hi[i] - 1, axis->taps - 1) + 1;
        need->lo[i] = lt_clamp(lt_product_source(axis, region->lo[i], 0), 0, shape->dims[i]);
        need->hi[i] = lt_clamp(end, need->lo[i], shape->dims[i]);
    }
    /* The planner asks very often, so spare it the divisions. */
    bool grouped = product->groups > 1;
    need->lo[last] = (grouped ? region->lo[last] / product->outputs : 0) * product->inputs;
    need->hi[last] = (grouped ? lt_ceil_div(region->hi[last], product->outputs) : 1) * product->inputs;
}

static void needs_panels(const lt_product *product, const lt_shape *shape, const lt_region *region, lt_region *need) {
    int last = shape->rank - 1;
    need->rank = shape->rank;
    for (int i = 0; i < last; i++) {
        need->lo[i] = shape->dims[i] == 1 ? 0 : region->lo[i];
        need->hi[i] = shape->dims[i] == 1 ? 1 : region->hi[i];
    }
    need->lo[last] = lt_product_panel(product, region->lo[product->axes]);
    need->hi[last] = lt_product_panel(product, region->hi[product->axes] - 1) + 1;
}

void lt_product_needs(const lt_product *product, const lt_node *node, const lt_region *region, int input,
                      lt_region *need) {
    if (input == 0)
        needs_rows(product, &node->inputs[0]->shape, region, need);
    else if (input == 1)
        needs_panels(product, &node->inputs[1]->shape, region, need);
    else
        lt_epilogue_needs(product->epilogue, region, input, need);
}

lt_panels lt_product_weights(const lt_product *product, const lt_call *call, const int64_t *index, int64_t column,
                             int64_t end) {
    const lt_view *view = &call->inputs[1];
    const lt_shape *shape = &call->node->inputs[1]->shape;
    int last = shape->rank - 1;
    const char *panel = view->data + lt_view_offset(view, last, lt_product_panel(product, column));
    for (int i = 0; i < last; i++)
        panel += lt_view_offset(view, i, shape->dims[i] == 1 ? 0 : index[i]);

    int64_t series = lt_product_series(product), in_series = column % series, in_panel = in_series % LT_PANEL;
    int64_t columns = lt_min(end - column, series - in_series);
    return (lt_panels){.data = (const float *)panel + in_panel,
                       .stride = view->stride[last] / (int64_t)sizeof(float),
                       .columns = in_panel ? lt_min(columns, LT_PANEL - in_panel) : columns};
}

lt_pixels lt_alike_pixels(const lt_product *product, const lt_view *view, const lt_region *need, const char *line,
                          int64_t x, int64_t step, int64_t limit) {
    int axis = product->axes - 1;
    lt_pixels pixels = {.from = lt_zeros, .dtype = product->input_type, .channels = product->inputs};
    pixels.count = line ? lt_alike_indices(view, need, axis, x, step, limit) : limit;
    if (line && x >= need->lo[axis] && x < need->hi[axis]) {
        pixels.from = line + lt_view_offset(view, axis, x);
        pixels.step = step * view->stride[axis] >> (pixels.dtype == LT_F32 ? 2 : 1);
    }
    return pixels;
}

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

/* Measured on a Zen 3 core for AVX2, and a Zen 5 core for AVX-512. The others are estimates, of which only the ratios
 * to the fixed costs matter. */
lt_core_speed lt_core_speed_of(lt_isa isa) {
    static const lt_core_speed speeds[LT_ISA_COUNT] = {
        [LT_ISA_SCALAR] = {1 / 10e9, 1 / 6e9, 1},
        [LT_ISA_AVX2] = {1 / 49e9, 1 / 49e9, 8},
        [LT_ISA_AVX512] = {1 / 100e9, 1 / 90e9, 16},
        [LT_ISA_NEON] = {1 / 24e9, 1 / 24e9, 4},
    };
    return speeds[isa];
}

double lt_with_fetching(const lt_machine *machine, double multiplying, double weight_bytes) {
    double sharing = machine->hardware.threads > THREADS_THAT_FILL_MEMORY
                         ? machine->hardware.threads / (double)THREADS_THAT_FILL_MEMORY
                         : 1;
    double fetching = weight_bytes * sharing / WEIGHT_BYTES_PER_SECOND;
    return multiplying > fetching ? multiplying + UNHIDDEN_SHARE * fetching : fetching + UNHIDDEN_SHARE * multiplying;
}

double lt_items_seconds(const lt_machine *machine, double seconds, int64_t items) {
    int64_t threads = lt_call_threads(machine, seconds);
    return lt_call_seconds(machine, seconds * (double)lt_round_up(items, threads) / (double)items);
}
