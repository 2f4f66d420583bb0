/* Measuring every window would cost as much as a transform, so there are two tests. Loading a buffer gives its largest
 * magnitude for next to nothing. The quick test then looks at one pixel that several neighbouring windows share, and
 * ordinary data passes it. Only a run of tiles that fails has its windows measured. */
#include "backends/cpu/conv/winograd/guard.h"

#include <math.h>
#include <string.h>

#include "backends/cpu/kernels/magnitudes.h"

/* From this magnitude on, the transforms may overflow where direct sums would not. */
#define HUGE_MAGNITUDE 0x1p100F

#define MEASURED_TILES 8 /* The number of tiles that the exact test measures at a time. */
#define LINE (MEASURED_TILES * LT_MAX_TILE_OUTPUTS + 2 * LT_PANEL)

/* The magnitudes of a short run of tiles. */
typedef struct run_magnitudes {
    lt_magnitude windows[LT_MOST_TILE_ROWS][LINE]; /* The largest magnitude in each output's window. */
    lt_magnitude columns[LINE];                    /* The largest magnitude in each column of the tiles' input. */
} run_magnitudes;

/* The outputs of a run that lie in the region. */
typedef struct run_size {
    int64_t rows, columns;
} run_size;

static const lt_magnitude_kernels *kernels_of(const lt_tiles *tiles) {
    return LT_TABLE_FOR(lt_magnitude_kernels, tiles->call->machine->hardware.isa);
}

static run_size size_of(const lt_tiles *tiles, const lt_tile_run *run) {
    const lt_region *region = &tiles->call->region;
    int x = region->rank - 2, y = x - 1;
    return (run_size){
        lt_min(tiles->y.outputs, lt_ceil_div(region->hi[y] - run->index[y], tiles->y.dilation)),
        lt_min(run->count * tiles->x.outputs, lt_ceil_div(region->hi[x] - run->index[x], tiles->x.dilation))};
}

static float peak_of(const lt_tile_buffer *buffer) {
    lt_magnitude peak = {0};
    for (int lane = 0; lane < LT_PANEL; lane++)
        peak = lt_larger_magnitude(peak, (lt_magnitude){buffer->peaks[lane]});
    return peak.value;
}

/* NaN counts as huge. */
static bool is_huge(float magnitude) {
    return !(magnitude < HUGE_MAGNITUDE);
}

/* Returns the first lt_uniform_run among the pixels of an input line of `run` that start at `first` and lie `step`
 * apart. */
static lt_pixels pixels_along(const lt_tiles *tiles, const lt_tile_run *run, const char *line, int64_t summed,
                              int64_t first, int64_t step, int64_t limit) {
    const lt_product *product = tiles->winograd->product;
    const lt_product_axis *along = &product->axis[product->axes - 1];
    int64_t apart = tiles->x.dilation * along->stride;
    int64_t x = lt_product_source(along, run->index[product->axes - 1], lt_first_tap(&tiles->winograd->x, summed)) +
                first * apart;
    return lt_uniform_pixels(product, &tiles->call->inputs[0], &tiles->need, line, x, step * apart, limit);
}

/* ---- The quick test ---- */

/* The windows of up to `taps` outputs from `first` on have some pixels in common. This is the middle one, which is the
 * least likely to be padding. */
static int64_t shared_pixel(int64_t first, int64_t outputs, int64_t taps) {
    return first + (lt_min(taps, outputs - first) - 1 + taps - 1) / 2;
}

static bool line_reaches(const lt_tiles *tiles, const lt_tile_run *run, const char *line, int64_t outputs,
                         float least) {
    int64_t taps = tiles->winograd->x.taps;
    for (int64_t first = 0; first < outputs;) {
        int64_t groups = lt_max((outputs - first) / taps, 1);
        lt_pixels pixels = pixels_along(tiles, run, line, 0, shared_pixel(first, outputs, taps), taps, groups);
        if (pixels.from == lt_zeros || !kernels_of(tiles)->all_reach(&pixels, least))
            return false;
        first += pixels.count * taps;
    }
    return true;
}

/* True if the run cannot have a spoiled output, in a buffer whose largest magnitude is `peak`. */
static bool passes_quick_test(const lt_tiles *tiles, const lt_tile_run *run, float peak) {
    const lt_winograd *w = tiles->winograd;
    const lt_product *product = w->product;
    int y = product->axes - 2;
    float least = peak / LT_MOST_CONTRAST;
    if (peak == 0 || least == 0 || is_huge(peak))
        return peak == 0;
    int64_t tap[LT_MAX_RANK];
    for (int axis = 0; axis <= y; axis++)
        tap[axis] = product->axis[axis].taps / 2;
    run_size size = size_of(tiles, run);
    for (int64_t row = 0; row < size.rows; row += w->y.taps) {
        if (w->y.points > 1)
            tap[y] = shared_pixel(row, size.rows, w->y.taps) * product->axis[y].stride;
        const char *line = lt_source_line(product, tiles->call, &tiles->need, run->index, tap);
        if (!line_reaches(tiles, run, line, size.columns, least))
            return false;
    }
    return true;
}

