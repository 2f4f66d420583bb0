"""Sparse gradients, as `nn.Embedding(sparse=True)` and `gather(sparse_grad=True)` give them.

The library computes every gradient dense. The graph also puts out a mask of the entries that each sparse read takes,
because an entry that was read belongs to the gradient even where it is 0: SparseAdam moves exactly those.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from lowtide.torch.capture.operators.builder import Builder, Value


@dataclass(frozen=True)
class SparseGradient:
    """How to make the gradient of one input or parameter sparse. The graph's outputs go by their indices."""

    masks: dict[int, frozenset[int]]  # for each lookup, maps its mask's output to the outputs that depend on it
    dense: frozenset[int]  # the outputs that also use the tensor in another way, which makes its gradient dense

    def from_dense(self, gradient: Tensor, masks: Mapping[int, Tensor], used: Collection[int]) -> Tensor:
        """The gradient as PyTorch gives it, when gradients flow in through the `used` outputs."""
        taken = [masks[number] for number, outputs in self.masks.items() if not outputs.isdisjoint(used)]
        if not taken or not self.dense.isdisjoint(used) or any(mask.shape != taken[0].shape for mask in taken):
            return gradient
        # A table that is computed from the parameter may pass gradients to other entries too.
        nonzero = gradient.any(tuple(range(taken[0].dim(), gradient.dim())))
        entries = torch.stack([*taken, nonzero]).any(0)
        return torch.sparse_coo_tensor(entries.nonzero().T, gradient[entries], gradient.shape, is_coalesced=True)


def sparse_gradients(
    g: Builder, results: Sequence[Value], shapes: Mapping[str, tuple[int, ...]], discrete: Collection[str]
) -> tuple[dict[str, SparseGradient], list[Value]]:
    """Finds which of the tensors in `shapes` get sparse gradients. Also returns the masks to append to the outputs."""
    if not g.sparse_reads:
        return {}, []
    barriers = {*discrete, *(read.result for read in g.sparse_reads)}
    reached = [g.differentiated_for([result], barriers) for result in results]

    def outputs_reaching(name: str) -> frozenset[int]:
        return frozenset(number for number, values in enumerate(reached) if name in values)

    gradients: dict[str, SparseGradient] = {}
    masks: list[Value] = []
    for read in g.sparse_reads:
        tables = [source for source in sorted(g.sources_of(read.table)) if shapes[source] == read.table.shape]
        if tables and (outputs := outputs_reaching(read.result)):
            for table in tables:
                gradient = gradients.setdefault(table, SparseGradient({}, outputs_reaching(table)))
                gradient.masks[len(results) + len(masks)] = outputs
            masks.append(read.mask)
    return gradients, masks
