"""Reads and writes at indices.

ONNX counts a negative index from the end everywhere. PyTorch does so only in `x[index]`, `take`, `put` and
`index_fill`, so all the other operators check their indices first.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .builder import Builder, Operand, SparseRead, Unsupported, Value
from .intrinsics import checked, with_gradient_of
from .symbolic import is_symbolic, same_sizes, surely
from .table import rewrites, translates

_REDUCTIONS = {None: "none", "add": "add", "sum": "add", "multiply": "mul", "prod": "mul", "amax": "max", "amin": "min"}
_MASKS = (torch.bool, torch.uint8)


def strided_positions(g: Builder, shape: Sequence[int], strides: Sequence[int], offset: int) -> str:
    """The offset in memory of each element of a strided view."""
    total = g.ints(offset)
    for axis, (size, stride) in enumerate(zip(shape, strides, strict=True)):
        steps = g.unsqueeze(g.op("Mul", g.count(size), g.ints(stride)), *range(1, len(shape) - axis))
        total = g.op("Add", total, steps)
    return total


def _steps(layout: Tensor) -> list[tuple[int, int]]:
    return [(size, stride) for size, stride in zip(layout.shape, layout.stride(), strict=True) if size > 1]


def _as_slice(whole: Sequence[int], layout: Tensor) -> tuple[int, range] | None:
    """If the view is a slice of a dense tensor along a single axis: that axis, and the indices along it."""
    dense = torch.empty(whole, device="meta")
    for axis, size in enumerate(whole):
        count, unit = layout.numel() * size // dense.numel(), dense.stride(axis)
        start, rest = divmod(layout.storage_offset(), unit)
        for step in [1, *(stride // unit for stride in layout.stride() if stride > unit)]:
            taken = dense[(*[slice(None)] * axis, slice(start, start + count * step, step))]
            if not rest and taken.numel() == layout.numel() and _steps(taken) == _steps(layout):
                return axis, range(start, start + count * step, step)
    return None


def _put_slice(g: Builder, whole: Value, part: Value, axis: int, indices: range) -> str:
    shape = [len(indices) if other == axis else size for other, size in enumerate(whole.shape)]
    if indices.step > 1:
        at = g.unsqueeze(
            strided_positions(g, [len(indices)], [indices.step], indices.start), *range(1, whole.rank - axis)
        )
        return g.op("ScatterElements", whole, g.op("Expand", at, g.ints(shape)), g.reshape(part, shape), axis=axis)
    before = [g.slice(whole, axis, 0, indices.start)] if indices.start else []
    after = [g.slice(whole, axis, indices.stop, whole.shape[axis])] if indices.stop < whole.shape[axis] else []
    return g.op("Concat", *before, g.reshape(part, shape), *after, axis=axis)


def _put_dynamic_slice(g: Builder, whole: Value, part: Value, layout: Tensor) -> str | None:
    """For symbolic sizes. None unless the view is a run of indices, or one index, along a single axis at every size."""
    dense = layout.new_empty(whole.shape)
    for axis in range(whole.rank):
        others = [other for other in range(whole.rank) if other != axis]
        kept = others if part.rank == whole.rank else range(part.rank)
        strided_as = range(whole.rank) if part.rank == whole.rank else others
        if same_sizes([part.shape[i] for i in kept], [whole.shape[i] for i in others]) and same_sizes(
            layout.stride(), [dense.stride(i) for i in strided_as]
        ):
            start = layout.storage_offset() // dense.stride(axis)
            middle, count = (part, part.shape[axis]) if part.rank == whole.rank else (g.unsqueeze(part, axis), 1)
            ends = (0, start), (start + count, whole.shape[axis])
            before, after = ([] if surely(first == end) else [g.slice(whole, axis, first, end)] for first, end in ends)
            return g.op("Concat", *before, middle, *after, axis=axis)
    return None


def put_strided(g: Builder, whole: Value, part: Value, layout: Tensor) -> str:
    """`whole`, with `part` written to one of its views. `layout` is that view, taken of a dense meta tensor."""
    is_dynamic = is_symbolic([whole.shape, part.shape, layout.storage_offset()])
    if is_dynamic and (joined := _put_dynamic_slice(g, whole, part, layout)):
        return joined
    order = sorted(range(part.rank), key=lambda axis: -layout.stride(axis))
    if surely(layout.numel() == math.prod(whole.shape)) and layout.permute(order).is_contiguous():
        return g.reshape(g.transpose(part, order), whole.shape)
    if not is_dynamic and (found := _as_slice(whole.shape, layout)):
        return _put_slice(g, whole, part, *found)
    at = g.reshape(strided_positions(g, layout.shape, layout.stride(), layout.storage_offset()), [layout.numel()])
    flat = g.op("ScatterElements", g.reshape(whole, [math.prod(whole.shape)]), at, g.reshape(part, [layout.numel()]))
    return g.reshape(flat, whole.shape)


@translates("as_strided")
def as_strided(g: Builder, x: Value, shape: Sequence[int], strides: Sequence[int], offset: int | None) -> str:
    if (
        not x.example.is_contiguous()
        or x.example.storage_offset()
        or x.example.nbytes != x.example.untyped_storage().nbytes()
    ):
        raise Unsupported("as_strided of a view is not supported", "clone the view first")
    return g.op("Gather", g.reshape(x, [x.example.numel()]), strided_positions(g, shape, strides, offset or 0))


@translates("unfold")
def unfold(g: Builder, x: Value, dim: int, size: int, step: int) -> str:
    if not x.rank:
        return g.expand(x, g.shape)
    axis = x.axis(dim)
    windows = g.op("Gather", x, strided_positions(g, [g.shape[axis], size], [step, 1], 0), axis=axis)
    return g.transpose(windows, [*range(axis + 1), *range(axis + 2, x.rank + 1), axis + 1])


def _from_start(g: Builder, index: Value, x: Value, dim: int) -> Value:
    """Checks indices into an axis of `x`: a negative one is an error at run time, as is one past the end."""
    return Value(checked(g, index, 0, (x.shape or (1,))[dim] - 1, "the index"), index.example.long())


def _with_an_axis(g: Builder, x: Value) -> Value:
    """Gives a scalar one axis, since PyTorch indexes it as a tensor with a single element."""
    return x if x.rank else Value(g.unsqueeze(x, 0), x.example.unsqueeze(0))


def _note_sparse(g: Builder, table: Value, result: str, counts: str, rank: int) -> None:
    """Records a sparse lookup. `counts` says how often it reads each entry along the table's first `rank` axes."""
    example = table.example.new_empty(table.shape[:rank], dtype=torch.bool)
    g.sparse_reads.append(SparseRead(table, result, Value(g.op("Cast", counts, to=torch.bool), example)))


