"""Measures a real PyTorch run on the CPU from its allocator's own events, for comparison with predictions.

The profiler reports each allocation and release, nested in the operators that were running. What a kernel allocates
and releases before it returns is its workspace. All else is live tensors, which are summed between kernels.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch._C._profiler import _EventType
from torch.nn.functional import mse_loss


@dataclass
class Measured:
    live_bytes: int  # the peak of live tensors
    allocated_bytes: int  # the peak with workspace
    kernels: list[tuple[str, int, int]] = field(default_factory=list)  # name, live bytes after it, workspace


@cache
def _only_calls_others(name: str) -> bool:
    packet = getattr(torch.ops.aten, name.removeprefix("aten::"), None)
    if packet is None:
        return False
    overloads = ["default"] if "default" in packet.overloads() else packet.overloads()
    for operator in (getattr(packet, overload).name() for overload in overloads):
        if torch._C._dispatch_has_kernel(operator):
            keys = ("CompositeImplicitAutograd", "CPU", "CompositeExplicitAutograd")
            composite, *own = (torch._C._dispatch_has_kernel_for_dispatch_key(operator, key) for key in keys)
            return composite and not any(own)
    return False


def _is_kernel(event: Any) -> bool:
    if not event.name.startswith("aten::") or _only_calls_others(event.name):
        return False
    return all(child.name != event.name for child in event.children)  # autocast casts, then calls it again


def _changes(event: Any) -> Iterator[int]:
    if event.tag == _EventType.Allocation:
        yield event.extra_fields.alloc_size
    for child in event.children:
        yield from _changes(child)


def _units(events: Iterable[Any]) -> Iterator[Any]:
    """Kernels, and the allocations and releases between them, in order."""
    for event in sorted(events, key=lambda event: event.start_time_ns):
        if event.tag == _EventType.Allocation or _is_kernel(event):
            yield event
        else:
            yield from _units(event.children)


def storage_bytes(tensors: Iterable[Tensor]) -> int:
    return sum({t.untyped_storage().data_ptr(): t.untyped_storage().nbytes() for t in tensors}.values())


def measure(run: Callable[[], object], existing: Iterable[Tensor]) -> Measured:
    """Profiles `run`. `existing` are the tensors that are alive throughout, which the profiler never sees."""
    live = storage_bytes(existing)
    with torch.autograd.profiler.profile(profile_memory=True, use_kineto=True) as profile:
        run()
    measured = Measured(live, live)
    for unit in _units(profile.kineto_results.experimental_event_tree()):
        highest = live
        for change in _changes(unit):
            live += change
            highest = max(highest, live)
        measured.live_bytes = max(measured.live_bytes, live)
        measured.allocated_bytes = max(measured.allocated_bytes, highest)
        if unit.tag != _EventType.Allocation:
            measured.kernels.append((unit.name.removeprefix("aten::"), live, highest - live))
    return measured


def two_steps(
    module: torch.nn.Module, inputs: Iterable[Any], optimizer: Any = None, autocast: torch.dtype | None = None
) -> None:
    """Two steps as a user would write them: training on mean squared error if an optimiser is given, else inference."""
    optimizer = optimizer and optimizer(module.parameters())
    for _ in range(2):
        with torch.set_grad_enabled(optimizer is not None), torch.autocast("cpu", autocast, autocast is not None):
            result = module(*inputs)
            if optimizer:
                outputs = result if isinstance(result, tuple) else (result,)
                loss: Any = sum(mse_loss(y.float(), torch.zeros(()).expand(y.shape)) for y in outputs)
        if optimizer:
            loss.backward()
            del outputs, loss
        del result
        if optimizer:
            optimizer.step()
            optimizer.zero_grad()
