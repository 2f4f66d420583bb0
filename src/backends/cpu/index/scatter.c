/* The CPU's kernel for scatter. Threads divide the output, so no two of them update the same element. */
#include <math.h>
#include <string.h>

#include "backends/cpu/blocks.h"
#include "backends/cpu/index/index.h"
#include "backends/cpu/index/indices.h"
#include "backends/cpu/strided_copy.h"
#include "ops/index/index.h"

#define INDEX_SECONDS 1.5e-9
#define COMBINE_SECONDS 0.7e-9

/* If threads divide the scattered axis, each of them reads all the indices. That pays only if the output has at least
 * this many elements for each index. */
#define LONG_RUN 16

/* These number both the node's inputs and the operands of a block. In a block, the output takes the data's place. */
enum { DATA, INDICES, UPDATES, OUT = DATA };

typedef struct scattering {
    const lt_call *call;
    lt_index_bounds bounds;
} scattering;

/* One thread's share of the work: the updates that land in [lo, hi) along the scattered axis. */
typedef struct share {
    scattering *whole;
    int64_t lo, hi;
} share;

/* Every index is read. The updates are assumed to land evenly along the axis. */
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
                         ? lt_strided_copy_seconds(node, &updates, run_axis)
                         : (double)lt_shape_elements(&updates) * COMBINE_SECONDS;
    return lt_strided_copy_seconds(node, extent, along) + runs * INDEX_SECONDS + landing * writing +
           lt_pieces_seconds(node, extent);
}

static bool scatter_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                         lt_cost *cost) {
    (void)algorithm;
    cost->seconds = lt_call_seconds(machine, scatter_seconds(node, extent));
    return true;
}

/* Sums and products are computed in the type `wrapping`, to avoid signed overflow. Minima and maxima propagate NaN. */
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

/* Follows the indices along the block's `axis`, and applies `run` contiguous updates for each index. */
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
    call->node->op->needs(call->node, part, UPDATES, &updated);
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

const lt_kernel lt_cpu_scatter = {.cost = scatter_cost, .run = scatter_run};
