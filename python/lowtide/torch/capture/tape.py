"""Finds the writes through `.data` that change PyTorch's gradients.

Autograd saves tensors for the backward pass, and does not notice a later write through `.data`. It then differentiates
with the new values, where a graph has the old ones. So the gradients that such a write reaches are refused.
"""

from __future__ import annotations

import functools
from collections.abc import Collection, Iterator
from dataclasses import dataclass

import torch

from lowtide.torch.capture.operators.builder import Builder, Value

from .aliasing import Variable
from .calls import Call, leaves
from .locations import Location


@dataclass(frozen=True)
class Use:
    """A call of an operator that autograd records."""

    call: Call  # its tensor operands are Values
    operands: list[Variable | None]  # None for the operand that is changed in place, of which autograd saves a copy
    results: list[Variable | None]
    values: list[Value]  # the values that the call gives


@dataclass(frozen=True)
class Overwrite:
    """A write through `.data`, after the first `earlier_uses` recorded operators."""

    target: Variable
    rebinds: bool  # `x.data = y` leaves the old memory alone, so only operators that saved x itself see it
    earlier_uses: int
    location: Location

    def reaches(self, operands: list[Variable | None], results: list[Variable | None]) -> bool:
        if self.rebinds:
            return self.target in operands
        return any(variable and variable.root is self.target.root for variable in operands + results)


class Tape:
    """The recorded operators and the writes through `.data`, in the order of the program."""

    def __init__(self, g: Builder) -> None:
        self.g = g
        self.uses: list[Use] = []
        self._overwrites: list[Overwrite] = []

    def note_overwrite(self, target: Variable, location: Location, *, rebinds: bool = False) -> None:
        self._overwrites.append(Overwrite(target, rebinds, len(self.uses), location))

    def wrong_gradients(self, differentiated: Collection[str]) -> Iterator[tuple[frozenset[str], str, Location]]:
        """For each such write: the tensors whose gradients PyTorch takes from overwritten values, why, and where."""
        for write in self._overwrites:
            for use in self.uses[: write.earlier_uses]:
                sources = [self.g.sources_of(value) for value in use.values if value in differentiated]
                if any(sources) and write.reaches(use.operands, use.results) and write.reaches(*self._saved_by(use)):
                    problem = (
                        f"a write through .data changes a tensor that {use.call.name} has saved for the backward "
                        "pass; write to a clone of it, or write before it is used"
                    )
                    yield frozenset().union(*sources), problem, write.location

    def _saved_by(self, use: Use) -> tuple[list[Variable | None], list[Variable | None]]:
        """The operands and the results that autograd saves, as a trial on fake tensors shows."""
        operands, storages = use.call.operands(Value), []
        common = functools.reduce(torch.promote_types, (x.dtype for x in operands))  # autocast mixes types
        noting = torch.autograd.graph.saved_tensors_hooks(lambda x: storages.append(x.untyped_storage()), lambda x: x)

        def fake(x: Value) -> torch.Tensor:
            dtype = common if x.dtype.is_floating_point else x.dtype
            return torch.empty(x.shape, dtype=dtype, device=x.example.device, requires_grad=bool(self.g.depends.get(x)))

        with leaves(use.call.result)[0].fake_mode, torch.inference_mode(False), torch.enable_grad(), noting:
            fakes = [fake(x).clone() for x in operands]
            results = leaves(use.call.with_operands(Value, fakes).run())

        def saved(variables: list[Variable | None], tensors: list[torch.Tensor]) -> list[Variable | None]:
            pairs = zip(variables, tensors, strict=True)
            return [variable for variable, x in pairs if variable and any(x.untyped_storage() is s for s in storages)]

        return saved(use.operands, fakes), saved(use.results, results)
