#include <math.h>
#include <string.h>

#include "backends/cpu/blocks.h"
#include "backends/cpu/strided_copy.h"
#include "backends/script/sizes.h"
#include "ops/axis.h"
#include "ops/copy/arrange.h"
#include "ops/elementwise/map.h"
#include "ops/gradient.h"
#include "ops/index/indices.h"

#define INDEX_SECONDS 1.5e-9
#define COMBINE_SECONDS 0.7e-9
#define LONG_RUN 16 /* elements for each index, from which it pays for every thread to read all the indices */

/* In the walk over the updates, the output stands in for the data. */
enum { DATA, INDICES, UPDATES, OUT = DATA };

typedef struct scattering {
    const lt_call *call;
    lt_index_bounds bounds;
} scattering;

/* One thread's share: the updates that land in [lo, hi) along the axis. */
typedef struct share {
    scattering *whole;
    int64_t lo, hi;
} share;

static lt_status scatter_infer(lt_node *node, lt_error *error) {
    LT_TRY(lt_check_indices(node, error));
    const lt_node *data = node->inputs[DATA], *updates = node->inputs[UPDATES];
    const lt_shape *indices = &node->inputs[INDICES]->shape;
    bool fits = updates->dtype == data->dtype && updates->shape.rank == data->shape.rank;
    for (int axis = 0; axis < data->shape.rank && fits; axis++) {
        int64_t size = updates->shape.dims[axis];
        fits = axis == lt_index_attrs_of(node)->axis
                   ? indices->dims[axis] == size
                   : size <= data->shape.dims[axis] && (indices->dims[axis] == size || indices->dims[axis] == 1);
    }
    if (!fits)
        return lt_fail(error, LT_ERROR_DATA, "updates %s %s with indices %s do not fit data %s %s",
                       lt_dtype_text(updates->dtype), lt_shape_text(&updates->shape).text, lt_shape_text(indices).text,
                       lt_dtype_text(data->dtype), lt_shape_text(&data->shape).text);
    node->dtype = data->dtype;
    node->shape = data->shape;
    return LT_OK;
}

static void scatter_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    *need = *region;
    for (int axis = 0; axis < region->rank && input != DATA; axis++) {
        int64_t updated = node->inputs[UPDATES]->shape.dims[axis], size = node->inputs[input]->shape.dims[axis];
        bool whole = axis == lt_index_attrs_of(node)->axis || (size == 1 && region->lo[axis] < updated);
        need->lo[axis] = whole ? 0 : lt_min(region->lo[axis], size);
        need->hi[axis] = whole ? size : lt_min(region->hi[axis], size);
    }
}

/* Every index is read; the updates are taken to land evenly along the axis. */
static double scatter_seconds(const lt_node *node, const lt_shape *extent) {
    int along = lt_index_attrs_of(node)->axis, run_axis = lt_index_run_axis(node);
    lt_shape updates = node->inputs[UPDATES]->shape;
    double runs = 1, landing = (double)extent->dims[along] / (double)lt_max(node->shape.dims[along], 1);
    for (int axis = 0; axis < extent->rank; axis++) {
        if (axis != along)
            updates.dims[axis] = lt_min(updates.dims[axis], extent->dims[axis]);
        runs *= axis < run_axis ? (double)updates.dims[axis] : 1;
    }
    double writing = lt_index_attrs_of(node)->combine == LT_REPLACE
                         ? lt_copy_seconds(node, &updates, run_axis)
                         : (double)lt_shape_elements(&updates) * COMBINE_SECONDS;
    return lt_copy_seconds(node, extent, along) + runs * INDEX_SECONDS + landing * writing +
           lt_pieces_seconds(node, extent);
}

static bool scatter_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                         lt_cost *cost) {
    (void)algorithm;
    cost->seconds = lt_call_seconds(machine, scatter_seconds(node, extent));
    return true;
}

/* Sums and products are taken in `wrapping`. Minima and maxima keep NaN. */
#define DEFINE_COMBINE(name, type, wrapping)                                                                           \
    static void name(lt_combine combine, void *target, const void *source, int64_t count) {                            \
        for (int64_t i = 0; i < count; i++) {                                                                          \
            type a = ((type *)target)[i], b = ((const type *)source)[i];                                               \
            if (combine == LT_COMBINE_ADD)                                                                             \
                a = (type)((wrapping)a + (wrapping)b);                                                                 \
            else if (combine == LT_COMBINE_MUL)                                                                        \
                a = (type)((wrapping)a * (wrapping)b);                                                                 \
            else if (isnan((double)b) || (combine == LT_COMBINE_MIN ? b < a : b > a))                                  \
                a = b;                                                                                                 \
            ((type *)target)[i] = a;                                                                                   \
        }                                                                                                              \
    }

