/* A work item is a block of channels over a slab of pixels. Only small weights are split into several slabs (split-K).
 * All slabs but the first sum into copies of the output, which are then added to it in order.
 *
 * Slabs and chunks do not depend on the number of threads, so neither does the result. The exception is data so uneven
 * that Winograd's method leaves some tiles to direct sums. Each block decides that from its own channels, and blocks
 * are cut for the plan's number of threads. */
#include "backends/cpu/conv/filter_gradient.h"

#include "backends/cpu/conv/algorithms.h"
#include "backends/cpu/conv/filter_block.h"
#include "backends/cpu/conv/winograd/tiles.h"
#include "backends/cpu/kernels/functions.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/product/cost.h"
#include "ops/conv/filter_gradient.h"

/* Each block gathers its operands anew, so blocks are as large as the scratch allows. */
#define BLOCK_SUMS (36 * 128 * 128)
#define BLOCK_ROWS 384
#define DIRECT_COLUMNS 256
#define WINOGRAD_COLUMNS 128

/* With more threads than this, the blocks shrink so that the total scratch stays about the same. */
#define THREADS_WITH_FULL_BLOCKS 4

/* A chunk of terms is sized to stay in the second-level cache, but it must be long enough to pay for a pass over the
 * sums. */
#define CHUNK_FLOATS (48 * LT_KIB)
#define LEAST_CHUNK 32
#define MOST_CHUNK 256

#define COPY_FLOATS (128 * LT_KIB) /* The limit for the copies of all slabs together. */
#define MOST_SLABS 16
#define SLAB_TERMS 64 /* A slab has at least this many terms, and this many multiply-adds. */
#define SLAB_MULTIPLY_ADDS 2e6

#define ITEM_SECONDS 0.4e-6
#define TILE_RUN_SECONDS 60e-9
#define PIXEL_RUN_SECONDS 12e-9
#define ADD_SECONDS 0.3e-9

typedef struct block_size {
    int64_t inputs, outputs;
} block_size;

typedef struct job {
    const lt_product *product;
    const lt_winograd *winograd;
    int64_t points, rows_per_input;
    int64_t terms, slabs, chunk;
    int64_t run_terms; /* The number of terms that are consecutive in one line. */

    /* The groups that the region touches, and the floats in one copy of its output. */
    int64_t groups, copy_floats;

    /* The region's channels in one group, the channels of one block, and the number of blocks along each side. */
    block_size region, block, blocks;

    lt_filter_layout layout;
    const lt_call *call;
} job;

static block_size largest_block(const job *j, int64_t threads) {
    int64_t sums = BLOCK_SUMS / lt_ceil_div(threads, THREADS_WITH_FULL_BLOCKS) / j->points;
    int64_t columns = lt_clamp(sums / j->rows_per_input / LT_PANEL * LT_PANEL, LT_PANEL,
                               j->winograd ? WINOGRAD_COLUMNS : DIRECT_COLUMNS);
    block_size size = {.outputs = lt_clamp(lt_product_series(j->product), 1, columns)};
    size.inputs = lt_min(BLOCK_ROWS, sums / lt_round_up(size.outputs, LT_PANEL)) / j->rows_per_input;
    /* The block is sized to read whole cache lines of the input, even if that makes it larger. */
    size.inputs = size.inputs >= LT_PANEL ? size.inputs / LT_PANEL * LT_PANEL : lt_clamp(2 * size.inputs, 1, LT_PANEL);
    size.inputs = lt_clamp(j->product->inputs, 1, size.inputs);
    return size;
}

static void count_terms(job *j, const lt_shape *extent) {
    j->terms = 1;
    j->run_terms = extent->dims[j->product->axes - 1];
    for (int axis = 0; axis < j->product->axes; axis++)
        j->terms *= extent->dims[axis];
    if (j->winograd) {
        lt_tiles tiles;
        lt_tiles_count(&tiles, j->winograd, extent);
        j->terms = tiles.count;
        j->run_terms = tiles.x.short_tiles;
    }
    j->run_terms = lt_max(j->run_terms, 1);
}

