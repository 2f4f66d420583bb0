#include <math.h>

#include "support/fixture.h"
#include "support/literals.h"
#include "support/naive.h"
#include "train/loss.h"

static double *values_of(fixture *f, const lt_node *node, const double *output) {
    assert_non_null(node);
    return naive_evaluate(&f->graph, node, &output, &f->graph.zone);
}

static lt_loss_nodes build(fixture *f, lt_loss loss, const lt_shape *shape, lt_node *target) {
    return lt_build_loss(&f->graph, loss, lt_graph_input(&f->graph, LT_F32, shape, (lt_port){.slot = 0}), target);
}

static void assert_near(double found, double expected, double tolerance) {
    if (!(fabs(found - expected) <= tolerance * (1 + fabs(expected))))
        fail_msg("%.9g is not %.9g", found, expected);
}

static void assert_loss(fixture *f, lt_loss loss, const lt_shape *shape, const double *output, lt_node *target,
                        double expected) {
    assert_near(*values_of(f, build(f, loss, shape, target).value, output), expected, 1e-6);
}

static void values_follow_the_definitions(void **state) {
    fixture *f = *state;
    const double *x = VALUES(1, -2, 0, 3);
    lt_node *t = literal_of(&f->graph, LT_F32, SHAPE(2, 2), VALUES(0, 1, 0.5, 1));
    assert_loss(f, LT_LOSS_MSE, SHAPE(2, 2), x, t, (1 + 9 + 0.25 + 4) / 4);
    assert_loss(f, LT_LOSS_L1, SHAPE(2, 1, 2), x, t, (1 + 3 + 0.5 + 2) / 4);
    assert_loss(f, LT_LOSS_OUTPUT, SHAPE(2, 2), x, NULL, 0.5);
    assert_loss(f, LT_LOSS_BCE, SHAPE(2, 2), x, t, (log(1 + exp(1)) + log(1 + exp(2)) + log(2) + log(1 + exp(-3))) / 4);

    double first = log(exp(1) + exp(-2)), second = log(1 + exp(3));
    assert_loss(f, LT_LOSS_CROSS_ENTROPY, SHAPE(2, 2), x, t, (first + 2 + 0.5 * second + second - 3) / 2);
    lt_node *classes = literal_of(&f->graph, LT_I64, SHAPE(2), VALUES(1, 0));
    assert_loss(f, LT_LOSS_CROSS_ENTROPY, SHAPE(2, 2), x, classes, (first + 2 + second) / 2);
    classes = literal_of(&f->graph, LT_I64, SHAPE(2), VALUES(LT_IGNORED_CLASS, 0));
    assert_loss(f, LT_LOSS_CROSS_ENTROPY, SHAPE(2, 2), x, classes, second);
}

static void extreme_logits_stay_finite(void **state) {
    fixture *f = *state;
    lt_node *t = literal_of(&f->graph, LT_U8, SHAPE(2), VALUES(1, 1));
    assert_loss(f, LT_LOSS_BCE, SHAPE(2), VALUES(2000, -2000), t, 1000);
    assert_loss(f, LT_LOSS_CROSS_ENTROPY, SHAPE(2, 2), VALUES(2000, 0, -INFINITY, 5), t, 1000);
}

static void assert_gradient(fixture *f, lt_loss loss, const lt_shape *shape, lt_node *target) {
    const double step = 1e-5;
    lt_loss_nodes nodes = build(f, loss, shape, target);
    double *x = values_of(f, random_literal(&f->graph, &f->random, LT_F32, shape, -3, 3), NULL);
    const double *gradient = values_of(f, nodes.gradient, x);
    assert_true(lt_shape_equal(&nodes.gradient->shape, shape));
    for (int64_t i = 0; i < lt_shape_elements(shape); i++) {
        x[i] += step;
        double above = *values_of(f, nodes.value, x);
        x[i] -= 2 * step;
        double below = *values_of(f, nodes.value, x);
        x[i] += step;
        assert_near(gradient[i], (above - below) / (2 * step), 1e-7);
    }
}

static void gradients_match_finite_differences(void **state) {
    fixture *f = *state;
    const lt_shape *shape = SHAPE(2, 3, 2);
    for (lt_loss loss = LT_LOSS_MSE; loss <= LT_LOSS_OUTPUT; loss++)
        assert_gradient(f, loss, shape, random_literal(&f->graph, &f->random, LT_F32, shape, 0, 1));
    assert_gradient(f, LT_LOSS_CROSS_ENTROPY, shape,
                    literal_of(&f->graph, LT_I64, SHAPE(2, 2), VALUES(2, LT_IGNORED_CLASS, 0, 1)));
}

static void a_value_that_is_no_class_shows(void **state) {
    fixture *f = *state;
    const double *strays = VALUES(-1, 3, 0.5, NAN, 2);
    for (int i = 0; i < 5; i++) {
        lt_node *target = literal_of(&f->graph, LT_F32, SHAPE(2), VALUES(0, strays[i]));
        double terms = *values_of(f, build(f, LT_LOSS_CROSS_ENTROPY, SHAPE(2, 3), target).target_count, NULL);
        assert_true(i < 4 ? isnan(terms) : terms == 2);
    }
}

static void targets_never_broadcast(void **state) {
    fixture *f = *state;
    lt_node *target = literal_of(&f->graph, LT_F32, SHAPE(3), VALUES(0, 1, 0));
    assert_not_built(&f->graph, build(f, LT_LOSS_MSE, SHAPE(3, 3), target).value, "shape 3, but the output has 3x3");
    assert_not_built(&f->graph, build(f, LT_LOSS_CROSS_ENTROPY, SHAPE(2, 3), target).value, "classes along axis 1");
    assert_not_built(&f->graph, build(f, LT_LOSS_CROSS_ENTROPY, SHAPE(3, 1), target).value, "use bce");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        graph_test(values_follow_the_definitions),
        graph_test(extreme_logits_stay_finite),
        graph_test(gradients_match_finite_differences),
        graph_test(a_value_that_is_no_class_shows),
        graph_test(targets_never_broadcast),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
