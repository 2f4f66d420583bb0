#include "backends/cpu/conv/pack_filters.h"

#include <string.h>

#include "backends/cpu/conv/algorithms.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/product/panels.h"
#include "ops/conv/conv.h"

/* A work item fills the rows of some input channels in one panel. That is about this many rows, before any
 * transform. */
#define ITEM_ROWS 288
#define READ_SECONDS_PER_ROW 3.5e-9
#define WRITE_SECONDS_PER_ROW 7.5e-9

typedef struct packing {
    lt_product product;
    lt_winograd winograd;
    bool transforms;
    lt_panel_format format;
    int64_t depth; /* The number of rows in a panel. */

    /* A panel is filled in `chunks` work items, each with this many input channels. */
    int64_t item_channels, chunks;

    /* The scratch of one thread, and the part of it that holds an item's rows until they are narrowed to 16 bits. */
    int64_t thread_floats, staged_floats;

    const lt_call *call;
} packing;

/* The length of a row of taps with a tap of zeros at its end, which stands for those that a phase or a piece lacks. */
static int64_t padded_taps(const lt_winograd *w) {
    return w->product->axis[w->product->axes - 1].taps + 1;
}

/* The taps for which there is scratch. The transform along z works in place, and adds a plane. */
static int64_t gathered_taps(const lt_winograd *w) {
    return w->product->taps / w->z.taps * w->z.points;
}

static bool plan_packing(const lt_node *node, int algorithm, packing *p) {
    lt_pack_filters_product(node, &p->product);
    p->transforms = algorithm != LT_CONV_DIRECT;
    if (p->transforms && !lt_conv_winograd(&p->product, algorithm, &p->winograd))
        return false;
    const lt_winograd *w = &p->winograd;
    p->depth = p->transforms ? w->points * w->depth : p->product.taps * p->product.inputs;
    /* Depthwise weights stay float32. They are few, and their kernels have no rows over which to amortise the
     * widening. */
    p->format = lt_panel_format_of(p->product.depthwise ? LT_F32 : node->dtype, p->transforms);
    p->item_channels = lt_clamp(ITEM_ROWS / p->product.taps, 1, lt_max(1, p->product.inputs));
    p->chunks = lt_max(1, lt_ceil_div(p->product.inputs, p->item_channels));
    p->thread_floats =
        p->transforms ? (gathered_taps(w) + (w->y.points + 1) * padded_taps(w)) * p->item_channels * LT_PANEL : 0;
    p->staged_floats =
        p->format == LT_PANEL_FLOATS ? 0 : p->depth / lt_max(p->product.inputs, 1) * p->item_channels * LT_PANEL;
    p->thread_floats += p->staged_floats;
    return true;
}

static double work_seconds(const packing *p, int64_t panels) {
    double read = (double)(p->product.taps * p->product.inputs + 16) * READ_SECONDS_PER_ROW;
    return (double)panels * (read + (double)p->depth * WRITE_SECONDS_PER_ROW);
}

/* The rows of a 16-bit panel depend on each other, so one thread fills all of it. */
static int64_t items_per_panel(const packing *p) {
    return p->format == LT_PANEL_FLOATS ? p->chunks : 1;
}

static bool pack_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                      lt_cost *cost) {
    packing p;
    if (!plan_packing(node, algorithm, &p))
        return false;
    cost->seconds = lt_items_seconds(machine, work_seconds(&p, extent->dims[0]), extent->dims[0] * items_per_panel(&p));
    cost->scratch_bytes = machine->hardware.threads * p.thread_floats * (int64_t)sizeof(float);
    cost->element_bytes = lt_panel_bytes(p.format, p.depth);
    return true;
}

/* Whether each filter of `part` is contiguous in the view. */
static bool filters_are_dense(const lt_view *view, const lt_region *part) {
    int64_t bytes = sizeof(float);
    for (int axis = part->rank - 1; axis > 0; axis--) {
        int64_t size = part->hi[axis] - part->lo[axis];
        if (size > 1 && (view->stride[axis] != bytes || lt_view_unbroken(view, axis, part->lo[axis], size) < size))
            return false;
        bytes *= size;
    }
    return true;
}

/* Transposes a part of the weights to [taps][channels][LT_PANEL]. Filters that are not contiguous are taken a row of
 * taps at a time. */
