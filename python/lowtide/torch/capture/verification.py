"""Compares a translation with the trace: each operator's result must have the shape and type that PyTorch found.

The ONNX nodes' shapes and types come from the library's own lowering, which is also what runs them.
"""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch.fx import Node

from lowtide import _native
from lowtide.errors import DataError

from .locations import WRAP_THE_PARTS, Location, location_of_node
from .model_source import model_source, without_model_name
from .onnx_file import Graph, Port
from .operators.symbolic import at_example


@dataclass(frozen=True)
class Expectation:
    port: Port  # a value of the graph, with the type and shape of its fake tensor
    operator: str
    node: Node  # the node of the traced graph that it translates


def _inferred(graph: Graph) -> list[Port]:
    count = len(graph.outputs)
    dtypes, shapes = (ctypes.c_int * count)(), (_native.lt_shape * count)()
    with without_model_name():
        _native.call(_native.lib.lt_infer_outputs, model_source(graph), dtypes, shapes, count)
    return [
        Port(port.name, getattr(torch, _native.DTYPES[dtype]), shape.as_tuple())
        for port, dtype, shape in zip(graph.outputs, dtypes, shapes, strict=True)
    ]


def _at_example(port: Port) -> Port:
    return replace(port, shape=at_example(port.shape))


def _described(port: Port) -> str:
    return f"{str(port.dtype).removeprefix('torch.')} of shape {list(port.shape)}"


def mistranslations(graph: Graph, expectations: Sequence[Expectation]) -> list[tuple[str, Location]]:
    """The first result that differs from its expectation, if any. Later differences usually follow from the first."""
    computed = {name for node in graph.nodes for name in node.outputs}
    expectations = [replace(e, port=_at_example(e.port)) for e in expectations if e.port.name in computed]
    if not expectations:
        return []
    outputs = {expected.port.name: expected.port for expected in expectations}
    graph = replace(graph, inputs=list(map(_at_example, graph.inputs)))
    try:
        found = {port.name: port for port in _inferred(replace(graph, outputs=list(outputs.values())))}
    except DataError as error:
        return [(f"{error}; {WRAP_THE_PARTS}", Location())]
    for expected in expectations:
        if (port := found[expected.port.name]) != expected.port:
            problem = (
                f"lowtide's translation of {expected.operator} gives {_described(port)}, where PyTorch gives "
                f"{_described(expected.port)}; {WRAP_THE_PARTS}"
            )
            return [(problem, location_of_node(expected.node))]
    return []
