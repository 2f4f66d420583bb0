/* The activations that the gates of a recurrent layer may have. They are those of ONNX. */
#ifndef LT_OPS_RECURRENT_ACTIVATION_H
#define LT_OPS_RECURRENT_ACTIVATION_H

#include "graph/graph.h"

typedef enum lt_gate_function {
    LT_GATE_SIGMOID,
    LT_GATE_TANH,
    LT_GATE_RELU,
    LT_GATE_AFFINE,           /* alpha * x + beta */
    LT_GATE_LEAKY_RELU,       /* x > 0 ? x : alpha * x */
    LT_GATE_THRESHOLDED_RELU, /* x <= alpha ? 0 : x */
    LT_GATE_SCALED_TANH,      /* alpha * tanh(beta * x) */
    LT_GATE_HARD_SIGMOID,     /* clamp(alpha * x + beta, 0, 1) */
    LT_GATE_ELU,              /* x > 0 ? x : alpha * (exp(x) - 1) */
    LT_GATE_SOFTSIGN,         /* x / (1 + |x|) */
    LT_GATE_SOFTPLUS,
    LT_GATE_FUNCTIONS
} lt_gate_function;

/* The name that ONNX has for it, in lower case. */
const char *lt_gate_function_name(lt_gate_function function);

typedef struct lt_gate_activation {
    lt_gate_function function;
    float alpha, beta;
} lt_gate_activation;

typedef struct lt_activated {
    lt_node *value, *slope;
} lt_activated;

/* Appends the maps for an activation of `x` and for its derivative. Unless `clip` is 0, `x` is first clamped to
 * [-clip, clip]. */
lt_activated lt_activate_gate(lt_graph *graph, const lt_gate_activation *activation, float clip, lt_node *x);

#endif
