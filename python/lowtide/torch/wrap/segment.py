"""A run of FX nodes that lowtide computes as one graph, and its capture."""

import inspect
import keyword
import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import Node
from torch.fx.node import map_arg

from lowtide.torch import internals
from lowtide.torch.capture import capture
from lowtide.torch.capture.captured import Captured
from lowtide.torch.capture.foreign_calls import is_exchange
from lowtide.torch.capture.locations import Location
from lowtide.torch.operands import check_dense
from lowtide.torch.runner import autocast_dtype

from .functions import Function
from .invocation import Invocation
from .nodes import (
    allocated_bytes,
    evaluate,
    expected_bytes,
    has_changing_shape,
    is_number,
    location_of,
    name_of,
    needs_gradient,
    role_of,
    set_data,
    type_as_tensor,
)
from .outside import may_call
from .results import Result, Results


@dataclass(frozen=True)
class Spec:
    """A tensor without its values."""

    shape: tuple[int, ...]
    dtype: torch.dtype
    device: torch.device

    @classmethod
    def of(cls, tensor: Tensor) -> "Spec":
        return cls(tuple(tensor.shape), tensor.dtype, tensor.device)

    def zeros(self) -> Tensor:
        return torch.zeros(self.shape, dtype=self.dtype, device=self.device)


@dataclass(frozen=True, eq=False)
class Capture:
    captured: Captured
    segment: "Segment"  # this also keeps alive the objects whose ids are in the segment's text
    results: Sequence[Result] = ()
    # These let the segment be traced again, for a second derivative.
    origins: Sequence[Result] = ()  # the nodes that the capture's results come from
    operands: Sequence[object] = ()  # a Spec for each tensor
    autocast: torch.dtype | None = None

    def operands_from(self, tensors: Mapping[str, Tensor]) -> list[Any]:
        """The segment's operands, from a pass's inputs and weights by their names."""
        inputs, operands = (tensors[port.name] for port in self.captured.inputs), []
        for name, role, spec in zip(self.segment.names, self.segment.roles, self.operands, strict=True):
            if not isinstance(spec, Spec):
                operands.append(spec)
            elif role:  # a copy, since the code may change it again
                operands.append(tensors[name].clone() if name in tensors else spec.zeros())
            else:
                operands.append(next(inputs))
        return operands

    def outputs_from(self, values: Sequence[Any]) -> dict[int, Tensor]:
        """The graph's outputs by their numbers, from the values of the segment's nodes. Only the origins are read."""
        computed = [origin.take(values, ()) for origin in self.origins]
        return dict(zip(self.captured.sources, (x for x in computed if isinstance(x, Tensor)), strict=True))


def _distinct_names(operands: Sequence[Node]) -> list[str]:
    """The user's names, changed where they are no valid path or argument, or where two of them collide."""
    names, taken, layers = [], set[str](), set[str]()
    for node in operands:
        name = name_of(node) if role_of(node) else re.sub(r"\W|^(?=\d)", "_", name_of(node), flags=re.ASCII)
        parents = {name[: found.start()] for found in re.finditer(r"\.", name)}
        if not all(part and not hasattr(_Replay, part) for part in name.split(".")) or not taken.isdisjoint(parents):
            name, parents = node.name, set()
        while name in taken or name in layers or keyword.iskeyword(name):
            name += "_"
        names.append(name)
        taken.add(name)
        layers |= parents
    return names


def _is_opaque(node: Node) -> bool:
    """Whether forward-mode differentiation, and so tangents.py, would get the node wrong or refuse it."""
    is_quantiser = "fake_quant" in str(getattr(node.target, "__name__", ""))
    return is_quantiser or isinstance(node.target, Function) or node.target is set_data


