"""Hands a graph to the library in memory, with each weight's role stated and none of its values."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from dataclasses import replace

from lowtide._native import TensorRole, address_of, lt_foreign_callback, lt_model_source, lt_model_tensor
from lowtide.errors import Error

from .onnx_file import Graph, Node, Port, encode_without_values

MODEL_NAME = "<capture>"  # the library starts its messages with this, where it would put a model's path
_LARGEST_ENCODED = 2**16  # bytes; a larger constant is read where it lies, so that it is not held twice


def _is_large_constant(node: Node) -> bool:
    return node.op == "Constant" and len(node.attributes["value"].data) > _LARGEST_ENCODED


def model_source(
    graph: Graph, changing: Container[str] = (), foreign: Callable[..., int] = lambda *_: 1
) -> lt_model_source:
    """The struct keeps the model's memory alive, so it has to outlive a trainer that is opened on it.

    The initializers in `changing` may get a gradient, or are running statistics to update. The others start frozen.
    A model that is only planned needs no `foreign` callback of its own.
    """
    tensors = [
        lt_model_tensor(port.name.encode(), TensorRole.PARAMETER if port.name in changing else TensorRole.BUFFER)
        for port in graph.initializers
    ]
    initializers = list(graph.initializers)
    for node in filter(_is_large_constant, graph.nodes):
        name, literal = node.outputs[0], node.attributes["value"]
        initializers.append(Port(name, literal.dtype, literal.shape))
        tensors.append(lt_model_tensor(name.encode(), TensorRole.CONSTANT, address_of(literal.data), len(literal.data)))
    nodes = [node for node in graph.nodes if not _is_large_constant(node)]
    return lt_model_source.of(
        encode_without_values(replace(graph, nodes=nodes, initializers=initializers)),
        name=MODEL_NAME.encode(),
        tensors=(lt_model_tensor * len(tensors))(*tensors),
        tensor_count=len(tensors),
        foreign=lt_foreign_callback(foreign),
    )


@contextmanager
def without_model_name() -> Iterator[None]:
    """Takes the model's name out of the library's errors, since it would mean nothing to the user."""
    try:
        yield
    except Error as error:
        error.args = (str(error).replace(f"{MODEL_NAME}: ", ""),)
        raise
