"""Matrix products and attention."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .activations import safe_softmax
from .arithmetic import direct
from .builder import Builder, Value
from .intrinsics import with_gradient_of
from .table import rewrites, translates

translates("matmul", "mm", "bmm", "mv", "dot")(direct("MatMul"))


@translates("linear")
def linear(g: Builder, x: Value, weight: Value, bias: Value | None) -> str:
    if x.rank == weight.rank == 2:
        return g.op("Gemm", g.cast(x), g.cast(weight), g.optional(bias), transB=1)
    y = g.op("MatMul", g.cast(x), g.transpose(g.cast(weight), range(weight.rank)[::-1]))
    return y if bias is None else g.op("Add", y, g.cast(bias))


@translates("addmm", "baddbmm", "addmv")
def added_product(g: Builder, term: Value, a: Value, b: Value, *, beta: float, alpha: float) -> str:
    y = g.times(g.op("MatMul", g.cast(a), g.cast(b)), alpha)
    return g.op("Add", y, g.times(g.cast(term), beta)) if beta else y


@translates("einsum")
def einsum(g: Builder, equation: str, operands: Sequence[Value]) -> str:
    # PyTorch sums over an ellipsis that the result lacks, and ONNX does not.
    if "..." in equation and "->" in equation and "..." not in equation.partition("->")[2]:
        return NotImplemented
    return g.op("Einsum", *map(g.cast, operands), equation=equation.replace(" ", ""))


@rewrites("bilinear")
def bilinear(a: Tensor, b: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    y = torch.einsum("...i,oij,...j->...o", a, weight, b)
    return y if bias is None else y + bias


@rewrites("cdist")
def cdist(a: Tensor, b: Tensor, order: float, _: int | None) -> Tensor:
    gaps = a.unsqueeze(-2) - b.unsqueeze(-3)
    if order == 0:  # unlike the 0-norm, cdist keeps NaN
        return gaps.abs().ceil().clamp(max=1).sum(-1)
    if order != math.inf:
        return torch.linalg.vector_norm(gaps, order, gaps.dim() - 1)  # its fake kernel fails on dim=-1 for a size of 1
    # Unlike the infinity norm, cdist skips NaN, and gives each of several largest gaps the whole gradient.
    sizes = gaps.abs().masked_fill(gaps.isnan(), 0)
    largest = sizes.amax(-1, keepdim=True)
    return with_gradient_of(largest.squeeze(-1), torch.where(sizes == largest, sizes, 0).sum(-1))


@rewrites("scaled_dot_product_attention")
def attention(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, dropout: float, causal: bool, *,
    scale: float | None, enable_gqa: bool,
) -> Tensor:  # fmt: skip
    if enable_gqa:
        key, value = (x.repeat_interleave(query.shape[-3] // x.shape[-3], -3) for x in (key, value))
    # The softmax magnifies an error of the scores, so they are never rounded to 16 bits.
    query, key = (x.to(torch.promote_types(x.dtype, torch.float32)) for x in (query, key))
    # The library turns the chain from this product to the last into one primitive, which holds no scores. Each mask
    # therefore goes onto the scores by itself, in its own shape.
    scores = (query @ key.mT) * (query.shape[-1] ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = scores + (
            scores.new_zeros(mask.shape).masked_fill(~mask, -math.inf) if mask.dtype == torch.bool else mask
        )
    if causal:
        rows, columns = (torch.arange(size, device=query.device) for size in scores.shape[-2:])
        scores = scores.masked_fill(columns > rows[:, None], -math.inf)
    weights = (
        scores.softmax(-1) if mask is None else safe_softmax(scores, -1, None)
    )  # a blind query gets zeros, not NaN
    return F.dropout(weights.to(value.dtype), dropout) @ value
