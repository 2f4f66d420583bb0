"""Times a training step with SGD in bf16, in PyTorch and in lowtide at shares of PyTorch's memory.

Each part yields rows. They share a folder, in which `preparing` leaves the model and `eager` its peak.
"""

from __future__ import annotations

import gc
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import torch
from torch import nn

import lowtide.torch
from bench.cases import MIB
from bench.measure import Figures
from bench.networks import Workload

from .card import needs_pytorch, pytorch_device
from .models import write_model
from .report import EAGER, attempt
from .results import command

STEPS = 5
RATE = 1e-3
# A share of eager PyTorch's memory, whether the host may help, and the target for the time as a multiple of PyTorch's.
TARGETS = ((0.3, False, 1.3), (0.1, True, 2.0))
# A budget for the host that has room for NVIDIA's libraries and for planning, and for little else.
UNAIDED_BYTES = 512 * MIB
LEAST_BYTES = 8 * MIB  # No share of the tiny network's memory would hold the card's smallest blocks.

Prepare = Callable[[nn.Module, torch.Tensor], Callable[..., torch.Tensor]]


def in_pytorch(workload: Workload, prepare: Prepare) -> Figures:
    """The peak is what PyTorch's allocator has handed out, with the weights, the input, the target and wrap's arena."""
    gc.collect()  # an earlier case's tensors would count
    device, (model, (x,)) = pytorch_device(), workload.build()
    layout = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
    model, x = model.train().to(device, memory_format=layout), x.to(device, memory_format=layout)
    forward, optimizer = prepare(model, x), torch.optim.SGD(model.parameters(), RATE)
    target, seconds = None, []
    for _ in range(1 + STEPS):
        torch.cuda.reset_peak_memory_stats()
        start = time.perf_counter()
        with torch.autocast(device.type, torch.bfloat16):
            y = forward(x)
            target = torch.rand_like(y) if target is None else target
            loss = nn.functional.mse_loss(y, target)
        del y
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)
    return {"peak_bytes": torch.cuda.max_memory_allocated(), "seconds": min(seconds[1:])}


def eager_peak(workload: Workload, folder: Path) -> int:
    """As measured, or if that has failed, as predicted."""
    if (folder / "eager_peak").exists():
        return int((folder / "eager_peak").read_text())
    model, example = workload.build()
    options = {"optimizer": torch.optim.SGD, "autocast": torch.bfloat16, "device": "cuda"}
    return lowtide.torch.explain(model.train(), *example, **options).peak_bytes


def _at_targets(measure: Callable[[float, int | None], Figures]) -> Iterator[Figures]:
    for share, host_helps, target in TARGETS:
        row = attempt(f"{share}{' with the host' * host_helps}", measure, share, None if host_helps else UNAIDED_BYTES)
        yield row | {"target": target}


def preparing(workload: Workload, folder: Path) -> Iterator[Figures]:
    """Does what is slow but needs no quiet card: it exports the model, and fills torch.compile's cache."""
    write_model(workload, folder, training=True)
    for row in compiled(workload, folder):
        yield {key: row[key] for key in row.keys() - {"seconds", "peak_bytes"}}


@needs_pytorch
def eager(workload: Workload, folder: Path) -> Iterator[Figures]:
    row = attempt(EAGER, in_pytorch, workload, lambda model, _: model)
    if "peak_bytes" in row:
        (folder / "eager_peak").write_text(str(row["peak_bytes"]))
    yield row


@needs_pytorch
def compiled(workload: Workload, _: Path) -> Iterator[Figures]:
    yield attempt("torch.compile", in_pytorch, workload, lambda model, _: torch.compile(model, dynamic=False))


@needs_pytorch
def wrap(workload: Workload, folder: Path) -> Iterator[Figures]:
    def wrapped(limit: int, host_budget: int | None, model: nn.Module, x: torch.Tensor) -> nn.Module:
        """The budget leaves room for the weights and their gradients, the input, and the tensors of the loss."""
        with torch.no_grad():
            outside = 3 * sum(weight.nbytes for weight in model.parameters()) + x.nbytes + 5 * model(x).nbytes
        return lowtide.torch.wrap(model, max(limit - outside, LEAST_BYTES), host_budget=host_budget)

    def measure(share: float, host_budget: int | None) -> Figures:
        return in_pytorch(workload, partial(wrapped, int(share * peak), host_budget))

    peak = eager_peak(workload, folder)
    yield from _at_targets(measure)


def train(workload: Workload, folder: Path) -> Iterator[Figures]:
    """The command reads its input and its target from files in every step, whereas PyTorch's lie on the card."""

    def measure(share: float | None, host_budget: int | None) -> Figures:
        options: list[object] = ["--device", "cuda", "--precision", "bf16", "--lr", RATE, "--steps", 1 + STEPS]
        options += ["--budget", max(int(share * peak), LEAST_BYTES)] if share else []
        options += ["--host-budget", host_budget] if host_budget else []
        report = command(workload, folder, *options)
        return {key: report[key] for key in ("planned_bytes", "estimated_seconds")} | {
            "seconds": min(report["seconds"])
        }

    peak = eager_peak(workload, folder)
    yield attempt("ample", measure, None, None)
    yield from _at_targets(measure)
