"""Turns one call of a module into an ONNX graph, without running it."""

from __future__ import annotations

import inspect
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch._subclasses.fake_tensor import FakeTensor

from lowtide.errors import UsageError
from lowtide.torch import onnx_file
from lowtide.torch.aliasing import Variable
from lowtide.torch.onnx_file import ELEMENT_TYPES, Graph, Port
from lowtide.torch.operators.builder import Builder, Value
from lowtide.torch.places import CaptureError, Place, place_of_node, refusal, without_root
from lowtide.torch.structure import Structure, flatten
from lowtide.torch.tracing import Trace, may_train, named_tensors, proper_parameters, trace_module
from lowtide.torch.translation import Call, Translator

__all__ = ["CaptureError", "Captured", "capture", "named_tensors"]


@dataclass
class Captured:
    """A module's forward pass, for one structure of arguments, their shapes and the layers' modes.

    Parameters and buffers go by their names in the module. One that has several goes by the first.
    """

    graph: Graph  # its initializers are `weights` and `fed`
    weights: dict[str, Port]  # the floating-point parameters and buffers that it reads
    fed: dict[str, Port]  # the other buffers that it reads
    moved: set[str]  # the running statistics that lowtide's trainer moves
    updated: list[str]  # the buffers whose new values are the graph's last outputs
    increments: dict[str, int]  # the counters that only grow, and are left to the caller
    depends: list[frozenset[str]]  # for each output, the inputs and parameters that its gradient reaches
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

    def write(self, path: str | os.PathLike[str], state: Mapping[str, Tensor] | None = None) -> None:
        """Without a `state`, the weights are holes in the file `path` + ".data", and `fed` are further inputs."""
        graph = self.graph
        if state is None:
            graph = replace(graph, inputs=[*graph.inputs, *self.fed.values()], initializers=[*self.weights.values()])
        onnx_file.write(graph, path, state)


def capture(
    module: nn.Module,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    gradients: bool = True,
    frozen: Collection[str] = (),
) -> Captured:
    """Only the tensors' shapes and types matter. An autocast region around the call counts, and no_grad does not.

    Without `gradients`, what would only train wrongly is accepted. Parameters in `frozen` get no gradient.
    """
    tensors, arguments = flatten((tuple(args), dict(kwargs or {})))
    input_names = [_input_name(module, path) for path in arguments.paths()]
    _check_tensors(module, dict(zip(input_names, tensors, strict=True)))
    with _without_mkldnn(), proper_parameters(module):
        trace = trace_module(module, tensors, arguments, gradients)
        try:
            return _Assembly(module, trace, frozen).finish(input_names)
        finally:
            trace.release()


def _without_mkldnn() -> AbstractContextManager[None]:
    """With oneDNN, an LSTM becomes one opaque kernel instead of products. None leaves a flag as it is."""
    return torch.backends.mkldnn.flags(enabled=False, deterministic=None, allow_tf32=None, fp32_precision=None)


def _input_name(module: nn.Module, path: tuple[Any, ...]) -> str:
    by_keyword, first, *rest = path
    if not by_keyword:
        kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        names = [p.name for p in inspect.signature(module.forward).parameters.values() if p.kind in kinds]
        first = names[first] if first < len(names) else f"input_{first}"
    return "_".join(map(str, [first, *rest]))


def _check_tensors(module: nn.Module, inputs: Mapping[str, Tensor]) -> None:
    if not isinstance(module, nn.Module):
        raise UsageError(f"expected an nn.Module, and got a {type(module).__name__}")
    for name, tensor in named_tensors(module).items():
        if nn.parameter.is_lazy(tensor):
            problem = f"'{name}' has no shape yet; call the module once on a small input"
            raise refusal(module, [(problem, Place(name.rpartition(".")[0]))])
    for name, tensor in inputs.items():
        if tensor.dtype not in ELEMENT_TYPES or tensor.is_sparse or tensor.is_nested:
            raise refusal(module, [(f"the input '{name}' is complex, sparse, nested or quantised", Place())])


def _increment(writes: list[tuple[Call, Place]]) -> int | None:
    steps = [call.args[1] for call, _ in writes if call.name == "add" and not call.kwargs]
    return sum(steps) if len(steps) == len(writes) and all(type(step) is int for step in steps) else None


