"""Attention and its gradient. Each takes a few queries at a time, so the scores that it holds are bounded.

In here every tensor has its tokens on the last axis but one.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .elementwise import uniform
from .steps import Step, extent, replaced

_QUERIES, _KEYS, _VALUES, _SCORES = range(4)  # the first three inputs, and the four parts of a gradient


class _Edit(NamedTuple):
    action: str
    input: int  # 0 for a diagonal
    offset: int
    fill: float
    number: float  # the addend where the operand is true, or the ratio of a dropout


def _common(a: range, b: range) -> range:
    return range(max(a.start, b.start), min(a.stop, b.stop))


def _cut(x: Tensor, axis: int, have: range, want: range) -> Tensor:
    return x.narrow(axis, want.start - have.start, len(want))


class _Operands:
    """The operands of a step, and the scores that they give."""

    def __init__(self, step: Step, tensors: Sequence[Tensor]) -> None:
        self.step, self.node, self.tensors = step, step.node, tensors
        self.axis, self.sum_axis = self.node.one("token_axis"), self.node.one("sum_axis")
        self.queries, self.keys = step.need(_QUERIES)[self.axis], step.need(_KEYS)[self.axis]
        edits = [_Edit(*e) for e in self.node.per_axis("actions", "inputs", "offsets", "fills", "numbers")]
        self.score_edits, self.weight_edits = (
            edits[: self.node.one("score_edits")],
            edits[self.node.one("score_edits") :],
        )
        self.batch = tuple(n for axis, n in enumerate(extent(step.target.box)[:-1]) if axis != self.axis)

    def rows(self, index: int, tokens: range) -> Tensor:
        x = self.tensors[index].movedim(self.axis, -2)
        return (
            x
            if self.node.inputs[index].shape[self.axis] == 1
            else _cut(x, -2, self.step.need(index)[self.axis], tokens)
        )

    def chunks(self, queries: range, keys: range) -> Iterator[range]:
        size = max(self.node.one("most_scores") // (math.prod(self.batch) * max(len(keys), 1)), 1)
        return (queries[start : start + size] for start in range(0, len(queries) if keys else 0, size))

    def _operand(self, edit: _Edit, queries: range, keys: range) -> Tensor:
        """An addend, or where a mask is true, or where a dropout keeps."""
        if edit.action == "drop":
            box = (*replaced(self.step.target.box, self.axis, queries)[:-1], keys)
            numbers = uniform(self.tensors[edit.input], self.node.one("stream"), box, self.node.attributes["strides"])
            return (numbers >= edit.number).movedim(self.axis, -2)
        if edit.input:
            x = self.rows(edit.input, queries)
            return x if self.node.inputs[edit.input].shape[-1] == 1 else _cut(x, -1, self.keys, keys)
        above = torch.ones(len(queries), len(keys), dtype=torch.bool, device=self.node.device)
        return above.triu_(max(min(edit.offset + 1 + queries.start - keys.start, len(keys)), -len(queries)))

    def edit(self, x: Tensor, edits: Sequence[_Edit], queries: range, keys: range, gradient: bool = False) -> Tensor:
        """Applies edits in place, or takes a gradient back through them."""
        for edit in edits:
            if edit.action in ("add", "add_either") and gradient:
                continue
            operand = self._operand(edit, queries, keys)
            if edit.action == "add":
                x.add_(operand)
            elif edit.action == "add_either":
                x.add_(torch.full_like(operand, edit.fill, dtype=x.dtype).masked_fill_(operand, edit.number))
            elif edit.action == "drop":
                x.mul_(operand)
            else:
                x.masked_fill_(operand if edit.action == "hide" else ~operand, 0 if gradient else edit.fill)
            del operand
        return x

    def scaled_queries(self, queries: range) -> Tensor:
        return (self.rows(_QUERIES, queries) * self.node.one("scale")).expand(*self.batch, -1, -1)

    def products(self, queries: range, keys: range) -> Tensor:
        """The scores before their edits."""
        x = self.scaled_queries(queries) @ self.rows(_KEYS, keys).mT
        return x.tanh_().mul_(cap) if (cap := self.node.one("cap")) else x

    def voids(self, total: Tensor) -> Tensor | None:
        """Which rows get weights of 0, given the sums of their powers."""
        kind = self.node.one("void_rows")
        return None if kind == "none" else total == 0 if kind == "masked" else ~(total > 0)

    def new_result(self) -> tuple[Tensor, Tensor]:
        """The step's result as zeros, and a view of it with the tokens last but one."""
        result = torch.zeros(extent(self.step.target.box), dtype=torch.float32, device=self.node.device)
        return result, result.movedim(self.axis, -2)


