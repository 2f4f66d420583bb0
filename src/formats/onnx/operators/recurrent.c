/* RNN, GRU and LSTM. Each direction becomes a matrix product and a scan, with the batch as the first axis. */
#include "formats/onnx/operators/recurrent.h"

#include <ctype.h>

#include "formats/onnx/lowering/attributes.h"
#include "formats/onnx/operators/arguments.h"
#include "formats/onnx/operators/families.h"
#include "ops/compose.h"
#include "ops/elementwise/check.h"

enum { X, W, R, BIAS, LENGTHS, INITIAL_H, INITIAL_C, PEEPHOLES };
enum { FORWARD, REVERSE, BIDIRECTIONAL };

typedef struct layer {
    lt_operation *op;
    int direction, directions;
    bool batch_first;
    int64_t batch, steps, units;
    lt_node *x, *w, *r, *bias, *peepholes; /* `x` is [batch, time, inputs]. */
    lt_node *initial[2];                   /* NULL, or [batch, directions, units] */
    lt_node *mask, *has_steps;             /* NULL, or [batch, time, 1] and [batch, 1, 1] */
    lt_recurrent_spec specs[2];
} layer;

/* ---- Attributes ---- */

/* The number of parameters that each function has, and their defaults. */
static const struct {
    int parameters;
    float alpha, beta;
} functions[LT_GATE_FUNCTIONS] = {
    [LT_GATE_AFFINE] = {2, 1, 0},      [LT_GATE_LEAKY_RELU] = {1, 0.01F, 0},     [LT_GATE_THRESHOLDED_RELU] = {1, 1, 0},
    [LT_GATE_SCALED_TANH] = {2, 1, 1}, [LT_GATE_HARD_SIGMOID] = {2, 0.2F, 0.5F}, [LT_GATE_ELU] = {1, 1, 0},
};

/* Exporters differ in their capitals. */
static lt_gate_function function_named(const char *name) {
    lt_gate_function function = 0;
    for (; function < LT_GATE_FUNCTIONS; function++) {
        const char *given = name, *known = lt_gate_function_name(function);
        for (; *known && tolower((unsigned char)*given) == *known; known++)
            given++;
        if (!*known && !*given)
            break;
    }
    return function;
}

/* Each function that has an alpha or a beta takes the next one in that list. */
static bool read_activations(layer *l) {
    lt_operation *op = l->op;
    int count, alpha_count, beta_count;
    int each = lt_is_lstm(l->specs[0].cell) ? 3 : l->specs[0].cell == LT_CELL_RNN ? 1 : 2;
    const char *const *names = lt_attr_strings(op, "activations", &count);
    const float *alphas = lt_attr_floats(op, "activation_alpha", &alpha_count);
    const float *betas = lt_attr_floats(op, "activation_beta", &beta_count);

    /* The standard's default for RNN names two functions, whatever the direction, and some files spell it out. */
    if (each == 1 && count == 2)
        count = l->directions;
    if (!LT_REQUIRE(op, count == 0 || count == each * l->directions, "it names %d activations, but needs %d", count,
                    each * l->directions))
        return false;
    for (int i = 0, alpha = 0, beta = 0; i < count; i++) {
        lt_gate_function f = function_named(names[i]);
        if (!LT_REQUIRE(op, f < LT_GATE_FUNCTIONS, "the activation '%s' is unknown", names[i]))
            return false;
        l->specs[i / each].activations[i % each] = (lt_gate_activation){
            f, functions[f].parameters > 0 && alpha < alpha_count ? alphas[alpha++] : functions[f].alpha,
            functions[f].parameters > 1 && beta < beta_count ? betas[beta++] : functions[f].beta};
    }
    return true;
}

static bool read_attributes(layer *l, lt_cell cell) {
    lt_operation *op = l->op;
    lt_attr_ignore(op, "output_sequence");
    l->direction = lt_choice(op, "direction", (const char *const[]){"forward", "reverse", "bidirectional", NULL});
    l->directions = l->direction == BIDIRECTIONAL ? 2 : 1;
    l->batch_first = lt_attr_flag(op, "layout", false);
    if (cell == LT_CELL_GRU && lt_attr_int(op, "linear_before_reset", 0) == 0)
        cell = LT_CELL_GRU_RESET_FIRST;
    if (cell == LT_CELL_LSTM && lt_attr_flag(op, "input_forget", false))
        cell = LT_CELL_LSTM_COUPLED;
    float clip = lt_attr_float(op, "clip", 0);
    for (int d = 0; d < l->directions; d++) {
        l->specs[d] = lt_usual_recurrent_spec(cell);
        l->specs[d].reverse = d == 1 || l->direction == REVERSE;
        l->specs[d].clip = clip;
    }
    return LT_REQUIRE(op, clip > 0 || !lt_attr_present(op, "clip"), "clip is %g, but must be above 0", clip) &&
           read_activations(l) && !lt_stopped(op);
}

