/* Non-maximum suppression and RoI align, region by region. */
#include <math.h>

#include "backends/cpu/backend.h"
#include "ops/detection/detection.h"
#include "support/fixture.h"
#include "support/random_cases.h"
#include "support/region_check.h"

/* Whole numbers keep the areas exact, and also produce ties and boxes with no area. */
static lt_node *whole_floats(fixture *f, const lt_shape *shape, int64_t largest) {
    const lt_node *whole = random_literal(&f->graph, &f->random, LT_I32, shape, 0, (double)largest);
    return literal_of(&f->graph, LT_F32, shape, naive_evaluate(&f->graph, whole, NULL, &f->graph.zone));
}

static void suppresses(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(120); i++) {
        int64_t samples = random_int(&f->random, 1, 2), classes = random_int(&f->random, 1, 3);
        int64_t count = random_int(&f->random, 0, i % 10 ? 40 : 300);
        lt_suppress_attrs attrs = {.limit = i % 2 ? count : random_int(&f->random, 0, count),
                                   .overlap = (float)random_int(&f->random, 0, 10) / 10,
                                   .score = i % 3 ? -INFINITY : 20,
                                   .centred = random_chance(&f->random, 0.5)};
        lt_node *boxes = whole_floats(f, SHAPE(samples, count, 4), 16);
        lt_node *scores = whole_floats(f, SHAPE(samples, classes, count), 50);
        check_regions(&f->graph, lt_suppress(&f->graph, boxes, scores, &attrs), &f->random, (check_options){0});
        lt_graph_release(&f->graph);
    }
}

static void suppresses_only_above_the_thresholds(void **state) {
    lt_graph *graph = &((fixture *)*state)->graph;
    lt_node *boxes = literal_of(graph, LT_F32, SHAPE(1, 4, 4), VALUES(0, 0, 2, 2, 2, 1, 0, 0, 5, 5, 6, 6, 7, 7, 8, 8));
    lt_node *scores = literal_of(graph, LT_F32, SHAPE(1, 1, 4), VALUES(2, 3, 1, NAN));
    assert_values(graph, lt_suppress(graph, boxes, scores, &(lt_suppress_attrs){4, 0.5F, 0, false}), 1, 0, 2, -1);
    assert_values(graph, lt_suppress(graph, boxes, scores, &(lt_suppress_attrs){4, 0.4F, 1, false}), 1, -1, -1, -1);
}

static void many_boxes_take_little_scratch(void **state) {
    lt_graph *graph = &((fixture *)*state)->graph;
    lt_node *boxes = lt_graph_input(graph, LT_F32, SHAPE(1, 90000, 4), (lt_port){0});
    lt_node *scores = lt_graph_input(graph, LT_F32, SHAPE(1, 80, 90000), (lt_port){.slot = 1});
    const lt_node *node = lt_suppress(graph, boxes, scores, &(lt_suppress_attrs){.limit = 90000});
    lt_cost cost = {0};
    assert_true(lt_extent_cost(node, &(lt_machine){&lt_cpu_backend, {.threads = 64}, false}, &node->shape, 0, &cost));
    assert_in_range(cost.scratch_bytes, 1, 4 * LT_MIB);
}

static void check_alignment(fixture *f, const lt_node *node) {
    check_regions(&f->graph, node, &f->random, (check_options){.absolute = 2e-6});
    lt_graph_release(&f->graph);
}

static void aligns(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(120); i++) {
        lt_shape shape = random_shape(&f->random, 4, 1, 12);
        shape.dims[0] = random_int(&f->random, 1, 2);
        shape.dims[3] = random_int(&f->random, 1, i % 8 ? 20 : 170);
        lt_node *features = random_literal(&f->graph, &f->random, LT_F32, &shape, -1, 1);
        check_alignment(f, random_roi_align(&f->graph, &f->random, features, random_chance(&f->random, 0.3)));
    }
}

static void aligns_boxes_far_larger_than_the_map(void **state) {
    fixture *f = *state;
    for (int maximum = 0; maximum < 2; maximum++) {
        lt_node *boxes = literal_of(&f->graph, LT_F32, SHAPE(2, 4), VALUES(-2500.3, 1, 2504, 3, 0, -7000.1, 2, 9));
        lt_roi_align_attrs attrs = {.height = 2, .width = 2, .scale = 1, .maximum = maximum};
        lt_node *features = random_literal(&f->graph, &f->random, LT_F32, SHAPE(1, 6, 9, 2), -1, 1);
        lt_node *owners = literal_of(&f->graph, LT_I64, SHAPE(2), VALUES(0, 0));
        check_alignment(f, lt_roi_align(&f->graph, features, boxes, owners, &attrs));
    }
}

static void aligns_known_values(void **state) {
    lt_graph *graph = &((fixture *)*state)->graph;
    lt_node *features = literal_of(graph, LT_F32, SHAPE(1, 2, 3, 1), VALUES(0, 2, 4, 10, 12, 14));
    lt_node *owner = literal_of(graph, LT_I64, SHAPE(1), VALUES(0));
    lt_roi_align_attrs attrs = {.height = 1, .width = 2, .scale = 0.5F};
    lt_node *box = literal_of(graph, LT_F32, SHAPE(1, 4), VALUES(0, 0, 4, 2));
    assert_values(graph, lt_roi_align(graph, features, box, owner, &attrs), 6, 8);

    const double wild[] = {NAN, INFINITY, 1e30};
    for (int i = 0; i < LT_COUNT(wild); i++) {
        lt_node *lost = literal_of(graph, LT_F32, SHAPE(1, 4), VALUES(0, 0, wild[i], 2));
        assert_values(graph, lt_roi_align(graph, features, lost, owner, &attrs), 0, 0);
    }
    lt_node *stranger = literal_of(graph, LT_I64, SHAPE(1), VALUES(1));
    assert_run_fails(graph, lt_roi_align(graph, features, box, stranger, &attrs), "index 1 is out of range");
}

static void builders_refuse_nonsense(void **state) {
    fixture *f = *state;
    lt_graph *graph = &f->graph;
    lt_node *boxes = whole_floats(f, SHAPE(1, 5, 4), 9), *scores = whole_floats(f, SHAPE(1, 2, 5), 9);
    assert_not_built(graph, lt_suppress(graph, boxes, boxes, &(lt_suppress_attrs){0}), "[samples, classes, n]");
    assert_not_built(graph, lt_suppress(graph, boxes, scores, &(lt_suppress_attrs){.limit = 6}), "6 of 5");

    lt_node *features = whole_floats(f, SHAPE(1, 2, 2, 1), 9), *box = whole_floats(f, SHAPE(1, 4), 9);
    lt_node *owner = literal_of(graph, LT_I64, SHAPE(1), VALUES(0));
    lt_roi_align_attrs attrs = {.height = 1, .width = 1, .samples = 2000};
    assert_not_built(graph, lt_roi_align(graph, boxes, box, owner, &attrs), "not images");
    assert_not_built(graph, lt_roi_align(graph, features, boxes, owner, &attrs), "[n, 4]");
    assert_not_built(graph, lt_roi_align(graph, features, box, owner, &attrs), "1024 samples");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        graph_test(suppresses),
        graph_test(suppresses_only_above_the_thresholds),
        graph_test(many_boxes_take_little_scratch),
        graph_test(aligns),
        graph_test(aligns_boxes_far_larger_than_the_map),
        graph_test(aligns_known_values),
        graph_test(builders_refuse_nonsense),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
