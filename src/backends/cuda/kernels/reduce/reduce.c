/* Divides a reduction among blocks and threads, and launches it. */
#include "backends/cuda/kernels/reduce/reduce.h"

#include <stdio.h>

#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/reduce/arguments.h"
#include "ops/reduce/reduce.h"

#define FILE_NAME "reduce/reduce.cu"
#define BLOCK_BITS 8
#define WARP_BITS 5
#define THREAD_TERMS 4 /* The least positions of terms that are worth a thread. */

/* Terms are cut into slabs where the outputs are too few to fill a card. No limit depends on the card, so neither does
 * the result. */
#define MOST_SLABS 1024
#define MOST_PARTIALS (128 * LT_KIB)
#define SLAB_TERMS 256
#define SLAB_ELEMENTS 16384

_Static_assert(1 << BLOCK_BITS == LT_CUDA_THREADS && LT_CUDA_ACCUMULATOR_BYTES == LT_REDUCE_CARRY_BYTES, "they agree");

/* A region's extent, with size 1 on the reduced axes, and with size 1 on the others. */
typedef struct halves {
    lt_shape outputs, terms;
} halves;

static halves halves_of(const lt_node *node, const lt_shape *extent) {
    halves h = {*extent, *extent};
    for (int axis = 0; axis < extent->rank; axis++)
        (lt_reduces_axis(node, axis) ? &h.outputs : &h.terms)->dims[axis] = 1;
    return h;
}

/* The slabs if there were room for any number of partial results. It never falls as the region grows. */
static int64_t wanted_slabs(int64_t outputs, int64_t terms) {
    return lt_min(lt_min(terms / SLAB_TERMS, outputs * terms / SLAB_ELEMENTS), MOST_SLABS);
}

static int64_t slab_count(int64_t outputs, int64_t terms) {
    return lt_max(lt_min(wanted_slabs(outputs, terms), MOST_PARTIALS / lt_max(outputs, 1)), 1);
}

/* What a partial result fills of its room. */
static int64_t accumulator_bytes(const lt_node *node) {
    lt_reduction reduction = ((const lt_reduce_attrs *)node->attrs)->reduction;
    return reduction <= LT_REDUCE_MEAN || reduction == LT_REDUCE_PRODUCT ? 16 : LT_CUDA_ACCUMULATOR_BYTES;
}

static void reduce_tally(const lt_node *node, const lt_region *region, lt_cost *cost) {
    lt_shape extent = lt_region_extent(region);
    halves h = halves_of(node, &extent);
    int64_t outputs = lt_shape_elements(&h.outputs), terms = lt_shape_elements(&h.terms);
    int64_t wanted = wanted_slabs(outputs, terms), slabs = slab_count(outputs, terms);
    bool ends = lt_cuda_ends_sums(node, region);
    int64_t passes = (slabs > 1 ? 2 * slabs : 0) + !lt_cuda_starts_sums(node, region) + !ends;
    cost->launches = 1 + (slabs > 1);
    cost->scratch_bytes = wanted > 1 ? lt_min(wanted * outputs, MOST_PARTIALS) * LT_CUDA_ACCUMULATOR_BYTES : 0;
    cost->moved_bytes = lt_cuda_input_bytes(node, region, 0) + (double)(passes * outputs * accumulator_bytes(node)) +
                        (ends ? lt_cuda_output_bytes(node, region) : 0);
}

static void write_settings(const lt_node *node, char *settings, size_t size) {
    lt_reduction reduction = ((const lt_reduce_attrs *)node->attrs)->reduction;
    lt_dtype stored = node->inputs[0]->dtype;
    snprintf(settings, size, "%s#define METHOD %s\n#define STORED %s\n#define RESULT %s\n",
             lt_cuda_number_settings(stored),
             reduction <= LT_REDUCE_MEAN       ? "sum"
             : reduction == LT_REDUCE_VARIANCE ? "variance"
             : reduction == LT_REDUCE_PRODUCT  ? "product"
                                               : "extreme",
             lt_cuda_type_name(stored), lt_cuda_type_name(lt_dtype_widens(stored) ? LT_F32 : stored));
}

static void set_rules(const lt_call *call, lt_cuda_reduce_arguments *a) {
    const lt_node *node = call->node;
    lt_reduction reduction = ((const lt_reduce_attrs *)node->attrs)->reduction;
    a->starts = !call->carry || lt_cuda_starts_sums(call->node, &call->region);
    a->ends = !call->carry || lt_cuda_ends_sums(call->node, &call->region);
    a->averages = reduction == LT_REDUCE_MEAN;
    a->seeks_least = lt_reduction_seeks_least(reduction);
    a->prefers_last = lt_reduction_prefers_last(reduction);
    a->finds_index = lt_reduction_finds_index(reduction);
    for (int axis = 0; axis < call->region.rank; axis++)
        a->first_index += lt_reduces_axis(node, axis) ? call->region.lo[axis] : 0;
    if (!a->finds_index)
        lt_store_identity(reduction, node->dtype, a->identity.halves);
}

