"""Writes a module as an ONNX file."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from lowtide.errors import UsageError, printable
from lowtide.torch.capture import capture, onnx_file
from lowtide.torch.capture.captured import Captured
from lowtide.torch.capture.dynamic_sizes import DynamicSizes
from lowtide.torch.capture.locations import Location, refusal
from lowtide.torch.capture.onnx_file import Graph
from lowtide.torch.capture.repetition import Arguments, refuse_state_in_attributes
from lowtide.torch.capture.tracing import named_tensors
from lowtide.torch.operands import check_readable
from lowtide.torch.structure import flatten

from .batch_sizes import for_other_batch_sizes
from .dynamic_shapes import DynamicAxes, dimensions_of

# These keys of a model's metadata are read by the library's trainer.
LEAST_BATCH, UNTRAINABLE = "lowtide.least_batch", "lowtide.untrainable"


def export(
    module: nn.Module,
    args: Any,
    path: str | os.PathLike[str],
    *,
    kwargs: Mapping[str, Any] | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_shapes: Any = None,
) -> None:
    """Writes `module(*args, **kwargs)` as a model that lowtide runs or trains, with each layer in its present mode.

    The module is not run, and only the shapes and types of the tensors in the arguments matter, so they may be on the
    meta device. `args` that is no tuple is the one argument. Weights beyond ONNX's 2 GiB go to `path` + ".data".

    `dynamic_shapes` names the axes whose sizes may change, as for torch.export. The file is right at every size that it
    accepts. It refuses those at which the module would take another branch.
    """
    if not isinstance(module, nn.Module):
        raise UsageError(f"export takes an nn.Module, and got a {type(module).__name__}")
    frozen = {name for name, parameter in module.named_parameters() if not parameter.requires_grad}
    training = any(part.training for part in module.modules())
    arguments = (args if type(args) is tuple else (args,), dict(kwargs or {}))
    dimensions = dimensions_of(module, arguments, dynamic_shapes)

    def trace(given: Arguments, warns: bool = False) -> Captured:
        if not any(dimensions):
            return capture(module, *given, gradients=training, frozen=frozen)
        sizes = DynamicSizes(module, dimensions)
        captured = capture(module, *_dense(given), gradients=training, frozen=frozen, sizes=sizes)
        names = [port.name for port in _renamed(captured.graph, input_names, None).inputs]
        axes = DynamicAxes(captured.graph, sizes, dimensions, names)
        for problem, location in axes.fixed_axes(optional=True) if warns else ():
            warnings.warn(printable(f"{problem} ({location})"), RuntimeWarning, stacklevel=3)
        return replace(captured, graph=axes.finish(module))

    def trace_at(batch: int) -> Graph:
        return trace(_with_batch(arguments, batch)).graph

    with torch.inference_mode(False), torch.enable_grad():
        captured, state = trace(arguments, warns=True), named_tensors(module)
        _check_that_a_file_can_hold(module, captured, state)
        refuse_state_in_attributes(module, arguments, captured.assigned)
        if problems := captured.gradient_problems(captured.weights):
            if training:
                raise refusal(module, problems)
            graph = replace(captured.graph, metadata={UNTRAINABLE: problems[0][0]})
        else:
            graph, least = for_other_batch_sizes(captured.graph, trace_at)
            graph = replace(graph, metadata={LEAST_BATCH: str(least)})
    onnx_file.write(_renamed(graph, input_names, output_names), path, state)


def _dense(arguments: Arguments) -> Arguments:
    """A tensor with gaps between its rows would have symbolic strides, which a file cannot know."""
    tensors, structure = flatten(arguments)
    return structure.rebuild([torch.empty_like(x, device="meta") for x in tensors])


def _with_batch(arguments: Arguments, batch: int) -> Arguments:
    """The arguments at another batch size. As in the trainer, a batched input starts with the first input's size."""
    tensors, structure = flatten(arguments)
    return structure.rebuild(
        [
            torch.empty((batch, *x.shape[1:]), dtype=x.dtype, device="meta")
            if x.shape[:1] == tensors[0].shape[:1]
            else x
            for x in tensors
        ]
    )


def _check_that_a_file_can_hold(module: nn.Module, captured: Captured, state: Mapping[str, Any]) -> None:
    def owner(name: str) -> Location:
        return Location(name.rpartition(".")[0])

    changing = (
        "forward() changes a buffer or a parameter, and in a file only a running mean or variance with a fixed "
        "momentum can change; call eval() on that layer, give it a momentum, or train with lowtide.torch.wrap"
    )
    counted = [name for name in captured.increments if name in captured.input_buffers]
    problems = [(changing, owner(name)) for name in captured.updated + counted]
    empty = "weights on the meta device have no values to write; load them first"
    problems += [(empty, owner(port.name)) for port in captured.graph.initializers if state[port.name].is_meta]
    if not captured.outputs:
        problems.append(("forward() returns no tensor that it has computed", Location()))
    if problems:
        raise refusal(module, problems)
    for port in captured.graph.initializers:
        check_readable(f"'{port.name}'", state[port.name])


def _renamed(graph: Graph, input_names: Sequence[str] | None, output_names: Sequence[str] | None) -> Graph:
    names: dict[str, str] = {}
    for kind, ports, wanted in (("input", graph.inputs, input_names), ("output", graph.outputs, output_names)):
        if wanted is not None and (isinstance(wanted, str) or len(wanted) != len(ports)):
            raise UsageError(
                f"{kind}_names needs a name for each of {[port.name for port in ports]}, and is {wanted!r}"
            )
        names |= zip((port.name for port in ports), wanted or (), strict=False)
    values = [port.name for port in graph.inputs + graph.initializers] + [
        n for node in graph.nodes for n in node.outputs
    ]
    if "" in names.values() or len({names.get(name, name) for name in values}) < len(values):
        raise UsageError("the names of inputs and outputs must differ from each other and from those of weights")

    def mapped(found: list[str]) -> list[str]:
        return [names.get(name, name) for name in found]

    return replace(
        graph,
        nodes=[replace(node, inputs=mapped(node.inputs), outputs=mapped(node.outputs)) for node in graph.nodes],
        inputs=[replace(port, name=names.get(port.name, port.name)) for port in graph.inputs],
        outputs=[replace(port, name=names.get(port.name, port.name)) for port in graph.outputs],
    )
