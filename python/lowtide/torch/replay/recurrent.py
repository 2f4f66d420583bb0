"""Recurrent layers and their gradients, one step after another. The library's src/ops/recurrent has the formulas."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .steps import Node, Step

_INPUT, _WEIGHTS, _INITIAL = range(3)
_SLOPES = _WEIGHTS + 1

FUNCTIONS: dict[str, Callable[[Tensor, float, float], Tensor]] = {
    "sigmoid": lambda x, *_: x.sigmoid(),
    "tanh": lambda x, *_: x.tanh(),
    "relu": lambda x, *_: x.relu(),
    "affine": lambda x, alpha, beta: alpha * x + beta,
    "leakyrelu": lambda x, alpha, _: F.leaky_relu(x, alpha),
    "thresholdedrelu": lambda x, alpha, _: F.threshold(x, alpha, 0),
    "scaledtanh": lambda x, alpha, beta: alpha * (beta * x).tanh(),
    "hardsigmoid": lambda x, alpha, beta: (alpha * x + beta).clamp(0, 1),
    "elu": lambda x, alpha, _: F.elu(x, alpha),
    "softsign": lambda x, *_: F.softsign(x),
    "softplus": lambda x, *_: F.softplus(x),
}

# From the state, and the operands at one step of time, to the next state and the step's results.
Advance = Callable[[Tensor, Sequence[Tensor]], tuple[Tensor, Tensor]]


def _unpacked(node: Node, packed: Tensor) -> Tensor:
    """The weights as [gates, depth, results]."""
    units = node.one("units")
    return packed.view(node.one("gates"), -1, units, node.one("panel")).transpose(1, 2).flatten(2)[..., :units]


def _scan(step: Step, operands: Sequence[Tensor], initial: Tensor, advance: Advance) -> Tensor:
    node, (_, times, channels) = step.node, step.region
    reverse = node.one("reverse")
    carry = operands[-1].view(initial.dtype).view(initial.shape) if step.carry else initial
    starts = times.stop == node.shape[1] if reverse else times.start == 0
    state, results = initial if starts else carry, initial.new_empty(step.target.shape)
    for time in range(len(times))[:: -1 if reverse else 1]:
        now = [x[:, time] if x.dim() == 3 and x.shape[1] == len(times) else x for x in operands[: len(node.inputs)]]
        state, result = advance(state, now)
        results[:, time] = result[:, channels.start : channels.stop]
    if step.carry:
        carry.copy_(state)
    return results


class _Cell:
    """The layer's step."""

    def __init__(self, node: Node, operands: Sequence[Tensor]) -> None:
        self.node, self.kind, self.units = node, node.one("cell"), node.one("units")
        self.activations = list(node.per_axis("functions", "alphas", "betas"))
        self.weights = _unpacked(node, operands[_WEIGHTS])
        self.vector = operands[node.one("vector")].view(-1, self.units) if node.one("vector") else None

    def activate(self, activation: int, x: Tensor) -> Tensor:
        function, alpha, beta = self.activations[activation]
        clip = self.node.one("clip") if activation < 2 else 0
        return FUNCTIONS[function](x.clamp(-clip, clip) if clip else x, alpha, beta)

    def gru(self, x: Sequence[Tensor], h: Tensor) -> Tensor:
        z, r = (self.activate(0, torch.addmm(x[gate], h, self.weights[gate])) for gate in (0, 1))
        if self.kind == "gru_reset_first":
            recurrent = (r * h) @ self.weights[2]
        else:
            recurrent = r * (
                h @ self.weights[2] if self.vector is None else torch.addmm(self.vector, h, self.weights[2])
            )
        return torch.lerp(self.activate(1, x[2] + recurrent), h, z)

    def lstm(self, x: Sequence[Tensor], h: Tensor, c: Tensor) -> Tensor:
        def gate(index: int, cells: Tensor) -> Tensor:
            total = torch.addmm(x[index], h, self.weights[index])
            return self.activate(0, total if self.vector is None else total.addcmul_(cells, self.vector[index]))

        i = gate(0, c)
        forget = 1 - i if self.kind == "lstm_coupled" else gate(2, c)
        c = (forget * c).addcmul_(i, self.activate(1, torch.addmm(x[3], h, self.weights[3])))
        return torch.cat([gate(1, c) * self.activate(2, c), c], 1)

    def advance(self, state: Tensor, now: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        x = now[_INPUT].split(self.units, 1)
        if self.kind == "rnn":
            after = self.activate(0, torch.addmm(x[0], state, self.weights[0]))
        else:
            after = self.gru(x, state) if self.kind.startswith("gru") else self.lstm(x, *state.split(self.units, 1))
        if mask := self.node.one("mask"):
            after = torch.where(now[mask], after, state)
        return after, after


def layer(step: Step, *operands: Tensor) -> Tensor:
    return _scan(step, operands, operands[_INITIAL][:, 0], _Cell(step.node, operands).advance)


def gradient(step: Step, *operands: Tensor) -> Tensor:
    node = step.node
    kind, weights = node.one("cell"), _unpacked(node, operands[_WEIGHTS])

    def advance(state: Tensor, now: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        dh, *cells = (state + now[_INPUT]).split(node.one("units"), 1)
        dc = torch.addcmul(cells[0], dh, now[node.one("through")]) if cells else dh
        gates = [(dh if gate == 1 else dc) * now[_SLOPES + gate] for gate in range(len(weights))]
        before = dh * now[node.one("keep")] if node.one("keep") else torch.zeros_like(dh)
        terms = list(gates)
        if kind == "gru":
            terms[2] = gates[2] * now[node.one("reset")]
        elif kind == "gru_reset_first":
            through_reset = terms.pop() @ weights[2]
            terms[1] = gates[1] = through_reset * now[_SLOPES + 1]
            before.addcmul_(through_reset, now[node.one("reset")])
        for gate, term in enumerate(terms):
            before.addmm_(term, weights[gate])
        state = torch.cat([before, dc * now[node.one("forget")]], 1) if cells else before
        return state, torch.cat([*gates, state], 1)

    return _scan(step, operands, torch.zeros_like(operands[_INPUT][:, 0]), advance)
