/* Attention and its gradient: any region against the naive result, and the gradient against finite differences. */
#include <math.h>

#include "backends/cpu/backend.h"
#include "ops/attention/gradient.h"
#include "ops/copy/arrange.h"
#include "support/fixture.h"
#include "support/gradient_check.h"
#include "support/product_cases.h"
#include "support/random_cases.h"
#include "support/region_check.h"

typedef struct problem {
    fixture *f;
    lt_attention_attrs attrs;
    lt_shape scores;
    lt_node *inputs[LT_MAX_INPUTS];
    int count;
    bool variables; /* True if the floating-point operands are slots. Otherwise they are literals. */
} problem;

static lt_node *add_floats(problem *p, lt_shape shape) {
    lt_graph *graph = &p->f->graph;
    lt_node *x =
        p->variables ? variable(graph, p->count, &shape) : random_literal(graph, &p->f->random, LT_F32, &shape, -1, 1);
    return p->inputs[p->count++] = x;
}

static void add_tokens(problem *p, int64_t tokens, int64_t features) {
    lt_shape shape = partly_broadcast(&p->f->random, p->scores, -1, 0.2);
    shape.dims[shape.rank - 2] = tokens;
    shape.dims[shape.rank - 1] = features;
    add_floats(p, shape);
}

static problem plain_problem(fixture *f, lt_attention_sizes sizes, int batch_axes, bool variables) {
    problem p = {
        f, {.scale = 0.75F, .weight_scale = 1}, random_shape(&f->random, batch_axes + 2, 1, 3), .variables = variables};
    p.scores.dims[batch_axes] = sizes.queries;
    p.scores.dims[batch_axes + 1] = sizes.keys;
    add_tokens(&p, sizes.queries, sizes.depth);
    add_tokens(&p, sizes.keys, sizes.depth);
    add_tokens(&p, sizes.keys, sizes.width);
    return p;
}

static lt_edit *add_edit(problem *p, lt_edit_action action, float fill, bool of_scores) {
    lt_edit *edit = &p->attrs.edits[p->attrs.edit_count++];
    *edit = (lt_edit){.action = action, .fill = action == LT_EDIT_ADD ? 0 : fill};
    p->attrs.score_edits += of_scores;
    return edit;
}

static void give_tensor(problem *p, lt_edit *edit) {
    lt_shape shape = partly_broadcast(&p->f->random, p->scores, -1, 0.3);
    edit->input = p->count;
    if (edit->action == LT_EDIT_ADD)
        add_floats(p, shape);
    else
        p->inputs[p->count++] = random_literal(&p->f->graph, &p->f->random, LT_BOOL, &shape, 0, 1);
}

static void add_dropout(problem *p) {
    lt_edit *edit = add_edit(p, LT_EDIT_DROP, 0, false);
    lt_shape unit = partly_broadcast(&p->f->random, p->scores, -1, 1);
    edit->ratio = 0.25F;
    edit->input = p->count;
    p->inputs[p->count++] = random_literal(&p->f->graph, &p->f->random, LT_I64, &unit, 0, 1000);
    p->attrs.weight_scale = 1.5F;
    p->attrs.stream = 3;
    for (int axis = 0; axis < p->scores.rank; axis++)
        p->attrs.strides[axis] = lt_elements_between(&p->scores, axis + 1, p->scores.rank);
}

/* Finite differences need results without NaN, so with variables a row that is wholly masked is void. */
static void add_random_edits(problem *p) {
    rng *random = &p->f->random;
    p->attrs.void_rows = (int)random_int(random, p->variables, LT_VOID_IF_NAN);
    p->attrs.cap = random_chance(random, 0.2) ? 2 : 0;
    for (int64_t left = random_int(random, 0, 3); left > 0; left--) {
        lt_edit *edit = add_edit(p, (lt_edit_action)random_int(random, LT_EDIT_ADD, LT_EDIT_HIDE),
                                 random_chance(random, 0.7) ? -INFINITY : -2, true);
        edit->if_true = edit->action == LT_EDIT_ADD_EITHER ? (float)random_int(random, 0, 1) : 0;
        if (edit->action == LT_EDIT_ADD || random_chance(random, 0.5))
            give_tensor(p, edit);
        else
            edit->offset = PICK(random, -70, -1, 0, 0, 5);
    }
    if (random_chance(random, 0.2))
        give_tensor(p, add_edit(p, LT_EDIT_KEEP, 0, false));
    if (random_chance(random, 0.3))
        add_dropout(p);
}

static problem random_problem(fixture *f, int i, bool variables) {
    rng *random = &f->random;
    lt_attention_sizes sizes = {PICK(random, 1, 7, 49, 70), PICK(random, 1, 9, 49, 101), PICK(random, 1, 12, 33),
                                PICK(random, 1, 16, 21)};
    if (i % 3 == 1)
        *(random_chance(random, 0.5) ? &sizes.queries : &sizes.keys) = PICK(random, 257, 300);
    if (i % 12 == 2)
        sizes = (lt_attention_sizes){PICK(random, 270, 290), 270, 3, 2};
    if (i % 12 == 5)
        sizes = (lt_attention_sizes){9, PICK(random, 5, 260), 200, 128};
    problem p = plain_problem(f, sizes, (int)random_int(random, 0, i % 3 ? 1 : 3), variables);
    add_random_edits(&p);
    return p;
}

static lt_node *result_of(problem *p, bool differentiated) {
    return lt_attention(&p->f->graph, &p->attrs, p->inputs, p->count, differentiated);
}

static lt_node *producer(lt_node *node, const lt_op *op) {
    assert_non_null(node);
    while (node->op != op)
        node = node->inputs[0];
    return node;
}

