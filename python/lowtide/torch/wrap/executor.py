"""Holds the captures and the engines of one wrapped module. All its graphs and methods share their budget."""

import functools
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable
from typing import TypeVar

import torch

from lowtide.torch import internals
from lowtide.torch.capture.captured import Captured
from lowtide.torch.engine import Engine, Settings
from lowtide.torch.runner import Options

from .autograd import Outcome, run_pass
from .changes import store_changes
from .invocation import Invocation
from .pool import EnginePool
from .segment import Capture

T = TypeVar("T")

CAPACITY = 64  # the captures that are kept, besides those of the latest call

_capturing = threading.RLock()  # PyTorch's tracing is not thread-safe


class Executor:
    def __init__(self, options: Options) -> None:
        self.options = options
        self._captures: OrderedDict[Hashable, Capture] = OrderedDict()  # the most recently used last
        self._start()

    def _start(self) -> None:
        self._process, self._lock, self._engines = os.getpid(), threading.RLock(), EnginePool()

    def lock(self) -> threading.RLock:
        """Threads take turns."""
        if self._process != os.getpid():  # a forked child has neither the engines' threads nor the lock's owner
            self._start()
        return self._lock

    def find(self, key: Hashable, make: Callable[[], Capture]) -> Capture:
        if (capture := self._captures.pop(key, None)) is None:
            with _capturing, internals.unobserved():
                capture = make()
        self._captures[key] = capture
        return capture

    def finish_call(self, used: Collection[Capture]) -> None:
        """Evicts the least recently used captures."""
        self._engines.keep_together(capture.captured for capture in used)
        while len(self._captures) > CAPACITY + max(len(used) - 1, 0):
            self._engines.drop(self._captures.popitem(last=False)[1].captured)

    def run(self, captured: Captured, invocation: Invocation) -> Outcome:
        """Runs the forward pass, and applies its changes to the parameters and buffers."""
        settings = self.options.settings(invocation.device)
        outcome = run_pass(captured, invocation, functools.partial(self._use, captured, settings, invocation.device))
        store_changes(captured, invocation, outcome.outputs)
        return outcome

    def _use(self, captured: Captured, settings: Settings, device: torch.device, work: Callable[[Engine], T]) -> T:
        with self.lock():
            return self._engines.run(captured, settings, device, work)
