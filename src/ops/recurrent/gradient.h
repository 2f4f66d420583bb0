/* Backpropagation through time. Given the states, the gates of all steps can be computed again at once, by ordinary
 * products and maps, and so can their derivatives. What remains is a linear scan in the other direction, which is this
 * primitive. So the forward pass saves nothing but its states, and the scan knows no activations.
 *
 * The scan's state is the gradient of the layer's state, (dh, dc), and starts as zeros. Each step first adds the
 * gradient of the layer's result to it. Then it computes the gradient d0, d1... of each gate's input, and the gradient
 * of the state before the layer's step. Below, K0, K1... are the slopes, and R0', R1'... the transposed weights.
 *
 *   RNN              d0 = dh * K0;  dh = dh * keep + d0 R0'
 *   GRU              dn = dh * Kn for each gate n;  dh = dh * keep + d0 R0' + d1 R1' + (d2 * reset) R2'
 *   GRU_RESET_FIRST  d0 = dh * K0;  d2 = dh * K2;  e = d2 R2';  d1 = e * K1;
 *                    dh = dh * keep + e * reset + d0 R0' + d1 R1'
 *   LSTM             dc += dh * through;  d1 = dh * K1, and dn = dc * Kn for the other gates;
 *                    dc = dc * forget;  dh = dh * keep + the sum of dn Rn'
 *
 * The result's channels are d0, d1..., and then the scan's state if the attributes ask for it. */
#ifndef LT_OPS_RECURRENT_GRADIENT_H
#define LT_OPS_RECURRENT_GRADIENT_H

#include "ops/recurrent/recurrent.h"

/* The first input is the gradient of the layer's result, and the second the packed transposed weights. Then come the
 * slopes, one for each gate, and the other factors. Each of those is [batch, time, units]. */
enum { LT_RECURRENT_SLOPES = LT_RECURRENT_WEIGHTS + 1 };

typedef struct lt_recurrent_gradient_attrs {
    lt_recurrence_attrs recurrence;
    int keep, reset, through, forget; /* The indices of these inputs. Where `keep` is left out, it is 0. */
    int64_t gives_state;
} lt_recurrent_gradient_attrs;

extern const lt_op lt_op_recurrent_gradient;

/* The lt_op.grad of lt_op_recurrent. */
lt_node *lt_recurrent_grad(lt_graph *graph, lt_node *node, lt_node *gradient, int input);

#endif