/* ---- Operands ---- */

/* Returns `x` in the type to compute in. Returns NULL if it is left out, or is refused for its shape or type. */
static lt_node *checked(const layer *l, lt_node *x, const char *name, lt_shape shape) {
    lt_operation *op = l->op;
    if (!x || !LT_REQUIRE(op, lt_shape_equal(&x->shape, &shape), "%s has the shape %s, but should have %s", name,
                          LT_SHAPE_OF(x), lt_shape_text(&shape).text))
        return NULL;
    x = lt_widened(op->graph, x);
    return x && LT_REQUIRE(op, x->dtype == l->x->dtype, "%s is %s, but X is %s", name, lt_dtype_text(x->dtype),
                           lt_dtype_text(op->inputs[X]->dtype))
               ? x
               : NULL;
}

/* Converts between the node's order of the first two axes and that with the batch first. */
static lt_node *swapped(const layer *l, lt_node *x) {
    return l->batch_first || !x ? x : lt_move_axis(l->op->graph, x, 0, 1);
}

static void read_lengths(layer *l) {
    lt_graph *graph = l->op->graph;
    lt_node *lengths = lt_operand(l->op, LENGTHS);
    if (!lengths || !lt_require_vector(l->op, lengths, "sequence_lens", l->batch, "samples") ||
        !LT_REQUIRE(l->op, !lt_dtype_is_float(lengths->dtype), "sequence_lens is %s, but must hold integers",
                    lt_dtype_text(lengths->dtype)))
        return;
    lengths = lt_range_check(graph, lt_cast(graph, lengths, LT_I64), 0, l->steps, "the sequence length");
    lengths = lt_laid_along(graph, lengths, LT_BATCH_AXIS, 3);
    l->mask = lt_binary(graph, LT_FN_LESS, lt_indices_along(graph, &l->x->shape, LT_TIME_AXIS), lengths);
    l->has_steps = lt_number_by(graph, LT_FN_LESS, 0, lengths);
}

static bool read_operands(layer *l, lt_node *w, lt_node *r) {
    lt_operation *op = l->op;
    if (!lt_require_rank(op, op->inputs[X], "X", 3, 3) || !lt_require_rank(op, r, "R", 3, 3) ||
        !(l->x = swapped(l, lt_real_operand(op, X))))
        return false;
    l->batch = l->x->shape.dims[LT_BATCH_AXIS];
    l->steps = l->x->shape.dims[LT_TIME_AXIS];
    l->units = lt_attr_int(op, "hidden_size", r->shape.dims[2]);
    if (!LT_REQUIRE(op, l->units > 0 && l->units == r->shape.dims[2], "hidden_size is %" PRId64 ", and R is %s",
                    l->units, LT_SHAPE_OF(r)))
        return false;
    int64_t rows = lt_gate_count(l->specs[0].cell) * l->units;
    l->w = checked(l, w, "W", (lt_shape){3, {l->directions, rows, l->x->shape.dims[2]}});
    l->r = checked(l, r, "R", (lt_shape){3, {l->directions, rows, l->units}});
    l->bias = checked(l, lt_operand(op, BIAS), "B", (lt_shape){2, {l->directions, 2 * rows}});
    l->peepholes = checked(l, lt_operand(op, PEEPHOLES), "P", (lt_shape){2, {l->directions, 3 * l->units}});
    lt_shape state = {3, {l->directions, l->directions, l->units}};
    state.dims[!l->batch_first] = l->batch;
    l->initial[0] = swapped(l, checked(l, lt_operand(op, INITIAL_H), "initial_h", state));
    l->initial[1] = swapped(l, checked(l, lt_operand(op, INITIAL_C), "initial_c", state));
    read_lengths(l);
    return !lt_stopped(op);
}

/* ---- The layer ---- */

/* Selects one direction of an operand, without that axis. */
static lt_node *of_direction(const layer *l, lt_node *x, int d) {
    return lt_drop_axes(l->op->graph, lt_pick(l->op->graph, x, 0, d), 1);
}