DEFINE_COMBINE(combine_f32, float, float)
DEFINE_COMBINE(combine_f64, double, double)
DEFINE_COMBINE(combine_i64, int64_t, uint64_t)
DEFINE_COMBINE(combine_u64, uint64_t, uint64_t)

static void combine_run(const lt_node *node, void *target, const void *source, int64_t count) {
    lt_combine combine = lt_index_attrs_of(node)->combine;
    if (node->dtype == LT_F32)
        combine_f32(combine, target, source, count);
    else if (node->dtype == LT_F64)
        combine_f64(combine, target, source, count);
    else if (node->dtype == LT_I64)
        combine_i64(combine, target, source, count);
    else
        combine_u64(combine, target, source, count);
}

/* Follows the indices along the block's `axis`, and applies `run` updates for each. */
static void scatter_row(share s, const lt_block *block, int axis, int64_t run, size_t run_bytes) {
    const lt_node *node = s.whole->call->node;
    const lt_index_attrs attrs = *lt_index_attrs_of(node);
    const lt_view output = s.whole->call->output;
    const char *indices = block->data[INDICES], *updates = block->data[UPDATES];
    char *out = block->data[OUT];
    int64_t index_step = block->stride[INDICES][axis], update_step = block->stride[UPDATES][axis];
    for (int64_t i = 0, count = block->size[axis], out_step = block->stride[OUT][axis]; i < count; i++) {
        int64_t index = lt_bounds_resolve(&s.whole->bounds, *(const int64_t *)(indices + i * index_step));
        if (index < s.lo || index >= s.hi)
            continue;
        char *target = out + i * out_step + lt_view_offset(&output, attrs.axis, index);
        if (attrs.combine != LT_REPLACE)
            combine_run(node, target, updates + i * update_step, run);
        else if (run_bytes == sizeof(float))
            memcpy(target, updates + i * update_step, sizeof(float));
        else
            memcpy(target, updates + i * update_step, run_bytes);
    }
}

static void scatter_block(void *context, lt_block *block) {
    const share *s = context;
    int axis = block->rank - 1;
    int64_t bytes = lt_dtype_bytes(s->whole->call->node->dtype), run = 1, walk[LT_MAX_RANK] = {0};
    if (block->stride[INDICES][axis] == 0 && block->stride[UPDATES][axis] == bytes && block->stride[OUT][axis] == bytes)
        run = block->size[axis--];
    do
        scatter_row(*s, block, axis, run, (size_t)(run * bytes));
    while (lt_block_next(block, axis, walk));
}

static void scatter_part(void *context, const lt_region *part, int thread) {
    (void)thread;
    scattering *whole = context;
    const lt_call *call = whole->call;
    lt_copy_region(call, part, &call->inputs[DATA]);

    int axis = lt_index_attrs_of(call->node)->axis;
    lt_region updated;
    scatter_needs(call->node, part, UPDATES, &updated);
    if (lt_region_empty(&updated))
        return;
    lt_view out = lt_view_across(&call->output, axis);
    lt_block_operand operands[] = {
        [OUT] = {&out, 0},
        [INDICES] = {&call->inputs[INDICES], lt_unit_axes(&call->node->inputs[INDICES]->shape)},
        [UPDATES] = {&call->inputs[UPDATES], 0},
    };
    lt_for_blocks(&updated, operands, LT_COUNT(operands), scatter_block,
                  &(share){whole, part->lo[axis], part->hi[axis]});
}

static lt_status scatter_run(const lt_call *call, lt_error *error) {
    const lt_node *node = call->node;
    int axis = lt_index_attrs_of(node)->axis;
    scattering whole = {.call = call, .bounds.size = node->shape.dims[axis]};
    lt_shape extent = lt_region_extent(&call->region);
    bool few_indices = lt_shape_elements(&node->inputs[INDICES]->shape) * LONG_RUN <= lt_shape_elements(&node->shape);
    lt_for_parts(call->threads, &call->region, few_indices ? LT_ALL_AXES : ~(1U << axis),
                 lt_part_count(call, scatter_seconds(node, &extent)), scatter_part, &whole);
    return lt_bounds_status(&whole.bounds, error);
}

static bool scatter_reorder(const lt_node *node, int rank, const int *axis_of, void *attrs) {
    for (int axis = 0; axis < node->shape.rank; axis++)
        if (node->inputs[UPDATES]->shape.dims[axis] != node->shape.dims[axis] &&
            lt_only_factor(rank, axis_of, axis) < 0)
            return false;
    return lt_reorder_axis(node, rank, axis_of, attrs);
}