def _occurrences(g: Builder, index: Value, shape: Sequence[int], axis: int) -> str:
    """How often a gather with these indices reads each element of a tensor."""
    zeros, ones = g.filled(0, shape, torch.int64), g.filled(1, index.shape, torch.int64)
    return g.op("ScatterElements", zeros, index, ones, axis=axis, reduction="add")


@translates("embedding")
def embedding(g: Builder, weight: Value, index: Value, padding: int, by_frequency: bool, sparse: bool) -> str:
    index = _from_start(g, index, weight, 0)
    rows = g.op("Gather", g.cast(weight), index)
    flat = Value(g.reshape(index, [index.example.numel()]), index.example.flatten())
    counts = _occurrences(g, flat, weight.shape[:1], 0)
    if sparse:
        if by_frequency:
            raise Unsupported(
                "PyTorch cannot scale a sparse gradient by frequency", "drop scale_grad_by_freq or sparse"
            )
        is_padding = g.op("Equal", g.count(weight.shape[0]), g.ints(padding))
        _note_sparse(g, weight, rows, g.op("Where", is_padding, g.ints(0), counts), 1)
    if by_frequency:
        frequencies = g.op("Cast", g.unsqueeze(g.op("Gather", counts, index), -1), to=g.dtype)
        rows = g.with_gradient_of(g.op("Div", rows, frequencies), rows)
    if padding < 0:
        return rows
    return g.op("Where", g.unsqueeze(g.op("Equal", index, g.ints(padding)), -1), g.detach(rows), rows)


@rewrites("embedding_renorm")
def embedding_renorm(weight: Tensor, index: Tensor, limit: float, order: float) -> Tensor:
    """What `max_norm` does to the table before the lookup."""
    norms = torch.linalg.vector_norm(weight, order, 1, keepdim=True)
    read = torch.zeros_like(norms, dtype=torch.bool).index_fill(0, index.flatten().long(), True)
    return torch.where(read & (norms > limit), weight * (limit / (norms + 1e-7)), weight)