/* ---- The exact test ---- */

static void measure_line(const lt_tiles *tiles, const lt_tile_run *run, const char *line, int64_t summed, int64_t count,
                         lt_magnitude *magnitudes) {
    memset(magnitudes, 0, LINE * sizeof *magnitudes);
    for (int64_t done = 0; done < count;) {
        lt_pixels pixels = pixels_along(tiles, run, line, summed, done, 1, count - done);
        if (pixels.from != lt_zeros)
            kernels_of(tiles)->measure(&pixels, magnitudes + done);
        done += pixels.count;
    }
}

static void measure_tap(const lt_tiles *tiles, const lt_tile_run *run, const int64_t *tap, run_magnitudes *s) {
    const lt_winograd *w = tiles->winograd;
    const lt_magnitude_kernels *kernels = kernels_of(tiles);
    int x = w->product->axes - 1, y = x - 1;
    int64_t rows = w->y.outputs + w->y.taps - 1, outputs = run->count * w->x.outputs, pixels = outputs + w->x.taps - 1;
    const char *lines[LT_MAX_POINTS];
    lt_magnitude measured[LT_MAX_PLANAR_POINTS * LINE];
    lt_tile_lines(tiles, run, tap, lines);
    for (int64_t row = 0; row < rows; row++)
        measure_line(tiles, run, lines[row], tap[x], pixels, measured + row * LINE);
    kernels->raise(s->columns, measured, pixels, rows, LINE);
    for (int64_t row = 0; row < w->y.outputs; row++) {
        lt_magnitude down[LINE] = {0};
        kernels->raise(down, measured + row * LINE, pixels, lt_real_taps(&w->y, &w->product->axis[y], tap[y]), LINE);
        kernels->raise(s->windows[row], down, outputs, lt_real_taps(&w->x, &w->product->axis[x], tap[x]), 1);
    }
}

static void measure_run(const lt_tiles *tiles, const lt_tile_run *run, run_magnitudes *s) {
    lt_region taps = lt_all_summed_taps(tiles->winograd);
    int64_t tap[LT_MAX_RANK] = {0};
    memset(s, 0, sizeof *s);
    do
        measure_tap(tiles, run, tap, s);
    while (lt_region_next(&taps, taps.rank, tap));
}

/* The measured magnitudes of one tile. */
typedef struct tile_magnitudes {
    const run_magnitudes *run;
    int64_t first; /* The tile's first column in the measured run. */
    run_size size;
    float peak;
} tile_magnitudes;

static tile_magnitudes tile_of(const lt_tiles *tiles, const run_magnitudes *s, run_size run, int64_t tile) {
    const lt_winograd_axis *x = &tiles->winograd->x;
    int64_t first = tile * x->outputs;
    lt_magnitude peak = {0};
    for (int64_t column = 0; column < x->outputs + x->taps - 1; column++)
        peak = lt_larger_magnitude(peak, s->columns[first + column]);
    return (tile_magnitudes){s, first, {run.rows, lt_min(x->outputs, run.columns - first)}, peak.value};
}

static float window_of(const tile_magnitudes *tile, int64_t row, int64_t column) {
    return tile->run->windows[row][tile->first + column].value;
}

static uint64_t bit_of(int64_t plane, int64_t row, int64_t column) {
    return UINT64_C(1) << (plane * LT_MOST_TILE_PIXELS + row * LT_MAX_TILE_OUTPUTS + column);
}

/* An output whose window holds a NaN is NaN by either method. */
static bool spoils_outputs(const tile_magnitudes *input, int64_t plane, lt_spoiled_tile *spoiled) {
    for (int64_t row = 0; row < input->size.rows && input->peak != 0; row++) {
        for (int64_t column = 0; column < input->size.columns; column++) {
            float window = window_of(input, row, column);
            if (window == 0)
                spoiled->zero |= bit_of(plane, row, column);
            else if (!isnan(window) && (is_huge(input->peak) || input->peak > LT_MOST_CONTRAST * window))
                spoiled->direct |= bit_of(plane, row, column);
        }
    }
    return spoiled->zero || spoiled->direct;
}

static bool may_overflow(float input, float gradient) {
    return is_huge(input) || is_huge(gradient) || is_huge(input * gradient);
}

