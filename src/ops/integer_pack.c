/* The primitive that lays out 8-bit weights in the panels of kernels/integer.h. Unsigned ones become 128 smaller. */
#include "backends/cpu/parallel.h"
#include "ops/conv_pack.h"
#include "ops/integer_parts.h"

#define WEIGHT_SECONDS 0.5e-9
#define PANEL_SECONDS 0.1e-6

typedef struct packing {
    lt_integer_plan plan;   /* of the panels that the weights are copied to */
    lt_integer_plan result; /* the same, unless those are then transformed */
    const lt_call *call;
} packing;

static lt_weight_form form_of(const lt_node *pack) {
    return (lt_weight_form)((const lt_integer_layout *)pack->attrs)->form;
}

static int column_axis(const lt_node *pack) {
    return lt_column_axis(form_of(pack), pack->inputs[0]->shape.rank);
}

/* That of the input channels. */
static int depth_axis(const lt_node *pack) {
    return form_of(pack) == LT_FILTERS ? 1 : 2 * pack->inputs[0]->shape.rank - 3 - column_axis(pack);
}

void lt_integer_describe(const lt_node *pack, lt_product *product) {
    const lt_shape *weights = &pack->inputs[0]->shape;
    if (form_of(pack) == LT_FILTERS) {
        lt_conv_product(&((const lt_integer_layout *)pack->attrs)->conv, weights, product);
        product->depthwise &= product->inputs == 1 && product->outputs == 1 && product->taps <= LT_MOST_DEPTHWISE_TAPS;
        return;
    }
    *product = (lt_product){.axes = weights->rank - 1, .taps = 1, .groups = 1};
    product->inputs = weights->dims[depth_axis(pack)];
    product->outputs = weights->dims[column_axis(pack)];
    for (int i = 0; i < product->axes; i++)
        product->axis[i] = (lt_product_axis){.taps = 1, .stride = 1, .dilation = 1};
}

static bool has_three_taps(const lt_product_axis *axis) {
    return axis->taps == LT_WINOGRAD_TAPS && axis->stride == 1 && axis->dilation == 1;
}

static int64_t lines_of(int algorithm) {
    return algorithm == LT_INTEGER_WINOGRAD ? 2 : 1;
}

static bool suits_winograd(const lt_node *pack, const lt_product *product, int64_t lines) {
    const lt_product_axis *x = &product->axis[product->axes - 1];
    return has_three_taps(x) && (lines == 1 || has_three_taps(x - 1)) && pack->inputs[0]->dtype == LT_I8 &&
           product->inputs >= LT_WINOGRAD_CHANNELS && product->taps * product->inputs * lines <= LT_MOST_WINOGRAD_TERMS;
}

static const lt_integer_kernels *kernels_for(const lt_node *pack, const lt_product *product, const lt_machine *machine,
                                             int algorithm) {
    lt_isa isa = machine->hardware.isa;
    if (algorithm == LT_INTEGER_PAIRS)
        return product->depthwise ? LT_TABLE_FOR(lt_integer_depthwise, isa) : LT_TABLE_FOR(lt_integer_pairs, isa);
    if (algorithm != LT_INTEGER_QUADS) /* exact, so it serves where direct sums are asked for too */
        return suits_winograd(pack, product, lines_of(algorithm)) ? LT_TABLE_FOR(lt_integer_winograd, isa) : NULL;
    bool has_quads = !product->depthwise && machine->hardware.multiplies_bytes;
    return has_quads ? LT_TABLE_FOR(lt_integer_quads, isa) : NULL;
}

static void cut_depth(lt_integer_plan *plan, int64_t joined_taps, int64_t lines) {
    bool transforms = plan->kernels->transform_sources != NULL;
    plan->joined_taps = joined_taps;
    int64_t segment_taps = joined_taps * (lines > 1 ? LT_WINOGRAD_TAPS : 1);
    plan->segments = plan->product.taps / segment_taps;
    plan->length = segment_taps * plan->product.inputs;
    plan->lines = lines;
    plan->outputs = transforms ? LT_WINOGRAD_OUTPUTS : 1;
    plan->points = transforms ? LT_WINOGRAD_POINTS * lt_winograd_lines(lines) : 1;
    plan->steps = lt_ceil_div(transforms ? plan->product.inputs : plan->length, plan->kernels->terms);
}

bool lt_integer_choose(const lt_node *pack, const lt_machine *machine, int algorithm, lt_integer_plan *plan) {
    const lt_product_axis *x = &plan->product.axis[plan->product.axes - 1];
    plan->kernels = kernels_for(pack, &plan->product, machine, algorithm);
    if (!plan->kernels || !plan->kernels->multiply)
        return false;
    cut_depth(plan, x->dilation == 1 && x->stride <= x->taps ? x->taps : 1, lines_of(algorithm));
    return true;
}

