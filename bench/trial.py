"""Takes one job of the training sweep through PyTorch and through `wrap`, and measures and judges both.

Memory is measured as in steps.py, so a trial needs a process of its own.
"""

from __future__ import annotations

import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict
from typing import TypeVar

import torch
from torch import nn

import lowtide

from .agreement import Job, Reference
from .measure import Figures
from .peers import status_bytes
from .steps import FIRST_THRESHOLD, LAST_THRESHOLD, reset_peak, resting_bytes, return_freed_blocks_from

T = TypeVar("T")
Build = Callable[[], Job]

BUDGET_DIVISOR = 3
NEGLIGIBLE_RATE = 1e-9


@torch.no_grad()
def vary_constant_weights(model: nn.Module) -> None:
    """A layer or a scale that starts at zero hides the gradients of all before it, and equal values hide a mix-up."""
    for layer in model.modules():
        for name, weight in layer.named_parameters(recurse=False):
            if not weight.requires_grad or weight.min() != weight.max():
                continue
            if weight.squeeze().dim() > 1:
                weight.normal_(0, weight[0].numel() ** -0.5)
            elif name != "bias":
                weight.uniform_(0.5, 1)
            elif "Norm" in type(layer).__name__:
                weight.uniform_(0.5, 1.5)  # with half of all units off, each layer would amplify rounding errors
            else:
                weight += 0.1 * torch.randn_like(weight)


def make_dropping_negligible(model: nn.Module) -> None:
    """lowtide's masks differ from PyTorch's. At this rate both still draw and apply them, but drop nearly nothing."""
    for layer in model.modules():
        for name, value in vars(layer).items():
            if (name == "p" or "drop" in name) and isinstance(value, float) and 0 < value < 1:
                setattr(layer, name, NEGLIGIBLE_RATE)


def prepared(build: Build) -> Job:
    torch.manual_seed(0)
    job = build()
    vary_constant_weights(job.model.train())
    make_dropping_negligible(job.model)
    return job


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def with_peak(work: Callable[[], T]) -> tuple[T, int]:
    reset_peak()
    return work(), status_bytes("VmHWM")


def profiled_step(job: Job) -> tuple[float, dict[str, float]]:
    """The seconds of a step, and those of each operator that PyTorch runs in it."""
    with torch.autograd.profiler.profile() as profile:
        seconds = seconds_of(job.step)
    operators: dict[str, float] = defaultdict(float)
    for event in profile.function_events:
        if event.name.startswith(("aten::", "torchvision::")):
            operators[event.name] += event.self_cpu_time_total / 1e6
    return seconds, operators


def times_of(plain: Job, wrapped: Job) -> Figures:
    """The faster of two steps of each, which take turns."""
    theirs, ours, theirs_again = (seconds_of(job.step) for job in (plain, wrapped, plain))
    ours_again, operators = profiled_step(wrapped)
    times = {"torch_seconds": min(theirs, theirs_again), "seconds": min(ours, ours_again)}
    return times | {"operator_seconds": sum(operators.values())}


def first_step(build: Build, reference: Reference, budget: int) -> tuple[Job, Figures]:
    """The model is a new one, so that lowtide meets its caches and attributes as they are before a first call."""
    wrapped, start = prepared(build).wrapped(budget), time.perf_counter()
    found = wrapped.effects()
    figures = {"budget_bytes": budget, "first_seconds": time.perf_counter() - start}
    return wrapped, figures | asdict(reference.judge(found))


def fitted(build: Build, reference: Reference, budget: int) -> tuple[Job, Figures]:
    """The job under that budget, or else under the smallest that works."""
    try:
        return first_step(build, reference, budget)
    except lowtide.BudgetError as error:
        budget = error.min_bytes
    wrapped, figures = first_step(build, reference, budget)
    return wrapped, figures | {"at_floor": True}


def compare(build: Build) -> Figures:
    return_freed_blocks_from(FIRST_THRESHOLD)
    job = prepared(build)
    reference, torch_peak = with_peak(lambda: Reference(job))
    torch_bytes = torch_peak - resting_bytes()
    wrapped, figures = fitted(build, reference, torch_bytes // BUDGET_DIVISOR)

    # A later step reuses the captures and the arena, so it is judged too.
    found, peak = with_peak(wrapped.effects)
    later = reference.judge(found)
    figures |= asdict(later) if later.share > figures["share"] else {}
    del found

    return_freed_blocks_from(LAST_THRESHOLD)
    figures |= times_of(job, wrapped)
    weights = list(wrapped.model.parameters())  # they and their gradients stay, as they did for PyTorch
    del wrapped
    figures |= {"torch_bytes": torch_bytes, "peak_bytes": peak - resting_bytes()}
    return figures | {"parameters": sum(weight.numel() for weight in weights)}


def trial(build: Build) -> Figures:
    """The figures, with what lowtide has warned of; or its `refusal`."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("default", RuntimeWarning)
        try:
            figures = compare(build)
        except lowtide.Error as error:
            figures = {"refusal": str(error)}
    return figures | {"warnings": sorted({str(warning.message) for warning in caught})}
