/* The formulas of ops/recurrent/recurrent.h and ops/recurrent/gradient.h, for one sample and one step at a time. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ops/recurrent/gradient.h"
#include "support/naive.h"

typedef struct moment {
    const lt_node *node;
    double *const *values;
    int64_t units, sample, time;
} moment;

static double operand(const moment *m, int input, int part, int64_t unit) {
    const lt_node *x = m->node->inputs[input];
    int64_t channel = part * m->units + unit;
    return x->shape.rank == 1 ? m->values[x->id][channel]
                              : naive_at(m->values, x, (int64_t[]){m->sample, m->time, channel});
}

static double product(const moment *m, const double *source, int gate, int64_t unit) {
    const double *weights = m->values[m->node->inputs[LT_RECURRENT_WEIGHTS]->id];
    int64_t panel = gate * lt_ceil_div(m->units, LT_UNIT_PANEL) + unit / LT_UNIT_PANEL;
    double sum = 0;
    for (int64_t k = 0; k < m->units; k++)
        sum += source[k] * weights[(panel * m->units + k) * LT_UNIT_PANEL + unit % LT_UNIT_PANEL];
    return sum;
}

static double activated(const lt_gate_activation *activation, double x) {
    double alpha = activation->alpha, beta = activation->beta;
    const double results[LT_GATE_FUNCTIONS] = {
        [LT_GATE_SIGMOID] = 1 / (1 + exp(-x)),
        [LT_GATE_TANH] = tanh(x),
        [LT_GATE_RELU] = fmax(x, 0),
        [LT_GATE_AFFINE] = alpha * x + beta,
        [LT_GATE_LEAKY_RELU] = x > 0 ? x : alpha * x,
        [LT_GATE_THRESHOLDED_RELU] = x > alpha ? x : 0,
        [LT_GATE_SCALED_TANH] = alpha * tanh(beta * x),
        [LT_GATE_HARD_SIGMOID] = fmin(fmax(alpha * x + beta, 0), 1),
        [LT_GATE_ELU] = x > 0 ? x : alpha * (exp(x) - 1),
        [LT_GATE_SOFTSIGN] = x / (1 + fabs(x)),
        [LT_GATE_SOFTPLUS] = log(1 + exp(x)),
    };
    return results[activation->function];
}

static double gate(const moment *m, int index, int64_t unit, int activation, double sum) {
    const lt_recurrent_attrs *attrs = m->node->attrs;
    sum += operand(m, LT_RECURRENT_INPUT, index, unit);
    return activated(&attrs->activations[activation],
                     attrs->clip > 0 ? fmin(fmax(sum, -attrs->clip), attrs->clip) : sum);
}

static double vector(const moment *m, int part, int64_t unit) {
    const lt_recurrent_attrs *attrs = m->node->attrs;
    return attrs->vector ? operand(m, attrs->vector, part, unit) : 0;
}

static void layer_step(const moment *m, const double *h, double *after, double *reset) {
    const lt_recurrent_attrs *attrs = m->node->attrs;
    lt_cell cell = attrs->recurrence.cell;
    for (int64_t u = 0; cell == LT_CELL_GRU_RESET_FIRST && u < m->units; u++)
        reset[u] = h[u] * gate(m, 1, u, 0, product(m, h, 1, u));
    for (int64_t u = 0; u < m->units; u++) {
        if (cell == LT_CELL_RNN) {
            after[u] = gate(m, 0, u, 0, product(m, h, 0, u));
        } else if (!lt_is_lstm(cell)) {
            double z = gate(m, 0, u, 0, product(m, h, 0, u)), r = gate(m, 1, u, 0, product(m, h, 1, u));
            double sum = cell == LT_CELL_GRU ? r * (product(m, h, 2, u) + vector(m, 0, u)) : product(m, reset, 2, u);
            after[u] = (1 - z) * gate(m, 2, u, 1, sum) + z * h[u];
        } else {
            double c = h[m->units + u], i = gate(m, 0, u, 0, product(m, h, 0, u) + c * vector(m, 0, u));
            double e = cell == LT_CELL_LSTM ? gate(m, 2, u, 0, product(m, h, 2, u) + c * vector(m, 2, u)) : 1 - i;
            c = after[m->units + u] = e * c + i * gate(m, 3, u, 1, product(m, h, 3, u));
            after[u] =
                gate(m, 1, u, 0, product(m, h, 1, u) + c * vector(m, 1, u)) * activated(&attrs->activations[2], c);
        }
    }
}

/* Moves `m` to the n-th step that the node takes, counted through all samples. Returns where its results go. */
static double *seek(moment *m, int64_t n, double *out) {
    int64_t steps = m->node->shape.dims[LT_TIME_AXIS];
    m->sample = n / steps;
    m->time = lt_recurrence_of(m->node)->reverse ? steps - 1 - n % steps : n % steps;
    return out + (m->sample * steps + m->time) * m->node->shape.dims[LT_STATE_AXIS];
}