/* `x`, which has the output's shape, at the places where the elements of an input land. */
static lt_node *seen_from(lt_graph *graph, const lt_node *node, int input, lt_node *x) {
    if (input == DATA)
        return x;
    int axis = lt_index_attrs_of(node)->axis;
    lt_shape reached = node->inputs[UPDATES]->shape;
    reached.dims[axis] = node->shape.dims[axis];
    return lt_gather(graph, lt_fit(graph, x, &reached), node->inputs[INDICES], axis);
}

static lt_node *scatter_like(lt_graph *graph, const lt_node *node, lt_node *data, lt_node *updates,
                             lt_combine combine) {
    return lt_scatter(graph, data, node->inputs[INDICES], updates, lt_index_attrs_of(node)->axis, combine);
}

static lt_node *other_factors(lt_graph *graph, const lt_node *node, int input) {
    lt_factors data = lt_factors_of(graph, node->inputs[DATA]), updates = lt_factors_of(graph, node->inputs[UPDATES]);
    lt_factors all;
    all.nonzero =
        seen_from(graph, node, input, scatter_like(graph, node, data.nonzero, updates.nonzero, LT_COMBINE_MUL));
    all.zeros = seen_from(graph, node, input, scatter_like(graph, node, data.zeros, updates.zeros, LT_COMBINE_ADD));
    return lt_other_factors(graph, all, input == DATA ? data : updates);
}

/* Equal extremes share the gradient evenly. They are found anew, since recomputed operands may round differently.
 * NaN equals nothing, so its gradient is 0 / 0, as in PyTorch. */
static lt_node *share_of_extreme(lt_graph *graph, lt_node *node, int input) {
    lt_combine combine = lt_index_attrs_of(node)->combine;
    lt_node *extremes = scatter_like(graph, node, node->inputs[DATA], node->inputs[UPDATES], combine);
    lt_node *data = lt_matches(graph, node->inputs[DATA], extremes);
    lt_node *updates = lt_matches(graph, node->inputs[UPDATES], seen_from(graph, node, UPDATES, extremes));
    lt_node *hits = seen_from(graph, node, input, scatter_like(graph, node, data, updates, LT_COMBINE_ADD));
    return lt_binary(graph, LT_FN_DIV, input == DATA ? data : updates, hits);
}

/* As in PyTorch, an update that a later one replaces gets the gradient too. */
static lt_node *scatter_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    lt_combine combine = lt_index_attrs_of(node)->combine;
    if (combine == LT_REPLACE && input == DATA)
        return scatter_like(graph, node, gradient, lt_filled(graph, node->dtype, &node->inputs[UPDATES]->shape, 0),
                            combine);
    gradient = seen_from(graph, node, input, gradient);
    if (combine == LT_REPLACE || combine == LT_COMBINE_ADD)
        return gradient;
    lt_node *factor =
        combine == LT_COMBINE_MUL ? other_factors(graph, node, input) : share_of_extreme(graph, node, input);
    return lt_binary(graph, LT_FN_MUL, gradient, factor);
}

/* The result has a further slice, for the updates that land outside the region. */
static int64_t scatter_temporaries(const lt_node *node, const lt_region *region) {
    int axis = lt_index_attrs_of(node)->axis;
    return lt_index_temporaries(node, region) + lt_result_bytes(node, region) / (region->hi[axis] - region->lo[axis]);
}

const lt_replay lt_replay_scatter = {lt_describe_index, scatter_temporaries};

static const lt_op scatter_op = {
    .kind = LT_OP_SCATTER,
    .name = "scatter",
    .attrs_bytes = sizeof(lt_index_attrs),
    .infer = scatter_infer,
    .needs = scatter_needs,
    .grad = scatter_grad,
    .reorder = scatter_reorder,
};

const lt_kernel lt_cpu_scatter = {.cost = scatter_cost, .run = scatter_run};

lt_node *lt_scatter(lt_graph *graph, lt_node *data, lt_node *indices, lt_node *updates, int axis, lt_combine combine) {
    lt_node *inputs[] = {[DATA] = data, [INDICES] = indices, [UPDATES] = updates};
    bool widens = combine != LT_REPLACE && data && updates && data->dtype == updates->dtype;
    if (widens) {
        inputs[DATA] = lt_cast(graph, data, lt_arithmetic_dtype(data->dtype));
        inputs[UPDATES] = lt_cast(graph, updates, lt_arithmetic_dtype(data->dtype));
    }
    lt_index_attrs attrs = {.axis = axis, .combine = combine};
    lt_node *result = lt_graph_add(graph, &scatter_op, &attrs, inputs, LT_COUNT(inputs));
    return widens ? lt_cast(graph, result, data->dtype) : result;
}
