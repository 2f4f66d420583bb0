/* The formulas are in ops/recurrent/recurrent.h and ops/recurrent/gradient.h. */
#include "backends/cpu/recurrent/cells.h"

#include <string.h>

#include "ops/recurrent/gradient.h"

static const lt_cell_rows none;
static const lt_gate_activation complement = {LT_GATE_AFFINE, -1, 1};

/* ---- Operands. Each starts at the step's first unit. ---- */

static lt_cell_rows whole_plane(const lt_cell_step *s, int index) {
    return (lt_cell_rows){s->scratch.data + index * lt_padded_units(s->units) * s->element_bytes, s->scratch.stride};
}

static lt_cell_rows plane(const lt_cell_step *s, int index) {
    return (lt_cell_rows){whole_plane(s, index).data + s->first * s->element_bytes, s->scratch.stride};
}

static lt_cell_rows rows_of(const lt_cell_step *s, const lt_view *view, int64_t channel) {
    if (view->rank == 1)
        return (lt_cell_rows){view->data + lt_view_offset(view, 0, channel), 0};
    return (lt_cell_rows){lt_view_at(view, (int64_t[LT_MAX_RANK]){s->first_row, s->time, channel}),
                          view->stride[LT_BATCH_AXIS]};
}

/* One group of an input's channels, such as a gate's. */
static lt_cell_rows operand(const lt_cell_step *s, int input, int part) {
    return rows_of(s, &s->call->inputs[input], part * s->units + s->first);
}

/* ---- Operations ---- */

/* out = a * b + c */
static void combine(const lt_cell_step *s, lt_cell_rows out, lt_cell_rows a, lt_cell_rows b, lt_cell_rows c) {
    s->kernels->combine(&(lt_cell_operation){s->rows, s->end - s->first, out, a, b, c});
}

static void apply(const lt_cell_step *s, const lt_gate_activation *activation, int to, int from) {
    lt_cell_operation operation = {s->rows, s->end - s->first, plane(s, to), plane(s, from), none, none};
    s->kernels->activate(&operation, activation, 0);
}

/* Adds the gate's part of the input to its plane, and activates that. */
static void activate_gate(const lt_cell_step *s, int gate, int activation) {
    const lt_recurrent_attrs *attrs = s->call->node->attrs;
    lt_cell_operation operation = {
        s->rows, s->end - s->first, plane(s, gate), plane(s, gate), none, operand(s, LT_RECURRENT_INPUT, gate)};
    s->kernels->activate(&operation, &attrs->activations[activation], attrs->clip);
}

/* Multiplies the plane `from` by the weights of `count` gates, into as many planes from `to` on. */
static void multiply(const lt_cell_step *s, int to, int from, int gate, int count, bool adds) {
    int64_t padded = lt_padded_units(s->units);
    int together = s->end - s->first == s->units ? count : 1;
    lt_cell_product product = {.rows = s->rows,
                               .depth = s->units,
                               .columns = together * lt_padded_units(s->end - s->first),
                               .sources = whole_plane(s, from),
                               .adds = adds,
                               .backwards = s->time & 1};
    for (int done = 0; done < count; done += together) {
        int i = product.backwards ? count - together - done : done;
        int64_t start = ((gate + i) * padded + s->first) * s->units;
        product.weights = rows_of(s, &s->call->inputs[LT_RECURRENT_WEIGHTS], start).data;
        product.out = plane(s, to + i);
        s->kernels->multiply(&product);
    }
}

/* Copies a plane to one group of the output's channels, as far as those lie in the call's region. */
static void give(const lt_cell_step *s, int part, int from) {
    int64_t start = part * s->units;
    int64_t lo = lt_max(start + s->first, s->call->region.lo[LT_STATE_AXIS]);
    int64_t hi = lt_min(start + s->end, s->call->region.hi[LT_STATE_AXIS]);
    if (lo >= hi)
        return;
    lt_cell_rows out = rows_of(s, &s->call->output, lo), source = whole_plane(s, from);
    for (int64_t row = 0; row < s->rows; row++)
        memcpy(out.data + row * out.stride, source.data + row * source.stride + (lo - start) * s->element_bytes,
               (size_t)((hi - lo) * s->element_bytes));
}

