/* The operations of recurrent layers in float64, as plain loops. */
#include <math.h>

#include "backends/cpu/kernels/recurrent.h"

static double *at(lt_cell_rows matrix, int64_t row, int64_t column) {
    return (double *)(matrix.data + row * matrix.stride) + column;
}

static void combine(const lt_cell_operation *o) {
    for (int64_t row = 0; row < o->rows; row++)
        for (int64_t i = 0; i < o->columns; i++) {
            double x = *at(o->a, row, i) * (o->b.data ? *at(o->b, row, i) : 1);
            *at(o->out, row, i) = o->c.data ? x + *at(o->c, row, i) : x;
        }
}

/* Unlike fmin and fmax, this keeps NaN. */
static double clamped(double x, double low, double high) {
    return x < low ? low : x > high ? high : x;
}

static double activated(const lt_gate_activation *activation, double x) {
    double alpha = activation->alpha, beta = activation->beta;
    switch (activation->function) {
    case LT_GATE_SIGMOID:
        return 1 / (1 + exp(-x));
    case LT_GATE_TANH:
        return tanh(x);
    case LT_GATE_RELU:
        return x <= 0 ? 0 : x;
    case LT_GATE_AFFINE:
        return alpha * x + beta;
    case LT_GATE_LEAKY_RELU:
        return x > 0 ? x : alpha * x;
    case LT_GATE_THRESHOLDED_RELU:
        return x <= alpha ? 0 : x;
    case LT_GATE_SCALED_TANH:
        return alpha * tanh(beta * x);
    case LT_GATE_HARD_SIGMOID:
        return clamped(alpha * x + beta, 0, 1);
    case LT_GATE_ELU:
        return x > 0 ? x : alpha * expm1(x);
    case LT_GATE_SOFTSIGN:
        return x / (1 + fabs(x));
    default:
        return fmax(x, 0) + log1p(exp(-fabs(x)));
    }
}

static void activate(const lt_cell_operation *o, const lt_gate_activation *activation, float clip) {
    for (int64_t row = 0; row < o->rows; row++)
        for (int64_t i = 0; i < o->columns; i++) {
            double x = *at(o->a, row, i) + (o->c.data ? *at(o->c, row, i) : 0);
            *at(o->out, row, i) = activated(activation, clip > 0 ? clamped(x, -clip, clip) : x);
        }
}

static void multiply(const lt_cell_product *p) {
    for (int64_t column = 0; column < p->columns; column += LT_UNIT_PANEL)
        for (int64_t row = 0; row < p->rows; row++) {
            const double *weights = (const double *)p->weights + column * p->depth, *source = at(p->sources, row, 0);
            double sums[LT_UNIT_PANEL] = {0}, *out = at(p->out, row, column);
            for (int64_t k = 0; k < p->depth; k++)
                for (int i = 0; i < LT_UNIT_PANEL; i++)
                    sums[i] += source[k] * weights[k * LT_UNIT_PANEL + i];
            for (int i = 0; i < LT_UNIT_PANEL; i++)
                out[i] = p->adds ? out[i] + sums[i] : sums[i];
        }
}

const lt_cell_kernels lt_double_cell_kernels = {combine, activate, multiply};
