"""The result of a capture: an ONNX graph, and how it maps to the module's arguments, state and results."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from lowtide._native import lt_model_source
from lowtide.torch.structure import Structure

from .locations import Place
from .model_source import model_source
from .onnx_file import Graph, Port
from .sparse import SparseGradient


@dataclass
class Captured:
    """A module's forward pass, for one structure of arguments, their shapes and the layers' modes.

    Parameters and buffers go by their names in the module. One that has several goes by the first.
    """

    graph: Graph  # its initializers are `weights` and `fed`
    weights: dict[str, Port]  # the floating-point parameters and buffers that it reads, which are bound as float32
    fed: dict[str, Port]  # the other buffers that it reads
    moved: set[str]  # the running statistics that lowtide's trainer moves
    updated: list[str]  # the buffers and parameters whose new values are the graph's last outputs
    replaced: set[str]  # those among them that become another tensor, where the others are changed in place
    increments: dict[str, int]  # the counters that only grow, and are left to the caller
    depends: list[frozenset[str]]  # for each output, the inputs and parameters that its gradient reaches
    sparse: dict[str, SparseGradient]  # those among them whose gradients may be sparse
    spoiled_gradients: list[tuple[frozenset[str], str, Place]]  # whose gradients would be wrong, why, and where
    random: bool
    training: bool  # it draws random numbers, or normalises with the batch's statistics and moves the running ones
    constants: list[Tensor]  # the tensors outside the module's state whose values are in the graph
    assigned: list[str]  # the Python attributes that forward() changes, and the graph does not
    changed_arguments: list[str]  # likewise, the types of the containers that it is given and does not return
    results: Structure
    sources: list[int]  # for each tensor in `results`: i for output i, ~i for input i

    @property
    def inputs(self) -> list[Port]:
        """One for each tensor in `flatten((args, kwargs))`."""
        return self.graph.inputs

    @property
    def outputs(self) -> list[Port]:
        return self.graph.outputs

    def rebuild(self, outputs: Sequence[Any], inputs: Sequence[Any]) -> Any:
        """What the module returns."""
        return self.results.rebuild([outputs[source] if source >= 0 else inputs[~source] for source in self.sources])

    @property
    def bare_graph(self) -> Graph:
        """For an engine, which binds the weights, and passes `fed` as further inputs."""
        inputs = [*self.graph.inputs, *self.fed.values()]
        return replace(self.graph, inputs=inputs, initializers=[*self.weights.values()])

    def model_source(self) -> lt_model_source:
        """`bare_graph` as the library opens it."""
        return model_source(self.bare_graph, self.moved.union(*self.depends))

    def gradient_problems(self, wanted: Collection[str]) -> list[tuple[str, Place]]:
        """Why the gradients of these inputs and parameters would not be PyTorch's."""
        return [(text, place) for sources, text, place in self.spoiled_gradients if not sources.isdisjoint(wanted)]
