#include "backends/cpu/conv/integer/pack.h"

#include <string.h>

#include "backends/cpu/conv/integer/plan.h"
#include "backends/cpu/parallel.h"
#include "backends/cpu/product/cost.h"
#include "ops/conv/integer_product.h"

#define WEIGHT_SECONDS 0.5e-9
#define PANEL_SECONDS 0.1e-6

typedef struct packing {
    lt_integer_plan plan;   /* The plan of the panels that the weights are copied to. */
    lt_integer_plan result; /* The plan of the output's panels. It differs only for Winograd's algorithm. */
    const lt_call *call;
} packing;

static lt_weight_form form_of(const lt_node *pack) {
    return (lt_weight_form)((const lt_pack_integers_attrs *)pack->attrs)->form;
}

static int column_axis(const lt_node *pack) {
    return lt_column_axis(form_of(pack), pack->inputs[0]->shape.rank);
}

static int depth_axis(const lt_node *pack) {
    return lt_depth_axis(form_of(pack), pack->inputs[0]->shape.rank);
}

static int64_t panel_bytes(const lt_integer_plan *plan) {
    return lt_integer_weight_bytes(plan) + LT_PANEL * (int64_t)sizeof(int32_t);
}

static double work_seconds(const lt_integer_plan *plan, const lt_shape *extent) {
    return (double)lt_shape_elements(extent) *
           (PANEL_SECONDS + (double)(plan->segments * plan->length * LT_PANEL) * WEIGHT_SECONDS);
}

static bool pack_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                      lt_cost *cost) {
    lt_integer_plan plan;
    lt_pack_integers_product(node, &plan.product);
    if (!lt_integer_choose(machine, algorithm, &plan))
        return false;
    cost->seconds = lt_items_seconds(machine, work_seconds(&plan, extent), lt_shape_elements(extent));
    cost->element_bytes = panel_bytes(&plan);
    if (plan.points > 1) {
        plan = lt_integer_untransformed(plan, machine->hardware.isa);
        cost->scratch_bytes = machine->hardware.threads * panel_bytes(&plan);
    }
    return true;
}

/* Returns the position of term `k` of the depth in a panel's first column. `terms` is a power of two. */
static int64_t place_of(int64_t k, int64_t terms) {
    return (k & -terms) * LT_PANEL + (k & (terms - 1));
}

/* Copies `count` weights that lie `stride` apart into one column of a panel, starting at term `k`. */
static inline void copy_terms(const char *from, int64_t stride, int64_t count, char *to, int64_t k, int64_t terms) {
    int64_t end = k + count;
    for (; k < end && k % terms != 0; k++, from += stride)
        to[place_of(k, terms)] = *from;
    for (; stride == 1 && k + terms <= end; k += terms, from += terms)
        memcpy(to + k * LT_PANEL, from, (size_t)terms);
    for (; k + terms <= end; k += terms)
        for (int64_t i = 0; i < terms; i++, from += stride)
            to[k * LT_PANEL + i] = *from;
    for (; k < end; k++, from += stride)
        to[place_of(k, terms)] = *from;
}

/* Copies the input channels of one tap, from the weights at `corner` on. */
static void copy_tap(const packing *p, const int64_t *corner, int64_t columns, char *panel, int64_t k) {
    /* The cache lines of this many channels stay cached from one column to the next. */
    enum { CHANNELS_AT_ONCE = 256 };
    const lt_view *view = &p->call->inputs[0];
    int across = column_axis(p->call->node), along = depth_axis(p->call->node);
    int64_t terms = p->plan.kernels->terms, inputs = p->plan.product.inputs, at[LT_MAX_RANK];
    memcpy(at, corner, sizeof at);
    for (int64_t count; at[along] < inputs; at[along] += count) {
        count = lt_view_unbroken(view, along, at[along], lt_min(CHANNELS_AT_ONCE, inputs - at[along]));
        const char *first = (const char *)lt_view_at(view, at) - lt_view_offset(view, across, at[across]);
        for (int64_t column = 0; column < columns; column++) {
            const char *from = first + lt_view_offset(view, across, at[across] + column);
            if (terms == 4)
                copy_terms(from, view->stride[along], count, panel + column * 4, k + at[along], 4);
            else if (terms == 2)
                copy_terms(from, view->stride[along], count, panel + column * 2, k + at[along], 2);
            else
                copy_terms(from, view->stride[along], count, panel + column, k + at[along], 1);
        }
    }
}

