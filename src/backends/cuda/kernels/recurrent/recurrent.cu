/* A recurrent layer and its gradient, whose formulas are in src/ops/recurrent. It needs the settings NUMBER and CELL.
 */
#include "backends/cuda/kernels/common/base.cuh"
#include "backends/cuda/kernels/recurrent/arguments.h"

/* These follow the enumerations and the constants of src/ops/recurrent. */
enum { RNN, GRU, GRU_RESET_FIRST, LSTM, LSTM_COUPLED };
enum { SIGMOID, TANH, RELU, AFFINE, LEAKY_RELU, THRESHOLDED_RELU, SCALED_TANH, HARD_SIGMOID, ELU, SOFTSIGN };
enum { INPUT, WEIGHTS, INITIAL, SLOPES = INITIAL };
constexpr int PANEL = 16;

constexpr int GATES = CELL >= LSTM ? 4 : CELL == RNN ? 1 : 3, PARTS = CELL >= LSTM ? 2 : 1;
constexpr int FIRST_STATE = 4, SECOND_STATE = 6;

using arguments = lt_cuda_recurrent_arguments;

/* A block goes through its units a tile at a time. The first threads own one unit of the tile each, and all threads
 * share its products. */
struct place {
    i64 sample, time;
    int width, unit;
    bool owns;
    NUMBER *planes, *partial;
};

INLINE NUMBER &plane(const arguments &a, const place &p, int index) {
    return p.planes[index * a.units + p.unit];
}

INLINE char *element(const lt_cuda_view &view, const place &p, i64 channel) {
    return view.data + offset(view, 0, p.sample) + offset(view, 1, p.time) + offset(view, 2, channel);
}

INLINE NUMBER operand(const arguments &a, const place &p, int input, int part = 0) {
    return *(const NUMBER *)element(a.inputs[input], p, (i64)part * a.units + p.unit);
}

INLINE NUMBER from_vector(const arguments &a, const place &p, int part) {
    const lt_cuda_view &view = a.inputs[a.vector];
    return *(const NUMBER *)(view.data + offset(view, 0, (i64)part * a.units + p.unit));
}

INLINE void give(const arguments &a, const place &p, int part, NUMBER x) {
    const i64 channel = (i64)part * a.units + p.unit;
    if (channel >= a.first_channel && channel < a.end_channel)
        *(NUMBER *)element(a.output, p, channel) = x;
}

/* Multiplies by the weights of COUNT gates, for the owners of the tile. Gate i of them reads the plane `source` + i *
 * `source_step`. The threads of one unit divide the gates and the depth among them. */
template <int COUNT>
INLINE void multiply(const arguments &a, const place &p, int first_gate, int source, int source_step, NUMBER *sums) {
    const int lane = threadIdx.x / p.width, slices = THREADS / p.width / COUNT, gate = lane % COUNT;
    NUMBER sum = 0;
    if (lane < slices * COUNT && p.unit < a.units) {
        const i64 panel = (i64)(first_gate + gate) * ((a.units + PANEL - 1) / PANEL) + p.unit / PANEL;
        const NUMBER *weights = (const NUMBER *)a.inputs[WEIGHTS].data + panel * a.units * PANEL + p.unit % PANEL;
        const NUMBER *values = p.planes + (source + gate * source_step) * a.units;
#pragma unroll 8
        for (int k = lane / COUNT; k < a.units; k += slices)
            sum += values[k] * weights[k * PANEL];
    }
    p.partial[threadIdx.x] = sum;
    __syncthreads();
    for (int i = 0; i < COUNT; i++) {
        sums[i] = 0;
        for (int slice = 0; p.owns && slice < slices; slice++)
            sums[i] += p.partial[(slice * COUNT + i) * p.width + threadIdx.x];
    }
}

