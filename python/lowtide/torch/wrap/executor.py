"""Holds the captures and the engines of one wrapped module. All its graphs and methods share their budget."""

import functools
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import Tensor

from lowtide.torch import internals
from lowtide.torch.capture.captured import Captured
from lowtide.torch.engine import Engine, Settings
from lowtide.torch.internals import dynamo
from lowtide.torch.runner import Options

from .autograd import Outcome, Redo, run_pass
from .changes import store_changes
from .invocation import Invocation
from .pool import EnginePool
from .segment import Capture
from .tangents import capture_tangents, invocation_of

T = TypeVar("T")

CAPACITY = 64  # the captures that are kept, besides those of the latest call

_capturing = threading.RLock()  # PyTorch's tracing is not thread-safe


class Executor:
    def __init__(self, options: Options) -> None:
        self.options = options
        self._captures: OrderedDict[Hashable, Capture] = OrderedDict()  # the most recently used last
        self._start()

    def _start(self) -> None:
        self._process, self._lock = os.getpid(), threading.RLock()
        self._engines = EnginePool(self.options.budget, self.options.host_budget)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Threads take turns. A backward pass that starts meanwhile stays on this thread.

        Autograd would hand it to the card's own thread, which would wait for this lock or already waits for a gradient.
        """
        if self._process != os.getpid():  # a forked child has neither the engines' threads nor the lock's owner
            self._start()
        with self._lock, torch.autograd.set_multithreading_enabled(False):
            yield

    def find(self, key: Hashable, make: Callable[[], Capture]) -> Capture:
        if (capture := self._captures.pop(key, None)) is None:
            with _capturing, internals.unobserved(), dynamo.without_global_hooks():
                capture = make()
        self._captures[key] = capture
        return capture

    def finish_call(self, used: Collection[Capture], waiting: Collection[Capture]) -> None:
        """Evicts the least recently used captures. Of those that the call has `used`, some wait for a backward pass."""
        self._engines.keep_together([c.captured for c in used], [c.captured for c in waiting])
        while len(self._captures) > CAPACITY + max(len(used) - 1, 0):
            self._engines.drop(self._captures.popitem(last=False)[1].captured)

    def run(
        self,
        captured: Captured,
        invocation: Invocation,
        capture: Capture | None = None,
        redo: Redo | None = None,
        seed: int | None = None,
    ) -> Outcome:
        """Runs the forward pass, and applies its changes to the module's state.

        A second derivative needs `capture` or `redo`. Without a `seed`, one is drawn if the graph needs it.
        """
        settings = self.options.settings(invocation.device)
        use_engine = functools.partial(self._use, captured, settings, invocation.device)
        tangents = functools.partial(self._tangents, capture) if capture else None
        outcome = run_pass(captured, invocation, use_engine, tangents, redo, seed)
        store_changes(captured, invocation, outcome.outputs)
        return outcome

    def _tangents(
        self,
        original: Capture,
        tensors: Mapping[str, Tensor],
        directions: Mapping[str, Tensor],
        wanted: Sequence[int],
        seed: int,
    ) -> Sequence[Tensor]:
        invocation = invocation_of(original, tensors, list(directions.values()))
        key = (original, tuple(directions), tuple(wanted), invocation.key())
        with self.lock(), internals.without_autocast():
            captured = self.find(key, lambda: capture_tangents(original, tensors, directions, wanted)).captured
            return captured.rebuild(self.run(captured, invocation, seed=seed).outputs, invocation.inputs)

    def _use(self, captured: Captured, settings: Settings, device: torch.device, work: Callable[[Engine], T]) -> T:
        with self.lock():
            return self._engines.run(captured, settings, device, work)