/* Makes the weights signed, and writes the sums of their columns after them. */
static void close_panel(int8_t *panel, int64_t bytes, int terms, uint8_t flip) {
    uint32_t lanes[LT_ALIGNMENT] = {0}, sums[LT_PANEL] = {0};
    for (int8_t *line = panel; line < panel + bytes; line += LT_ALIGNMENT) {
        for (int i = 0; i < LT_ALIGNMENT; i++) {
            line[i] = (int8_t)(line[i] ^ flip);
            lanes[i] += (uint32_t)line[i];
        }
    }
    for (int i = 0; i < LT_ALIGNMENT; i++)
        sums[i / terms % LT_PANEL] += lanes[i];
    memcpy(panel + bytes, sums, sizeof sums);
}

static void pack_panel(const packing *p, const int64_t *index, char *panel) {
    const lt_node *node = p->call->node;
    const lt_integer_plan *plan = &p->plan;
    lt_region one = {.rank = node->shape.rank}, taps;
    for (int axis = 0; axis < one.rank; axis++)
        one.hi[axis] = (one.lo[axis] = index[axis]) + 1;
    node->op->needs(node, &one, 0, &taps);
    int64_t columns = taps.hi[column_axis(node)] - taps.lo[column_axis(node)], at[LT_MAX_RANK];
    taps.hi[column_axis(node)] = taps.lo[column_axis(node)] + 1;
    taps.hi[depth_axis(node)] = 1;

    uint8_t flip = node->inputs[0]->dtype == LT_U8 ? 0x80 : 0;
    memset(panel, flip, (size_t)lt_integer_weight_bytes(plan));
    memcpy(at, taps.lo, sizeof at);
    for (int64_t tap = 0; tap < plan->product.taps; tap++, lt_region_next(&taps, taps.rank, at)) {
        int64_t segment_start = tap / plan->joined_taps * plan->steps * plan->kernels->terms;
        copy_tap(p, at, columns, panel, segment_start + tap % plan->joined_taps * plan->product.inputs);
    }
    close_panel((int8_t *)panel, lt_integer_weight_bytes(plan), plan->kernels->terms, flip);
}

static void transform_panel(const packing *p, const char *plain, char *panel) {
    const lt_integer_plan *plan = &p->result;
    int64_t count = plan->steps * plan->kernels->terms * LT_PANEL;
    for (int64_t segment = 0; segment < plan->segments; segment++)
        plan->kernels->transform_weights((const int8_t *)plain + segment * plan->product.taps / plan->segments * count,
                                         count, plan->lines, (int16_t *)panel + segment * count,
                                         plan->segments * count);
    memcpy(panel + lt_integer_weight_bytes(plan), plain + lt_integer_weight_bytes(&p->plan),
           LT_PANEL * sizeof(int32_t));
}

static void pack_part(void *context, const lt_region *part, int thread) {
    const packing *p = context;
    lt_region at = *part;
    do {
        char *panel = lt_view_at(&p->call->output, at.lo);
        char *plain = p->result.points > 1 ? (char *)p->call->scratch + thread * panel_bytes(&p->plan) : panel;
        pack_panel(p, at.lo, plain);
        if (plain != panel)
            transform_panel(p, plain, panel);
    } while (lt_region_next(part, part->rank, at.lo));
}

static lt_status pack_run(const lt_call *call, lt_error *error) {
    packing p = {.call = call};
    lt_pack_integers_product(call->node, &p.result.product);
    if (!lt_integer_choose(call->machine, call->algorithm, &p.result))
        return lt_fail(error, LT_ERROR_USAGE, "the algorithm does not apply to these weights");
    p.plan = p.result.points > 1 ? lt_integer_untransformed(p.result, call->machine->hardware.isa) : p.result;
    lt_shape extent = lt_region_extent(&call->region);
    int64_t parts = lt_part_count(call, work_seconds(&p.plan, &extent));
    lt_for_parts(call->threads, &call->region, LT_ALL_AXES, parts, pack_part, &p);
    return LT_OK;
}

const lt_kernel lt_cpu_pack_integers = {.cost = pack_cost, .run = pack_run};