/* ---- The layer ---- */

/* Restores the state of the samples that the mask leaves out, and writes the result. */
static void finish(const lt_cell_step *s) {
    const lt_recurrent_attrs *attrs = s->call->node->attrs;
    lt_cell_rows mask = attrs->mask ? rows_of(s, &s->call->inputs[attrs->mask], 0) : none;
    for (int part = 0; part < lt_state_parts(attrs->recurrence.cell); part++) {
        lt_cell_rows before = plane(s, s->state + part), after = plane(s, s->spare + part);
        for (int64_t row = 0; mask.data && row < s->rows; row++)
            if (!mask.data[row * mask.stride])
                memcpy(after.data + row * after.stride, before.data + row * before.stride,
                       (size_t)((s->end - s->first) * s->element_bytes));
        give(s, part, s->spare + part);
    }
}

static void rnn(const lt_cell_step *s) {
    multiply(s, 0, s->state, 0, 1, false);
    activate_gate(s, 0, 0);
    combine(s, plane(s, s->spare), plane(s, 0), none, none);
    finish(s);
}

static void finish_gru(const lt_cell_step *s) {
    lt_cell_rows z = plane(s, LT_GATE_UPDATE), h = plane(s, s->spare);
    activate_gate(s, LT_GATE_NEW, 1);
    combine(s, h, z, plane(s, s->state), none);
    apply(s, &complement, LT_GATE_UPDATE, LT_GATE_UPDATE);
    combine(s, h, z, plane(s, LT_GATE_NEW), h);
    finish(s);
}

static void gru(const lt_cell_step *s) {
    int bias = ((const lt_recurrent_attrs *)s->call->node->attrs)->vector;
    lt_cell_rows n = plane(s, LT_GATE_NEW);
    multiply(s, 0, s->state, 0, 3, false);
    activate_gate(s, LT_GATE_UPDATE, 0);
    activate_gate(s, LT_GATE_RESET, 0);
    if (bias)
        combine(s, n, n, none, operand(s, bias, 0));
    combine(s, n, n, plane(s, LT_GATE_RESET), none);
    finish_gru(s);
}

static void reset_state(const lt_cell_step *s) {
    multiply(s, 0, s->state, 0, 2, false);
    activate_gate(s, LT_GATE_UPDATE, 0);
    activate_gate(s, LT_GATE_RESET, 0);
    combine(s, plane(s, LT_GATE_RESET), plane(s, LT_GATE_RESET), plane(s, s->state), none);
}

static void gru_after_reset(const lt_cell_step *s) {
    multiply(s, LT_GATE_NEW, LT_GATE_RESET, LT_GATE_NEW, 1, false);
    finish_gru(s);
}

static void lstm_gate(const lt_cell_step *s, int gate, lt_cell_rows cells) {
    int peepholes = ((const lt_recurrent_attrs *)s->call->node->attrs)->vector;
    if (peepholes)
        combine(s, plane(s, gate), cells, operand(s, peepholes, gate), plane(s, gate));
    activate_gate(s, gate, 0);
}

