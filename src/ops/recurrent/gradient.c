/* The gradient of each operand builds the whole backward scan again. The passes then merge the equal nodes. */
#include "ops/recurrent/gradient.h"

#include "ops/compose.h"
#include "ops/gradient.h"
#include "ops/matmul/matmul.h"

static lt_status gradient_infer(lt_node *node, lt_error *error) {
    (void)error;
    const lt_recurrent_gradient_attrs *attrs = node->attrs;
    lt_cell cell = attrs->recurrence.cell;
    node->dtype = node->inputs[0]->dtype;
    node->shape = node->inputs[0]->shape;
    node->shape.dims[LT_STATE_AXIS] =
        (lt_gate_count(cell) + (attrs->gives_state ? lt_state_parts(cell) : 0)) * attrs->recurrence.units;
    return LT_OK;
}

const lt_op lt_op_recurrent_gradient = {
    .kind = LT_OP_RECURRENT_GRADIENT,
    .name = "recurrent_gradient",
    .attrs_bytes = sizeof(lt_recurrent_gradient_attrs),
    .infer = gradient_infer,
    .needs = lt_recurrence_needs,
    .scan = lt_recurrence_scan,
};

/* All the steps of a layer at once. */
typedef struct steps {
    lt_graph *graph;
    lt_node *layer;
    const lt_recurrent_attrs *attrs;
    lt_node *weights; /* [gates, units, units] */
    lt_node *before;  /* The state before each step. */
    lt_node *h;       /* Its outputs. */
    lt_node *slopes[LT_MOST_GATES], *keep, *reset, *through, *forget;
} steps;

static lt_node *times(const steps *s, lt_node *a, lt_node *b) {
    return lt_binary(s->graph, LT_FN_MUL, a, b);
}

static lt_node *plus(const steps *s, lt_node *a, lt_node *b) {
    return lt_binary(s->graph, LT_FN_ADD, a, b);
}

/* Selects `count` groups of as many channels as the layer has units. */
static lt_node *parts(const steps *s, lt_node *x, int first, int count) {
    int64_t units = s->attrs->recurrence.units;
    return x ? lt_slice_along(s->graph, x, x->shape.rank - 1, (lt_slice_axis){count * units, first * units, 1}) : NULL;
}

static lt_node *part(const steps *s, lt_node *x, int index) {
    return parts(s, x, index, 1);
}

static lt_node *recurrent_product(const steps *s, lt_node *h, int gate) {
    return lt_matrix_product(s->graph, h, lt_pick(s->graph, s->weights, 0, gate), true);
}

/* Activates a gate's part of the input, plus `sum`. */
static lt_activated gate_of(const steps *s, int gate, int activation, lt_node *sum) {
    sum = plus(s, part(s, s->layer->inputs[LT_RECURRENT_INPUT], gate), sum);
    return lt_activate_gate(s->graph, &s->attrs->activations[activation], s->attrs->clip, sum);
}

/* Returns sum + x * the gate's peepholes. */
static lt_node *peep(const steps *s, lt_node *sum, lt_node *x, int gate) {
    return s->attrs->vector ? plus(s, sum, times(s, x, part(s, s->layer->inputs[s->attrs->vector], gate))) : sum;
}

static void differentiate_gru(steps *s) {
    lt_activated z = gate_of(s, LT_GATE_UPDATE, 0, recurrent_product(s, s->h, LT_GATE_UPDATE));
    lt_activated r = gate_of(s, LT_GATE_RESET, 0, recurrent_product(s, s->h, LT_GATE_RESET));
    bool resets_first = s->attrs->recurrence.cell == LT_CELL_GRU_RESET_FIRST;
    lt_node *product = recurrent_product(s, resets_first ? times(s, r.value, s->h) : s->h, LT_GATE_NEW);
    if (s->attrs->vector)
        product = plus(s, product, s->layer->inputs[s->attrs->vector]);
    lt_activated n = gate_of(s, LT_GATE_NEW, 1, resets_first ? product : times(s, r.value, product));
    s->slopes[LT_GATE_UPDATE] = times(s, z.slope, lt_binary(s->graph, LT_FN_SUB, s->h, n.value));
    s->slopes[LT_GATE_NEW] = times(s, n.slope, lt_number_by(s->graph, LT_FN_SUB, 1, z.value));
    s->slopes[LT_GATE_RESET] = times(s, r.slope, resets_first ? s->h : times(s, s->slopes[LT_GATE_NEW], product));
    s->keep = z.value;
    s->reset = r.value;
}

