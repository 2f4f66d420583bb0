"""Foreign calls: PyTorch's operators that lowtide lacks, which a plan calls back for. foreign_nodes.py finds them.

A plan takes a call for a pure function, and may repeat it. `Caller` makes that true of random numbers and of exchanges
between processes.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.fx.node import map_aggregate

from lowtide.errors import DataError
from lowtide.torch import internals

from .generators import Generators
from .locations import Location

EXCHANGE = "lowtide::all_reduce"  # the one operator that a plan calls although other processes take part in it

_RUN_AS = {
    torch.ops.aten.view.default: torch.reshape,  # inside a call the strides may differ from the trace's
    torch.ops.aten.copy.default: lambda x, source, *_, **__: x.clone().copy_(source),  # `copy` has no derivative
}

History = dict[object, Any]  # what the calls of one pass have to remember, so that they give the same results again


def is_exchange(op: object) -> bool:
    return internals.is_operator(op) and internals.name_of(op) == EXCHANGE


@dataclass(frozen=True)
class Form:
    """A value of the graph, as PyTorch has it. A plan has pairs for complex numbers, and no 16-bit floats."""

    name: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    device: torch.device
    strides: tuple[int, ...] = field(compare=False)  # those of the trace, with any gaps closed

    @property
    def plan_dtype(self) -> torch.dtype:
        is_real = self.dtype.is_floating_point or self.dtype.is_complex
        return torch.promote_types(self.dtype.to_real(), torch.float32) if is_real else self.dtype

    @property
    def plan_shape(self) -> tuple[int, ...]:
        return (*self.shape, 2) if self.dtype.is_complex else self.shape

    def from_plan(self, x: Tensor) -> Tensor:
        x = x.clone() if self.dtype.is_complex and x.storage_offset() % 2 else x
        return (torch.view_as_complex(x.contiguous()) if self.dtype.is_complex else x).to(self.device, self.dtype)

    def laid_out(self, x: Tensor) -> Tensor:
        if x.stride() == self.strides:
            return x
        return torch.empty_strided(self.shape, self.strides, dtype=x.dtype, device=x.device).copy_(x)

    def to_plan(self, x: Tensor) -> Tensor:
        x = x.detach().to_dense().to(self.dtype).resolve_conj()
        return (torch.view_as_real(x) if self.dtype.is_complex else x).to(self.plan_dtype)


@dataclass(frozen=True, eq=False)
class Step:
    """One operator of a call."""

    op: Any
    arguments: Any  # its args and kwargs, with a Form for each tensor
    operands: tuple[Form, ...]
    results: tuple[Form | None, ...]
    autocast: tuple[str, torch.dtype] | None
    location: Location
    cause: str  # why lowtide does not run it

    def run(self, values: dict[str, Tensor]) -> None:
        def operand(form: Form) -> Tensor:
            """ATen's kernels take any strides. Another may rely on a `contiguous()` that the trace found needless."""
            return values[form.name] if self.op.namespace == "aten" else form.laid_out(values[form.name])

        args, kwargs = map_aggregate(self.arguments, lambda x: operand(x) if isinstance(x, Form) else x)
        with self._autocast():
            results = _RUN_AS.get(self.op, self.op)(*args, **kwargs)
        for form, result in zip(self.results, results if isinstance(results, tuple | list) else [results], strict=True):
            if form and result.shape != form.shape:
                raise DataError(
                    f"{internals.name_of(self.op)} gives the shape {list(result.shape)}, but its fake kernel has "
                    f"promised {list(form.shape)}"
                )
            if form:
                values[form.name] = result

    def _autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(*self.autocast, cache_enabled=False) if self.autocast else internals.without_autocast()