@translates("index_select")
def index_select(g: Builder, x: Value, dim: int, index: Value) -> str:
    flat = g.reshape(_from_start(g, index, x, dim), [index.example.numel()])
    y = g.op("Gather", _with_an_axis(g, x), flat, axis=dim)
    return y if x.rank else g.reshape(y, g.shape)


@translates("gather")
def gather(g: Builder, x: Value, dim: int, index: Value, *, sparse_grad: bool) -> str:
    if not index.example.numel():
        return g.filled(0, g.shape)
    x, at = _with_an_axis(g, x), _with_an_axis(g, _from_start(g, index, x, dim))
    y = g.op("GatherElements", _cropped(g, x, at.shape, x.axis(dim)), at, axis=dim)
    if sparse_grad:
        _note_sparse(g, x, y, _occurrences(g, at, x.shape, dim), x.rank)
    return y if index.rank else g.squeeze(y, 0)


def _cropped(g: Builder, x: Value, shape: Sequence[int], spared: int | None = None) -> str:
    y: str = x
    for axis, size in enumerate(shape):
        if axis != spared and size < x.shape[axis]:
            y = g.slice(y, axis, 0, size)
    return y


@translates("scatter")
def scatter(g: Builder, x: Value, dim: int, index: Value, source: Operand, *, reduce: str | None = None) -> str:
    if not index.example.numel():
        return x
    at = _with_an_axis(g, _from_start(g, index, x, dim))
    updates = (
        _cropped(g, _with_an_axis(g, source), at.shape) if isinstance(source, Value) else g.filled(source, at.shape)
    )
    y = g.op("ScatterElements", _with_an_axis(g, x), at, updates, axis=dim, reduction=_REDUCTIONS[reduce])
    return y if x.rank else g.squeeze(y, 0)


translates("scatter_add")(lambda g, *args: scatter(g, *args, reduce="add"))


@translates("scatter_reduce")
def scatter_reduce(
    g: Builder, x: Value, dim: int, index: Value, source: Value, reduce: str, *, include_self: bool
) -> str:
    if reduce not in _REDUCTIONS or not include_self:
        return NotImplemented
    return scatter(g, x, dim, index, source, reduce=reduce)


@rewrites("scatter_reduce")
def scatter_mean_or_exclusive(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool
) -> Tensor:
    """The cases that ScatterElements lacks: means, and reductions that leave out what `x` holds at the indices."""
    if reduce in ("amax", "amin"):
        return _extreme_of_sources(x, dim, index, source, reduce)
    start = x.clone() if include_self else x.scatter(dim, index, int(reduce == "prod"))
    y = start.scatter_reduce_(dim, index, source, "prod" if reduce == "prod" else "sum")
    if reduce != "mean":
        return y
    counts = torch.full_like(x, include_self, dtype=torch.int64).scatter_add(dim, index, torch.ones_like(index).long())
    return y / counts.clamp(min=1) if x.is_floating_point() else y // counts.clamp(min=1)


def _extreme_of_sources(x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str) -> Tensor:
    y = x.scatter(dim, index, source).scatter_reduce_(dim, index, source, reduce)
    if not x.is_floating_point():
        return y
    # Equal extremes share the gradient. In PyTorch an element of `x` that is left out still counts among them.
    kept, chosen = (x == y).to(x.dtype), (source == y.gather(dim, index)).to(x.dtype)
    shares = (x * kept).scatter(dim, index, 0).scatter_add(dim, index, source * chosen)
    return with_gradient_of(y, shares / kept.scatter_add(dim, index, chosen))


def _along(index: Tensor, dim: int, source: Tensor) -> Tensor:
    """Expands a vector of indices to those of a scatter that moves whole slices of `source`."""
    shape = [index.numel() if axis == dim % source.dim() else 1 for axis in range(source.dim())]
    return index.long().reshape(shape).expand(source.shape)


@rewrites("index_add")
def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float) -> Tensor:
    return x.scatter_add(dim, _along(index, dim, source), source if alpha == 1 else (source * alpha).to(x.dtype))


