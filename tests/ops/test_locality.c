/* An output depends on its receptive field alone, whatever the algorithm and whatever the other pixels hold. */
#include <math.h>

#include "backends/cpu/conv/algorithms.h"
#include "ops/conv/filter_gradient.h"
#include "ops/conv/transposed.h"
#include "ops/copy/arrange.h"
#include "ops/elementwise/map.h"
#include "support/product_cases.h"
#include "support/region_check.h"

/* The tolerances are relative to the magnitudes that an output sums. A value that leaked in from outside the window
 * would be a million times larger than those magnitudes. */
#define CONV_ERROR 1e-4
#define GRADIENT_ERROR 1e-3

static const double no_data[] = {NAN, INFINITY, -INFINITY, -1e36, 1e20, -1e9};

static double *values_of(fixture *f, const lt_node *node) {
    assert_non_null(node);
    return naive_evaluate(&f->graph, node, NULL, &f->graph.zone);
}

static int64_t channels_of(const lt_node *node) {
    return node->shape.dims[node->shape.rank - 1];
}

/* Gives `x` stretches of black and of very faint pixels, and a few no-data pixels, in one channel or in all. */
static lt_node *uneven(fixture *f, const lt_node *x, int first_kind) {
    double *values = values_of(f, x), scale = 1, black = random_chance(&f->random, 0.5) ? 0.9 : 0.2;
    int64_t channels = channels_of(x), pixels = lt_shape_elements(&x->shape) / channels;
    for (int64_t pixel = 0; pixel < pixels; pixel++) {
        if (random_chance(&f->random, 0.2))
            scale = random_chance(&f->random, black) ? 0 : random_chance(&f->random, 0.3) ? 1e-12 : 1;
        for (int64_t channel = 0; channel < channels; channel++)
            values[pixel * channels + channel] *= scale;
    }
    for (int64_t left = random_int(&f->random, 0, 3); left > 0; left--) {
        double *pixel = values + random_int(&f->random, 0, pixels - 1) * channels;
        double value = no_data[random_int(&f->random, first_kind, LT_COUNT(no_data) - 1)];
        for (int64_t channel = PICK(&f->random, 0, channels - 1); channel < channels; channel++)
            pixel[channel] = value;
    }
    return literal_of(&f->graph, LT_F32, &x->shape, values);
}

static conv_layer random_winograd_layer(fixture *f, int64_t most_stride) {
    conv_layer l = random_layer(&f->random, most_stride);
    for (int i = 0; i < l.axes; i++) {
        if (l.attrs.stride[i] == 1)
            continue;
        l.attrs.dilation[i] = 1;
        l.taps[i] += l.attrs.stride[i];
        l.size[i] += l.taps[i];
    }
    l.inputs = PICK(&f->random, 1, 1, 3, 16, 19, l.axes == 3 ? 2 : 70);
    l.outputs = PICK(&f->random, 1, 3, 16, l.axes == 3 ? 5 : 37);
    return l;
}

static lt_node *magnitudes(fixture *f, lt_node *x) {
    return lt_unary(&f->graph, LT_FN_ABS, x);
}

/* For each output, the sum of the magnitudes in its window, divided by the square root of their number. */
static const double *window_sizes(fixture *f, lt_conv_spec spec) {
    const lt_shape *shape = &spec.weights->shape;
    spec.input = magnitudes(f, spec.input);
    spec.weights = lt_filled(&f->graph, LT_F32, shape, 1 / sqrt((double)lt_elements_between(shape, 1, shape->rank)));
    return values_of(f, lt_conv(&f->graph, &spec));
}

static void errors_follow_the_window(void **state) {
    fixture *f = *state;
    int transformed = 0, cases = case_count(60);
    for (int i = 0; i < cases; i++) {
        conv_layer l = random_winograd_layer(f, i % 3 ? 1 : 3);
        if (l.axes == 1) { /* Some of these filters are cut into pieces. */
            int64_t more = PICK(&f->random, 0, 2, 4, 6, 9);
            l.taps[0] += more;
            l.size[0] += more * l.attrs.dilation[0];
        }
        lt_conv_spec spec = spec_for(f, &l);
        spec.input = uneven(f, spec.input, 0);
        check_options options = {
            .absolute = CONV_ERROR, .sizes = window_sizes(f, spec), .regions = 1, .always_float32 = true};
        transformed += check_regions(&f->graph, lt_conv(&f->graph, &spec), &f->random, options) > 1;
        lt_graph_release(&f->graph);
    }
    assert_true(transformed > cases / 2);
}

static void errors_stay_in_their_planes(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(8); i++) {
        conv_layer l = same_layer(3, 7, 3, 16, 3);
        l.attrs.dilation[0] = 1 + i % 2;
        lt_conv_spec spec = spec_for(f, &l);
        spec.input = uneven(f, spec.input, 0);
        check_options options = {
            .absolute = CONV_ERROR, .sizes = window_sizes(f, spec), .regions = 2, .always_float32 = true};
        assert_true(check_regions(&f->graph, lt_conv(&f->graph, &spec), &f->random, options) >>
                    LT_CONV_WINOGRAD_VOLUME);
        lt_graph_release(&f->graph);
    }
}

