"""LSTM, GRU and RNN. PyTorch takes them apart into steps even to find their shapes, so traces call stand-ins for them.

A stand-in has the arguments of `torch.lstm` and its kin, and calls one operator for each layer. That operator has no
kernel, and becomes one ONNX node.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .builder import Builder, Value
from .table import translates

# For each kind: the ONNX operator, and which of PyTorch's gates each of its gates is.
_CELLS = {
    "lstm": ("LSTM", (0, 3, 1, 2)),
    "gru": ("GRU", (1, 0, 2)),
    "rnn_tanh": ("RNN", (0,)),
    "rnn_relu": ("RNN", (0,)),
}

_library = torch.library.Library("lowtide", "FRAGMENT")
_library.define(
    "recurrent(Tensor x, Tensor[] states, Tensor[] input_weights, Tensor[] state_weights, Tensor[] biases, "
    "Tensor? lengths, str kind, ScalarType dtype) -> Tensor[]"
)


def _results(x: Tensor, states: Sequence[Tensor], *rest: Any) -> list[Tensor]:
    """The outputs as [time, batch, directions * units], and then the final states."""
    (directions, _, units), dtype = states[0].shape, rest[-1]
    shapes = [(*x.shape[:2], directions * units), *(state.shape for state in states)]
    return [x.new_empty(shape, dtype=dtype) for shape in shapes]


def _save_operands(ctx: Any, inputs: Sequence[Any], output: object) -> None:
    """As PyTorch's layers do, so that tape.py notices a later write to one of them."""
    ctx.save_for_backward(inputs[0], *(tensor for group in inputs[1:5] for tensor in group))


def _never_differentiated(*_: object) -> None:
    raise NotImplementedError("lowtide::recurrent is only traced")


_library.impl("recurrent", _results, "Meta")
torch.library.register_autograd("lowtide::recurrent", _never_differentiated, setup_context=_save_operands, lib=_library)


@translates("lowtide::recurrent")
def _recurrent(
    g: Builder, x: Value, states: Sequence[Value], input_weights: Sequence[Value], state_weights: Sequence[Value],
    biases: Sequence[Value], lengths: Value | None, kind: str, _: torch.dtype,
) -> list[str]:  # fmt: skip
    (operator, order), directions, units = _CELLS[kind], len(state_weights), state_weights[0].shape[1]

    def joined(tensors: Sequence[Value], *shape: int) -> str:
        gates = [g.slice(g.cast(t), 0, gate * units, (gate + 1) * units) for t in tensors for gate in order]
        return g.reshape(g.op("Concat", *gates, axis=0), (directions, *shape))

    rows = len(order) * units
    attributes: dict[str, Any] = {"hidden_size": units, "direction": "bidirectional" if directions == 2 else "forward"}
    if kind == "gru":
        attributes["linear_before_reset"] = 1
    if kind == "rnn_relu":
        attributes["activations"] = ["Relu"] * directions
    weights = joined(input_weights, rows, input_weights[0].shape[1]), joined(state_weights, rows, units)
    optional = joined(biases, 2 * rows) if biases else None, None if lengths is None else g.cast(lengths, torch.int32)
    y, *finals = g.ops(operator, 1 + len(states), g.cast(x), *weights, *optional, *map(g.cast, states), **attributes)
    return [g.reshape(g.transpose(y, (0, 2, 1, 3)), g.shape), *finals]


class _Weights(NamedTuple):
    """One direction of one layer."""

    input: Tensor
    state: Tensor
    biases: Sequence[Tensor]
    projection: Sequence[Tensor]  # one tensor or none


def _result_type(kind: str, x: Tensor, state: Tensor) -> torch.dtype:
    device = x.device.type
    if x.dtype == torch.float64 or not (torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)):
        return x.dtype
    narrow = torch.get_autocast_dtype(device)
    # On the CPU, autocast only narrows a GRU's products, and the state keeps its own type.
    return torch.promote_types(narrow, state.dtype) if (kind, device) == ("gru", "cpu") else narrow


def _layer(
    kind: str, x: Tensor, states: Sequence[Tensor], weights: Sequence[_Weights], lengths: Tensor | None
) -> list[Tensor]:
    matrices = [w.input for w in weights], [w.state for w in weights], [bias for w in weights for bias in w.biases]
    return torch.ops.lowtide.recurrent(x, states, *matrices, lengths, kind, _result_type(kind, x, states[0]))


