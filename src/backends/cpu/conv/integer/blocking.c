#include "backends/cpu/conv/integer/blocking.h"

#include "backends/cpu/parallel.h"
#include "backends/cpu/product/cost.h"
#include "ops/conv/integer_product.h"

#define BLOCK_ROWS 96
#define SHALLOW_BYTES (16 * LT_KIB)      /* A product is shallow if a block's window is smaller than this. */
#define MOST_WINDOW_BYTES (112 * LT_KIB) /* A window is larger only if a single register tile needs that. */
#define BLOCK_LINES 16                   /* A window has room for the overhang of this many lines. */
#define ITEMS_PER_THREAD 4
#define WIDE_COLUMNS 64

#define ITEM_SECONDS 0.15e-6
#define PIECE_SECONDS 12e-9 /* The time for each line of a block, in each plane. */
#define PIXEL_SECONDS 1e-9  /* The time for each pixel that is copied by itself. */
#define BYTE_SECONDS 0.02e-9

static int64_t odd_cache_lines(int64_t bytes) {
    return (lt_ceil_div(bytes, LT_ALIGNMENT) | 1) * LT_ALIGNMENT;
}

static lt_integer_window transformed_window(const lt_integer_plan *plan, int64_t rows) {
    lt_integer_window w = {
        .stride = plan->outputs, .overhang = plan->joined_taps - 1, .channels = plan->product.inputs};
    w.pixel_bytes = w.channels * plan->kernels->source_bytes;
    w.point_bytes = plan->segments * plan->steps * plan->kernels->terms * plan->kernels->source_bytes;
    int64_t row_bytes = plan->points * w.point_bytes;
    w.rows = lt_clamp(MOST_WINDOW_BYTES / row_bytes / LT_TILE_ROWS, 3,
                      LT_MOST_INTEGER_ROWS / (plan->lines * plan->outputs) / LT_TILE_ROWS) *
             LT_TILE_ROWS;
    w.pixels = lt_min(rows, w.rows) * w.stride + w.overhang;
    w.plane_bytes = odd_cache_lines(w.pixels * w.pixel_bytes);
    w.lines_bytes = lt_winograd_lines(plan->lines) * w.plane_bytes;
    w.bytes = w.lines_bytes + lt_round_up(lt_min(rows, w.rows) * row_bytes, LT_ALIGNMENT);
    return w;
}

/* The window's size never shrinks as the extent grows. */
static lt_integer_window window_for(const lt_integer_plan *plan, const lt_shape *extent, int64_t rows) {
    const lt_product *product = &plan->product;
    int64_t taps = plan->joined_taps, width = lt_max(extent->dims[product->axes - 1], 1);
    lt_integer_window w = {.stride = taps > 1 ? product->axis[product->axes - 1].stride : 1};
    w.overhang = taps - w.stride;
    w.channels = product->inputs;
    w.pixel_bytes = w.channels * plan->kernels->source_bytes;
    int64_t bytes = plan->segments * w.pixel_bytes, whole = rows * w.stride + rows / width * w.overhang;
    w.rows =
        lt_clamp(SHALLOW_BYTES / (bytes * w.stride) / LT_TILE_ROWS * LT_TILE_ROWS, BLOCK_ROWS, LT_MOST_INTEGER_ROWS);
    int64_t room = lt_min(w.rows * w.stride + BLOCK_LINES * w.overhang, MOST_WINDOW_BYTES / bytes);
    w.pixels = lt_min(whole, lt_max(room, (LT_TILE_ROWS + 2) * taps));
    w.plane_bytes = odd_cache_lines(w.pixels * w.pixel_bytes);
    w.bytes = plan->segments * w.plane_bytes;
    if (w.pixels < whole) { /* A block may start and end in the middle of a line. */
        int64_t fitting = (w.pixels - 2 * w.overhang) * width / (width * w.stride + w.overhang);
        w.rows = lt_min(w.rows, fitting / LT_TILE_ROWS * LT_TILE_ROWS);
    }
    return w;
}

