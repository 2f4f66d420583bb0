"""Gives a segment's results the strides and the shared memory that they have in PyTorch.

An engine puts out separate contiguous tensors. Code that follows a segment can tell the difference: it may call `view`,
or write to one tensor and read another.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor


@dataclass(frozen=True)
class Result:
    """How to make one result of a segment from the tensors that its capture returns."""

    base: int  # i for the capture's result i, ~i for the segment's operand i
    order: tuple[int, ...] | None = None  # the permutation that gives the base its axes back
    view: tuple[tuple[int, ...], tuple[int, ...], int] | None = None  # shape, strides, and offset from the base's
    detached: bool = False

    def take(self, computed: Sequence[Any], operands: Sequence[Any]) -> Any:
        value = computed[self.base] if self.base >= 0 else operands[~self.base]
        if self.order:
            value = value.permute(self.order)
        if self.view:
            shape, strides, offset = self.view
            value = value.as_strided(shape, strides, value.storage_offset() + offset)
        return value.detach() if self.detached else value


def _memory_order(tensor: Tensor) -> list[int] | None:
    """The axes from the outermost in memory to the innermost, unless that is their own order."""
    if tensor.is_contiguous() or 0 in tensor.stride():
        return None
    order = sorted(range(tensor.dim()), key=lambda axis: -tensor.stride(axis))
    return None if order == sorted(order) else order


class Results:
    """Decides, on the fake tensors of a trace, which tensors the capture is to return."""

    def __init__(self, operands: Sequence[Any], values: Sequence[Any], keeps_strides: bool) -> None:
        """`values` are those of all nodes, in order."""
        self.computed: list[Any] = []
        self.origins: list[Result] = []  # how each of those is made from `values`
        self._places = {id(value): index for index, value in reversed(list(enumerate(values)))}
        self._keeps_strides = keeps_strides
        self._bases = {id(operand): Result(~index) for index, operand in enumerate(operands)}
        tensors = [value for value in (*operands, *values) if isinstance(value, Tensor)]
        self._owners = {tensor.untyped_storage(): tensor for tensor in reversed(tensors)}

    def describe(self, results: Sequence[Any], need_gradients: Sequence[bool]) -> list[Result]:
        distinct = {id(result): result for result in results if isinstance(result, Tensor)}
        sharing = Counter(result.untyped_storage() for result in distinct.values())
        return [self._result(*pair, sharing) for pair in zip(results, need_gradients, strict=True)]

    def _result(self, value: Any, needs_gradient: bool, sharing: Counter[object]) -> Result:
        if not isinstance(value, Tensor) or not value.numel():
            return self._returned(value, keeps_strides=False)
        owner = self._owners[value.untyped_storage()]
        is_shared = sharing[value.untyped_storage()] > 1 or id(owner) in self._bases
        if not is_shared or value.dtype != owner.dtype:
            return self._returned(value, self._keeps_strides)
        base = self._returned(owner, keeps_strides=True)
        if value is owner:
            return base
        view = tuple(value.shape), value.stride(), value.storage_offset() - owner.storage_offset()
        return Result(base.base, base.order, view, detached=not needs_gradient)

    def _returned(self, value: Any, keeps_strides: bool) -> Result:
        if id(value) not in self._bases:
            order = _memory_order(value) if keeps_strides else None
            inverse = tuple(map(order.index, range(len(order)))) if order else None
            self._bases[id(value)] = Result(len(self.computed), inverse)
            self.origins.append(Result(self._places[id(value)], tuple(order) if order else None))
            self.computed.append(value.permute(order) if order else value)
        return self._bases[id(value)]