static void gather(const packing *p, const lt_region *part, float *to, int64_t tap_stride) {
    const lt_view *view = &p->call->inputs[0];
    bool dense = filters_are_dense(view, part);
    lt_panel_fill fill = {.columns = part->hi[0] - part->lo[0],
                          .channels = dense ? part->hi[1] - part->lo[1] : 1,
                          .taps = dense ? p->product.taps : part->hi[part->rank - 1],
                          .tap_stride = tap_stride};
    lt_region at = *part;
    for (int64_t tap = 0; at.lo[0] == part->lo[0]; tap = (tap + fill.taps) % p->product.taps) {
        const char *first = (const char *)lt_view_at(view, at.lo) - lt_view_offset(view, 0, at.lo[0]);
        for (int i = 0; i < fill.columns; i++)
            fill.rows[i] = (const float *)(first + lt_view_offset(view, 0, at.lo[0] + i));
        fill.panel = to + tap * tap_stride + (at.lo[1] - part->lo[1]) * LT_PANEL;
        LT_TABLE_FOR(lt_gemm_kernels, p->call->machine->hardware.isa)->fill_panel(&fill);
        if (dense || !lt_region_next(part, part->rank - 1, at.lo))
            break;
    }
}

/* Transforms each summed tap along x, from [y points][padded taps][floats] into the panel. Returns the place
 * in the panel for the next summed tap. */
static float *transform_rows(const packing *p, const float *between, int64_t floats, float *to, int64_t to_stride) {
    const lt_winograd *w = &p->winograd;
    const lt_product_axis *x = &p->product.axis[p->product.axes - 1];
    int64_t point_stride = w->depth / p->product.inputs * to_stride;
    lt_pass across = {.to = to, .to_stride = point_stride, .to_step = w->x.points * point_stride, .count = floats};
    across.repeats = w->y.points;
    across.from_step = padded_taps(w) * floats;
    for (int64_t summed = 0; summed < lt_summed_taps(&w->x, x); summed++, across.to += to_stride) {
        int64_t first = lt_first_tap(&w->x, summed), real = lt_real_taps(&w->x, x, summed);
        for (int i = 0; i < w->x.taps; i++)
            across.from[i] = between + (i < real ? first + i * x->stride : x->taps) * floats;
        LT_TABLE_FOR(lt_winograd_kernels, p->call->machine->hardware.isa)->forms[w->x.form].filter(&across);
    }
    return across.to;
}

/* Transforms [taps][floats] along y and x into the panel, where the channels of one summed tap take `to_stride` floats.
 * `between` is scratch for a row of padded taps for each point of y, and for one row of zeros. */
static void transform_planes(const packing *p, const float *taps, int64_t floats, float *between, float *to,
                             int64_t to_stride) {
    const lt_winograd *w = &p->winograd;
    const lt_product_axis *x = &p->product.axis[p->product.axes - 1], *y = x - 1;
    lt_pass down = {.to = between, .to_stride = padded_taps(w) * floats, .count = x->taps * floats, .repeats = 1};
    const float *zeros = between + w->y.points * down.to_stride;
    if (lt_summed_taps(&w->x, x) > 1 || y->stride > 1)
        memset(between, 0, (size_t)((w->y.points + 1) * down.to_stride) * sizeof(float));
    for (const float *end = taps + p->product.taps / w->z.taps * floats; taps < end; taps += y->taps * down.count) {
        for (int64_t first = 0; first < lt_summed_taps(&w->y, y); first++) {
            for (int64_t i = 0, tap = first; i < w->y.taps; i++, tap += y->stride)
                down.from[i] = tap < y->taps ? taps + tap * down.count : zeros;
            LT_TABLE_FOR(lt_winograd_kernels, p->call->machine->hardware.isa)->forms[w->y.form].filter(&down);
            to = transform_rows(p, between, floats, to, to_stride);
        }
    }
}