@rewrites("index_copy")
def index_copy(x: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    return x.scatter(dim, _along(index, dim, source), source)


@rewrites("index_reduce")
def index_reduce(x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool) -> Tensor:
    return x.scatter_reduce(dim, _along(index, dim, source), source, reduce, include_self=include_self)


@rewrites("index_fill")
def index_fill(x: Tensor, dim: int, index: Tensor, value: Tensor | float) -> Tensor:
    shape = [size if axis == dim % x.dim() else 1 for axis, size in enumerate(x.shape)]
    filled = x.new_zeros(math.prod(shape), dtype=torch.bool).index_put((index,), x.new_ones((), dtype=torch.bool))
    return x.masked_fill(filled.view(shape), value)


rewrites("take")(lambda x, index: x.flatten()[index.flatten()].view(index.shape))


@rewrites("put")
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    return x.flatten().index_put((index.flatten(),), source.flatten(), accumulate).view(x.shape)


class _Selection:
    """NumPy's advanced indexing, as coordinates for GatherND or ScatterND. The indexed axes are moved to the front."""

    def __init__(self, g: Builder, x: Value, indices: Sequence[Value | None]) -> None:
        self.axes = [axis for axis, index in enumerate(indices) if index is not None]
        given = [index for index in indices if index is not None]
        self.order = self.axes + [axis for axis in range(x.rank) if axis not in self.axes]
        self.shape = list(torch.broadcast_shapes(*(index.shape for index in given)))
        self.rest = [x.shape[axis] for axis in self.order[len(given) :]]
        columns = [g.op("Expand", g.cast(index, torch.int64), g.ints(self.shape)) for index in given]
        self.coordinates = g.op("Concat", *(g.unsqueeze(column, -1) for column in columns), axis=-1)
        # As in NumPy, the picked axes take the place of the indexed ones if those are neighbours.
        before = self.axes[0] if self.axes[-1] - self.axes[0] < len(given) else 0
        picked, rank = len(self.shape), len(self.shape) + len(self.rest)
        self.placement = [*range(picked, picked + before), *range(picked), *range(picked + before, rank)]


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


@translates("index", "_unsafe_index")
def index(g: Builder, x: Value, indices: Sequence[Value | None]) -> str:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) == 1:
        return g.op("Gather", x, given[0][1], axis=given[0][0])
    selection = _Selection(g, x, indices)
    return g.transpose(g.op("GatherND", g.transpose(x, selection.order), selection.coordinates), selection.placement)


@translates("index_put", "_unsafe_index_put")
def index_put(g: Builder, x: Value, indices: Sequence[Value | None], values: Value, accumulate: bool) -> str:
    if any(index is not None and index.dtype in _MASKS for index in indices):
        return _put_under_mask(g, x, indices, values, accumulate)
    selection = _Selection(g, x, indices)
    sizes = selection.shape + selection.rest
    updates = g.squeeze(g.cast(values), *range(values.rank - len(sizes)))
    updates = g.op("Expand", updates, g.ints([sizes[axis] for axis in selection.placement]))
    updates = g.transpose(updates, _inverse(selection.placement))
    reduction = "add" if accumulate else "none"
    y = g.op("ScatterND", g.transpose(x, selection.order), selection.coordinates, updates, reduction=reduction)
    return g.transpose(y, _inverse(selection.order))


def _put_under_mask(g: Builder, x: Value, indices: Sequence[Any], values: Value, accumulate: bool) -> str:
    (axis, mask), *others = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    trailing = x.rank - axis - mask.rank
    if others or math.prod(values.shape[: max(values.rank - trailing, 0)]) != 1:
        raise Unsupported("an assignment under a mask takes one value for all places", "use torch.where")
    new = g.squeeze(g.cast(values), *range(values.rank - trailing))
    condition = g.unsqueeze(g.cast(mask, torch.bool), *range(mask.rank, mask.rank + trailing))
    return g.where(condition, g.op("Add", x, new) if accumulate else new, x)


@rewrites("slice_scatter")
def slice_scatter(x: Tensor, source: Tensor, dim: int, start: int | None, end: int | None, step: int) -> Tensor:
    result = x.clone()
    torch.ops.aten.slice(result, dim, start, end, step).copy_(source)
    return result


@rewrites("select_scatter")
def select_scatter(x: Tensor, source: Tensor, dim: int, index: int) -> Tensor:
    result = x.clone()
    result.select(dim, index).copy_(source)
    return result


@rewrites("diagonal")
def diagonal(x: Tensor, offset: int, a: int, b: int) -> Tensor:
    a, b = (a % x.dim(), b % x.dim()) if offset >= 0 else (b % x.dim(), a % x.dim())
    rest = [axis for axis in range(x.dim()) if axis not in (a, b)]
    shape = [*(x.shape[axis] for axis in rest), max(min(x.shape[a], x.shape[b] - abs(offset)), 0)]
    return x.as_strided(shape, [*map(x.stride, rest), x.stride(a) + x.stride(b)], abs(offset) * x.stride(b))