def _projected_layer(
    kind: str, x: Tensor, states: Sequence[Tensor], weights: Sequence[_Weights], lengths: Tensor | None
) -> list[Tensor]:
    """An LSTM whose state is taken before the projection, which then belongs to the recurrent weights.

    The given state is one after the projection. So it enters as further channels of the input, at the first step.
    """
    (h, c), size = states, states[0].shape[2]
    time = torch.arange(x.shape[0], device=x.device)[:, None, None]
    firsts = 0, x.shape[0] - 1 if lengths is None else lengths[:, None] - 1
    x = torch.cat([x, *(torch.where(time == firsts[d], h[d], 0) for d in range(len(weights)))], 2)
    folded = []
    for d, w in enumerate(weights):
        for_given = F.pad(w.state, (d * size, (len(weights) - 1 - d) * size))
        folded.append(_Weights(torch.cat([w.input, for_given], 1), w.state @ w.projection[0], w.biases, ()))
    y, h, c = _layer(kind, x, [torch.zeros_like(c), c], folded, lengths)
    outputs = [F.linear(part, w.projection[0]) for part, w in zip(y.chunk(len(weights), 2), weights, strict=True)]
    return [torch.cat(outputs, 2), torch.stack([F.linear(h[d], w.projection[0]) for d, w in enumerate(weights)]), c]


def _layers(
    kind: str, x: Tensor, lengths: Tensor | None, hx: Tensor | Sequence[Tensor], params: Sequence[Tensor],
    has_biases: bool, num_layers: int, dropout: float, train: bool, bidirectional: bool,
) -> tuple[Tensor, ...]:  # fmt: skip
    """`x` has the time first."""
    directions, states, finals = 1 + bidirectional, [hx] if isinstance(hx, Tensor) else hx, []
    each, end = len(params) // (num_layers * directions), 2 + 2 * has_biases
    groups = [params[start : start + each] for start in range(0, len(params), each)]
    weights = [_Weights(group[0], group[1], group[2:end], group[end:]) for group in groups]
    for first in range(0, len(weights), directions):
        if first and train and dropout:
            x = F.dropout(x, dropout)
        own = slice(first, first + directions)
        layer = _projected_layer if weights[first].projection else _layer
        x, *final = layer(kind, x, [state[own] for state in states], weights[own], lengths)
        finals.append(final)
    return x, *map(torch.cat, zip(*finals, strict=True))


def _padded(
    kind: str, input: Tensor, hx: Any, params: Sequence[Tensor], has_biases: bool, num_layers: int, dropout: float,
    train: bool, bidirectional: bool, batch_first: bool,
) -> tuple[Tensor, ...]:  # fmt: skip
    x = input.transpose(0, 1) if batch_first else input
    y, *finals = _layers(kind, x, None, hx, params, has_biases, num_layers, dropout, train, bidirectional)
    return y.transpose(0, 1) if batch_first else y, *finals


def _packed(kind: str, data: Tensor, batch_sizes: Tensor, hx: Any, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    """Pads the sequences and packs the results again, by indices. So no shape depends on the values of the sizes."""
    total, sizes = data.shape[0], batch_sizes.to(data.device)[:, None]
    samples = torch.arange((hx if isinstance(hx, Tensor) else hx[0]).shape[1], device=data.device)
    is_real = samples < sizes
    rows = sizes.cumsum(0) - sizes + samples
    y, *finals = _layers(kind, F.embedding(rows * is_real, data), is_real.sum(0), hx, *args, **kwargs)
    targets = torch.where(is_real, rows, total).flatten()
    sources = targets.new_zeros(total + 1).scatter(0, targets, torch.arange(targets.shape[0], device=data.device))
    return F.embedding(sources[:total], y.flatten(0, 1)), *finals


def _stand_in(kind: str, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
    is_packed = "batch_sizes" in kwargs or (len(args) > 1 and getattr(args[1], "dtype", None) == torch.int64)
    return (_packed if is_packed else _padded)(kind, *args, **kwargs)


STAND_INS: dict[object, Callable[..., Any]] = {
    function: functools.partial(_stand_in, kind)
    for kind in _CELLS
    for function in (getattr(torch, kind), getattr(torch.ops.aten, kind).input, getattr(torch.ops.aten, kind).data)
}
