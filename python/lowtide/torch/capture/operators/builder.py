"""The builder with which translations add ONNX nodes to a graph. It also tracks where gradients flow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lowtide.torch.capture.onnx_file import Literal, Node

from .symbolic import SYMBOLIC, at_example, is_symbolic, same_sizes, surely

STOP_GRADIENT = "__stop_gradient"  # other runtimes ignore an attribute that begins with two underscores
# Marks a Where that gives its last input as the value, but passes the gradient to its second.
STRAIGHT_THROUGH = "__straight_through"
# These state a backward pass. docs/foreign-calls.md describes them.
INCOMING_GRADIENT, BACKWARD, WITH_BACKWARD = "lowtide.IncomingGradient", "lowtide.Backward", "lowtide.WithBackward"
HALF_TYPES = (torch.float16, torch.bfloat16)


class Unsupported(Exception):
    """A call that cannot be translated. The message to the user gives the cause, and the workaround if there is one."""

    def __init__(self, cause: str, workaround: str = "") -> None:
        super().__init__(cause)
        self.cause, self.workaround = cause, workaround


class Value(str):
    """The name of a tensor in the graph, together with a fake tensor that has its shape, strides and type."""

    example: Tensor
    origin: str | None  # the name of the parameter or buffer, if the value is one

    def __new__(cls, name: str, example: Tensor, origin: str | None = None) -> Value:
        value = super().__new__(cls, name)
        value.example, value.origin = example, origin
        return value

    @property
    def dtype(self) -> torch.dtype:
        return self.example.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.example.shape)

    @property
    def rank(self) -> int:
        return self.example.dim()

    def axis(self, dim: int) -> int:
        return dim % max(self.rank, 1)


Operand = Value | float


class SparseRead(NamedTuple):
    """A lookup that gives its table a sparse gradient."""

    table: Value
    result: str
    mask: Value  # has the shape of the table's leading axes, and is true for the entries that get a gradient


class PoolIndices(NamedTuple):
    """Where a max pool's indices came from."""

    positions: str  # as ONNX counts them, and with a batch axis
    input_shape: tuple[int, ...]
    window: dict[str, Any]


def _differentiated_inputs(node: Node) -> list[str]:
    if STRAIGHT_THROUGH in node.attributes or node.op == WITH_BACKWARD:
        return node.inputs[1:2]
    if node.op == BACKWARD:
        return node.inputs[::2]
    return [] if node.op in ("Shape", INCOMING_GRADIENT) or STOP_GRADIENT in node.attributes else node.inputs


def _differentiated_outputs(node: Node) -> list[str]:
    return node.outputs if node.op in ("GRU", "LSTM", "RNN") else node.outputs[:1]


def _fixed(attribute: Any) -> Any:
    """An attribute cannot be computed, so this fixes a symbolic number at its example's value, with a guard."""
    if isinstance(attribute, (tuple, list)):
        return type(attribute)(map(_fixed, attribute))
    return type(at_example(attribute))(attribute) if isinstance(attribute, SYMBOLIC) else attribute


