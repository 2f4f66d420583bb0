"""Makes a traced graph's batch size dynamic, if traces at further sizes show that this is right.

A trace holds sizes as numbers. So the module is traced at other batch sizes too, and the graphs are compared. They must
have the same nodes, and each constant must stay the same or be a linear function of the batch size, as `len(x)` is.
Such a constant is then computed from the input's shape.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from lowtide.errors import CaptureError
from lowtide.torch.capture.onnx_file import Graph, Literal
from lowtide.torch.capture.operators.builder import Builder

ONLY_AS_TRACED = 0
_SMALL = 3  # an odd batch size, and not 1, which PyTorch treats specially
_LARGE = 6720  # a batch size beyond the usual thresholds, and a multiple of the usual group sizes


@dataclass(frozen=True)
class _CanonicalGraph:
    """A graph in a form that can be compared: without the names of its values, and with its constants apart."""

    structure: list[Any]
    constants: list[Literal]  # one for each operand that is a Constant, in order


@dataclass(frozen=True)
class _Affine:
    """A constant that is `offset + slope * batch size`."""

    dtype: torch.dtype
    offset: Tensor
    slope: Tensor

    def at(self, size: int) -> Literal:
        return Literal.of((self.offset + self.slope * size).to(self.dtype))


def _literals_of(graph: Graph) -> dict[str, Literal]:
    return {node.outputs[0]: node.attributes["value"] for node in graph.nodes if node.op == "Constant"}


def _canonical(graph: Graph) -> _CanonicalGraph:
    literals, nodes = _literals_of(graph), [node for node in graph.nodes if node.op != "Constant"]
    places: dict[str, Any] = {
        name: (index, i) for index, node in enumerate(nodes) for i, name in enumerate(node.outputs)
    }
    places |= {name: (literal.dtype, literal.shape) for name, literal in literals.items()}
    structure: list[Any] = [(node.operation, [places.get(name, name) for name in node.inputs]) for node in nodes]
    structure += [places[port.name] for port in graph.outputs]
    return _CanonicalGraph(structure, [literals[name] for node in nodes for name in node.inputs if name in literals])


def _affine_through(first: Literal, second: Literal, sizes: tuple[int, int]) -> _Affine:
    """The affine function with integer coefficients through both constants. The caller checks whether it fits."""
    a, b = (literal.tensor().to(torch.int64) for literal in (first, second))
    slope = (b - a) // (sizes[1] - sizes[0])
    return _Affine(first.dtype, a - slope * sizes[0], slope)


class _Traces:
    """The traces of one module, and what their constants are at any batch size."""

    def __init__(self, graph: Graph, trace_at: Callable[[int], Graph]) -> None:
        self.size, self._trace_at = graph.inputs[0].shape[0], trace_at
        self._graphs: dict[int, _CanonicalGraph | None] = {self.size: _canonical(graph)}
        self._structure: list[Any] = []
        self.constants: list[Literal | _Affine] = []

    def _graph_at(self, size: int) -> _CanonicalGraph | None:
        """The graph at that batch size, or None if the module does not take such a batch."""
        if size not in self._graphs:
            try:
                self._graphs[size] = _canonical(self._trace_at(size))
            except CaptureError:
                self._graphs[size] = None
        return self._graphs[size]

    def fit(self) -> bool:
        """Fits the constants to two batch sizes, and returns whether the fit holds at the others.

        The small sizes come first, since a loop over the samples would be slow to trace at the large one.
        """
        sizes = (_SMALL, 2 if self.size in (1, _SMALL) else self.size)
        first, second = map(self._graph_at, sizes)
        if first is None or second is None or first.structure != second.structure:
            return False
        pairs = zip(first.constants, second.constants, strict=True)
        self._structure, self.constants = (
            first.structure,
            [a if a == b else _affine_through(a, b, sizes) for a, b in pairs],
        )
        return all(map(self.holds_at, (*sizes, self.size, _LARGE)))

    def holds_at(self, size: int) -> bool:
        constants = [constant.at(size) if isinstance(constant, _Affine) else constant for constant in self.constants]
        return self._graph_at(size) == _CanonicalGraph(self._structure, constants)


def _with_computed_constants(graph: Graph, constants: list[Literal | _Affine]) -> Graph:
    ports = [port.name for port in graph.inputs + graph.initializers]
    g = Builder([*ports, *(name for node in graph.nodes for name in node.outputs)])
    g.scope = "batch"
    size = g.squeeze(g.op("Shape", graph.inputs[0].name, end=1), 0)
    literals, remaining = _literals_of(graph), iter(constants)

    def operand(name: str) -> str:
        affine = next(remaining) if name in literals else None
        if not isinstance(affine, _Affine):
            return name
        whole = g.op("Add", g.op("Mul", size, g.tensor(affine.slope)), g.tensor(affine.offset))
        return whole if affine.dtype == torch.int64 else g.op("Cast", whole, to=affine.dtype)

    nodes = [replace(node, inputs=list(map(operand, node.inputs))) for node in graph.nodes]
    arithmetic, read = g.needed_for(name for node in nodes for name in node.inputs)
    return replace(
        graph, nodes=arithmetic + [node for node in nodes if node.op != "Constant" or node.outputs[0] in read]
    )


def for_other_batch_sizes(graph: Graph, trace_at: Callable[[int], Graph]) -> tuple[Graph, int]:
    """The graph with a dynamic batch, and the least batch size that it is right for. Else `graph` and ONLY_AS_TRACED.

    The batch is the first axis of the first input, and `trace_at` traces the module with another size for it.
    """
    size = graph.inputs[0].shape[0] if graph.inputs and graph.inputs[0].shape else 0
    if not size or isinstance(size, str):  # an axis with a name is dynamic already
        return graph, ONLY_AS_TRACED
    traces = _Traces(graph, trace_at)
    if not traces.fit():
        return graph, ONLY_AS_TRACED
    least = next(size for size in range(1, _SMALL + 1) if traces.holds_at(size))
    return _with_computed_constants(graph, traces.constants), least