/* The panel that Winograd's is made from: plain pairs, with a segment for each tap. */
static lt_integer_plan untransformed(lt_integer_plan plan, lt_isa isa) {
    plan.kernels = LT_TABLE_FOR(lt_integer_pairs, isa);
    cut_depth(&plan, 1, 1);
    return plan;
}

static int64_t panel_bytes(const lt_integer_plan *plan) {
    return lt_integer_weight_bytes(plan) + LT_PANEL * (int64_t)sizeof(int32_t);
}

static lt_status pack_infer(lt_node *node, lt_error *error) {
    const lt_conv_attrs *conv = &((const lt_integer_layout *)node->attrs)->conv;
    const lt_node *weights = node->inputs[0];
    const lt_shape *shape = &weights->shape;
    bool filters = form_of(node) == LT_FILTERS;
    bool fits = lt_dtype_is_byte(weights->dtype) && lt_shape_elements(shape) > 0 && shape->rank >= 2 + filters;
    if (!fits || (filters && (shape->rank > 2 + LT_CONV_MAX_AXES || conv->groups < 1 || shape->dims[0] % conv->groups)))
        return lt_fail(error, LT_ERROR_DATA, "an integer product cannot take weights of %s %s",
                       lt_dtype_text(weights->dtype), lt_shape_text(shape).text);
    if (filters)
        LT_TRY(lt_conv_check_axes(conv, shape, error));
    lt_product product;
    lt_integer_describe(node, &product);
    node->dtype = LT_I8;
    node->shape = (lt_shape){.rank = filters ? 1 : shape->rank - 1};
    memcpy(node->shape.dims, shape->dims, (size_t)(node->shape.rank - 1) * sizeof(int64_t));
    node->shape.dims[node->shape.rank - 1] = lt_product_panel(&product, shape->dims[column_axis(node)]);
    return LT_OK;
}

static void pack_needs(const lt_node *node, const lt_region *region, int input, lt_region *need) {
    lt_product product;
    lt_integer_describe(node, &product);
    int last = region->rank - 1;
    *need = lt_region_whole(&node->inputs[input]->shape);
    for (int axis = 0; axis < last; axis++) {
        need->lo[axis] = region->lo[axis];
        need->hi[axis] = region->hi[axis];
    }
    need->lo[column_axis(node)] = lt_first_column(&product, region->lo[last]);
    need->hi[column_axis(node)] = lt_first_column(&product, region->hi[last]);
}

static double work_seconds(const lt_integer_plan *plan, const lt_shape *extent) {
    return (double)lt_shape_elements(extent) *
           (PANEL_SECONDS + (double)(plan->segments * plan->length * LT_PANEL) * WEIGHT_SECONDS);
}

static bool pack_cost(const lt_node *node, const lt_machine *machine, const lt_shape *extent, int algorithm,
                      lt_cost *cost) {
    lt_integer_plan plan;
    lt_integer_describe(node, &plan.product);
    if (!lt_integer_choose(node, machine, algorithm, &plan))
        return false;
    cost->seconds = lt_items_seconds(machine, work_seconds(&plan, extent), lt_shape_elements(extent));
    cost->element_bytes = panel_bytes(&plan);
    if (plan.points > 1) {
        plan = untransformed(plan, machine->hardware.isa);
        cost->scratch_bytes = machine->hardware.threads * panel_bytes(&plan);
    }
    return true;
}

/* Where term `k` of the depth lies in a panel's first column. `terms` is a power of two. */
static int64_t place_of(int64_t k, int64_t terms) {
    return (k & -terms) * LT_PANEL + (k & (terms - 1));
}

/* Copies `count` terms of one column, `stride` apart, to its places from `k` on. */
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
    enum { CHANNELS_AT_ONCE = 256 }; /* whose lines stay in the cache from one column to the next */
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
    pack_needs(node, &one, 0, &taps);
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
    lt_integer_describe(call->node, &p.result.product);
    if (!lt_integer_choose(call->node, call->machine, call->algorithm, &p.result))
        return lt_fail(error, LT_ERROR_USAGE, "the algorithm does not apply to these weights");
    p.plan = p.result.points > 1 ? untransformed(p.result, call->machine->hardware.isa) : p.result;
    lt_shape extent = lt_region_extent(&call->region);
    int64_t parts = lt_part_count(call, work_seconds(&p.plan, &extent));
    lt_for_parts(call->threads, &call->region, LT_ALL_AXES, parts, pack_part, &p);
    return LT_OK;
}

const lt_op lt_op_pack_integers = {
    .kind = LT_OP_PACK_INTEGERS,
    .name = "pack_integers",
    .attrs_bytes = sizeof(lt_integer_layout),
    .packs = true,
    .infer = pack_infer,
    .needs = pack_needs,
};

const lt_kernel lt_cpu_pack_integers = {.cost = pack_cost, .run = pack_run};
