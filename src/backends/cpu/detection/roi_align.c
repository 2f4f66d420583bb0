/* The CPU's kernels for RoI align and its gradient. Bilinear sampling is separable, so each bin gets a list of weighted
 * rows and a list of weighted columns, which are its taps. For a mean, samples in one row or column share their taps.
 */
#include <math.h>

#include "backends/cpu/detection/detection.h"
#include "backends/cpu/index/indices.h"
#include "backends/cpu/kernels/boxes.h"
#include "backends/cpu/strided_copy.h"
#include "backends/cpu/tasks.h"
#include "ops/copy/arrange.h"
#include "ops/detection/detection.h"

#define FARTHEST 0x1p40 /* Beyond this coordinate, a double no longer tells samples apart well. */
#define BOX_SECONDS 300e-9
#define BIN_SECONDS 15e-9
#define TAP_SECONDS 0.05e-9 /* The time for one channel of one tap. */
#define USUAL_SAMPLES 2

enum { FEATURES, BOXES, OWNERS };
enum { BOX, ROW, COLUMN, CHANNEL };

typedef struct aligning {
    const lt_call *call;
    lt_index_bounds owners;
} aligning;

/* A feature map, and the range of bins to compute for each box. */
typedef struct sampling {
    const lt_roi_align_attrs *attrs;
    const lt_shape *shape;
    const lt_view *view; /* The taps' offsets are taken from this view. */
    const lt_region *bins;
} sampling;

/* Where one box's samples lie along one axis: sample i of a bin is at start + bin * bin_size + (i + 0.5) * spacing. */
typedef struct sample_grid {
    double start, bin_size, spacing;
    int64_t samples;
} sample_grid;

/* The taps of the region's bins along one axis. Those of bin i are taps[first[i]] up to taps[first[i + 1]]. */
typedef struct tap_list {
    lt_bin_tap *taps;
    int64_t *first;
    int64_t count;
} tap_list;

static int64_t bin_count(const lt_roi_align_attrs *attrs, int axis) {
    return axis == ROW ? attrs->height : attrs->width;
}

/* A sample inside the feature map has two taps, and each bin has one more for the samples outside. Adaptive samples are
 * more than half a pixel apart, unless a bin has only one. Samples count as inside from one pixel before the map. */
static int64_t most_taps(const lt_roi_align_attrs *attrs, int64_t size, int64_t bins) {
    int64_t samples = attrs->samples;
    int64_t inside = samples ? samples * bins : bins + 2 * (size + 3);
    return 2 * inside + bins;
}

static int64_t list_bytes(const lt_roi_align_attrs *attrs, const lt_shape *features, int axis) {
    int64_t bins = bin_count(attrs, axis);
    return most_taps(attrs, features->dims[axis], bins) * (int64_t)sizeof(lt_bin_tap) +
           (bins + 1) * (int64_t)sizeof(int64_t);
}

/* The scratch has room for all the bins, whatever the region. Otherwise a smaller region could be given more threads,
 * and so need more scratch in total. */
static lt_tasks roi_tasks(const lt_roi_align_attrs *attrs, const lt_shape *features, const lt_shape *extent) {
    double side = 2 * (double)(attrs->samples ? attrs->samples : USUAL_SAMPLES);
    double bin_seconds = BIN_SECONDS + side * side * (double)lt_round_up(extent->dims[CHANNEL], 16) * TAP_SECONDS;
    return (lt_tasks){.axes = 1U << BOX,
                      .seconds = BOX_SECONDS + (double)(extent->dims[ROW] * extent->dims[COLUMN]) * bin_seconds,
                      .scratch_bytes = list_bytes(attrs, features, ROW) + list_bytes(attrs, features, COLUMN)};
}

static bool roi_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                     lt_cost *cost) {
    (void)algorithm;
    lt_tasks tasks = roi_tasks(node->attrs, &node->inputs[FEATURES]->shape, extent);
    lt_tasks_cost(&tasks, machine, extent, cost);
    return true;
}