/* Sizes a job. None of the sizes shrinks as the extent grows, so the scratch for an extent serves every smaller one. */
static job measure(const lt_product *product, const lt_winograd *winograd, const lt_shape *extent) {
    job j = {.product = product, .winograd = winograd, .points = winograd ? winograd->points : 1};
    j.rows_per_input = lt_filter_rows_per_input(product, winograd);
    count_terms(&j, extent);
    int64_t outputs = extent->dims[product->axes], floats = extent->dims[product->axes + 1];
    int64_t series = lt_max(lt_product_series(product), 1);
    j.region.inputs = lt_max(lt_ceil_div(floats, product->taps), 1);
    j.region.outputs = lt_clamp(outputs, 1, series);
    j.groups = lt_max(lt_ceil_div(outputs, series), 1);
    j.copy_floats = outputs * floats;

    block_size full = largest_block(&j, 1);
    int64_t term_floats = j.points * (j.rows_per_input * full.inputs + full.outputs);
    j.chunk = lt_clamp(CHUNK_FLOATS / term_floats, LEAST_CHUNK, MOST_CHUNK);

    int64_t filters = product->groups * product->outputs * product->inputs;
    double work = (double)j.terms * (double)(j.points * j.rows_per_input) * (double)filters;
    for (j.slabs = 1; j.slabs < MOST_SLABS; j.slabs *= 2)
        if ((2 * j.slabs - 1) * filters * product->taps > COPY_FLOATS || 2 * j.slabs * SLAB_TERMS > j.terms ||
            (double)(2 * j.slabs) * SLAB_MULTIPLY_ADDS > work)
            break;
    return j;
}

static int64_t item_count(const job *j) {
    return j->slabs * j->groups * j->blocks.outputs * j->blocks.inputs;
}

static void use_blocks(job *j, block_size size) {
    j->blocks = (block_size){lt_ceil_div(j->region.inputs, size.inputs), lt_ceil_div(j->region.outputs, size.outputs)};
    j->block.inputs = lt_min(size.inputs, lt_part_size(j->region.inputs, j->blocks.inputs, LT_PANEL));
    j->block.outputs = lt_min(size.outputs, lt_part_size(j->region.outputs, j->blocks.outputs, LT_PANEL));
}

/* The size of a part if `total` is cut into one more part than now, or 0 if parts cannot get smaller. */
static int64_t smaller_part(int64_t total, int64_t size) {
    return size > LT_PANEL
               ? lt_min(lt_part_size(total, lt_ceil_div(total, size) + 1, LT_PANEL), (size - 1) / LT_PANEL * LT_PANEL)
               : 0;
}

/* Keeps cutting the longer side of the blocks until the threads get about equally many items. */
static void cut_blocks(job *j, int64_t threads) {
    block_size most = largest_block(j, threads);
    use_blocks(j, (block_size){lt_min(most.inputs, j->region.inputs), lt_min(most.outputs, j->region.outputs)});
    while (item_count(j) % threads != 0 && item_count(j) < 4 * threads) {
        block_size size = j->block;
        int64_t inputs = smaller_part(j->region.inputs, size.inputs),
                outputs = smaller_part(j->region.outputs, size.outputs);
        if (inputs && (!outputs || size.inputs * j->rows_per_input >= size.outputs))
            size.inputs = inputs;
        else if (outputs)
            size.outputs = outputs;
        else
            break;
        use_blocks(j, size);
    }
}

/* The next three functions give the time on one thread. Their bare constants count simple vector instructions for each
 * float. */
static double gathering_seconds(const job *j, const lt_core_speed *speed) {
    const lt_product *product = j->product;
    bool joined = !j->winograd && product->groups == 1 && product->axis[product->axes - 1].dilation == 1;
    int64_t rows = j->rows_per_input * lt_round_up(j->region.inputs, joined ? 1 : speed->lanes);
    int64_t floats = rows * j->blocks.outputs + lt_round_up(j->region.outputs, speed->lanes) * j->blocks.inputs;
    double runs = (double)((j->rows_per_input + 1) * j->blocks.inputs * j->blocks.outputs) / (double)j->run_terms;
    return (double)(j->groups * j->terms) * ((double)(j->points * floats) * (j->winograd ? 11 : 7) * speed->vector +
                                             runs * (j->winograd ? TILE_RUN_SECONDS : PIXEL_RUN_SECONDS));
}

