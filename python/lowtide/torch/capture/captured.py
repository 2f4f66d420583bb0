"""The result of a capture: an ONNX graph, and how it maps to the module's arguments, state and results."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lowtide._native import lt_model_source
from lowtide.torch.structure import Structure

from .foreign_calls import CallNode
from .locations import Location
from .model_source import model_source
from .onnx_file import Graph, Port
from .sparse import SparseGradient


@dataclass(eq=False)
class Captured:
    """A module's forward pass, for one structure of arguments, one set of shapes, and the layers' present modes.

    Parameters and buffers go by their names in the module. A tied tensor, which has several, goes by the first.
    """

    graph: Graph  # its initializers are `weights` and `input_buffers`
    weights: dict[str, Port]  # the floating-point parameters and buffers that the graph reads; bound as float32
    input_buffers: dict[str, Port]  # the other buffers that the graph reads, which an engine passes as inputs
    updated_statistics: set[str]  # the running statistics that the library's trainer updates
    updated: list[str]  # the buffers and parameters whose new values are the graph's last outputs
    replaced: set[str]  # the `updated` buffers that are assigned a new tensor, and not changed in place
    increments: dict[str, int]  # the step of each counter that only grows, which the caller has to add
    depends: list[frozenset[str]]  # for each output, the inputs and parameters that its gradient reaches
    sparse: dict[str, SparseGradient]  # the inputs and parameters whose gradients may be sparse
    # Each entry has the tensors whose gradients would differ from PyTorch's, the reason, and where it arises.
    wrong_gradients: list[tuple[frozenset[str], str, Location]]
    random: bool
    draws: list[str]  # see Builder
    training: bool  # true if the graph draws random numbers, or updates running statistics
    assigned: list[str]  # the Python attributes that forward() changes, which the graph cannot do
    calls: list[CallNode]  # the graph's lowtide.Call nodes, in the order of their numbers
    results: Structure
    sources: list[int]  # for each tensor in `results`: i for output i, ~i for input i

    @property
    def inputs(self) -> list[Port]:
        """One for each tensor in `flatten((args, kwargs))`."""
        return self.graph.inputs

    @property
    def outputs(self) -> list[Port]:
        return self.graph.outputs

    @property
    def operand_names(self) -> list[str]:
        """Those of all tensors that an engine is given, in order."""
        return [*(port.name for port in self.inputs), *self.input_buffers, *self.weights]

    def rebuild(self, outputs: Sequence[Any], inputs: Sequence[Any]) -> Any:
        """What the module returns, put together from the graph's outputs and inputs."""
        return self.results.rebuild([outputs[source] if source >= 0 else inputs[~source] for source in self.sources])

    @property
    def engine_graph(self) -> Graph:
        """The graph as an engine runs it: only the weights are initializers, and `input_buffers` are further inputs."""
        inputs = [*self.graph.inputs, *self.input_buffers.values()]
        return replace(self.graph, inputs=inputs, initializers=[*self.weights.values()])

    def model_source(self, *foreign: Callable[..., int]) -> lt_model_source:
        """`engine_graph` as the library opens it, with the callback for its foreign calls if one is given."""
        return model_source(self.engine_graph, self.updated_statistics.union(*self.depends), *foreign)

    def gradient_problems(self, wanted: Collection[str]) -> list[tuple[str, Location]]:
        """Why the gradients of these inputs and parameters would not be PyTorch's."""
        return [(text, location) for sources, text, location in self.wrong_gradients if not sources.isdisjoint(wanted)]