static void transform(const packing *p, float *taps, int64_t floats, float *to, int64_t to_stride) {
    const lt_winograd *w = &p->winograd;
    int64_t plane_floats = p->product.taps / w->z.taps * floats;
    lt_pass through = {.to = taps, .to_stride = plane_floats, .count = plane_floats, .repeats = 1};
    for (int i = 0; i < w->z.taps; i++)
        through.from[i] = taps + i * plane_floats;
    if (w->z.points > 1)
        LT_TABLE_FOR(lt_winograd_kernels, p->call->machine->hardware.isa)->forms[w->z.form].filter(&through);
    int64_t plane_stride = lt_planar_points(w) * w->depth / p->product.inputs * to_stride;
    for (int i = 0; i < w->z.points; i++)
        transform_planes(p, taps + i * plane_floats, floats, taps + gathered_taps(w) * floats, to + i * plane_stride,
                         to_stride);
}

/* The weights of one chunk of a panel's input channels. */
static lt_region chunk_of(const packing *p, int64_t panel, int64_t chunk) {
    lt_region part, one = {.rank = 1, .lo = {panel}, .hi = {panel + 1}};
    lt_op_pack_filters.needs(p->call->node, &one, 0, &part);
    part.lo[1] = chunk * p->item_channels;
    part.hi[1] = lt_min(part.hi[1], part.lo[1] + p->item_channels);
    return part;
}

/* Writes a run of rows for each tap, or for each point and summed tap, `to_stride` floats apart. */
static void fill_rows(const packing *p, const lt_region *part, float *scratch, float *to, int64_t to_stride) {
    if (p->transforms) {
        int64_t floats = (part->hi[1] - part->lo[1]) * LT_PANEL;
        gather(p, part, scratch, floats);
        transform(p, scratch, floats, to, to_stride);
    } else if (p->depth > 0) {
        gather(p, part, to, to_stride);
    }
}

static void pack_floats(void *context, int64_t item, int thread) {
    const packing *p = context;
    int64_t panel = p->call->region.lo[0] + item / p->chunks;
    lt_region part = chunk_of(p, panel, item % p->chunks);
    float *data = lt_view_at(&p->call->output, &panel), *scratch = p->call->scratch;
    if (part.lo[1] == 0)
        lt_panel_open(LT_PANEL_FLOATS, data, p->depth);
    fill_rows(p, &part, p->transforms ? scratch + thread * p->thread_floats : NULL, data + part.lo[1] * LT_PANEL,
              p->product.inputs * LT_PANEL);
}

static void pack_halves(void *context, int64_t item, int thread) {
    const packing *p = context;
    const lt_convert_kernels *kernels = LT_TABLE_FOR(lt_convert_kernels, p->call->machine->hardware.isa);
    int64_t panel = p->call->region.lo[0] + item;
    lt_panel_rows rows = {.format = p->format, .panel = lt_view_at(&p->call->output, &panel), .depth = p->depth};
    float *scales = lt_panel_open(p->format, rows.panel, p->depth);
    for (int64_t chunk = 0; p->transforms && chunk < p->chunks; chunk++) {
        lt_region part = chunk_of(p, panel, chunk);
        float *taps = (float *)p->call->scratch + thread * p->thread_floats;
        gather(p, &part, taps, (part.hi[1] - part.lo[1]) * LT_PANEL);
        kernels->measure_columns(taps, p->product.taps * (part.hi[1] - part.lo[1]), scales);
    }
    for (int64_t chunk = 0; p->depth > 0 && chunk < p->chunks; chunk++) {
        lt_region part = chunk_of(p, panel, chunk);
        float *staged = (float *)p->call->scratch + thread * p->thread_floats;
        rows.count = part.hi[1] - part.lo[1];
        fill_rows(p, &part, staged + p->staged_floats, staged, rows.count * LT_PANEL);
        for (rows.first = part.lo[1]; rows.first < p->depth; rows.first += p->product.inputs) {
            kernels->narrow_panel(&rows, staged, p->call->overflowed);
            staged += rows.count * LT_PANEL;
        }
    }
}

static lt_status pack_run(const lt_call *call, lt_error *error) {
    (void)error;
    packing p = {.call = call};
    plan_packing(call->node, call->algorithm, &p);
    int64_t panels = call->region.hi[0] - call->region.lo[0];
    bool alone = lt_call_threads(call->machine, work_seconds(&p, panels)) == 1;
    lt_parallel_for(alone ? NULL : call->threads, panels * items_per_panel(&p),
                    p.format == LT_PANEL_FLOATS ? pack_floats : pack_halves, &p);
    return LT_OK;
}

const lt_kernel lt_cpu_pack_filters = {.cost = pack_cost, .run = pack_run};