static sample_grid sample_grid_of(const lt_roi_align_attrs *attrs, int axis, const double *box) {
    double shift = attrs->half_pixel ? 0.5 : 0;
    double start = box[axis == ROW] * attrs->scale - shift, end = box[2 + (axis == ROW)] * attrs->scale - shift;
    if (!(fabs(start) < FARTHEST && fabs(end) < FARTHEST))
        return (sample_grid){0};
    double bin_size = (attrs->half_pixel ? end - start : fmax(end - start, 1)) / (double)bin_count(attrs, axis);
    int64_t samples = attrs->samples ? attrs->samples : lt_max((int64_t)ceil(bin_size), 0);
    return (sample_grid){start, bin_size, bin_size / (double)lt_max(samples, 1), samples};
}

static void add_tap(tap_list *list, int64_t merge_from, int64_t offset, double weight) {
    for (int64_t i = lt_max(list->count - 2, merge_from); i < list->count; i++)
        if (list->taps[i].offset == offset) {
            list->taps[i].weight += weight;
            return;
        }
    list->taps[list->count++] = (lt_bin_tap){offset, weight};
}

static void list_bin(const sampling *s, int axis, const sample_grid *r, int64_t bin, tap_list *list) {
    const lt_view *features = s->view;
    bool maximum = s->attrs->maximum;
    int64_t size = s->shape->dims[axis], first = 0, end = r->samples, inside = 0;
    int64_t merge_from = maximum ? INT64_MAX : list->count;
    double start = r->start + (double)bin * r->bin_size, share = maximum ? 1 : 1 / (double)lt_max(r->samples, 1);
    /* A huge box has a vast number of samples, but only those near the feature map matter. */
    if (r->samples > LT_ROI_MAX_SAMPLES) {
        first = lt_max((int64_t)((-2 - start) / r->spacing) - 1, 0);
        end = lt_min((int64_t)(((double)size + 1 - start) / r->spacing) + 1, end);
    }
    for (int64_t i = first; i < end; i++) {
        double at = start + ((double)i + 0.5) * r->spacing;
        if (at < -1 || at > (double)size)
            continue;
        at = at < 0 ? 0 : at > (double)(size - 1) ? (double)(size - 1) : at;
        int64_t low = (int64_t)at;
        double beyond = at - (double)low;
        add_tap(list, merge_from, lt_view_offset(features, axis, low), (1 - beyond) * share);
        add_tap(list, merge_from, lt_view_offset(features, axis, lt_min(low + 1, size - 1)), beyond * share);
        inside++;
    }
    /* Samples outside the map are zeros, and zero may be the maximum. One tap with weight 0 stands for them. It reads
     * a pixel that the bin reads anyway, because any other pixel might bring in a NaN. */
    if (maximum && inside > 0 && inside < r->samples)
        add_tap(list, merge_from, list->taps[list->count - 1].offset, 0);
}

static tap_list list_taps(const sampling *s, int axis, const double *box, char *scratch) {
    int64_t lo = s->bins->lo[axis], bins = s->bins->hi[axis] - lo;
    scratch += axis == COLUMN ? list_bytes(s->attrs, s->shape, ROW) : 0;
    tap_list list = {.first = (int64_t *)scratch, .taps = (lt_bin_tap *)((int64_t *)scratch + bins + 1)};
    sample_grid r = sample_grid_of(s->attrs, axis, box);
    list.first[0] = 0;
    for (int64_t i = 0; i < bins; i++) {
        list_bin(s, axis, &r, lo + i, &list);
        list.first[i + 1] = list.count;
    }
    return list;
}

static void select_bin(lt_bin *bin, const tap_list *rows, int64_t y, const tap_list *columns, int64_t x) {
    bin->rows = rows->taps + rows->first[y];
    bin->row_count = rows->first[y + 1] - rows->first[y];
    bin->columns = columns->taps + columns->first[x];
    bin->column_count = columns->first[x + 1] - columns->first[x];
}

