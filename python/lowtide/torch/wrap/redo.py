"""A second derivative through what only PyTorch can differentiate twice, such as an `autograd.Function`.

The segment is computed once more, divided at those *opaque* nodes, so that autograd records them.
"""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.fx import Graph, Node

from .autograd import Redo
from .call import Call
from .invocation import Invocation
from .partition import Step, partition
from .segment import Capture

Run = Callable[[dict[Node, Any], Call], None]  # computes some steps, and enters their values


def _opaque_nodes(capture: Capture) -> Collection[str]:
    return capture.segment.opaque.union(
        step.location.node for node in capture.captured.calls for step in node.call.steps
    )


def _copy_of(capture: Capture) -> dict[Node, Node]:
    """The segment's nodes in a graph of their own, whose results are the origins of the capture's outputs."""
    segment, graph, copies = capture.segment, Graph(), dict[Node, Node]()
    for node in segment.operands:
        copies[node] = graph.placeholder(node.name)
        copies[node].meta = dict(node.meta)
    for node in segment.nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output([copies[segment.nodes[origin.base]] for origin in capture.origins])
    return copies


class Redoer:
    def __init__(self, prepare: Callable[[Sequence[Step]], Run]) -> None:
        self._prepare = prepare
        self._divided: WeakKeyDictionary[Capture, tuple[Run, dict[Node, Node]]] = WeakKeyDictionary()

    def for_pass(self, capture: Capture, call: Call) -> Redo | None:
        """None if the capture has no opaque node, so that tangents.py serves."""
        return functools.partial(self._redo, capture, call.again()) if _opaque_nodes(capture) else None

    def _divide(self, capture: Capture) -> tuple[Run, dict[Node, Node]]:
        copies, nodes, opaque = _copy_of(capture), capture.segment.nodes, _opaque_nodes(capture)
        foreign = {copies[node]: "it is differentiated twice" for node in nodes if node.name in opaque}
        return self._prepare(partition([copies[node] for node in nodes], foreign)), copies

    def _redo(
        self, capture: Capture, start: Callable[[], AbstractContextManager[Call]], tensors: Mapping[str, Tensor]
    ) -> dict[int, Tensor]:
        if capture not in self._divided:
            self._divided[capture] = self._divide(capture)
        (run, copies), segment = self._divided[capture], capture.segment
        values = dict(zip(map(copies.__getitem__, segment.operands), capture.operands_from(tensors), strict=True))
        device = Invocation.of(list(tensors.values()), {}).device
        with start() as call, torch.autocast(device.type, capture.autocast, capture.autocast is not None):
            run(values, call)
        return capture.outputs_from([values.get(copies[node]) for node in segment.nodes])
