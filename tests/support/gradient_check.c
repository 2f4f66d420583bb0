#include "support/gradient_check.h"

#include <math.h>

#include "passes/autodiff.h"

#define STEP 1e-8
#define TOLERANCE 2e-6 /* This is relative to the terms' magnitude. The rules' constants are rounded to float32. */
#define ROUNDING 1e-15 /* This is relative to the result's magnitude. */

typedef struct trial {
    lt_graph *graph;
    const lt_node *y;
    const double *weights; /* The weight of each element of the result in the sum that is differentiated. */
    double **slots;
    rng *random;
} trial;

/* A sum, together with the sum of its terms' magnitudes. */
typedef struct total {
    double sum, size;
} total;

lt_node *variable(lt_graph *graph, int slot, const lt_shape *shape) {
    return lt_graph_input(graph, LT_F32, shape, (lt_port){.slot = slot});
}

lt_node *gradient_of(lt_graph *graph, lt_node *y, lt_node *seed, lt_node *x) {
    lt_node *gradient = NULL;
    lt_error error;
    if (lt_differentiate(graph, &(lt_seed){y, seed}, 1, NULL, &x, 1, &gradient, &error) != LT_OK)
        fail_msg("%s", error.message);
    return gradient;
}

static double *random_values(const trial *t, const lt_node *node, double lo, double hi) {
    int64_t count = lt_shape_elements(&node->shape);
    double *values = LT_NEW(&t->graph->zone, double, count);
    for (int64_t i = 0; i < count; i++)
        values[i] = random_real(t->random, lo, hi);
    return values;
}

static total weighted_sum(const trial *t, const lt_node *node, const double *weights) {
    lt_zone zone = {.heap = t->graph->zone.heap};
    const double *values = naive_evaluate(t->graph, node, (const double *const *)t->slots, &zone);
    total result = {0};
    for (int64_t i = 0, count = lt_shape_elements(&node->shape); i < count; i++) {
        /* An infinite result is the maximum of an empty set, and has no gradient. */
        double term = isinf(values[i]) && node == t->y ? 0 : weights[i] * values[i];
        result.sum += term;
        result.size += fabs(term);
    }
    lt_zone_release(&zone);
    return result;
}

static total moved_along(const trial *t, const lt_node *x, const double *direction, double step) {
    double **slot = &t->slots[lt_node_source(x)->port.slot], *start = *slot;
    int64_t count = lt_shape_elements(&x->shape);
    *slot = LT_NEW(&t->graph->zone, double, count);
    for (int64_t i = 0; i < count; i++)
        (*slot)[i] = start[i] + step * direction[i];
    total result = weighted_sum(t, t->y, t->weights);
    *slot = start;
    return result;
}

static void check_direction(const trial *t, const lt_node *x, const lt_node *gradient) {
    const double *direction = random_values(t, x, -1, 1);
    total slope = gradient ? weighted_sum(t, gradient, direction) : (total){0};
    total ahead = moved_along(t, x, direction, STEP), behind = moved_along(t, x, direction, -STEP);
    double expected = (ahead.sum - behind.sum) / (2 * STEP);
    if (!(fabs(slope.sum - expected) <= TOLERANCE * slope.size + ROUNDING * (1 + ahead.size) / STEP))
        fail_msg("%s %s has the slope %.9g along slot %d, %s, but its gradient gives %.9g", t->y->op->name,
                 lt_shape_text(&t->y->shape).text, expected, lt_node_source(x)->port.slot,
                 lt_shape_text(&x->shape).text, slope.sum);
}

static int find_variables(const lt_graph *graph, lt_node **variables, int *slot_count) {
    int count = 0;
    for (int id = 0; id < graph->node_count; id++) {
        const lt_source *source = lt_node_source(graph->nodes[id]);
        if (source && source->port.slot != LT_NO_SLOT && lt_dtype_is_float(source->dtype)) {
            variables[count++] = graph->nodes[id];
            *slot_count = (int)lt_max(*slot_count, source->port.slot + 1);
        }
    }
    return count;
}

void check_gradients(lt_graph *graph, lt_node *y, rng *random, gradient_options options) {
    if (!y) {
        fail_msg("the node was not built: %s", graph->error.message);
        return;
    }
    lt_zone *zone = &graph->zone;
    lt_node **variables = LT_NEW(zone, lt_node *, graph->node_count);
    int slot_count = 0, count = find_variables(graph, variables, &slot_count);
    assert_true(count > 0);
    lt_node *seed = random_literal(graph, random, y->dtype, &y->shape, -1, 1);
    trial t = {graph, y, naive_evaluate(graph, seed, NULL, zone), LT_NEW(zone, double *, slot_count), random};
    bool ranged = options.lo != options.hi;
    for (int i = 0; i < count; i++)
        t.slots[lt_node_source(variables[i])->port.slot] =
            random_values(&t, variables[i], ranged ? options.lo : -1, ranged ? options.hi : 1);

    lt_node **gradients = LT_NEW(zone, lt_node *, count);
    lt_error error;
    if (lt_differentiate(graph, &(lt_seed){y, seed}, 1, NULL, variables, count, gradients, &error) != LT_OK)
        fail_msg("%s", error.message);
    for (int i = 0; i < count; i++) {
        assert_true(!gradients[i] || (lt_shape_equal(&gradients[i]->shape, &variables[i]->shape) &&
                                      gradients[i]->dtype == variables[i]->dtype));
        for (int k = 0; k < (options.directions ? options.directions : 2); k++)
            check_direction(&t, variables[i], gradients[i]);
    }
}
