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
from lowtide.torch.calls import Call
from lowtide.torch.onnx_file import ELEMENT_TYPES, Graph, Port
from lowtide.torch.operators.builder import Builder, Value
from lowtide.torch.places import CaptureError, Place, place_of_node, refusal, without_root
from lowtide.torch.sparse import SparseGradient, sparse_gradients
from lowtide.torch.structure import Structure, flatten
from lowtide.torch.tracing import Trace, may_train, named_tensors, proper_parameters, trace_module
from lowtide.torch.translation import Translator
from lowtide.torch.verification import mistranslations

__all__ = ["CaptureError", "Captured", "capture", "named_tensors"]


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

    def write(self, path: str | os.PathLike[str], state: Mapping[str, Tensor] | None = None) -> None:
        """Without a `state` it is the bare graph, whose weights are holes in the file `path` + ".data"."""
        onnx_file.write(self.bare_graph if state is None else self.graph, path, state)

    def gradient_problems(self, wanted: Collection[str]) -> list[tuple[str, Place]]:
        """Why the gradients of these inputs and parameters would not be PyTorch's."""
        return [(text, place) for sources, text, place in self.spoiled_gradients if not sources.isdisjoint(wanted)]


def capture(
    module: nn.Module,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    *,
    gradients: bool = True,
    frozen: Collection[str] = (),
    sparse: bool = False,
) -> Captured:
    """The tensors' values do not matter. Autocast and the grad mode count as they are around the call.

    Without `gradients`, what would only train wrongly is accepted, and left to `gradient_problems`. Parameters in
    `frozen` get no gradient. With `sparse`, the graph has the further outputs that sparse gradients need.
    """
    tensors, arguments = flatten((tuple(args), dict(kwargs or {})))
    input_names = [_input_name(module, path) for path in arguments.paths()]
    _check_tensors(module, dict(zip(input_names, tensors, strict=True)))
    with _without_mkldnn(), proper_parameters(module):
        trace = trace_module(module, tensors, arguments)
        if gradients:
            trace.problems += trace.gradient_problems
        try:
            with torch._C._DisableAutocast():  # what it did is in the types of the trace
                return _Assembly(module, trace, frozen).finish(input_names, sparse)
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
        if tensor.dtype not in ELEMENT_TYPES or tensor.layout != torch.strided or tensor.is_nested:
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

    def finish(self, input_names: list[str], sparse: bool) -> Captured:
        g, trace = self.g, self.trace
        values = self._translate(input_names)
        results = values[: len(values) - len(trace.replaced)]
        increments, updates = self._changes()
        updates |= zip(trace.replaced, values[len(results) :], strict=True)
        g.scope = ""
        outputs = [*zip(self._output_names(), results, strict=True)]
        sparse_ones, masks = sparse_gradients(g, results, self._shapes(), self._discrete()) if sparse else ({}, [])
        outputs += [("entries_read", mask) for mask in masks]
        outputs += [(f"{name}.new", self._stored(name, value)) for name, value in updates.items()]
        self._complete_graph(outputs)
        weights = {port.name: port for port in self.graph.initializers if self._is_weight(port)}
        random = any(node.op == "Dropout" or node.op.startswith("Random") for node in self.graph.nodes)
        captured = Captured(
            self.graph,
            weights=weights,
            fed={port.name: port for port in self.graph.initializers if port.name not in weights},
            moved=g.moved,
            updated=list(updates),
            replaced=set(trace.replaced),
            increments=increments,
            depends=[g.sources_of(value) for _, value in outputs],
            sparse=sparse_ones,
            spoiled_gradients=self._spoiled_gradients([value for _, value in outputs]),
            random=random,
            training=random or bool(g.moved),
            constants=trace.constants,
            assigned=trace.assigned,
            changed_arguments=trace.changed_arguments,
            results=trace.results,
            sources=trace.sources,
        )
        if problems := mistranslations(captured.bare_graph, self.translator.expectations):
            raise refusal(self.module, problems)
        return captured

    def _translate(self, input_names: list[str]) -> list[Value]:
        program, names = self.trace.program, iter(input_names)
        placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
        operands = [
            self._input(next(names), node) if spec.target is None else self._kept(spec.target, node)
            for spec, node in zip(program.graph_signature.input_specs, placeholders, strict=True)
        ]
        self.translator.writes = {variable: [] for variable in [*self.held.values(), *self.unchangeable]}
        results = self.translator.run(program.graph_module, operands)
        self._refuse_problems()
        return [variable.read() for variable in results]

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the inputs and the state."""
        held = {name: variable.value.shape for name, variable in self.held.items()}
        return {port.name: port.shape for port in self.graph.inputs} | held

    def _discrete(self) -> set[str]:
        return {e.port.name for e in self.translator.expectations if not e.port.dtype.is_floating_point}

    def _stored(self, name: str, value: Value) -> Value:
        """A buffer takes over the history of its new value, and a parameter stays a leaf."""
        return Value(self.g.detach(value), value.example) if isinstance(self.state[name], nn.Parameter) else value

    def _spoiled_gradients(self, outputs: list[Value]) -> list[tuple[frozenset[str], str, Place]]:
        everything = frozenset(self._shapes())
        spoiled = [(everything, text, place) for text, place in self.trace.gradient_problems]
        differentiated = self.g.differentiated_for(outputs, self._discrete())
        return spoiled + list(self.translator.tape.spoiled_gradients(differentiated))

    def _complete_graph(self, outputs: list[tuple[str, Value]]) -> None:
        self.graph.outputs = [Port(self.g.output(name, value), value.dtype, value.shape) for name, value in outputs]
        self.graph.nodes, read = self.g.needed_for(port.name for port in self.graph.outputs)
        self.graph.initializers = [
            Port(name, t.dtype, tuple(t.shape)) for name, t in self.state.items() if name in read
        ]

    def _is_weight(self, port: Port) -> bool:
        """A float64 buffer is fed as an input, which keeps its digits."""
        if port.dtype == torch.float64:
            return isinstance(self.state[port.name], nn.Parameter) or port.name in self.g.moved
        return port.dtype.is_floating_point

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
        if tensor.dtype not in ELEMENT_TYPES or tensor.layout != torch.strided:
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
        return Variable(value)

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
            if writes[self.held[name]] or name in self.trace.replaced:
                problem = f"'{name}' is changed both by its normalisation and by other code; let one of them do it"
                problems.append((problem, Place(name.rpartition(".")[0])))
        if problems:
            raise refusal(self.module, problems)

    def _changes(self) -> tuple[dict[str, int], dict[str, Value]]:
        """The counters' steps, and the new values of whatever else is changed in place."""
        increments, updates = {}, {}
        for name, variable in self.held.items():
            if writes := self.translator.writes[variable]:
                step = _increment(writes) if variable.value.shape == () else None
                if step is None or variable.value.dtype.is_floating_point:
                    updates[name] = self.translator.current(variable).read()
                else:
                    increments[name] = step
        return increments, updates

    def _output_names(self) -> list[str]:
        names: dict[int, str] = {}
        for source, path in zip(self.trace.sources, self.trace.results.paths(), strict=True):
            keys = path if path and isinstance(path[0], str) else ("output", *path)
            if source >= 0:
                names.setdefault(source, "_".join(map(str, keys)))
        return list(names.values())