/* Narrow groups share vectors, so a lane that takes another group's channel times zero would show here. */
static void groups_keep_apart(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(30); i++) {
        conv_layer l = random_layer(&f->random, 2);
        l.groups = PICK(&f->random, 2, 5, 19);
        l.inputs = PICK(&f->random, 1, 1, 2, 3, 7);
        l.outputs = PICK(&f->random, 1, 1, 2, 5, 8);
        lt_conv_spec spec = spec_for(f, &l);
        spec.input = uneven(f, spec.input, 0);
        check_options options = {
            .absolute = CONV_ERROR, .sizes = window_sizes(f, spec), .regions = 1, .always_float32 = true};
        check_regions(&f->graph, lt_conv(&f->graph, &spec), &f->random, options);
        lt_graph_release(&f->graph);
    }
}

/* The outputs that a large pixel reaches are clamped, so one bound serves all. */
static void repaired_outputs_get_their_epilogue(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(12); i++) {
        conv_layer l = same_layer(2, 13, 3 + i % 2 * 2, PICK(&f->random, 1, 18), PICK(&f->random, 3, 70));
        lt_conv_spec spec = spec_for(f, &l);
        spec.input = lt_by_number(&f->graph, LT_FN_MIN, magnitudes(f, uneven(f, spec.input, 3)), 6e4);
        spec.weights = lt_by_number(&f->graph, LT_FN_MAX, spec.weights, 0.01);
        spec.epilogue = random_epilogue(f, lt_conv(&f->graph, &spec));
        spec.epilogue.clamped = true;
        check_options options = {.absolute = 1e-3, .regions = 1, .halves = true};
        check_regions(&f->graph, lt_conv(&f->graph, &spec), &f->random, options);
        lt_graph_release(&f->graph);
    }
}

/* The gradient that a masked loss gives: zeros wherever a window holds a no-data pixel. */
static lt_node *masked_gradient(fixture *f, lt_conv_spec spec) {
    const lt_shape *shape = &lt_conv(&f->graph, &spec)->shape;
    const double *sizes = window_sizes(f, spec);
    double *values = values_of(f, uniform_literal(f, shape, 1));
    for (int64_t i = 0; i < lt_shape_elements(shape); i++)
        values[i] *= sizes[i] > 1e3 ? 0 : sizes[i] == 0 ? 1e12 : 1;
    return literal_of(&f->graph, LT_F32, shape, values);
}

/* A huge pixel meets only gradients of zero, and a huge gradient only black pixels, so the true sums are small. */
static void filter_gradients_ignore_what_a_zero_multiplies(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(40); i++) {
        conv_layer l = i == 0 ? same_layer(2, 150, 3, 1, 2) : random_winograd_layer(f, 1);
        lt_conv_spec spec = spec_for(f, &l);
        spec.input = uneven(f, spec.input, 3);
        lt_filter_gradient_attrs attrs = {spec.attrs, {l.taps[0], l.taps[1], l.taps[2]}};
        const lt_node *sums = lt_filter_gradient(&f->graph, spec.input, masked_gradient(f, spec), &attrs);
        check_options options = {
            .absolute = GRADIENT_ERROR, .regions = 1, .always_float32 = true, .rounds_by_threads = true};
        check_regions(&f->graph, sums->op == &lt_op_reshape ? sums->inputs[0] : sums, &f->random, options);
        lt_graph_release(&f->graph);
    }
}

/* Whether the input's element `source` reaches the output's element `target`, along one axis. */
static bool reaches(const conv_layer *l, int axis, int64_t source, int64_t target) {
    int64_t offset = target + l->attrs.pad_before[axis] - source * l->attrs.stride[axis];
    return offset >= 0 && offset % l->attrs.dilation[axis] == 0 && offset / l->attrs.dilation[axis] < l->taps[axis];
}

static void a_transposed_filter_reaches_its_taps_alone(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(60); i++) {
        conv_layer l = random_layer(&f->random, 4);
        l.samples = l.inputs = l.outputs = 1;
        lt_conv_spec spec = spec_for(f, &l);
        const lt_shape *sizes = &spec.input->shape, *given = &lt_conv(&f->graph, &spec)->shape;
        double *values = values_of(f, uniform_literal(f, given, 1));
        int64_t marked = random_int(&f->random, 0, lt_shape_elements(given) - 1), source[LT_MAX_RANK];
        values[marked] = NAN;
        naive_index(given, marked, source);
        spec.input = literal_of(&f->graph, LT_F32, given, values);
        spec.epilogue.bias = i % 2 ? uniform_literal(f, SHAPE(1), 1) : NULL;
        const double *got = values_of(f, lt_conv_transposed(&f->graph, &spec, sizes->dims + 1));
        for (int64_t position = 0, target[LT_MAX_RANK]; position < lt_shape_elements(sizes); position++) {
            bool reached = true;
            naive_index(sizes, position, target);
            for (int axis = 0; axis < l.axes; axis++)
                reached &= reaches(&l, axis, source[1 + axis], target[1 + axis]);
            assert_int_equal(isnan(got[position]) != 0, reached);
        }
        lt_graph_release(&f->graph);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        graph_test(errors_follow_the_window),
        graph_test(errors_stay_in_their_planes),
        graph_test(groups_keep_apart),
        graph_test(repaired_outputs_get_their_epilogue),
        graph_test(filter_gradients_ignore_what_a_zero_multiplies),
        graph_test(a_transposed_filter_reaches_its_taps_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