static lt_activated lstm_gate(const steps *s, int gate, lt_node *cells) {
    return gate_of(s, gate, 0, peep(s, recurrent_product(s, s->h, gate), cells, gate));
}

static void differentiate_lstm(steps *s) {
    lt_node *c = part(s, s->before, 1), *new_c = part(s, s->layer, 1);
    lt_activated i = lstm_gate(s, LT_GATE_INPUT, c), o = lstm_gate(s, LT_GATE_OUTPUT, new_c);
    lt_activated g = gate_of(s, LT_GATE_CELL, 1, recurrent_product(s, s->h, LT_GATE_CELL));
    lt_activated k = lt_activate_gate(s->graph, &s->attrs->activations[2], 0, new_c), e;
    if (s->attrs->recurrence.cell == LT_CELL_LSTM_COUPLED) {
        e = (lt_activated){lt_number_by(s->graph, LT_FN_SUB, 1, i.value), lt_scalar(s->graph, s->layer->dtype, 0)};
        g.value = lt_binary(s->graph, LT_FN_SUB, g.value, c);
    } else {
        e = lstm_gate(s, LT_GATE_FORGET, c);
    }
    s->slopes[LT_GATE_INPUT] = times(s, i.slope, g.value);
    s->slopes[LT_GATE_OUTPUT] = times(s, o.slope, k.value);
    s->slopes[LT_GATE_FORGET] = times(s, e.slope, c);
    s->slopes[LT_GATE_CELL] = times(s, g.slope, i.value);
    s->through = peep(s, times(s, o.value, k.slope), s->slopes[LT_GATE_OUTPUT], LT_GATE_OUTPUT);
    s->forget = peep(s, e.value, s->slopes[LT_GATE_INPUT], LT_GATE_INPUT);
    s->forget = peep(s, s->forget, s->slopes[LT_GATE_FORGET], LT_GATE_FORGET);
}

static lt_node *states_before(lt_graph *graph, lt_node *layer) {
    bool reverse = lt_recurrence_of(layer)->reverse;
    lt_node *pieces[2];
    pieces[reverse] = layer->inputs[LT_RECURRENT_INITIAL];
    pieces[!reverse] =
        lt_slice_along(graph, layer, LT_TIME_AXIS, (lt_slice_axis){layer->shape.dims[LT_TIME_AXIS] - 1, reverse, 1});
    return lt_concat(graph, pieces, 2, LT_TIME_AXIS);
}

/* Gives a factor its full shape, and the value that passes the gradient through a step that the mask leaves out. */
static lt_node *as_operand(const steps *s, lt_node *factor, double when_masked) {
    if (s->attrs->mask)
        factor = lt_masked(s->graph, s->layer->inputs[s->attrs->mask], factor, when_masked);
    return s->h ? lt_broadcast(s->graph, factor, &s->h->shape) : NULL;
}

static lt_node *scan_back(steps *s, lt_node *gradient, bool gives_state) {
    lt_recurrent_gradient_attrs attrs = {.recurrence = s->attrs->recurrence, .gives_state = gives_state};
    attrs.recurrence.reverse = !attrs.recurrence.reverse;
    lt_node *inputs[LT_MAX_INPUTS] = {gradient,
                                      lt_pack_recurrent_weights(s->graph, lt_move_axis(s->graph, s->weights, 1, 2))};
    int count = LT_RECURRENT_SLOPES;
    for (int gate = 0; gate < lt_gate_count(attrs.recurrence.cell); gate++)
        inputs[count++] = as_operand(s, s->slopes[gate], 0);
    if (s->keep || s->attrs->mask)
        inputs[attrs.keep = count++] = as_operand(s, s->keep ? s->keep : lt_scalar(s->graph, gradient->dtype, 0), 1);
    if (s->reset)
        inputs[attrs.reset = count++] = s->reset = as_operand(s, s->reset, 0);
    if (s->forget) {
        inputs[attrs.through = count++] = as_operand(s, s->through, 0);
        inputs[attrs.forget = count++] = as_operand(s, s->forget, 1);
    }
    return lt_graph_add(s->graph, &lt_op_recurrent_gradient, &attrs, inputs, count);
}