static lt_node *groups(const layer *l, lt_node *x, int axis, int first, int count) {
    return lt_slice_along(l->op->graph, x, axis, (lt_slice_axis){count * l->units, first * l->units, 1});
}

/* Both biases join the input's product, except for the part that a GRU's reset gate multiplies. */
static void add_biases(const layer *l, int d, lt_recurrent_spec *spec) {
    lt_graph *graph = l->op->graph;
    int gates = lt_gate_count(spec->cell);
    lt_node *both = of_direction(l, l->bias, d), *recurrent = groups(l, both, 0, gates, gates);
    if (spec->cell == LT_CELL_GRU) {
        spec->vector = groups(l, recurrent, 0, LT_GATE_NEW, 1);
        recurrent = groups(l, groups(l, recurrent, 0, 0, LT_GATE_NEW), 0, 0, gates);
    }
    lt_node *bias = lt_binary(graph, LT_FN_ADD, groups(l, both, 0, 0, gates), recurrent);
    spec->input = lt_binary(graph, LT_FN_ADD, spec->input, bias);
}

static lt_node *initial_state(const layer *l, int d) {
    lt_graph *graph = l->op->graph;
    lt_node *parts[2];
    int count = lt_state_parts(l->specs[d].cell);
    for (int i = 0; i < count; i++)
        parts[i] = l->initial[i] ? lt_pick(graph, l->initial[i], 1, d)
                                 : lt_filled(graph, l->x->dtype, &(lt_shape){3, {l->batch, 1, l->units}}, 0);
    return lt_concat(graph, parts, count, LT_STATE_AXIS);
}

static lt_node *scan_direction(layer *l, int d) {
    lt_graph *graph = l->op->graph;
    lt_recurrent_spec *spec = &l->specs[d];
    spec->input = lt_matrix_product(graph, l->x, lt_pick(graph, l->w, 0, d), true);
    spec->weights = of_direction(l, l->r, d);
    spec->initial = initial_state(l, d);
    spec->mask = l->mask;
    spec->vector = l->peepholes ? of_direction(l, l->peepholes, d) : NULL;
    if (l->bias)
        add_biases(l, d, spec);
    return lt_recurrent(graph, spec);
}

/* The outputs are zeros past a sample's length. As in ONNX Runtime, so is the final state of a sample of length 0. */
void lt_lower_recurrent(lt_operation *op, lt_cell cell, lt_node *w, lt_node *r) {
    lt_graph *graph = op->graph;
    layer l = {.op = op};
    if (!read_attributes(&l, cell) || !read_operands(&l, w, r))
        return;
    lt_node *scans[2], *parts[2];
    for (int d = 0; d < l.directions; d++) {
        scans[d] = scan_direction(&l, d);
        parts[d] = groups(&l, scans[d], LT_STATE_AXIS, 0, 1);
    }
    lt_node *y = lt_concat(graph, parts, l.directions, LT_STATE_AXIS);
    y = lt_regroup(graph, l.mask ? lt_masked(graph, l.mask, y, 0) : y, 2, 3, 2, (int64_t[]){l.directions, l.units});
    lt_give(op, l.batch_first ? y : lt_move_axis(graph, y, 0, 2));
    for (int i = 0; i < lt_state_parts(cell) && i + 1 < op->output_count; i++) {
        for (int d = 0; d < l.directions; d++)
            parts[d] = groups(&l, l.steps > 0 ? lt_final_state(graph, scans[d]) : l.specs[d].initial, 2, i, 1);
        lt_node *state = lt_concat(graph, parts, l.directions, 1);
        state = l.has_steps ? lt_masked(graph, l.has_steps, state, 0) : state;
        op->outputs[i + 1] = lt_cast_like(graph, swapped(&l, state), op->inputs[X]);
    }
}

static void lower_recurrent(lt_operation *op) {
    lt_lower_recurrent(op, (lt_cell)op->entry->variant, op->inputs[W], op->inputs[R]);
}

static const lt_operator entries[] = {
    LT_OPERATOR("GRU", 1, 3, 6, lower_recurrent, LT_CELL_GRU, NULL),
    LT_OPERATOR("LSTM", 1, 3, 8, lower_recurrent, LT_CELL_LSTM, NULL),
    LT_OPERATOR("RNN", 1, 3, 6, lower_recurrent, LT_CELL_RNN, NULL),
};

const lt_family lt_family_recurrent = {entries, LT_COUNT(entries)};
