#include "backends/cpu/conv/integer/plan.h"

static bool has_three_taps(const lt_product_axis *axis) {
    return axis->taps == LT_WINOGRAD_TAPS && axis->stride == 1 && axis->dilation == 1;
}

static int64_t lines_of(int algorithm) {
    return algorithm == LT_INTEGER_WINOGRAD ? 2 : 1;
}

static bool suits_winograd(const lt_product *product, int64_t lines) {
    const lt_product_axis *x = &product->axis[product->axes - 1];
    return has_three_taps(x) && (lines == 1 || has_three_taps(x - 1)) && product->inputs >= LT_WINOGRAD_CHANNELS &&
           product->taps * product->inputs * lines <= LT_MOST_WINOGRAD_TERMS;
}

static const lt_integer_kernels *kernels_for(const lt_product *product, const lt_machine *machine, int algorithm) {
    lt_isa isa = machine->hardware.isa;
    if (algorithm == LT_INTEGER_PAIRS)
        return product->depthwise ? LT_TABLE_FOR(lt_integer_depthwise, isa) : LT_TABLE_FOR(lt_integer_pairs, isa);
    /* In integers Winograd's algorithm is exact, so it is allowed even where direct sums are asked for. */
    if (algorithm != LT_INTEGER_QUADS)
        return suits_winograd(product, lines_of(algorithm)) ? LT_TABLE_FOR(lt_integer_winograd, isa) : NULL;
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

bool lt_integer_choose(const lt_machine *machine, int algorithm, lt_integer_plan *plan) {
    const lt_product_axis *x = &plan->product.axis[plan->product.axes - 1];
    plan->kernels = kernels_for(&plan->product, machine, algorithm);
    if (!plan->kernels || !plan->kernels->multiply)
        return false;
    cut_depth(plan, x->dilation == 1 && x->stride <= x->taps ? x->taps : 1, lines_of(algorithm));
    return true;
}

lt_integer_plan lt_integer_untransformed(lt_integer_plan plan, lt_isa isa) {
    plan.kernels = LT_TABLE_FOR(lt_integer_pairs, isa);
    cut_depth(&plan, 1, 1);
    return plan;
}

lt_region lt_integer_segments(const lt_integer_plan *plan) {
    int x = plan->product.axes - 1;
    lt_region taps = {.rank = x + 1};
    for (int i = 0; i < x; i++)
        taps.hi[i] = plan->product.axis[i].taps;
    taps.hi[x] = plan->product.axis[x].taps / plan->joined_taps;
    if (plan->lines > 1)
        taps.hi[x - 1] = 1;
    return taps;
}