/* The gradient of some gates' weights, as [gates, units, units], from that of their product with `h`. */
static lt_node *weights_from(const steps *s, lt_node *gradient, lt_node *h) {
    if (!gradient)
        return NULL;
    lt_graph *graph = s->graph;
    int64_t units = s->attrs->recurrence.units;
    lt_shape shape = {3, {gradient->shape.dims[LT_STATE_AXIS] / units, units, units}};
    if (gradient->dtype == LT_F32)
        return lt_reshape(graph, lt_over_all_rows(graph, gradient, h), &shape);
    lt_node *left = lt_move_axis(graph, lt_merge_axes(graph, gradient, 0, 2), 0, 1);
    return lt_reshape(graph, lt_matrix_product(graph, left, lt_merge_axes(graph, h, 0, 2), false), &shape);
}

static lt_node *weights_gradient(const steps *s, lt_node *scan) {
    lt_cell cell = s->attrs->recurrence.cell;
    if (!s->reset)
        return weights_from(s, parts(s, scan, 0, lt_gate_count(cell)), s->h);
    lt_node *last = part(s, scan, LT_GATE_NEW);
    lt_node *pieces[] = {weights_from(s, parts(s, scan, 0, LT_GATE_NEW), s->h),
                         cell == LT_CELL_GRU ? weights_from(s, times(s, last, s->reset), s->h)
                                             : weights_from(s, last, times(s, s->reset, s->h))};
    return lt_concat(s->graph, pieces, 2, 0);
}

static lt_node *summed_product(const steps *s, lt_node *a, lt_node *b) {
    return lt_merge_axes(s->graph, lt_sum_over(s->graph, times(s, a, b), lt_axis_range(0, LT_STATE_AXIS)), 0, 3);
}

static lt_node *vector_gradient(const steps *s, lt_node *scan) {
    if (s->reset)
        return summed_product(s, part(s, scan, LT_GATE_NEW), s->reset);
    lt_node *pieces[3];
    for (int gate = 0; gate < LT_COUNT(pieces); gate++)
        pieces[gate] =
            summed_product(s, part(s, scan, gate), part(s, gate == LT_GATE_OUTPUT ? s->layer : s->before, 1));
    return lt_concat(s->graph, pieces, LT_COUNT(pieces), 0);
}

lt_node *lt_recurrent_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input) {
    if (lt_shape_elements(&node->shape) == 0)
        return NULL;
    steps s = {.graph = graph, .layer = node, .attrs = node->attrs, .before = states_before(graph, node)};
    lt_cell cell = s.attrs->recurrence.cell;
    s.weights = lt_unpack_recurrent_weights(graph, node->inputs[LT_RECURRENT_WEIGHTS], &s.attrs->recurrence);
    s.h = part(&s, s.before, 0);
    if (cell == LT_CELL_RNN)
        s.slopes[0] = gate_of(&s, 0, 0, recurrent_product(&s, s.h, 0)).slope;
    else
        (lt_is_lstm(cell) ? differentiate_lstm : differentiate_gru)(&s);

    /* All operands share one scan, so it gives the state whenever the initial state may want a gradient. */
    lt_node *scan =
        scan_back(&s, gradient, input == LT_RECURRENT_INITIAL || node->inputs[LT_RECURRENT_INITIAL]->varies);
    switch (input) {
    case LT_RECURRENT_INPUT:
        return parts(&s, scan, 0, lt_gate_count(cell));
    case LT_RECURRENT_WEIGHTS:
        return lt_pack_recurrent_weights(graph, weights_gradient(&s, scan));
    case LT_RECURRENT_INITIAL:
        return parts(&s, lt_final_state(graph, scan), lt_gate_count(cell), lt_state_parts(cell));
    default:
        return vector_gradient(&s, scan);
    }
}