/* Calls step(place, number of the step, phase within it) for each tile in each phase. */
template <class Step> INLINE void run(const arguments &a, bool is_layer, Step step) {
    __shared__ NUMBER shared_planes[LT_CUDA_CELL_PLANES * LT_CUDA_SHARED_UNITS], partial[THREADS];
    place p = {blockIdx.x / a.unit_blocks, 0, a.planes || a.units <= PANEL ? PANEL : THREADS / 4, 0, false};
    p.planes = a.planes ? (NUMBER *)a.planes + p.sample * LT_CUDA_CELL_PLANES * a.units : shared_planes;
    p.partial = partial;
    const int last_state = is_layer && a.steps % 2 ? SECOND_STATE : FIRST_STATE;
    for (i64 phase = a.first_phase; phase < a.end_phase; phase++) {
        const i64 done = (phase - 1) / a.step_phases;
        p.time = phase == 0 ? 0 : a.reverse ? a.steps - 1 - done : done;
        for (int first = blockIdx.x % a.unit_blocks * p.width; first < a.units; first += a.unit_blocks * p.width) {
            p.unit = first + threadIdx.x % p.width;
            p.owns = threadIdx.x < p.width && p.unit < a.units;
            if (phase > 0 && done < a.steps)
                step(p, done, (int)((phase - 1) % a.step_phases));
            for (int part = 0; p.owns && part < PARTS; part++) {
                const i64 at = (p.sample * PARTS + part) * a.units + p.unit;
                if (phase == 0 && !a.starts)
                    plane(a, p, FIRST_STATE + part) = ((const NUMBER *)a.carry)[at];
                else if (phase == 0)
                    plane(a, p, FIRST_STATE + part) = is_layer ? operand(a, p, INITIAL, part) : 0;
                else if (done == a.steps && a.carry)
                    ((NUMBER *)a.carry)[at] = plane(a, p, last_state + part);
            }
            __syncthreads();
        }
    }
}

/* ---- The layer ---- */

RARE NUMBER activated(lt_cuda_gate_activation f, NUMBER x) {
    switch (f.function) {
    case SIGMOID:
        return 1 / (1 + exp(-x));
    case TANH:
        return tanh(x);
    case RELU:
        return x <= 0 ? 0 : x;
    case AFFINE:
        return f.alpha * x + f.beta;
    case LEAKY_RELU:
        return x > 0 ? x : f.alpha * x;
    case THRESHOLDED_RELU:
        return x <= f.alpha ? 0 : x;
    case SCALED_TANH:
        return f.alpha * tanh(f.beta * x);
    case HARD_SIGMOID:
        return clamped<NUMBER>(f.alpha * x + f.beta, 0, 1);
    case ELU:
        return x > 0 ? x : f.alpha * expm1(x);
    case SOFTSIGN:
        return x / (1 + fabs(x));
    default:
        return greater<NUMBER>(x, 0) + log1p(exp(-fabs(x)));
    }
}

INLINE NUMBER gate(const arguments &a, const place &p, int index, int activation, NUMBER sum) {
    sum += operand(a, p, INPUT, index);
    return activated(a.activations[activation], a.clip > 0 ? clamped<NUMBER>(sum, -a.clip, a.clip) : sum);
}

INLINE NUMBER lstm_gate(const arguments &a, const place &p, int index, const NUMBER *sums, NUMBER c) {
    return gate(a, p, index, 0, a.vector ? sums[index] + c * from_vector(a, p, index) : sums[index]);
}