class Segment:
    """With `keeps_strides`, its results have PyTorch's strides. Otherwise they may be contiguous."""

    def __init__(self, nodes: list[Node], keeps_strides: bool) -> None:
        inside = set(nodes)
        self.nodes, self.keeps_strides = nodes, keeps_strides
        self.operands = list(dict.fromkeys(n for node in nodes for n in node.all_input_nodes if n not in inside))
        self.results = [node for node in nodes if not inside.issuperset(node.users)]
        # The results that gradients also reach from inside the segment.
        self.intermediates = [n for n in self.results if any(needs_gradient(u) for u in inside.intersection(n.users))]
        self.names, self.roles = _distinct_names(self.operands), [role_of(node) for node in self.operands]
        self.opaque = {node.name for node in nodes if _is_opaque(node)}
        self.exchanges = any(is_exchange(node.target) for node in nodes)
        self.changes_shape = any(map(has_changing_shape, self.operands))
        self._scalar_types = {
            n: type_as_tensor(n, inside.intersection(n.users)) for n in filter(is_number, self.operands)
        }
        self._expected_bytes = sum(map(allocated_bytes, nodes))
        self._text = self._describe()

    def _describe(self) -> str:
        """Equal for segments that compute the same, so that they share a capture however often Dynamo compiles."""
        numbers = {node: f"%{index}" for index, node in enumerate([*self.operands, *self.nodes])}
        targets = [node.target if isinstance(node.target, str) else id(node.target) for node in self.nodes]
        arguments = [map_arg((node.args, node.kwargs), numbers.__getitem__) for node in self.nodes]
        results = [(numbers[node], needs_gradient(node)) for node in self.results]
        return repr((self.names, self.roles, targets, arguments, results, self.keeps_strides))

    def read(self, values: Mapping[Node, Any]) -> list[Any]:
        """The operands. A number that keeps changing becomes a tensor where it can, and so needs no further capture."""
        types = self._scalar_types
        return [
            torch.tensor(values[n], dtype=types[n], device="cpu") if types.get(n) else values[n] for n in self.operands
        ]

    def estimated_bytes(self, values: Mapping[Node, Any]) -> int:
        """About what PyTorch would allocate for all of the nodes."""
        if not self.changes_shape:
            return self._expected_bytes
        growth = max(values[n].nbytes / max(expected_bytes(n), 1) for n in filter(has_changing_shape, self.operands))
        return round(growth * self._expected_bytes)

    def largest_input(self, values: Mapping[Node, Any]) -> int:
        inputs = (values[node] for node, role in zip(self.operands, self.roles, strict=True) if not role)
        return max((x.nbytes for x in inputs if isinstance(x, Tensor)), default=0)

    def place_of_number(self, operands: Sequence[Any]) -> Location:
        """Where the first operand that is a float is used."""
        number = next(node for node, x in zip(self.operands, operands, strict=True) if isinstance(x, float))
        return location_of(next(node for node in self.nodes if node in number.users))

    def bind(self, operands: Sequence[Any]) -> tuple[Invocation, Hashable]:
        """Sorts the operands by their roles. Also returns the key of the capture that serves them."""
        inputs, state, numbers = [], {}, []
        for name, role, operand in zip(self.names, self.roles, operands, strict=True):
            if not isinstance(operand, Tensor):
                numbers.append(repr(operand))
                continue
            check_dense(f"'{name}'", operand)
            if role:
                state[name] = operand
            else:
                inputs.append(operand)
        invocation = Invocation.of(inputs, state)
        return invocation, (self._text, tuple(numbers), invocation.key())

    def capture(self, owner: str, operands: Sequence[Any]) -> Capture:
        """`owner` names the graph. A Refusal's locations name the nodes that cannot be captured."""
        replay = type(owner, (_Replay,), {})(self, operands)
        invocation, gradients = self.bind(operands)[0], torch.is_grad_enabled()
        try:
            captured = capture(
                replay,
                invocation.inputs,
                gradients=gradients,
                sparse=gradients,
                where=replay.state.where,
                may_call=may_call,
            )
            specs = [Spec.of(x) if isinstance(x, Tensor) else x for x in operands]
            return Capture(
                captured, self, replay.state.results, replay.state.origins, specs, autocast_dtype(invocation.device)
            )
        finally:
            vars(replay).clear()  # tracing leaves cycles, which would keep the module's tensors alive


class _Progress:
    def __init__(self) -> None:
        self.location = Location()
        self.results: list[Result] = []
        self.origins: list[Result] = []

    def where(self) -> Location:
        return self.location


class _Replay(nn.Module):
    """A module for `capture`, with the segment's parameters and buffers. It takes the other tensors as arguments."""

    # These are declared so that no parameter or buffer gets one of their names.
    segment: Any = None
    state: Any = None
    numbers: Any = None
    training = True

    def __init__(self, segment: Segment, operands: Sequence[Any]) -> None:
        super().__init__()
        self.segment, self.state = segment, _Progress()
        self.numbers = {n: x for n, x in zip(segment.names, operands, strict=True) if not isinstance(x, Tensor)}
        for name, role, operand in zip(segment.names, segment.roles, operands, strict=True):
            if role:
                table, key = self._place(name, role)
                table[key] = operand
        inputs = [n for n, role in zip(segment.names, segment.roles, strict=True) if not role and n not in self.numbers]

        def forward(*tensors: Tensor) -> list[Any]:
            return self._run(dict(zip(inputs, tensors, strict=True)))

        parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in inputs]
        forward.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        self.forward = forward

    def _place(self, name: str, role: str) -> tuple[dict[str, Any], str]:
        *path, key = name.split(".")
        layer = self
        for part in path:
            layer = internals.registry(layer, internals.SUBMODULES).setdefault(part, nn.Module())
        return internals.registry(layer, role), key

    def _operand(self, name: str, role: str | None, given: dict[str, Any]) -> Any:
        table, key = self._place(name, role) if role else (given, name)
        return table[key]

    def _run(self, inputs: dict[str, Tensor]) -> list[Any]:
        segment, given = self.segment, inputs | self.numbers
        operands = [self._operand(name, role, given) for name, role in zip(segment.names, segment.roles, strict=True)]
        values = dict(zip(segment.operands, operands, strict=True))
        for node in segment.nodes:
            self.state.location = location_of(node)
            values[node] = evaluate(node, values)
        self.state.location = Location()
        results = Results(operands, [values[node] for node in segment.nodes], segment.keeps_strides)
        found = [values[node] for node in segment.results]
        self.state.results = results.describe(found, list(map(needs_gradient, segment.results)))
        self.state.origins = results.origins
        return results.computed