static void lstm(const lt_cell_step *s) {
    const lt_recurrent_attrs *attrs = s->call->node->attrs;
    lt_cell_rows c = plane(s, s->state + 1), new_c = plane(s, s->spare + 1), new_h = plane(s, s->spare);
    multiply(s, 0, s->state, 0, 4, false);
    lstm_gate(s, LT_GATE_INPUT, c);
    if (attrs->recurrence.cell == LT_CELL_LSTM_COUPLED)
        apply(s, &complement, LT_GATE_FORGET, LT_GATE_INPUT);
    else
        lstm_gate(s, LT_GATE_FORGET, c);
    activate_gate(s, LT_GATE_CELL, 1);
    combine(s, new_c, plane(s, LT_GATE_INPUT), plane(s, LT_GATE_CELL), none);
    combine(s, new_c, plane(s, LT_GATE_FORGET), c, new_c);
    lstm_gate(s, LT_GATE_OUTPUT, new_c);
    apply(s, &attrs->activations[2], s->spare, s->spare + 1);
    combine(s, new_h, new_h, plane(s, LT_GATE_OUTPUT), none);
    finish(s);
}

/* ---- The gradient. It updates its state in place. ---- */

static void gate_gradient(const lt_cell_step *s, int gate, int from) {
    combine(s, plane(s, gate), plane(s, from), operand(s, LT_RECURRENT_SLOPES + gate, 0), none);
    give(s, gate, gate);
}

static void scale(const lt_cell_step *s, int index, int input) {
    combine(s, plane(s, index), plane(s, index), operand(s, input, 0), none);
}

static void to_gates(const lt_cell_step *s) {
    const lt_recurrent_gradient_attrs *attrs = s->call->node->attrs;
    lt_cell cell = attrs->recurrence.cell;
    for (int part = 0; part < lt_state_parts(cell); part++)
        combine(s, plane(s, s->state + part), plane(s, s->state + part), none, operand(s, LT_RECURRENT_INPUT, part));
    if (lt_is_lstm(cell))
        combine(s, plane(s, s->state + 1), plane(s, s->state), operand(s, attrs->through, 0), plane(s, s->state + 1));
    for (int gate = 0; gate < lt_gate_count(cell); gate++)
        if (cell != LT_CELL_GRU_RESET_FIRST || gate != LT_GATE_RESET)
            gate_gradient(s, gate, s->state + (lt_is_lstm(cell) && gate != LT_GATE_OUTPUT));
    if (attrs->keep)
        scale(s, s->state, attrs->keep);
    if (attrs->forget)
        scale(s, s->state + 1, attrs->forget);
    if (cell == LT_CELL_GRU)
        scale(s, LT_GATE_NEW, attrs->reset);
}

static void through_reset(const lt_cell_step *s) {
    const lt_recurrent_gradient_attrs *attrs = s->call->node->attrs;
    multiply(s, s->spare, LT_GATE_NEW, LT_GATE_NEW, 1, false);
    gate_gradient(s, LT_GATE_RESET, s->spare);
    combine(s, plane(s, s->state), plane(s, s->spare), operand(s, attrs->reset, 0), plane(s, s->state));
}

static void to_state(const lt_cell_step *s) {
    const lt_recurrent_gradient_attrs *attrs = s->call->node->attrs;
    lt_cell cell = attrs->recurrence.cell;
    for (int gate = 0; gate < lt_gate_count(cell) - (cell == LT_CELL_GRU_RESET_FIRST); gate++)
        multiply(s, s->state, gate, gate, 1, gate > 0 || attrs->keep);
    for (int part = 0; part < lt_state_parts(cell); part++)
        give(s, lt_gate_count(cell) + part, s->state + part);
}

const lt_cell_phase *lt_cell_phases(const lt_node *node) {
    static const lt_cell_phase layers[][3] = {
        [LT_CELL_RNN] = {rnn},
        [LT_CELL_GRU] = {gru},
        [LT_CELL_GRU_RESET_FIRST] = {reset_state, gru_after_reset},
        [LT_CELL_LSTM] = {lstm},
        [LT_CELL_LSTM_COUPLED] = {lstm},
    };
    static const lt_cell_phase gradients[][4] = {{to_gates, to_state}, {to_gates, through_reset, to_state}};
    lt_cell cell = lt_recurrence_of(node)->cell;
    return node->op == &lt_op_recurrent ? layers[cell] : gradients[cell == LT_CELL_GRU_RESET_FIRST];
}