def _shift(largest: Tensor) -> Tensor:
    """What to subtract from the scores. A row that is masked so far must not turn into NaN."""
    return largest.masked_fill(largest == -math.inf, 0)


class _Rows(NamedTuple):
    """What some queries have gathered from the keys so far. The carry holds the same four numbers for each element."""

    sums: Tensor
    largest: Tensor
    total: Tensor
    unmasked: Tensor  # positive if a weight has passed the masks that follow the softmax


def _attend(o: _Operands, queries: range, before: _Rows | None) -> _Rows:
    powers = o.edit(o.products(queries, o.keys), o.score_edits, queries, o.keys)
    largest = powers.amax(-1, keepdim=True)
    if before:
        largest = torch.maximum(largest, before.largest)
    total = powers.sub_(_shift(largest)).exp_().sum(-1, keepdim=True)
    o.edit(powers, o.weight_edits, queries, o.keys)
    sums = powers @ o.rows(_VALUES, o.keys) if all(o.step.need(_VALUES)) else total[..., :0]
    masks = [edit for edit in o.weight_edits if edit.action != "drop"]
    unmasked = (
        o.edit(powers.fill_(1), masks, queries, o.keys).sum(-1, keepdim=True) if masks else torch.ones_like(total)
    )
    if before:
        decay = (before.largest - _shift(largest)).exp_()
        sums.addcmul_(before.sums[..., : sums.shape[-1]], decay)
        total.addcmul_(before.total, decay)
        unmasked.add_(before.unmasked)
    return _Rows(sums, largest, total, unmasked)


def _finish(o: _Operands, rows: _Rows, into: Tensor) -> None:
    silent = rows.unmasked == 0
    if (voids := o.voids(rows.total)) is not None:
        silent |= voids
    factors = (o.node.one("weight_scale") / rows.total).masked_fill_(silent, 0)
    into[..., : rows.sums.shape[-1]] = rows.sums.masked_fill_(rows.total.isnan() & silent, 0).mul_(factors)
    columns = o.step.target.box[-1]
    for column, statistic in enumerate((rows.largest, rows.total), o.node.inputs[_VALUES].shape[-1]):
        if column in columns:
            into.narrow(-1, columns.index(column), 1).copy_(statistic)


def _run_chunk(o: _Operands, queries: range, into: Tensor | None) -> None:
    """Without a place for the results, leaves the rows in the carry."""
    kept = None
    if o.step.carry:
        kept = _Rows(*_cut(o.tensors[-1].view(torch.float32).movedim(o.axis, -3), -3, o.queries, queries).unbind(-1))
    rows = _attend(o, queries, _Rows(kept.sums, *(x[..., :1] for x in kept[1:])) if kept and o.keys.start else None)
    if into is not None:
        _finish(o, rows, _cut(into, -2, o.queries, queries))
    elif kept:
        for place, x in zip((kept.sums[..., : rows.sums.shape[-1]], *kept[1:]), rows, strict=True):
            place.copy_(x)


def attention(step: Step, *tensors: Tensor) -> Tensor | None:
    o = _Operands(step, tensors)
    result, into = o.new_result() if o.keys.stop == step.node.inputs[_KEYS].shape[o.axis] else (None, None)
    for queries in o.chunks(o.queries, o.keys):
        _run_chunk(o, queries, into)
    return result


