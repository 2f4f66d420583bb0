/* Tests weights that are stored as scaled integers, at the ends of their range. */
#include <math.h>

#include "backends/cpu/product/panels.h"
#include "support/product_cases.h"
#include "support/region_check.h"

enum { DEPTH = 37, WEIGHTS = DEPTH * LT_PANEL };

/* Packs the weights and unpacks them into `found`, which then has the values that a product multiplies by. */
static void round_trip(lt_isa isa, const float *weights, float *found) {
    const lt_convert_kernels *kernels = LT_TABLE_FOR(lt_convert_kernels, isa);
    float panel[WEIGHTS], scales[LT_PANEL];
    lt_panel_rows rows = {.format = LT_PANEL_SCALED, .panel = (char *)panel, .depth = DEPTH, .count = DEPTH};
    kernels->measure_columns(weights, DEPTH, lt_panel_open(LT_PANEL_SCALED, panel, DEPTH));
    kernels->narrow_panel(&rows, weights, NULL);
    kernels->widen_panel(&rows, found);
    lt_column_scales(&(lt_panels){.data = panel, .columns = LT_PANEL}, DEPTH, scales);
    for (int i = 0; i < WEIGHTS; i++)
        found[i] *= scales[i % LT_PANEL];
}

/* The largest weight of a row must not round to 32768, which would come back negative. */
static void rows_just_below_a_power_of_two(void **state) {
    (void)state;
    float weights[WEIGHTS], found[WEIGHTS];
    for (int i = 0; i < WEIGHTS; i++) {
        int row = i / LT_PANEL;
        weights[i] = ldexpf(i % 2 ? -1 : 1, -row) * (1 - (float)row * 0x1p-19F);
    }
    for (int isa = 0; isa < LT_ISA_COUNT; isa++) {
        if (!lt_isa_available((lt_isa)isa))
            continue;
        round_trip((lt_isa)isa, weights, found);
        for (int i = 0; i < WEIGHTS; i++)
            assert_true(fabsf(found[i] / weights[i] - 1) <= 0x1.01p-15F);
    }
}

/* The columns of a panel share each row's anchor. Even so, a large column may not cost a small one its precision. */
static void columns_of_any_size(void **state) {
    static const float sizes[LT_PANEL] = {1, 0, 1e-42F, 1e-36F, 1e-20F, 1e20F, 3e38F, 1, 1, 1, 1e-3F, 1e3F, 0, 1, 1, 1};
    fixture *f = *state;
    float weights[WEIGHTS], found[WEIGHTS];
    for (int i = 0; i < WEIGHTS; i++)
        weights[i] = i / LT_PANEL == 5 ? 0 : sizes[i % LT_PANEL] * (float)random_real(&f->random, -1, 1);
    weights[7] = INFINITY;
    weights[20 * LT_PANEL + 8] = NAN;
    weights[WEIGHTS - LT_PANEL + 9] = -INFINITY;
    for (int isa = 0; isa < LT_ISA_COUNT; isa++) {
        if (!lt_isa_available((lt_isa)isa))
            continue;
        round_trip((lt_isa)isa, weights, found);
        for (int i = 0; i < WEIGHTS; i++) {
            int column = i % LT_PANEL;
            if (column >= 7 && column <= 9)
                assert_false(isfinite(found[i]));
            else
                assert_true(fabsf(found[i] - weights[i]) <= (weights[i] == 0 ? 0 : sizes[column] * 0x1p-14F + 1e-41F));
        }
    }
}

/* Every channel has a scale of its own, in regions that start anywhere in a panel. */
static void filters_that_are_pruned_or_not_a_number(void **state) {
    enum { INPUTS = 3, OUTPUTS = 83, TERMS = INPUTS * 9 };
    fixture *f = *state;
    double weights[OUTPUTS * TERMS];
    for (int i = 0; i < LT_COUNT(weights); i++)
        weights[i] = random_real(&f->random, -0.1, 0.1) * (i / TERMS % 5);
    weights[18 * TERMS + 4] = NAN;
    conv_layer l = same_layer(2, 7, 3, INPUTS, OUTPUTS);
    lt_conv_spec spec = spec_for(f, &l);
    spec.weights = literal_of(&f->graph, LT_F32, SHAPE(OUTPUTS, INPUTS, 3, 3), weights);
    spec.epilogue.bias = uniform_literal(f, SHAPE(OUTPUTS), 1);
    const lt_node *conv = lt_conv(&f->graph, &spec);
    for (int i = 0; i < case_count(6); i++)
        check_regions(&f->graph, conv, &f->random, (check_options){.absolute = 5e-5, .regions = 1, .halves = true});
}

int main(void) {
    const struct CMUnitTest tests[] = {
        graph_test(rows_just_below_a_power_of_two),
        graph_test(columns_of_any_size),
        graph_test(filters_that_are_pruned_or_not_a_number),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