static lt_node *gradient_with(problem *p, unsigned parts) {
    lt_graph *graph = &p->f->graph;
    lt_node *node = producer(result_of(p, true), &lt_op_attention);
    lt_node *given = random_literal(graph, &p->f->random, LT_F32, &node->shape, -1, 1);
    lt_node *single = producer(lt_attention_grad(graph, node, given, LT_QUERIES), &lt_op_attention_gradient);
    lt_attention_attrs attrs = *(const lt_attention_attrs *)single->attrs;
    attrs.parts = parts;
    attrs.later_edits = (int)random_int(&p->f->random, 0, attrs.score_edits);
    return lt_graph_add(graph, single->op, &attrs, single->inputs, single->input_count);
}

static void check_forward(problem *p, bool differentiated) {
    check_regions(&p->f->graph, producer(result_of(p, differentiated), &lt_op_attention), &p->f->random,
                  (check_options){.absolute = 1e-5, .relative = 1e-5, .regions = 2});
}

/* Rounding the operands of a long attention would leave its saved statistics behind. */
static void check_backward(problem *p, unsigned parts) {
    const lt_node *node = gradient_with(p, parts);
    check_options options = {.absolute = 5e-5, .relative = 2e-5, .regions = 2};
    options.always_float32 = !lt_attention_is_short(node->attrs);
    check_regions(&p->f->graph, node, &p->f->random, options);
}

static void any_region_of_attention(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(48); i++) {
        problem p = random_problem(f, i, false);
        check_forward(&p, i % 2);
        lt_graph_release(&f->graph);
    }
}

static void any_region_of_any_parts_of_the_gradient(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(60); i++) {
        problem p = random_problem(f, i, false);
        check_backward(&p, (unsigned)PICK(&f->random, 1, 2, 4, 6, 7, 7, 8, 9, 15));
        lt_graph_release(&f->graph);
    }
}

static void the_gradient_matches_finite_differences(void **state) {
    fixture *f = *state;
    for (int i = 0; i < case_count(24); i++) {
        lt_attention_sizes sizes = {PICK(&f->random, 1, 6), PICK(&f->random, 2, 7), 3, 2};
        if (i % 3 == 0)
            *(i % 2 ? &sizes.queries : &sizes.keys) = 259;
        problem p = plain_problem(f, sizes, (int)random_int(&f->random, 0, 2), true);
        add_random_edits(&p);
        check_gradients(&f->graph, result_of(&p, i % 4 < 2), &f->random, (gradient_options){0});
        lt_graph_release(&f->graph);
    }
}

/* Kernels leave out the blocks that a causal mask hides, but a weight of 0 does not hide NaN. */
static void a_causal_mask_does_not_hide_nan(void **state) {
    fixture *f = *state;
    for (int spoiled = -1; spoiled <= LT_VALUES; spoiled++) {
        problem p = plain_problem(f, (lt_attention_sizes){300, 300, 2, 3}, 0, false);
        add_edit(&p, LT_EDIT_HIDE, -INFINITY, true);
        if (spoiled >= 0) {
            const lt_shape *shape = &p.inputs[spoiled]->shape;
            double *values = naive_evaluate(&f->graph, p.inputs[spoiled], NULL, &f->graph.zone);
            values[spoiled == LT_QUERIES ? 5 : lt_shape_elements(shape) - 5] = NAN;
            p.inputs[spoiled] = literal_of(&f->graph, LT_F32, shape, values);
        }
        check_forward(&p, false);
        check_backward(&p, 7);
        lt_graph_release(&f->graph);
    }
}

/* A sum of powers would vanish beside such a mask, if the statistics were one logarithm. */
static void a_row_under_a_huge_finite_mask_has_equal_weights(void **state) {
    fixture *f = *state;
    problem p = plain_problem(f, (lt_attention_sizes){8, 260, 4, 4}, 0, false);
    add_edit(&p, LT_EDIT_HIDE, -3e38F, true)->offset = -4;
    check_forward(&p, true);
    check_backward(&p, 7);
}

static int64_t scratch_for(fixture *f, int64_t tokens, bool backward) {
    problem p = plain_problem(f, (lt_attention_sizes){tokens, tokens, 8, 8}, 0, false);
    const lt_node *node = backward ? gradient_with(&p, 7) : producer(result_of(&p, false), &lt_op_attention);
    lt_cost cost;
    assert_true(lt_extent_cost(node, &lt_reference_machine, &node->domain, 0, &cost));
    return cost.scratch_bytes;
}

static void the_scratch_does_not_grow_with_the_tokens(void **state) {
    for (int backward = 0; backward <= 1; backward++)
        assert_int_equal(scratch_for(*state, 20000, backward), scratch_for(*state, 1000, backward));
}

static void operands_that_do_not_fit_are_refused(void **state) {
    fixture *f = *state;
    problem p = plain_problem(f, (lt_attention_sizes){5, 6, 3, 4}, 0, false);
    p.inputs[LT_KEYS] = p.inputs[LT_VALUES];
    assert_not_built(&f->graph, result_of(&p, false), "cannot take float32 6x4 as operand 1");
    p = plain_problem(f, (lt_attention_sizes){5, 6, 3, 4}, 0, false);
    add_edit(&p, LT_EDIT_ADD, 0, true)->input = p.count;
    assert_not_built(&f->graph, result_of(&p, false), "do not fit its operands");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        graph_test(any_region_of_attention),
        graph_test(any_region_of_any_parts_of_the_gradient),
        graph_test(the_gradient_matches_finite_differences),
        graph_test(a_causal_mask_does_not_hide_nan),
        graph_test(a_row_under_a_huge_finite_mask_has_equal_weights),
        graph_test(the_scratch_does_not_grow_with_the_tokens),
        graph_test(operands_that_do_not_fit_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