class Builder:
    """Translations call it `g`. `dtype` and `shape` are those of the present operator's result."""

    def __init__(self, state: Iterable[str]) -> None:
        self.scope = ""  # the path of the module that is being translated
        self.result: Any = None  # a fake of the present operator's first result
        self.side_effects: list[tuple[Value, str]] = []  # running statistics, each with its updated value
        self.updated_statistics: set[str] = set()
        self.sparse_reads: list[SparseRead] = []
        self.draws: list[str] = []  # the operators of the nodes that draw random numbers, even of unused ones
        self.pool_indices: dict[str, PoolIndices] = {}
        self.symbolic_number: Callable[[Any, torch.dtype], str] | None = None  # set if some axes are dynamic
        self.has_rounded = False  # set when a constant had to be rounded to a 16-bit type
        self.depends: dict[str, int] = {}  # for each value, a bit for each input or parameter that its gradient reaches
        self._sources: list[str] = []
        self._nodes: list[Node] = []
        self._state = frozenset(state)
        self._taken = set(self._state)
        self._repeats: Counter[str] = Counter()
        self._literals: dict[Literal, str] = {}
        self._detached: dict[str, str] = {}

    @property
    def dtype(self) -> torch.dtype:
        return self.result.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.result.shape)

    # ---- Nodes ----

    def unique(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            self._repeats[wanted] += 1
            name = f"{wanted}_{self._repeats[wanted]}"
        self._taken.add(name)
        return name

    def ops(self, op: str, count: int, *inputs: str | None, **attributes: Any) -> list[str]:
        """Adds a node with `count` outputs."""
        name = self.unique(f"{self.scope}/{op}")
        outputs = [name, *(self.unique(f"{name}:{index}") for index in range(1, count))]
        operands = ["" if value is None else str(value) for value in inputs]
        while operands and not operands[-1]:
            operands.pop()
        attributes = {key: _fixed(value) for key, value in attributes.items()}
        self._nodes.append(Node(op, name.removeprefix("/"), operands, outputs, attributes))
        for output in _differentiated_outputs(self._nodes[-1]):
            for operand in _differentiated_inputs(self._nodes[-1]):
                self.depends[output] = self.depends.get(output, 0) | self.depends.get(operand, 0)
        return outputs

    def op(self, op: str, *inputs: str | None, **attributes: Any) -> str:
        return self.ops(op, 1, *inputs, **attributes)[0]

    def draw(self, op: str, *inputs: str) -> str:
        """Adds a node that draws random numbers. They depend only on the seed, and on the count of such nodes."""
        self.draws.append(op)
        return self.op(op, *inputs, **{"__stream": len(self.draws) - 1})

    def define(self, name: str, value: str) -> None:
        """Gives the value a further name, which the caller has already made unique."""
        self.op("Identity", value)
        self._nodes[-1].outputs = [name]

    def output(self, wanted: str, value: Value) -> str:
        # A weight is reshaped first, since the library's trainer takes an Identity of a weight for another weight.
        self.define(
            name := self.unique(wanted), self.reshape(str(value), value.shape) if value in self._state else value
        )
        return name

    def restart(self) -> list[Node]:
        """Takes all nodes out of the graph, for a rewrite that puts each back with `keep`, or adds others."""
        nodes, self._nodes, self._literals = self._nodes, [], {}
        return nodes

    def keep(self, node: Node) -> None:
        self._nodes.append(node)

    def needed_for(self, outputs: Iterable[str]) -> tuple[list[Node], set[str]]:
        """The nodes that lead to these values or update running statistics, and all the values that they read."""
        read, nodes = set(outputs), []
        for node in reversed(self._nodes):
            if node.attributes.get("training_mode") or not read.isdisjoint(node.outputs):
                nodes.append(node)
                read.update(node.inputs)
        return nodes[::-1], read

    # ---- Constants ----

    def tensor(self, tensor: Tensor) -> str:
        literal = Literal.of(tensor)
        if literal not in self._literals:
            self._literals[literal] = self.op("Constant", value=literal)
        return self._literals[literal]

    def number(self, value: Any, dtype: torch.dtype | None = None) -> str:
        """A constant from a number or a list of numbers, by default in the result's type."""
        if self.symbolic_number:
            if is_symbolic(value):
                self.has_rounded |= (dtype or self.dtype) in HALF_TYPES
                return self.symbolic_number(value, dtype or self.dtype)
            value = at_example(value)
        exact = torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None, device="cpu")
        converted = exact.to(dtype or self.dtype)
        if converted.dtype in HALF_TYPES:
            self.has_rounded |= not torch.allclose(converted.double(), exact.double(), 0, 0, equal_nan=True)
        return self.tensor(converted)

    def ints(self, values: int | Sequence[int]) -> str:
        return self.number(values, torch.int64)

    def filled(self, value: float, shape: Sequence[int], dtype: torch.dtype | None = None) -> str:
        return self.op("Expand", self.number(value, dtype), self.ints(shape))

    def count(self, size: int) -> str:
        return self.op("Range", self.ints(0), self.ints(size), self.ints(1))

    # ---- Types and shapes ----

    def cast(self, x: Operand, dtype: torch.dtype | None = None) -> str:
        """Casts a value or a number, by default to the result's type. This does type promotion and autocast."""
        if not isinstance(x, Value):
            return self.number(x, dtype)
        dtype = dtype or self.dtype
        if x.dtype.is_floating_point and dtype in (torch.uint8, torch.int8, torch.int16):
            return self.op("Cast", self.op("Cast", x, to=torch.int64), to=dtype)  # PyTorch wraps, where Cast saturates
        return str(x) if x.dtype == dtype else self.op("Cast", x, to=dtype)

    def optional(self, x: Value | None) -> str | None:
        return None if x is None else self.cast(x)

    def reshape(self, x: str, shape: Sequence[int]) -> str:
        if isinstance(x, Value) and same_sizes(x.shape, shape):
            return str(x)
        return self.op("Reshape", x, self.ints(shape), allowzero=1)

    def expand(self, x: Operand, shape: Sequence[int]) -> str:
        """Broadcasts a value or a number to the shape, in the result's type."""
        same = isinstance(x, Value) and same_sizes(x.shape, shape)
        return self.cast(x) if same else self.op("Expand", self.cast(x), self.ints(shape))

    def slice(self, x: str, axis: int, start: int, end: int, step: int = 1) -> str:
        return self.op("Slice", x, self.ints([start]), self.ints([end]), self.ints([axis]), self.ints([step]))

    def transpose(self, x: str, order: Sequence[int]) -> str:
        return str(x) if list(order) == sorted(order) else self.op("Transpose", x, perm=list(order))

    def unsqueeze(self, x: str, *axes: int) -> str:
        return self.op("Unsqueeze", x, self.ints(axes)) if axes else str(x)

    def squeeze(self, x: str, *axes: int) -> str:
        return self.op("Squeeze", x, self.ints(axes)) if axes else str(x)

    def times(self, x: str, factor: float) -> str:
        return x if surely(factor == 1) else self.op("Mul", x, self.number(factor))

    def where(self, condition: str, a: str, b: str) -> str:
        if self.dtype == torch.bool:  # ONNX Runtime has no Where for booleans
            return self.op("Or", self.op("And", condition, a), self.op("And", self.op("Not", condition), b))
        return self.op("Where", condition, a, b)

    # ---- Gradients ----

    def add_source(self, value: Value) -> None:
        """Registers an input or a parameter as a leaf that gradients can reach."""
        if value.dtype.is_floating_point:
            self.depends[value] = 1 << len(self._sources)
            self._sources.append(str(value))

    def sources_of(self, name: str) -> frozenset[str]:
        """The inputs and parameters that the value's gradient reaches."""
        bits = self.depends.get(name, 0)
        return frozenset(source for index, source in enumerate(self._sources) if bits >> index & 1)

    def differentiated_for(self, outputs: Iterable[str], discrete: Container[str]) -> set[str]:
        """The values that the gradients of these outputs would pass through. No gradient passes a `discrete` value."""
        reached = set(outputs)
        for node in reversed(self._nodes):
            if any(output in reached and output not in discrete for output in _differentiated_outputs(node)):
                reached.update(_differentiated_inputs(node))
        return reached

    def stop_gradient(self, x: str) -> str:
        return self.op("Identity", x, **{STOP_GRADIENT: 1})

    def detach(self, x: str) -> str:
        if self.depends.get(x) and x not in self._detached:
            self._detached[str(x)] = self.stop_gradient(x)
        return self._detached.get(x, str(x))

    def with_gradient_of(self, old: str, new: str) -> str:
        """The value of `new`, differentiated as if it were `old`."""
        if not self.depends.get(old):
            return self.detach(new)
        return self.op("Where", self.number(False, torch.bool), old, self.detach(new), **{STRAIGHT_THROUGH: 1})
