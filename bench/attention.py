"""Times scaled_dot_product_attention through lowtide.torch.wrap, against PyTorch's own kernels.

python -m bench.attention [THREADS]
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable

import torch
from torch import Tensor, nn

import lowtide.torch

from .pages import table

REPEATS = 5

# Heads over all samples, queries, keys, features, and whether it is causal.
SHAPES = [
    (6144, 64, 64, 12, False),
    (1536, 49, 49, 32, False),
    (96, 197, 197, 64, False),
    (64, 100, 850, 32, False),
    (16, 4096, 77, 40, False),
    (2, 4096, 4096, 64, True),
    (1, 16384, 16384, 64, False),
    (1, 4096, 4096, 512, False),
]


class Attention(nn.Module):
    def __init__(self, causal: bool) -> None:
        super().__init__()
        self.causal = causal

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return nn.functional.scaled_dot_product_attention(queries, keys, values, is_causal=self.causal)


def compared(run: Callable[[nn.Module], object], ours: nn.Module, theirs: nn.Module) -> list[str]:
    """The best time of ours, and its share of PyTorch's. They take turns, so that other load falls on both alike."""
    clock = time.process_time if torch.get_num_threads() == 1 else time.perf_counter
    times: tuple[list[float], list[float]] = [], []
    for _ in range(REPEATS):
        for module, seconds in zip((ours, theirs), times, strict=True):
            start = clock()
            run(module)
            seconds.append(clock() - start)
    return [f"{1e3 * min(times[0]):.0f}", f"{min(times[0]) / min(times[1]):.2f}"]


def row(heads: int, queries: int, keys: int, features: int, causal: bool) -> list[str]:
    inputs = [torch.randn(1, heads, tokens, features, requires_grad=True) for tokens in (queries, keys, keys)]
    gradient, plain = torch.randn_like(inputs[0]), Attention(causal)
    wrapped = lowtide.torch.wrap(plain)
    with torch.no_grad():
        forward = compared(lambda module: module(*inputs), wrapped, plain)
    step = compared(lambda module: torch.autograd.grad(module(*inputs), inputs, gradient), wrapped, plain)
    return [f"{heads:,}", f"{queries:,} x {keys:,}{', causal' * causal}", str(features), *forward, *step]


def main() -> None:
    torch.set_num_threads(int(sys.argv[1]) if len(sys.argv) > 1 else 1)
    titles = ["Heads", "Queries x keys", "Features", "Forward, ms", "Of PyTorch's", "With backward, ms", "Of PyTorch's"]
    print(table(titles, [row(*shape) for shape in SHAPES]))


if __name__ == "__main__":
    main()
