"""Hands gradients to autograd one at a time, so that DistributedDataParallel sends them while the pass goes on.

A node of autograd's graph returns all its gradients at once. So each operand of a pass goes through a node of its own,
a Gate. The pass's backward() only starts the work, on another thread, and each gate waits for its one gradient.
"""

import threading
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from lowtide.torch import internals
from lowtide.torch.engine import Ready


class _Abandoned(Exception):
    pass


class Delivery:
    """One backward pass under way. `work` reports gradients as they complete, and at its end returns them all."""

    def __init__(self, work: Callable[[Ready], Mapping[str, Tensor]], device: torch.device) -> None:
        self._gradients: dict[str, Tensor] = {}
        self._taken: set[str] = set()
        self._changed = threading.Condition()
        self._failure: BaseException | None = None
        self._has_ended = self._is_abandoned = False
        stream = None if device.type == "cpu" else torch.accelerator.current_stream(device)
        self._thread = threading.Thread(target=self._run, args=(work, stream), name="lowtide backward")
        self._thread.start()

    def _run(self, work: Callable[[Ready], Mapping[str, Tensor]], stream: Any) -> None:
        gradients: Mapping[str, Tensor] = {}
        try:
            with stream or nullcontext(), torch.no_grad():
                gradients = work(self._ready)
        except BaseException as failure:
            self._failure = failure
        with self._changed:
            self._gradients |= {name: gradient for name, gradient in gradients.items() if name not in self._taken}
            self._has_ended = True
            self._changed.notify_all()

    def _ready(self, name: str, gradient: Tensor) -> None:
        if self._is_abandoned:
            raise _Abandoned
        with self._changed:
            self._gradients[name] = gradient
            self._changed.notify_all()

    def take(self, name: str | None) -> Tensor | None:
        """Waits for the operand's gradient, or with None for the end of the pass."""
        try:
            with self._changed:
                self._changed.wait_for(lambda: self._has_ended or name in self._gradients)
                if self._failure:
                    raise self._failure
                self._taken.add(name or "")
                return self._gradients.pop(name or "", None)
        except BaseException:  # Ctrl-C too
            self._is_abandoned = True
            self._thread.join()
            raise


class Gates:
    """The gates of one pass. Unless a delivery is under way, they let gradients through as they come."""

    def __init__(self) -> None:
        self.delivery: Delivery | None = None

    def start(self, work: Callable[[Ready], Mapping[str, Tensor]], device: torch.device) -> None:
        self.delivery = Delivery(work, device)
        internals.after_backward(self.finish)  # autograd may not need every gate

    def forget(self) -> None:
        """An exception in autograd may have left a delivery behind, whose gradients no later pass must get."""
        self.delivery = None

    def finish(self) -> None:
        delivery, self.delivery = self.delivery, None
        if delivery:
            delivery.take(None)


class Gate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gates: Gates, name: str, operand: Tensor) -> Tensor:
        ctx.gates, ctx.operand_name = gates, name
        ctx.set_materialize_grads(False)
        return operand.detach()

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, gradient: Tensor | None) -> tuple[None, None, Tensor | None]:
        """A second derivative reaches the operand through `gradient`, even while a delivery is under way."""
        delivered = ctx.gates.delivery.take(ctx.operand_name) if ctx.gates.delivery else None
        if delivered is None or gradient is None:
            return None, None, gradient if delivered is None else delivered
        return None, None, gradient + delivered