static double summing_seconds(const job *j, const lt_core_speed *speed, double sums) {
    double terms = (double)j->terms;
    if (j->product->depthwise)
        return terms * (sums * 4 * speed->vector +
                        (double)(j->rows_per_input * j->blocks.outputs) * PIXEL_RUN_SECONDS / (double)j->run_terms);
    double slowdown = j->region.outputs <= speed->lanes ? 1.4 : 1;
    return sums * terms * (slowdown * speed->multiply_add + 3 * speed->vector / (double)j->chunk) +
           gathering_seconds(j, speed);
}

static double work_seconds(const job *j, lt_isa isa) {
    lt_core_speed speed = lt_core_speed_of(isa);
    double sums = (double)(j->groups * j->points * j->rows_per_input) *
                  (double)(j->region.inputs * lt_round_up(j->region.outputs, speed.lanes));
    double writing = (sums * (j->winograd ? 8 : 0) + (double)j->copy_floats * 24) * speed.vector;
    return summing_seconds(j, &speed, sums) + (double)j->slabs * writing + (double)item_count(j) * ITEM_SECONDS;
}

static int64_t copies_floats(const job *j) {
    return lt_round_up((j->slabs - 1) * j->copy_floats, LT_PANEL);
}

static lt_filter_layout layout_for(const job *j, int64_t inputs, int64_t outputs) {
    return lt_filter_layout_of(j->product, j->winograd, inputs, outputs, lt_clamp(j->terms, 1, j->chunk));
}

static void estimate(const lt_product *product, const lt_winograd *winograd, const lt_machine *machine,
                     const lt_shape *extent, lt_cost *cost) {
    job j = measure(product, winograd, extent);
    block_size most = largest_block(&j, machine->hardware.threads);
    /* A region that starts in the middle of an input channel's taps touches one more input channel. */
    lt_filter_layout layout =
        layout_for(&j, lt_min(most.inputs, j.region.inputs + 1), lt_min(most.outputs, j.region.outputs));
    cost->scratch_bytes = (copies_floats(&j) + machine->hardware.threads * layout.floats) * (int64_t)sizeof(float);

    cut_blocks(&j, machine->hardware.threads);
    cost->seconds = lt_items_seconds(machine, work_seconds(&j, machine->hardware.isa), item_count(&j));
    cost->multiply_adds =
        (double)j.terms * (double)(j.points * j.rows_per_input) * (double)j.copy_floats / (double)product->taps;
}

/* The part of the output that the call writes. */
static lt_region written_region(const job *j) {
    lt_region region = j->call->region;
    for (int axis = 0; axis < j->product->axes; axis++) {
        region.lo[axis] = 0;
        region.hi[axis] = 1;
    }
    return region;
}

static lt_view slab_output(const job *j, int64_t slab) {
    if (slab == 0)
        return j->call->output;
    lt_region region = written_region(j);
    return lt_view_dense((float *)j->call->scratch + (slab - 1) * j->copy_floats, &region, sizeof(float));
}

static bool continues_sum(const job *j) {
    for (int axis = 0; axis < j->product->axes; axis++)
        if (j->call->region.lo[axis] > 0)
            return true;
    return false;
}

/* Neighbouring items read the same pixels. */
static void run_item(void *context, int64_t item, int thread) {
    const job *j = context;
    const lt_region *region = &j->call->region;
    int axis = j->product->axes;
    lt_region items = {4, {0}, {j->slabs, j->groups, j->blocks.inputs, j->blocks.outputs}};
    int64_t at[4], series = lt_product_series(j->product);
    lt_region_seek(&items, items.rank, item, at);
    int64_t slab = at[0], group = region->lo[axis] / series + at[1];
    lt_view output = slab_output(j, slab);
    lt_filter_block block = {.product = j->product,
                             .winograd = j->winograd,
                             .call = j->call,
                             .layout = &j->layout,
                             .scratch = (float *)j->call->scratch + copies_floats(j) + thread * j->layout.floats,
                             .first_input = region->lo[axis + 1] / j->product->taps + at[2] * j->block.inputs,
                             .inputs = lt_min(j->block.inputs, j->region.inputs - at[2] * j->block.inputs),
                             .first_output = lt_max(region->lo[axis], group * series) + at[3] * j->block.outputs,
                             .first_term = j->terms * slab / j->slabs,
                             .end_term = j->terms * (slab + 1) / j->slabs,
                             .output = &output,
                             .adds = slab == 0 && continues_sum(j)};
    block.outputs = lt_min(j->block.outputs, lt_min(region->hi[axis], (group + 1) * series) - block.first_output);
    if (block.outputs > 0)
        lt_filter_block_run(&block);
}