/* Returns the sample that a box lies in. If that is out of range, records the error and returns -1. */
static int64_t owner_of(aligning *a, int64_t box) {
    int64_t owner = *(const int64_t *)lt_view_at(&a->call->inputs[OWNERS], (int64_t[LT_MAX_RANK]){box});
    if (owner >= 0 && owner < a->owners.size)
        return owner;
    lt_bounds_break(&a->owners, owner);
    return -1;
}

static void read_box(const lt_call *call, int64_t number, double *box) {
    const void *given = lt_view_at(&call->inputs[BOXES], (int64_t[LT_MAX_RANK]){number});
    for (int i = 0; i < 4; i++)
        box[i] = call->node->dtype == LT_F64 ? ((const double *)given)[i] : ((const float *)given)[i];
}

static const lt_box_kernels *kernels_for(const lt_call *call) {
    return call->node->dtype == LT_F64 ? &lt_double_bin_kernels
                                       : LT_TABLE_FOR(lt_box_table, call->machine->hardware.isa);
}

static void align_box(void *context, const int64_t *index, void *scratch) {
    aligning *a = context;
    const lt_call *call = a->call;
    const lt_roi_align_attrs *attrs = call->node->attrs;
    int64_t owner = owner_of(a, index[BOX]);
    if (owner < 0)
        return;
    double box[4];
    read_box(call, index[BOX], box);
    sampling s = {attrs, &call->node->inputs[FEATURES]->shape, &call->inputs[FEATURES], &call->region};
    tap_list rows = list_taps(&s, ROW, box, scratch), columns = list_taps(&s, COLUMN, box, scratch);

    const lt_view *features = &call->inputs[FEATURES];
    const lt_box_kernels *kernels = kernels_for(call);
    lt_shape extent = lt_region_extent(&call->region);
    lt_bin bin = {.channels = extent.dims[CHANNEL], .maximum = attrs->maximum};
    bin.features =
        features->data + lt_view_offset(features, 0, owner) + lt_view_offset(features, CHANNEL, index[CHANNEL]);
    for (int64_t y = 0; y < extent.dims[ROW]; y++)
        for (int64_t x = 0; x < extent.dims[COLUMN]; x++) {
            select_bin(&bin, &rows, y, &columns, x);
            int64_t at[LT_MAX_RANK] = {index[BOX], index[ROW] + y, index[COLUMN] + x, index[CHANNEL]};
            kernels->pool_bin(&bin, lt_view_at(&call->output, at));
        }
}

static lt_status roi_run(const lt_call *call, lt_error *error) {
    aligning a = {.call = call, .owners.size = call->node->inputs[FEATURES]->shape.dims[0]};
    lt_shape extent = lt_region_extent(&call->region);
    lt_tasks tasks = roi_tasks(call->node->attrs, &call->node->inputs[FEATURES]->shape, &extent);
    lt_tasks_run(&tasks, call, align_box, &a);
    return lt_bounds_status(&a.owners, error);
}

const lt_kernel lt_cpu_roi_align = {.cost = roi_cost, .run = roi_run};

/* ---- The gradient ----
 *
 * The input FEATURES is now the gradient of the bins. Threads divide the output, and each goes through all the boxes in
 * order, so the number of threads does not change the result. */

static const lt_roi_align_attrs *sampling_attrs(const lt_node *node) {
    return &((const lt_roi_gradient_attrs *)node->attrs)->sampling;
}

/* The time for all the boxes, assuming that their bins fall evenly on the features, and the scratch for one thread. */
static lt_tasks gradient_tasks(const lt_node *node, const lt_shape *extent) {
    lt_shape bins = node->inputs[FEATURES]->shape;
    bins.dims[CHANNEL] = extent->dims[CHANNEL];
    lt_tasks box = roi_tasks(sampling_attrs(node), &node->shape, &bins);
    double share = (double)lt_elements_between(extent, 0, CHANNEL) /
                   (double)lt_max(lt_elements_between(&node->shape, 0, CHANNEL), 1);
    box.seconds =
        (double)bins.dims[BOX] * (BOX_SECONDS + 2 * share * box.seconds) + lt_strided_copy_seconds(node, extent, 0);
    box.scratch_bytes = lt_round_up(box.scratch_bytes, LT_ALIGNMENT);
    return box;
}

