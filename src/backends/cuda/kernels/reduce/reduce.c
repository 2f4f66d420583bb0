/* Divides a reduction among blocks and threads, and launches it. */
#include "backends/cuda/kernels/reduce/reduce.h"

#include <stdio.h>

#include "backends/cuda/kernels/common/calls.h"
#include "backends/cuda/kernels/formula/code.h"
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
#define SLAB_TERMS 2048
#define SLAB_ELEMENTS 16384

_Static_assert(1 << BLOCK_BITS == LT_CUDA_THREADS && LT_CUDA_ACCUMULATOR_BYTES == LT_REDUCE_CARRY_BYTES, "they agree");
_Static_assert(LT_CUDA_MOST_RESULTS == LT_FORMULA_RESULTS &&
                   sizeof(lt_cuda_reduce_arguments) <= LT_CUDA_MOST_ARGUMENT_BYTES,
               "they fit");

/* The extent of the operands' region, with size 1 on the reduced axes, and with size 1 on the others. */
typedef struct halves {
    lt_shape outputs, terms;
} halves;

static halves halves_of(const lt_cuda_formula *formula, const lt_region *operands) {
    lt_shape extent = lt_region_extent(operands);
    halves h = {extent, extent};
    for (int axis = 0; axis < extent.rank; axis++)
        (formula->axes >> axis & 1 ? &h.outputs : &h.terms)->dims[axis] = 1;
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
static int64_t accumulator_bytes(lt_reduction reduction) {
    return reduction <= LT_REDUCE_MEAN || reduction == LT_REDUCE_PRODUCT ? 16 : LT_CUDA_ACCUMULATOR_BYTES;
}

static bool is_wanted(const lt_cuda_formula *formula, const lt_region *region, int result) {
    int axis = lt_stacking_axis(formula, region->rank);
    return axis < 0 || (result >= region->lo[axis] && result < region->hi[axis]);
}

/* A call computes all the results, whichever of them its region has. */
static void reduce_tally(const lt_node *node, const lt_region *region, lt_cost *cost) {
    lt_cuda_formula room;
    const lt_cuda_formula *formula = lt_cuda_formula_of(node, &room);
    lt_region operands = lt_operand_region(formula, region);
    halves h = halves_of(formula, &operands);
    int64_t outputs = lt_shape_elements(&h.outputs), terms = lt_shape_elements(&h.terms);
    int64_t wanted = wanted_slabs(outputs, terms), slabs = slab_count(outputs, terms);
    bool starts = lt_cuda_starts_sums(node, region), ends = lt_cuda_ends_sums(node, region);
    lt_cuda_one_pass(node, region, cost);
    cost->launches += slabs > 1;
    cost->moved_bytes -= ends ? 0 : lt_cuda_output_bytes(node, region);
    for (int i = 0; i < formula->result_count; i++) {
        int64_t passes = (slabs > 1 ? 2 * slabs : 0) + (is_wanted(formula, region, i) ? !starts + !ends : 0);
        cost->moved_bytes += (double)(passes * outputs * accumulator_bytes(formula->reductions[i]));
        cost->scratch_bytes += wanted > 1 ? lt_min(wanted * outputs, MOST_PARTIALS) * LT_CUDA_ACCUMULATOR_BYTES : 0;
    }
}

static const char *settings_of(const lt_node *node, const lt_cuda_formula *formula, lt_cuda_code *code) {
    lt_dtype terms = lt_formula_dtype(formula, node->inputs, formula->results[0]);
    char more[64];
    snprintf(more, sizeof more, "%s#define QUICK %d", lt_cuda_number_settings(terms),
             lt_dtype_widens(terms) && formula->reductions[0] <= LT_REDUCE_VARIANCE);
    return lt_cuda_write_code(node, formula, more, code);
}

/* Returns the view of the region's first result, and sets `offset` to how far `result` lies from that. */
static lt_cuda_view of_result(const lt_call *call, int axis, const lt_cuda_view *view, int result, int64_t *offset) {
    if (axis < 0)
        return *view;
    lt_cuda_view first = lt_cuda_at_index(view, call->region.rank, axis, 0);
    lt_cuda_view own = lt_cuda_at_index(view, call->region.rank, axis, result - call->region.lo[axis]);
    *offset = (int64_t)((uintptr_t)own.data - (uintptr_t)first.data);
    return first;
}

static void set_results(const lt_call *call, const lt_cuda_formula *formula, lt_cuda_reduce_arguments *a) {
    lt_reduction first = formula->reductions[0];
    a->starts = !call->carry || lt_cuda_starts_sums(call->node, &call->region);
    a->ends = !call->carry || lt_cuda_ends_sums(call->node, &call->region);
    a->seeks_least = lt_reduction_seeks_least(first);
    a->prefers_last = lt_reduction_prefers_last(first);
    a->finds_index = lt_reduction_finds_index(first);
    int axis = lt_stacking_axis(formula, call->region.rank);
    lt_cuda_view output = lt_cuda_output_in_region(call), carry = lt_cuda_carry_in_region(call);
    for (int i = 0; i < formula->result_count; i++) {
        lt_cuda_reduced *result = &a->results[i];
        result->wanted = is_wanted(formula, &call->region, i);
        result->averages = formula->reductions[i] == LT_REDUCE_MEAN;
        if (!a->finds_index)
            lt_store_identity(formula->reductions[i], call->node->dtype, result->identity.halves);
        a->views[LT_CUDA_RESULTS] = of_result(call, axis, &output, i, &result->result_offset);
        a->views[LT_CUDA_CARRIED] = of_result(call, axis, &carry, i, &result->carry_offset);
    }
}

/* Sets the inputs' two views each, and returns the folded extent of the terms. A ring counts in one of the two: for the
 * terms if its axis is reduced, and otherwise for the outputs. */
static lt_shape set_inputs(const lt_call *call, const lt_cuda_formula *formula, const lt_region *operands,
                           const lt_shape *terms, lt_cuda_reduce_arguments *a) {
    int count = call->node->input_count;
    lt_cuda_view *firsts = a->views + LT_CUDA_FIRST_TERMS, *offsets = firsts + count;
    for (int i = 0; i < count; i++) {
        firsts[i] = offsets[i] = lt_cuda_operand(call, formula, i, operands);
        if (firsts[i].ring_axis >= 0)
            (formula->axes >> firsts[i].ring_axis & 1 ? firsts : offsets)[i].ring_axis = -1;
    }
    for (int axis = 0; axis < operands->rank; axis++)
        a->first_index += formula->axes >> axis & 1 ? operands->lo[axis] : 0;
    lt_shape folded = lt_cuda_fold(terms, offsets, count);
    for (int i = 0; i < count; i++)
        firsts[i].data = offsets[i].data;
    return folded;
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
    lt_cuda_formula room;
    const lt_cuda_formula *formula = lt_cuda_formula_of(call->node, &room);
    lt_region operands = lt_operand_region(formula, &call->region);
    halves h = halves_of(formula, &operands);
    int64_t slabs = slab_count(lt_shape_elements(&h.outputs), lt_shape_elements(&h.terms));
    int64_t partial_bytes = formula->result_count * LT_CUDA_ACCUMULATOR_BYTES;
    lt_cuda_reduce_arguments a = {
        .reporter = lt_cuda_reporter_of(call),
        .slabs = lt_cuda_divisor_of(slabs),
        .slab_bytes = lt_shape_elements(&h.outputs) * partial_bytes,
        .views = {[LT_CUDA_PARTIALS] = lt_cuda_dense(call->scratch, &h.outputs, partial_bytes, LT_U8)}};
    set_results(call, formula, &a);
    int inputs = call->node->input_count, views = LT_CUDA_FIRST_TERMS + inputs;
    lt_shape terms = set_inputs(call, formula, &operands, &h.terms, &a),
             outputs = lt_cuda_fold(&h.outputs, a.views, views);

    bool inner = terms_are_inner(&h);
    a.terms = lt_cuda_box_of(&terms, inner ? lt_cuda_unbroken_lanes(&terms, a.views + views, inputs, LT_CUDA_QUAD) : 1);
    a.outputs = lt_cuda_box_of(&outputs, inner ? 1 : lt_cuda_unbroken_lanes(&outputs, a.views, views, LT_CUDA_QUAD));
    a.slab_terms = lt_ceil_div(a.terms.count, slabs);
    arrange_threads(&a, inner ? a.terms.size[terms.rank - 1].value : 1, a.slab_terms);
    lt_cuda_code code;
    lt_cuda_entry entry = {FILE_NAME, "reduce", settings_of(call->node, formula, &code)};
    LT_TRY(launch(call, &entry, slabs, &a, error));
    if (slabs == 1)
        return LT_OK;
    entry.name = "merge_slabs";
    a.outputs = lt_cuda_box_of(&outputs, 1);
    arrange_threads(&a, LT_CUDA_WARP, slabs);
    return launch(call, &entry, 1, &a, error);
}

LT_CUDA_KERNEL(lt_cuda_reduce, reduce_tally, reduce_run);