class _Assembly:
    """Connects an exported program's placeholders and results to the module's tensors."""

    def __init__(self, module: nn.Module, trace: Trace, frozen: Collection[str]) -> None:
        self.module, self.trace, self.frozen = module, trace, frozen
        self.state = named_tensors(module)
        self.first_names = {id(tensor): name for name, tensor in reversed(self.state.items())}
        self.g = Builder(self.state)
        self.translator = Translator(self.g)
        self.graph = Graph(type(module).__name__)
        self.held: dict[str, Variable] = {}
        self.unchangeable: dict[Variable, str] = {}  # with what to say if they change

    def finish(self, input_names: list[str]) -> Captured:
        program, g = self.trace.program, self.g
        placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
        names = iter(input_names)
        operands = [
            self._input(next(names), node) if spec.target is None else self._kept(spec.target, node)
            for spec, node in zip(program.graph_signature.input_specs, placeholders, strict=True)
        ]
        self.translator.writes = {variable: [] for variable in [*self.held.values(), *self.unchangeable]}
        results = self.translator.run(program.graph_module, operands)
        self._refuse_problems()
        increments, updated = self._changes()
        g.scope = ""
        values = [variable.read() for variable in [*results, *(self.held[name] for name in updated)]]
        for name, value in zip([*self._output_names(), *(f"{name}.new" for name in updated)], values, strict=True):
            self.graph.outputs.append(Port(g.output(name, value), value.dtype, value.shape))
        self.graph.nodes, read = g.needed_for(port.name for port in self.graph.outputs)
        ports = [Port(name, t.dtype, tuple(t.shape)) for name, t in self.state.items() if name in read]
        self.graph.initializers = ports
        random = any(node.op in ("Dropout", "RandomUniformLike") for node in self.graph.nodes)
        return Captured(
            self.graph,
            weights={port.name: port for port in ports if port.dtype.is_floating_point},
            fed={port.name: port for port in ports if not port.dtype.is_floating_point},
            moved=g.moved,
            updated=updated,
            increments=increments,
            depends=[g.sources_of(value) for value in values],
            random=random,
            training=random or bool(g.moved),
            constants=self.trace.constants,
            assigned=self.trace.assigned,
            changed_arguments=self.trace.changed_arguments,
            results=self.trace.results,
            sources=self.trace.sources,
        )

    def _input(self, name: str, node: Any) -> Variable:
        value = Value(self.g.unique(name), node.meta["val"])
        self.g.add_source(value)
        self.graph.inputs.append(Port(str(value), value.dtype, value.shape))
        variable = Variable(value)
        self.unchangeable[variable] = (
            f"the input '{name}' is changed in place; use the operator that returns a new tensor, "
            "or inplace=False, or clone the input first"
        )
        return variable

    def _kept(self, target: str, node: Any) -> Variable | None:
        """A parameter, a buffer, or another tensor that the module keeps."""
        if not node.users:
            return None
        tensor = self.state.get(without_root(target))
        if tensor is None:
            tensor = self.trace.program.constants[target]
        name = self.first_names.get(id(tensor))
        if tensor.dtype not in ELEMENT_TYPES or tensor.is_sparse:
            raise refusal(self.module, [(f"'{name or target}' is complex, sparse or quantised", self._first_use(node))])
        if name is None:
            return self._constant(tensor, node)
        if name not in self.held:
            self.held[name] = self._state(name, tensor, node)
        return self.held[name]

    def _state(self, name: str, tensor: Tensor, node: Any) -> Variable:
        value = Value(name, node.meta["val"], origin=name)
        self.g.scope = name.rpartition(".")[0]
        if may_train(tensor) and name not in self.frozen:
            self.g.add_source(value)
        elif tensor.is_floating_point():  # in a file, it would look like any other weight
            value = Value(self.g.stop_gradient(value), value.example, origin=name)
        variable = Variable(value)
        if isinstance(tensor, nn.Parameter):
            self.unchangeable[variable] = (
                f"the parameter '{name}' is changed in forward(); change it after the optimiser's step, "
                "or compute the changed value without storing it"
            )
        return variable

    def _constant(self, tensor: Tensor, node: Any) -> Variable:
        if isinstance(tensor, FakeTensor) or tensor.is_meta:
            problem = "a tensor has no values, and is no parameter, buffer or argument; register it as a buffer"
            raise refusal(self.module, [(problem, self._first_use(node))])
        variable = Variable(Value(self.g.tensor(tensor), node.meta["val"]))
        self.unchangeable[variable] = "a tensor that is no buffer is changed in place; register it as a buffer"
        return variable

    @staticmethod
    def _first_use(node: Any) -> Place:
        return place_of_node(next(iter(node.users)))

    def _refuse_problems(self) -> None:
        problems, writes = self.trace.problems + self.translator.problems, self.translator.writes
        problems += [(text, writes[variable][0][1]) for variable, text in self.unchangeable.items() if writes[variable]]
        for name in sorted(self.g.moved):
            if writes[self.held[name]]:
                problem = f"'{name}' is changed both by its normalisation and by other code; let one of them do it"
                problems.append((problem, writes[self.held[name]][0][1]))
        if problems:
            raise refusal(self.module, problems)

    def _changes(self) -> tuple[dict[str, int], list[str]]:
        increments, updated = {}, []
        for name, variable in self.held.items():
            if writes := self.translator.writes[variable]:
                step = _increment(writes) if variable.value.shape == () else None
                if step is None or variable.value.dtype.is_floating_point:
                    updated.append(name)
                else:
                    increments[name] = step
        return increments, updated

    def _output_names(self) -> list[str]:
        names: dict[int, str] = {}
        for source, path in zip(self.trace.sources, self.trace.results.paths(), strict=True):
            keys = path if path and isinstance(path[0], str) else ("output", *path)
            if source >= 0:
                names.setdefault(source, "_".join(map(str, keys)))
        return list(names.values())