void naive_recurrent(const lt_node *node, double *const *values, double *out) {
    const lt_recurrent_attrs *attrs = node->attrs;
    const int64_t *sizes = node->shape.dims;
    moment m = {node, values, attrs->recurrence.units, 0, 0};
    double *reset = calloc((size_t)m.units, sizeof *reset);
    const double *before = NULL;
    for (int64_t n = 0; n < sizes[0] * sizes[1]; n++) {
        double *after = seek(&m, n, out);
        if (n % sizes[1] == 0)
            before = values[node->inputs[LT_RECURRENT_INITIAL]->id] + m.sample * sizes[2];
        if (!attrs->mask || operand(&m, attrs->mask, 0, 0) != 0)
            layer_step(&m, before, after, reset);
        else
            memcpy(after, before, (size_t)sizes[2] * sizeof *after);
        before = after;
    }
    free(reset);
}

/* `d` gets the gradients of the gates, and `terms` what their weights multiply. */
static void gradient_step(const moment *m, double *state, double *d, double *terms) {
    const lt_recurrent_gradient_attrs *attrs = m->node->attrs;
    lt_cell cell = attrs->recurrence.cell;
    int64_t units = m->units;
    for (int64_t u = 0; u < units; u++) {
        double dh = state[u] + operand(m, LT_RECURRENT_INPUT, 0, u), dc = dh;
        if (lt_is_lstm(cell)) {
            dc = state[units + u] + operand(m, LT_RECURRENT_INPUT, 1, u) + dh * operand(m, attrs->through, 0, u);
            state[units + u] = dc * operand(m, attrs->forget, 0, u);
        }
        for (int g = 0; g < lt_gate_count(cell); g++)
            terms[g * units + u] = d[g * units + u] = (g == 1 ? dh : dc) * operand(m, LT_RECURRENT_SLOPES + g, 0, u);
        if (cell == LT_CELL_GRU)
            terms[2 * units + u] *= operand(m, attrs->reset, 0, u);
        state[u] = attrs->keep ? dh * operand(m, attrs->keep, 0, u) : 0;
    }
    for (int64_t u = 0; cell == LT_CELL_GRU_RESET_FIRST && u < units; u++) {
        double e = product(m, d + 2 * units, 2, u);
        terms[units + u] = d[units + u] = e * operand(m, LT_RECURRENT_SLOPES + 1, 0, u);
        terms[2 * units + u] = 0;
        state[u] += e * operand(m, attrs->reset, 0, u);
    }
    for (int64_t u = 0; u < units; u++)
        for (int g = 0; g < lt_gate_count(cell); g++)
            state[u] += product(m, terms + g * units, g, u);
}

void naive_recurrent_gradient(const lt_node *node, double *const *values, double *out) {
    const int64_t *sizes = node->shape.dims;
    moment m = {node, values, lt_recurrence_of(node)->units, 0, 0};
    int64_t gates = lt_gate_count(lt_recurrence_of(node)->cell) * m.units;
    double *state = calloc((size_t)(2 * m.units + gates), sizeof *state);
    for (int64_t n = 0; n < sizes[0] * sizes[1]; n++) {
        double *results = seek(&m, n, out);
        if (n % sizes[1] == 0)
            memset(state, 0, (size_t)(2 * m.units) * sizeof *state);
        gradient_step(&m, state, results, state + 2 * m.units);
        memcpy(results + gates, state, (size_t)(sizes[2] - gates) * sizeof *state);
    }
    free(state);
}