/* `state` holds the state before the step, and gets that after it. */
INLINE void advance(const arguments &a, const place &p, const NUMBER *sums, NUMBER *state) {
    if constexpr (CELL == RNN) {
        state[0] = gate(a, p, 0, 0, sums[0]);
    } else if constexpr (CELL == GRU_RESET_FIRST) {
        state[0] = (1 - plane(a, p, 0)) * gate(a, p, 2, 1, sums[0]) + plane(a, p, 0) * state[0];
    } else if constexpr (CELL == GRU) {
        const NUMBER z = gate(a, p, 0, 0, sums[0]), r = gate(a, p, 1, 0, sums[1]);
        state[0] = (1 - z) * gate(a, p, 2, 1, r * (a.vector ? sums[2] + from_vector(a, p, 0) : sums[2])) + z * state[0];
    } else {
        const NUMBER i = lstm_gate(a, p, 0, sums, state[1]);
        const NUMBER e = CELL == LSTM_COUPLED ? 1 - i : lstm_gate(a, p, 2, sums, state[1]);
        state[1] = e * state[1] + i * gate(a, p, 3, 1, sums[3]);
        state[0] = lstm_gate(a, p, 1, sums, state[1]) * activated(a.activations[2], state[1]);
    }
}

KERNEL(layer, arguments) {
    run(a, true, [&](const place &p, i64 done, int phase) {
        const int before = done % 2 ? SECOND_STATE : FIRST_STATE, after = FIRST_STATE + SECOND_STATE - before;
        NUMBER sums[4], state[2];
        if (CELL == GRU_RESET_FIRST && phase == 0) {
            multiply<2>(a, p, 0, before, 0, sums);
            if (p.owns) {
                plane(a, p, 0) = gate(a, p, 0, 0, sums[0]);
                plane(a, p, 1) = gate(a, p, 1, 0, sums[1]) * plane(a, p, before);
            }
            return;
        }
        if constexpr (CELL == GRU_RESET_FIRST)
            multiply<1>(a, p, 2, 1, 0, sums);
        else
            multiply<GATES>(a, p, 0, before, 0, sums);
        if (!p.owns)
            return;
        for (int part = 0; part < PARTS; part++)
            state[part] = plane(a, p, before + part);
        if (!a.mask || *element(a.inputs[a.mask], p, 0))
            advance(a, p, sums, state);
        for (int part = 0; part < PARTS; part++)
            give(a, p, part, plane(a, p, after + part) = state[part]);
    });
}

/* ---- The gradient ---- */

INLINE void to_gates(const arguments &a, const place &p) {
    const NUMBER dh = plane(a, p, FIRST_STATE) + operand(a, p, INPUT);
    NUMBER dc = dh;
    if constexpr (CELL >= LSTM) {
        dc = plane(a, p, FIRST_STATE + 1) + operand(a, p, INPUT, 1) + dh * operand(a, p, a.through);
        give(a, p, GATES + 1, plane(a, p, FIRST_STATE + 1) = dc * operand(a, p, a.forget));
    }
    for (int i = 0; i < GATES; i++) {
        if (CELL == GRU_RESET_FIRST && i == 1)
            continue;
        const NUMBER d = (i == 1 ? dh : dc) * operand(a, p, SLOPES + i);
        give(a, p, i, d);
        plane(a, p, i) = CELL == GRU && i == 2 ? d * operand(a, p, a.reset) : d;
    }
    plane(a, p, FIRST_STATE) = a.keep ? dh * operand(a, p, a.keep) : 0;
}

KERNEL(gradient, arguments) {
    run(a, false, [&](const place &p, i64, int phase) {
        constexpr int COUNT = CELL == GRU_RESET_FIRST ? 2 : GATES;
        NUMBER sums[4];
        if (phase == 0) {
            if (p.owns)
                to_gates(a, p);
        } else if (CELL == GRU_RESET_FIRST && phase == 1) {
            multiply<1>(a, p, 2, 2, 0, sums);
            if (p.owns) {
                give(a, p, 1, plane(a, p, 1) = sums[0] * operand(a, p, SLOPES + 1));
                plane(a, p, FIRST_STATE) += sums[0] * operand(a, p, a.reset);
            }
        } else {
            multiply<COUNT>(a, p, 0, 0, 1, sums);
            for (int i = 1; i < COUNT; i++)
                sums[0] += sums[i];
            if (p.owns)
                give(a, p, GATES, plane(a, p, FIRST_STATE) += sums[0]);
        }
    });
}