/* Whether the neighbours in memory are terms of one output, and not outputs. */
static bool terms_are_inner(const halves *h) {
    int axis = h->terms.rank - 1;
    while (axis > 0 && h->terms.dims[axis] == 1 && h->outputs.dims[axis] == 1)
        axis--;
    return axis >= 0 && h->terms.dims[axis] > 1;
}

/* A warp's threads lie along the inner terms, and then across outputs, so that together they read one run of memory.
 * The block's other threads go to the terms, as far as there are enough of them. */
static void arrange_threads(lt_cuda_reduce_arguments *a, int64_t inner_terms, int64_t terms) {
    int inner_bits = lt_cuda_bits_for(inner_terms, BLOCK_BITS);
    int place_bits = lt_cuda_bits_for(a->outputs.count, (int)lt_max(WARP_BITS - inner_bits, 0));
    a->term_bits = lt_cuda_bits_for(lt_ceil_div(terms, THREAD_TERMS), BLOCK_BITS - place_bits);
    a->inner_bits = (int)lt_min(inner_bits, a->term_bits);
}

static lt_status launch(const lt_call *call, const lt_cuda_entry *entry, int64_t slabs,
                        const lt_cuda_reduce_arguments *a, lt_error *error) {
    int64_t groups = lt_ceil_div(a->outputs.count, LT_CUDA_THREADS >> a->term_bits);
    return lt_cuda_launch(lt_cuda_device_of(call->machine), entry, groups * slabs, a, error);
}

static lt_status reduce_run(const lt_call *call, lt_error *error) {
    lt_shape extent = lt_region_extent(&call->region);
    halves h = halves_of(call->node, &extent);
    int64_t slabs = slab_count(lt_shape_elements(&h.outputs), lt_shape_elements(&h.terms));
    lt_cuda_reduce_arguments a = {
        .views = {[LT_CUDA_FIRST_TERMS] = lt_cuda_input_in_region(call, 0),
                  [LT_CUDA_RESULTS] = lt_cuda_output_in_region(call),
                  [LT_CUDA_CARRIED] = lt_cuda_carry_in_region(call),
                  [LT_CUDA_PARTIALS] = lt_cuda_dense(call->scratch, &h.outputs, LT_CUDA_ACCUMULATOR_BYTES, LT_U8)},
        .slabs = lt_cuda_divisor_of(slabs),
        .slab_bytes = lt_shape_elements(&h.outputs) * LT_CUDA_ACCUMULATOR_BYTES};
    set_rules(call, &a);

    /* A ring counts once: for the terms if its axis is reduced, and otherwise for the outputs. */
    lt_cuda_view *first = &a.views[LT_CUDA_FIRST_TERMS];
    a.term_offsets = *first;
    if (first->ring_axis >= 0)
        (lt_reduces_axis(call->node, first->ring_axis) ? first : &a.term_offsets)->ring_axis = -1;
    lt_shape terms = lt_cuda_fold(&h.terms, &a.term_offsets, 1);
    first->data = a.term_offsets.data;
    lt_shape outputs = lt_cuda_fold(&h.outputs, a.views, LT_CUDA_REDUCE_VIEWS);

    bool inner = terms_are_inner(&h);
    a.terms = lt_cuda_box_of(&terms, inner ? lt_cuda_unbroken_lanes(&terms, &a.term_offsets, 1, LT_CUDA_QUAD) : 1);
    a.outputs = lt_cuda_box_of(
        &outputs, inner ? 1 : lt_cuda_unbroken_lanes(&outputs, a.views, LT_CUDA_REDUCE_VIEWS, LT_CUDA_QUAD));
    a.slab_terms = lt_ceil_div(a.terms.count, slabs);
    arrange_threads(&a, inner ? a.terms.size[terms.rank - 1].value : 1, a.slab_terms);
    char settings[128];
    write_settings(call->node, settings, sizeof settings);
    LT_TRY(launch(call, &(lt_cuda_entry){FILE_NAME, "reduce", settings}, slabs, &a, error));
    if (slabs == 1)
        return LT_OK;
    a.outputs = lt_cuda_box_of(&outputs, 1);
    arrange_threads(&a, LT_CUDA_WARP, slabs);
    return launch(call, &(lt_cuda_entry){FILE_NAME, "merge_slabs", settings}, 1, &a, error);
}

LT_CUDA_KERNEL(lt_cuda_reduce, reduce_tally, reduce_run);