static bool gradient_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                          lt_cost *cost) {
    (void)algorithm;
    lt_tasks work = gradient_tasks(node, extent);
    cost->seconds = lt_call_seconds(machine, work.seconds);
    cost->scratch_bytes = lt_call_threads(machine, work.seconds) * work.scratch_bytes;
    return true;
}

/* Drops the taps that lie outside `part`, and turns the indices of the rest into offsets in the output. */
static void keep_taps_in(tap_list *list, const lt_call *call, const lt_region *part, int axis) {
    list->count = 0;
    for (int64_t bin = 0, i = 0; bin < bin_count(sampling_attrs(call->node), axis); bin++) {
        for (; i < list->first[bin + 1]; i++) {
            lt_bin_tap tap = list->taps[i];
            if (tap.offset >= part->lo[axis] && tap.offset < part->hi[axis])
                list->taps[list->count++] = (lt_bin_tap){lt_view_offset(&call->output, axis, tap.offset), tap.weight};
        }
        list->first[bin + 1] = list->count;
    }
}

static void scatter_box(const lt_call *call, const lt_region *part, int64_t number, char *sample, char *scratch) {
    double box[4];
    read_box(call, number, box);
    lt_region bins = lt_region_whole(&call->node->inputs[FEATURES]->shape);
    lt_view indices = {.rank = 4, .ring_axis = -1, .stride = {[ROW] = 1, [COLUMN] = 1}};
    sampling s = {sampling_attrs(call->node), &call->node->shape, &indices, &bins};
    tap_list rows = list_taps(&s, ROW, box, scratch), columns = list_taps(&s, COLUMN, box, scratch);
    keep_taps_in(&rows, call, part, ROW);
    keep_taps_in(&columns, call, part, COLUMN);

    const lt_box_kernels *kernels = kernels_for(call);
    lt_bin bin = {.channels = part->hi[CHANNEL] - part->lo[CHANNEL]};
    for (int64_t y = 0; y < bins.hi[ROW]; y++)
        for (int64_t x = 0; x < bins.hi[COLUMN] && rows.first[y] < rows.first[y + 1]; x++) {
            select_bin(&bin, &rows, y, &columns, x);
            int64_t at[LT_MAX_RANK] = {number, y, x, part->lo[CHANNEL]};
            kernels->spread_bin(&bin, lt_view_at(&call->inputs[FEATURES], at), sample);
        }
}

static void gradient_part(void *context, const lt_region *part, int thread) {
    aligning *a = context;
    const lt_call *call = a->call;
    lt_shape extent = lt_region_extent(part);
    char *scratch = (char *)call->scratch + thread * gradient_tasks(call->node, &extent).scratch_bytes;
    char *channels = call->output.data + lt_view_offset(&call->output, CHANNEL, part->lo[CHANNEL]);
    lt_zero_region(call, part);
    for (int64_t box = 0; box < call->node->inputs[OWNERS]->shape.dims[0]; box++) {
        int64_t owner = owner_of(a, box);
        if (owner >= part->lo[0] && owner < part->hi[0])
            scatter_box(call, part, box, channels + lt_view_offset(&call->output, 0, owner), scratch);
    }
}

static lt_status gradient_run(const lt_call *call, lt_error *error) {
    aligning a = {.call = call, .owners.size = call->node->shape.dims[0]};
    lt_shape extent = lt_region_extent(&call->region);
    int64_t parts = lt_part_count(call, gradient_tasks(call->node, &extent).seconds);
    lt_for_parts(call->threads, &call->region, lt_axis_range(0, CHANNEL), parts, gradient_part, &a);
    return lt_bounds_status(&a.owners, error);
}

const lt_kernel lt_cpu_roi_align_gradient = {.cost = gradient_cost, .run = gradient_run};