class _Gradient(_Operands):
    def __init__(self, step: Step, tensors: Sequence[Tensor]) -> None:
        super().__init__(step, tensors)
        self.is_short = self.sum_axis < 0
        self.given = len(tensors) - (1 if self.is_short else 3)
        ends = self.node.attributes["part_ends"]
        self.columns = [range(start, end) for start, end in zip((0, *ends), ends, strict=False)]
        self.parts = {part for part, columns in enumerate(self.columns) if _common(columns, step.target.box[-1])}
        self.result, self.result_rows = self.new_result()

    def _add(self, part: int, x: Tensor, tokens: range, first_column: int = 0) -> None:
        """Adds those of a part's elements that lie in the step's region."""
        own_tokens, own_columns = self.step.target.box[self.axis], self.step.target.box[-1]
        columns = self.columns[part][first_column : first_column + x.shape[-1]]
        kept_tokens, kept_columns = _common(tokens, own_tokens), _common(columns, own_columns)
        if kept_tokens and kept_columns:
            into = _cut(_cut(self.result_rows, -2, own_tokens, kept_tokens), -1, own_columns, kept_columns)
            into.add_(_cut(_cut(x, -2, tokens, kept_tokens), -1, columns, kept_columns))

    def _weights(self, scores: Tensor, queries: range) -> tuple[Tensor, Tensor | None]:
        """Turns scores into the softmax's weights, in place. Also returns the void rows."""
        if self.is_short:
            total = scores.sub_(_shift(scores.amax(-1, keepdim=True))).exp_().sum(-1, keepdim=True)
        else:
            largest, total = self.rows(self.given + 1, queries).split(1, -1)
            scores.sub_(_shift(largest)).exp_()
        voids = self.voids(total)
        scores.div_(total)
        return scores if voids is None else scores.masked_fill_(voids, 0), voids

    def _chunk(self, queries: range, keys: range, parts: set[int]) -> None:
        scores, cap = self.products(queries, keys), self.node.one("cap")
        slopes = scores.square().div_(-cap).add_(cap) if cap else None
        weights, voids = self._weights(self.edit(scores, self.score_edits, queries, keys), queries)
        given = self.rows(self.given, queries) * self.node.one("weight_scale")
        gradients = self.edit(given @ self.rows(_VALUES, keys).mT, self.weight_edits, queries, keys)
        means = (weights * gradients).sum(-1, keepdim=True) if self.is_short else self.rows(self.given + 2, queries)
        gradients.sub_(means).mul_(weights)
        if voids is not None:
            gradients.masked_fill_(voids, 0)
        if _VALUES in parts:
            self._add(_VALUES, self.edit(weights, self.weight_edits, queries, keys).mT @ given, keys)
        earlier = len(self.score_edits) - self.node.one("later_edits")
        self.edit(gradients, self.score_edits[earlier:], queries, keys, gradient=True)
        if _SCORES in parts:
            self._add(_SCORES, gradients, queries, keys.start)
        self.edit(gradients, self.score_edits[:earlier], queries, keys, gradient=True)
        if slopes is not None:
            gradients.mul_(slopes)
        if _KEYS in parts:
            self._add(_KEYS, gradients.mT @ self.scaled_queries(queries), keys)
        if _QUERIES in parts:
            self._add(_QUERIES, (gradients @ self.rows(_KEYS, keys)).mul_(self.node.one("scale")), queries)

    def rectangle(self, queries: range, keys: range, parts: set[int]) -> None:
        for chunk in self.chunks(queries, keys) if parts else ():
            self._chunk(chunk, keys, parts)


def attention_gradient(step: Step, *tensors: Tensor) -> Tensor:
    g = _Gradient(step, tensors)
    of_keys = g.parts & {_KEYS, _VALUES}
    if g.is_short or not (g.columns[_QUERIES] or g.columns[_SCORES]) or not (g.columns[_KEYS] or g.columns[_VALUES]):
        g.rectangle(g.queries, g.keys, g.parts)
        return g.result
    # The region's tokens need their rows of the scores as queries, and the rest of their columns as keys.
    own = step.target.box[g.axis]
    g.rectangle(_common(own, g.queries), g.keys, g.parts)
    for queries in (g.queries[: own.start], g.queries[own.stop :]):
        g.rectangle(queries, _common(own, g.keys), of_keys)
    return g.result