/* Each block of columns copies the window again, so columns are cut only where the rows are few. */
static void cut_items(lt_item_grid *cut, int64_t most_rows, int64_t threads) {
    int64_t wanted = threads > 1 ? lt_ceil_div(threads * ITEMS_PER_THREAD, cut->batches) : 1;
    int64_t row_blocks = lt_ceil_div(cut->rows, most_rows);
    if (lt_shares_rows(cut->rows, threads) && cut->batches == 1)
        row_blocks = lt_round_up(row_blocks, threads);
    int64_t column_blocks = lt_clamp(wanted / row_blocks, 1, lt_max(1, cut->columns / WIDE_COLUMNS));
    if (row_blocks * column_blocks * cut->batches < threads)
        row_blocks = lt_min(lt_ceil_div(threads, column_blocks * cut->batches), lt_ceil_div(cut->rows, LT_TILE_ROWS));
    cut->block_columns = lt_part_size(cut->columns, column_blocks, WIDE_COLUMNS);
    cut->column_blocks = lt_ceil_div(cut->columns, cut->block_columns);
    cut->block_rows = lt_part_size(cut->rows, row_blocks, LT_TILE_ROWS);
    cut->row_blocks = lt_ceil_div(cut->rows, cut->block_rows);
}

/* The time to copy all rows into windows once. */
static double copying_seconds(const lt_integer_plan *plan, const lt_integer_window *w, const lt_item_grid *items,
                              int64_t width) {
    const lt_product *product = &plan->product;
    bool apart = product->groups > 1 || product->axis[product->axes - 1].stride > w->stride;
    double rows = (double)(items->batches * items->rows), lines = rows / (double)lt_min(width, w->rows);
    double pixels = rows * (double)w->stride + lines * (double)w->overhang;
    double windows = (double)lt_ceil_div(items->columns, product->outputs);
    double passes = plan->points > 1 ? 3 * (double)lt_winograd_lines(plan->lines) : 1;
    return passes * windows * (double)plan->segments *
           (lines * PIECE_SECONDS + pixels * ((double)w->pixel_bytes * BYTE_SECONDS + (apart ? PIXEL_SECONDS : 0)));
}

/* The time to multiply on one thread. */
static double work_seconds(const lt_integer_plan *plan, const lt_node *node, const lt_machine *machine,
                           const lt_item_grid *items) {
    const lt_integer_attrs *attrs = node->attrs;
    lt_core_speed speed = lt_core_speed_of(machine->hardware.isa);
    int64_t series = lt_min(items->columns, lt_product_series(&plan->product));
    double groups = (double)items->columns / (double)series,
           steps = (double)(plan->points * plan->segments * plan->steps);
    double rows = (double)(items->batches * lt_tiled_rows(items->rows));
    /* A tile of one vector has too few sums to keep the multipliers busy. */
    double padded = series <= speed.lanes ? 1.4 * (double)speed.lanes : (double)lt_round_up(series, speed.lanes);
    double each =
        steps * plan->kernels->step_cost * speed.multiply_add +
        (double)(plan->lines * plan->outputs * (attrs->residual ? 12 : 8) + 6 * (plan->points - 1)) * speed.vector;
    double weights = (double)(items->batches * lt_ceil_div(series, LT_PANEL) * lt_integer_weight_bytes(plan)) * groups;
    double touched = rows * (double)(plan->lines * plan->outputs) *
                     (groups * (double)plan->product.inputs +
                      (double)(items->columns * (lt_dtype_bytes(node->dtype) + (attrs->residual != 0))));
    return lt_seconds_with_fetching(machine, rows * groups * padded * each, weights) +
           lt_waiting_seconds(touched / sizeof(float));
}

/* Converts an extent of the output from pixels to the plan's rows, each of which may be a Winograd tile. */
static lt_shape in_rows(const lt_integer_plan *plan, lt_shape extent) {
    int x = plan->product.axes - 1;
    extent.dims[x] = lt_ceil_div(extent.dims[x], plan->outputs);
    if (plan->lines > 1)
        extent.dims[x - 1] = lt_ceil_div(extent.dims[x - 1], plan->lines);
    return extent;
}

void lt_integer_choose_blocking(const lt_integer_plan *plan, const lt_node *node, const lt_machine *machine,
                                const lt_shape *extent, lt_integer_blocking *blocking) {
    lt_item_grid *items = &blocking->items;
    blocking->rows = in_rows(plan, *extent);
    *items = lt_item_grid_of(&plan->product, &blocking->rows);
    blocking->window =
        plan->points > 1 ? transformed_window(plan, items->rows) : window_for(plan, &blocking->rows, items->rows);
    double multiplying = work_seconds(plan, node, machine, items);
    double copying = copying_seconds(plan, &blocking->window, items, blocking->rows.dims[plan->product.axes - 1]);
    blocking->threads = lt_call_threads(machine, multiplying + copying);
    cut_items(items, blocking->window.rows, blocking->threads);
    blocking->seconds = multiplying + copying * (plan->product.groups == 1 ? (double)items->column_blocks : 1) +
                        (double)lt_item_count(items) * ITEM_SECONDS;
}