@dataclass(frozen=True, eq=False)
class ForeignCall:
    """Neighbouring operators, which PyTorch runs in one go."""

    steps: tuple[Step, ...]
    operands: tuple[Form, ...]
    results: tuple[Form, ...]
    sources: dict[Form, frozenset[str]]  # for each operand with a gradient, the inputs and parameters that it reaches
    differentiated: tuple[Form, ...]  # the results with a gradient

    @property
    def is_exchange(self) -> bool:
        return is_exchange(self.steps[0].op)

    def forward(self, operands: Sequence[Tensor]) -> dict[str, Tensor]:
        """All values, by their names."""
        values = {form.name: x for form, x in zip(self.operands, operands, strict=True)}
        for step in self.steps:
            step.run(values)
        return values

    def backward(self, operands: Sequence[Tensor], seeds: Sequence[Tensor], wanted: Collection[str]) -> dict[str, Any]:
        """The operands' gradients, by their names. Only those that lead to a `wanted` tensor are computed."""
        if self.is_exchange:  # a sum over all processes is its own adjoint
            return {self.operands[0].name: self.forward([seeds[0], *operands[1:]])[self.results[0].name]}
        names = [form.name for form, sources in self.sources.items() if not sources.isdisjoint(wanted)]
        leaves = [
            x.detach().requires_grad_(form.name in names) for form, x in zip(self.operands, operands, strict=True)
        ]
        with torch.enable_grad():
            values = self.forward(leaves)
        pairs = [(values[form.name], seed) for form, seed in zip(self.differentiated, seeds, strict=True)]
        # Zeros stand for a result that no gradient has reached. In the formulas of svd and eigh they could become NaN.
        if not (pairs := [(result, seed) for result, seed in pairs if result.requires_grad and seed.any()]):
            return {}
        results, gradients = zip(*pairs, strict=True)
        found = torch.autograd.grad(results, [values[name] for name in names], gradients, allow_unused=True)
        return {name: gradient for name, gradient in zip(names, found, strict=True) if gradient is not None}


@dataclass(frozen=True)
class CallNode:
    """A lowtide.Call node. It has one result, so several tensors come flattened and joined.

    In the backward pass it gets the gradients of the call's results after the operands, and gives those of operands.
    """

    call: ForeignCall
    is_backward: bool
    gives: tuple[Form, ...]


class Caller:
    """Answers a plan's calls during one forward or backward pass."""

    def __init__(self, nodes: Sequence[CallNode], history: History, wanted: Collection[str]) -> None:
        self._nodes, self._history, self._wanted = nodes, history, wanted
        self._exchanged_gradients: History = {}  # another backward pass would have other gradients

    def __call__(self, number: int, operands: Sequence[Tensor]) -> Tensor:
        node = self._nodes[number]
        if not node.call.is_exchange:
            with self._drawing_as_before(node.call):
                return self._compute(node, operands)
        known = self._exchanged_gradients if node.is_backward else self._history
        if node not in known:
            known[node] = self._compute(node, operands)
        return known[node]

    def _compute(self, node: CallNode, given: Sequence[Tensor]) -> Tensor:
        call, count = node.call, len(node.call.operands)
        forms = (*call.operands, *(call.differentiated if node.is_backward else ()))
        tensors = [form.from_plan(x) for form, x in zip(forms, given, strict=False)]
        with torch.no_grad():
            if node.is_backward:
                values = call.backward(tensors[:count], tensors[count:], self._wanted)
            else:
                values = call.forward(tensors)
        parts = [
            form.to_plan(values[form.name]).to(given[0].device)
            if form.name in values
            else given[0].new_zeros(form.plan_shape, dtype=form.plan_dtype)
            for form in node.gives
        ]
        return parts[0] if len(parts) == 1 else torch.cat([part.flatten() for part in parts])

    @contextmanager
    def _drawing_as_before(self, call: ForeignCall) -> Iterator[None]:
        """The first time, a call draws from the real generators. A repetition draws the same, and leaves no trace."""
        now = Generators({form.device for form in call.results if form.device.type not in ("cpu", "meta")})
        if call not in self._history:
            yield
            self._history[call] = now if now.have_moved() else None
        elif self._history[call] is None:
            yield
        else:
            self._history[call].restore()
            try:
                yield
            finally:
                now.restore()
