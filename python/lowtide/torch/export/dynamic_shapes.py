"""Reads torch.export's `dynamic_shapes`, and makes a graph refuse the sizes that it was not captured for."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lowtide.errors import UsageError
from lowtide.torch import internals
from lowtide.torch.capture.dynamic_sizes import DynamicSizes, Guard
from lowtide.torch.capture.locations import Location, refusal
from lowtide.torch.capture.onnx_file import Graph, Port
from lowtide.torch.capture.operators.builder import Builder, Unsupported
from lowtide.torch.capture.operators.symbolic import at_example, is_symbolic
from lowtide.torch.capture.repetition import Arguments
from lowtide.torch.internals import Dimension
from lowtide.torch.structure import Structure, flatten

Dimensions = list[dict[int, Dimension]]  # for each input, its dynamic axes by their numbers


# ---- The argument ----


def dimensions_of(module: nn.Module, arguments: Arguments, dynamic_shapes: Any) -> Dimensions:
    tensors, structure = flatten(arguments)
    if dynamic_shapes is None:
        return [{} for _ in tensors]
    if isinstance(dynamic_shapes, torch.export.ShapesCollection | torch.export.AdditionalInputs):
        dynamic_shapes = dynamic_shapes.dynamic_shapes(module, *arguments)
    distinct = [torch.empty(x.shape, device="meta") for x in tensors]  # one tensor may be passed twice
    args, kwargs = structure.rebuild(distinct)
    try:
        bound = inspect.signature(module.forward).bind(*args, **kwargs)
    except TypeError as error:
        raise UsageError(f"forward() does not take these arguments: {error}") from None
    ordered, nesting = flatten(args if _spreads_star_args(bound, dynamic_shapes) else bound.arguments)
    entries = zip(ordered, _entries(nesting, dynamic_shapes, "dynamic_shapes"), strict=True)
    found = {id(x): _dimensions(x, entry, path) for x, (entry, path) in entries}
    return [found[id(x)] for x in distinct]


def _spreads_star_args(bound: inspect.BoundArguments, entries: Any) -> bool:
    """torch.export wants the entries for *args in a tuple of their own. Here they may also stand side by side."""
    kinds = [bound.signature.parameters[name].kind for name in bound.arguments]
    if kinds[-1:] != [inspect.Parameter.VAR_POSITIONAL] or not isinstance(entries, tuple | list):
        return False
    last = entries[-1] if len(entries) == len(kinds) else None
    has_one_for_each = isinstance(last, tuple | list) and len(last) == len(bound.args) - len(kinds) + 1
    return not (has_one_for_each and all(isinstance(entry, Mapping | tuple | list | None) for entry in last or ()))


def _entries(value: Structure, entry: Any, path: str) -> Iterator[tuple[Any, str]]:
    """For each tensor in a nested argument, its entry in `dynamic_shapes` and the path to that."""
    parts = dict(value.items + value.attributes) if value.opened else {}
    if value.kind is Tensor:
        yield entry, path
        return
    if entry is None:
        entry = {}
    elif isinstance(entry, tuple | list) and len(entry) == len(parts):
        entry = dict(zip(parts, entry, strict=True))
    elif not (parts and isinstance(entry, Mapping) and entry.keys() <= parts.keys()):
        wanted = f"an entry for each of {list(parts)}" if parts else "None, since that argument is no tensor"
        raise UsageError(f"{path} needs {wanted}, and is {entry!r}")
    for key, part in parts.items():
        yield from _entries(part, entry.get(key), f"{path}[{key!r}]")


def _dimensions(x: Tensor, entry: Any, path: str) -> dict[int, Dimension]:
    if isinstance(entry, tuple | list) and len(entry) == x.dim():
        entry = dict(enumerate(entry))
    if not isinstance(entry, Mapping | None) or any(axis not in range(-x.dim(), x.dim()) for axis in entry or ()):
        raise UsageError(
            f"{path} needs a Dim for some of the tensor's {x.dim()} axes, as in {{0: Dim.AUTO}}: {entry!r}"
        )
    found = {}
    for axis, dim in (entry or {}).items():
        if isinstance(dim, int) and dim != x.shape[axis]:
            raise UsageError(f"{path}[{axis}] is {dim}, and the example's size is {x.shape[axis]}")
        try:
            dimension = None if isinstance(dim, int | None) else internals.dimension_of(dim)
        except TypeError:
            raise UsageError(f"{path}[{axis}] needs a Dim, a size or None, and is {dim!r}") from None
        if dimension:
            found[axis % x.dim()] = dimension
    return found


# ---- The graph ----


class DynamicAxes:
    """The dynamic axes of a captured graph, whose inputs are to get the given names."""

    def __init__(self, graph: Graph, sizes: DynamicSizes, dimensions: Dimensions, names: Sequence[str]) -> None:
        self._graph, self._sizes = graph, sizes
        self._labels = {symbol: f"{names[index]}.shape[{axis}]" for symbol, (index, axis) in sizes.symbols.items()}
        self._axes = [
            (graph.inputs[index].shape[axis], dimensions[index][axis], symbol, f"{names[index]}_{axis}")
            for symbol, (index, axis) in sizes.symbols.items()
        ]

    def finish(self, module: nn.Module) -> Graph:
        """The graph with its checks of the sizes, and with names for the dynamic axes of its inputs and outputs."""
        if problems := list(self.fixed_axes(optional=False)):
            raise refusal(module, problems)
        fixed = {symbol: at_example(size) for size, _, symbol, _ in self._axes if not is_symbolic(size)}
        guards = [*self._declared(), *self._sizes.guards]
        conditions = {guard.condition.xreplace(fixed): guard.location for guard in reversed(guards)}
        causes = {c: self._cause(c, place) for c, place in reversed(conditions.items()) if getattr(c, "args", None)}
        try:
            graph = self._with_checks(causes) if causes else self._graph
        except Unsupported as error:
            raise refusal(module, [(f"{error.cause}; leave that axis out of dynamic_shapes", Location())]) from None
        return replace(graph, inputs=self._declared_ports(graph.inputs), outputs=self._declared_ports(graph.outputs))

    def fixed_axes(self, optional: bool) -> Iterator[tuple[str, Location]]:
        """Why the module has fixed some of the axes that are Dim.AUTO, or some of the others."""
        for size, dimension, symbol, _ in self._axes:
            if not is_symbolic(size) and dimension.optional == optional:
                places = [guard.location for guard in self._sizes.guards if symbol in guard.condition.free_symbols]
                problem = (
                    f"{self._labels[symbol]} is to be dynamic, and the module fixes it at {at_example(size)}; "
                    "len(), int() and range() of a size do that, and so does an operand of a fixed size"
                )
                yield problem, places[-1] if places else Location()

    def _declared(self) -> Iterator[Guard]:
        """The limits of each Dim, and the relations between the axes that share one."""
        roots: dict[str, Any] = {}
        for size, dimension, symbol, _ in self._axes:
            steps = size - dimension.offset
            root = steps // dimension.factor
            first = roots.setdefault(dimension.root, root) if dimension.root else root
            limits = [size >= dimension.least] + ([] if dimension.most is None else [size <= dimension.most])
            for condition in (*limits, steps % dimension.factor == 0, root == first):
                if not at_example(condition):
                    raise UsageError(f"the example's {self._labels[symbol]}, {at_example(size)}, does not fit its Dim")
                if is_symbolic(condition):
                    yield Guard(internals.expression_of(condition), Location())

    def _cause(self, condition: Any, location: Location) -> str:
        place = f" ({Path(location.file).name}:{location.line})" if location.file else ""
        return f"this export needs {internals.expression_text(condition, self._labels)}{place}"

    def _with_checks(self, causes: Mapping[Any, str]) -> Graph:
        """An input is reshaped to its own shape plus zeros, and looking up a zero fails if its condition does not hold.

        That is an error in every runtime. lowtide finds it before it plans, and its message has the node's name.
        """
        graph = self._graph
        inputs = [port.name for port in graph.inputs]
        g = Builder(
            [*inputs, *(p.name for p in graph.initializers), *(n for node in graph.nodes for n in node.outputs)]
        )
        arithmetic = self._sizes.arithmetic(g, inputs)
        read = {name for node in graph.nodes for name in node.inputs}
        x = next((name for name in inputs if name in read), inputs[0])
        g.scope = "sizes"
        shape = g.op("Shape", x)
        for condition, cause in causes.items():
            unmet = g.op("Cast", g.op("Not", arithmetic.compute(condition, torch.bool)), to=torch.int64)
            zeros, g.scope = g.ints([0]), cause
            unmet = g.op("Identity", unmet, __bounds=[0, 0], __subject="the sizes do not meet that, so the index")
            zero, g.scope = g.op("Gather", zeros, unmet), "sizes"
            shape = g.op("Add", shape, zero)
        checked = g.op("Reshape", x, shape, allowzero=1)
        nodes = [replace(node, inputs=[checked if name == x else name for name in node.inputs]) for node in graph.nodes]
        return replace(graph, nodes=g.needed_for([checked])[0] + nodes)

    def _declared_ports(self, ports: Sequence[Port]) -> list[Port]:
        names = {
            internals.expression_of(size): dimension.name or default
            for size, dimension, _, default in reversed(self._axes)
            if is_symbolic(size)
        }

        def declared(size: Any, default: str) -> Any:
            return names.get(internals.expression_of(size), default) if is_symbolic(size) else at_example(size)

        return [
            replace(port, shape=tuple(declared(size, f"{port.name}_{axis}") for axis, size in enumerate(port.shape)))
            for port in ports
        ]
