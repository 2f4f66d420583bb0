/* One direction of an LSTM, a GRU or a plain RNN, as a scan over time. The product of the input with its weights does
 * not depend on the state, so it lies outside, as an ordinary product:
 *
 *     x -> matmul + bias -> recurrent(input, packed weights, initial state, [mask], [vector]) -> the state of each step
 *
 * Tensors are [batch, time, channels], and all float32 or all float64. With H units, the state is the H outputs `h`,
 * and for an LSTM then the H cells `c`. Below, x0, x1... are the gates' parts of the input, R0, R1... their recurrent
 * weights, and f, g and k the activations. f and g clip their operand first. The order of the gates is ONNX's. */
#ifndef LT_OPS_RECURRENT_RECURRENT_H
#define LT_OPS_RECURRENT_RECURRENT_H

#include "ops/recurrent/activation.h"

typedef enum lt_cell {
    /* h' = f(x0 + h R0) */
    LT_CELL_RNN,

    /* z = f(x0 + h R0);  r = f(x1 + h R1);  n = g(x2 + r * (h R2 + vector));  h' = (1 - z) * n + z * h */
    LT_CELL_GRU,

    /* The same, but n = g(x2 + (r * h) R2). It takes no vector. */
    LT_CELL_GRU_RESET_FIRST,

    /* i = f(x0 + h R0 + c * P0);  e = f(x2 + h R2 + c * P2);  c' = e * c + i * g(x3 + h R3);
     * o = f(x1 + h R1 + c' * P1);  h' = o * k(c').  The vector holds the peepholes P0, P1 and P2. */
    LT_CELL_LSTM,

    /* The same, but e = 1 - i. */
    LT_CELL_LSTM_COUPLED
} lt_cell;

enum { LT_GATE_UPDATE, LT_GATE_RESET, LT_GATE_NEW };
enum { LT_GATE_INPUT, LT_GATE_OUTPUT, LT_GATE_FORGET, LT_GATE_CELL, LT_MOST_GATES };

static inline bool lt_is_lstm(lt_cell cell) {
    return cell >= LT_CELL_LSTM;
}

static inline int lt_gate_count(lt_cell cell) {
    return lt_is_lstm(cell) ? 4 : cell == LT_CELL_RNN ? 1 : 3;
}

/* The state has this many times as many channels as the layer has units. */
static inline int lt_state_parts(lt_cell cell) {
    return lt_is_lstm(cell) ? 2 : 1;
}

/* What both the layer and its gradient have at the start of their attributes. */
typedef struct lt_recurrence_attrs {
    int64_t units;
    lt_cell cell;
    int reverse; /* True if the node goes from the last step to the first. */
} lt_recurrence_attrs;

static inline const lt_recurrence_attrs *lt_recurrence_of(const lt_node *node) {
    return node->attrs;
}

typedef struct lt_recurrent_attrs {
    lt_recurrence_attrs recurrence;
    lt_gate_activation activations[3]; /* f, g and k. Those that the cell does not use are ignored. */
    float clip;                        /* 0 for none. */
    int mask, vector;                  /* The indices of these inputs, or 0 if they are left out. */
} lt_recurrent_attrs;

enum { LT_RECURRENT_INPUT, LT_RECURRENT_WEIGHTS, LT_RECURRENT_INITIAL };
enum { LT_BATCH_AXIS, LT_TIME_AXIS, LT_STATE_AXIS };

extern const lt_op lt_op_recurrent;

typedef struct lt_recurrent_spec {
    lt_cell cell;
    bool reverse;
    lt_gate_activation activations[3];
    float clip;
    lt_node *input;   /* [batch, time, gates * units] */
    lt_node *weights; /* [gates * units, units] */
    lt_node *initial; /* [batch, 1, state], or NULL for zeros */
    lt_node *mask;    /* NULL, or bool [batch, time, 1]. Where it is false, a step leaves the state as it was. */
    lt_node *vector;  /* NULL, or [units] for LT_CELL_GRU and [3 * units] for an LSTM */
} lt_recurrent_spec;

/* Returns a spec without operands that has the cell's usual activations. */
lt_recurrent_spec lt_usual_recurrent_spec(lt_cell cell);

/* Returns the state after each step, as [batch, time, state]. */
lt_node *lt_recurrent(lt_graph *graph, const lt_recurrent_spec *spec);

/* Returns the slice of a scan's result that is computed last, with size 1 on the scan's axis. For a recurrent layer
 * that is the final state, in the form of the initial one. The scan must have at least one step. Other readers of the
 * scan can stream beside this one. */
lt_node *lt_final_state(lt_graph *graph, lt_node *scan);

/* ---- Packed weights ----
 *
 * The primitive takes its weights as a flat tensor with the order [gate][panel][depth][LT_UNIT_PANEL]: a panel holds
 * the weights of LT_UNIT_PANEL neighbouring results, and the last panel of a gate is filled with zeros. Plain copies
 * do the packing, so it is the same on every backend. */
#define LT_UNIT_PANEL 16

static inline int64_t lt_padded_units(int64_t units) {
    return lt_round_up(units, LT_UNIT_PANEL);
}

/* These convert between that form and [gates, results, depth]. Both of the last two sizes are the number of units. */
lt_node *lt_pack_recurrent_weights(lt_graph *graph, lt_node *weights);
lt_node *lt_unpack_recurrent_weights(lt_graph *graph, lt_node *packed, const lt_recurrence_attrs *recurrence);

/* These serve as lt_op.scan and lt_op.needs, for the layer and for its gradient. */
lt_scan lt_recurrence_scan(const lt_node *node);
void lt_recurrence_needs(const lt_node *node, const lt_region *region, int input, lt_region *need);

#endif