static void add_copies(void *context, const lt_region *part, int thread) {
    (void)thread;
    const job *j = context;
    lt_function_kernel add = LT_TABLE_FOR(lt_function_kernels, j->call->machine->hardware.isa)->on_floats[LT_FN_ADD];
    int last = part->rank - 1;
    lt_view copies = slab_output(j, 1);
    lt_region at = *part;
    do {
        float *row = lt_view_at(&j->call->output, at.lo);
        const float *copy = lt_view_at(&copies, at.lo);
        for (int64_t slab = 1; slab < j->slabs; slab++)
            add((const void *[]){row, copy + (slab - 1) * j->copy_floats}, row, part->hi[last] - part->lo[last]);
    } while (lt_region_next(part, last, at.lo));
}

static void compute(const lt_product *product, const lt_winograd *winograd, const lt_call *call) {
    const lt_region *region = &call->region;
    int axis = product->axes;
    lt_shape extent = lt_region_extent(region);
    job j = measure(product, winograd, &extent);
    int64_t series = lt_product_series(product);
    j.call = call;
    j.groups = lt_ceil_div(region->hi[axis], series) - region->lo[axis] / series;
    j.region.inputs = lt_ceil_div(region->hi[axis + 1], product->taps) - region->lo[axis + 1] / product->taps;
    cut_blocks(&j, call->machine->hardware.threads);
    j.layout = layout_for(&j, j.block.inputs, j.block.outputs);
    bool alone = lt_call_threads(call->machine, work_seconds(&j, call->machine->hardware.isa)) == 1;
    lt_parallel_for(alone ? NULL : call->threads, item_count(&j), run_item, &j);
    if (j.slabs > 1) {
        lt_region written = written_region(&j);
        int64_t parts = lt_part_count(call, (double)copies_floats(&j) * ADD_SECONDS);
        lt_for_parts(call->threads, &written, LT_ALL_AXES, parts, add_copies, &j);
    }
}

/* The depthwise kernel takes only groups of one input and one output. */
static void describe(const lt_node *node, lt_product *product) {
    lt_filter_gradient_product(node, product);
    product->depthwise = product->groups > 1 && product->inputs == 1 && product->outputs == 1;
}

/* The gradient has no transform for the largest tiles, nor for a strided axis. */
static bool choose_winograd(const lt_product *product, int algorithm, lt_winograd *winograd) {
    const lt_product_axis *x = &product->axis[product->axes - 1];
    return algorithm != LT_CONV_DIRECT && algorithm < LT_CONV_WINOGRAD_LARGE && product->axes > 1 && x->stride == 1 &&
           x->taps > 1 && lt_conv_winograd(product, algorithm, winograd) &&
           (winograd->y.points == 1 || x[-1].stride == 1);
}

static bool gradient_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                          lt_cost *cost) {
    lt_product product;
    lt_winograd winograd;
    describe(node, &product);
    bool transforms = !machine->direct_sums && choose_winograd(&product, algorithm, &winograd);
    if (algorithm != LT_CONV_DIRECT && !transforms)
        return false;
    estimate(&product, transforms ? &winograd : NULL, machine, extent, cost);
    return true;
}

static lt_status gradient_run(const lt_call *call, lt_error *error) {
    (void)error;
    lt_product product;
    lt_winograd winograd;
    describe(call->node, &product);
    compute(&product, choose_winograd(&product, call->algorithm, &winograd) ? &winograd : NULL, call);
    return LT_OK;
}

const lt_kernel lt_cpu_filter_gradient = {.algorithms = lt_conv_algorithms, .cost = gradient_cost, .run = gradient_run};