/* Magnitudes are multiplied in double precision, where the product of two floats cannot underflow to 0. */
static bool spoils_sum(const tile_magnitudes *input, const tile_magnitudes *gradient, lt_spoiled_tile *spoiled) {
    double largest = 0;
    for (int64_t row = 0; row < input->size.rows; row++) {
        for (int64_t column = 0; column < input->size.columns; column++) {
            double product = (double)window_of(input, row, column) * window_of(gradient, row, column);
            spoiled->direct |= product != 0 ? bit_of(0, row, column) : 0;
            largest = product > largest ? product : largest;
        }
    }
    return may_overflow(input->peak, gradient->peak) ||
           (double)input->peak * gradient->peak > LT_MOST_CONTRAST * largest;
}

/* The second plane's outputs are mixed with the first's, so each is judged against the inputs of both. */
static bool spoils_planes(tile_magnitudes first, tile_magnitudes second, lt_spoiled_tile *spoiled) {
    first.peak = second.peak = lt_larger_magnitude((lt_magnitude){first.peak}, (lt_magnitude){second.peak}).value;
    spoils_outputs(&first, 0, spoiled);
    return spoils_outputs(&second, 1, spoiled);
}

/* Applies the exact test to the tiles from `first` to before `end`. `gradients` is NULL for a convolution. */
static int64_t list_spoiled(const lt_tiles *inputs, const lt_tiles *gradients, int64_t first, int64_t end,
                            lt_spoiled_tile *spoiled) {
    int64_t count = 0;
    while (first < end) {
        lt_tile_run run = lt_tile_run_from(inputs, first, lt_min(end, first + MEASURED_TILES));
        run_size size = size_of(inputs, &run);
        run_magnitudes of_inputs, of_others; /* The others are the gradients, or the inputs of a second plane. */
        measure_run(inputs, &run, &of_inputs);
        bool two_planes = lt_planes_in_region(inputs, &run) > 1;
        if (two_planes)
            run.index[1] += inputs->z.dilation;
        if (gradients || two_planes)
            measure_run(gradients ? gradients : inputs, &run, &of_others);
        for (int64_t tile = 0; tile < run.count; tile++) {
            tile_magnitudes input = tile_of(inputs, &of_inputs, size, tile);
            lt_spoiled_tile *found = &spoiled[count];
            *found = (lt_spoiled_tile){.tile = first++};
            count += gradients
                         ? spoils_sum(&input, (tile_magnitudes[]){tile_of(gradients, &of_others, size, tile)}, found)
                     : two_planes ? spoils_planes(input, tile_of(inputs, &of_others, size, tile), found)
                                  : spoils_outputs(&input, 0, found);
        }
    }
    return count;
}

static int64_t find_spoiled(const lt_tiles *inputs, const lt_tiles *gradients, const lt_tile_buffer *buffer, float peak,
                            lt_spoiled_tile *spoiled) {
    int64_t count = 0;
    for (int64_t tile = buffer->first, end = tile + buffer->count; tile < end;) {
        lt_tile_run run = lt_tile_run_from(inputs, tile, end);
        bool passes = passes_quick_test(inputs, &run, peak);
        if (passes && lt_planes_in_region(inputs, &run) > 1) {
            run.index[1] += inputs->z.dilation;
            passes = passes_quick_test(inputs, &run, peak);
        }
        if (!passes)
            count += list_spoiled(inputs, gradients, tile, tile + run.count, spoiled + count);
        tile += run.count;
    }
    return count;
}

int64_t lt_find_spoiled_outputs(const lt_tiles *tiles, const lt_tile_buffer *buffer, lt_spoiled_tile *spoiled) {
    return find_spoiled(tiles, NULL, buffer, peak_of(buffer), spoiled);
}

/* The quick test of the input is enough here. If it passes, every window is large enough, including the one that meets
 * the tile's largest gradient. */
int64_t lt_find_spoiled_terms(const lt_tiles *inputs, const lt_tile_buffer *input_buffer, const lt_tiles *gradients,
                              const lt_tile_buffer *gradient_buffer, lt_spoiled_tile *spoiled) {
    float peak = peak_of(input_buffer);
    bool overflows = may_overflow(peak, peak_of(gradient_buffer));
    return find_spoiled(inputs, gradients, input_buffer, overflows ? INFINITY : peak, spoiled);
}

int64_t lt_list_tile_outputs(const lt_tiles *tiles, int64_t tile, uint64_t mask, lt_row_index *indices) {
    int x = tiles->winograd->product->axes - 1;
    lt_tile_run run = lt_tile_run_from(tiles, tile, tile + 1);
    int64_t count = 0;
    for (; mask; mask &= mask - 1, count++) {
        int bit = __builtin_ctzll(mask);
        memcpy(indices[count].at, run.index, sizeof run.index);
        if (bit >= LT_MOST_TILE_PIXELS)
            indices[count].at[1] += tiles->z.dilation;
        indices[count].at[x - 1] += bit % LT_MOST_TILE_PIXELS / LT_MAX_TILE_OUTPUTS * tiles->y.dilation;
        indices[count].at[x] += bit % LT_MAX_TILE_OUTPUTS * tiles->x.dilation;
    }
    return count;
}
