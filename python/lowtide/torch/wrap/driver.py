"""Takes a wrapped module's calls: finds the capture, runs it on an engine, and calls the inner layers' hooks."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import nn

from lowtide.sizes import parse_budget
from lowtide.torch import internals
from lowtide.torch.capture.captured import Captured
from lowtide.torch.engine import Call, Engine, Settings
from lowtide.torch.runner import Options

from .autograd import operands_of, run_pass
from .cache import Captures, Entry, Request
from .changes import undoing_changes
from .hooks import Sighting, call_hook, hooks_of
from .native_engine import NativeEngine
from .pool import Engines

T = TypeVar("T")


class Driver:
    def __init__(self, module: nn.Module, options: Options) -> None:
        self.module, self.options = module, options
        self._captures = Captures(module)
        self._start()

    def _start(self) -> None:
        self._process, self._lock, self._engines = os.getpid(), threading.RLock(), Engines()

    def _turn(self) -> threading.RLock:
        if self._process != os.getpid():  # the engines' threads, and whichever held the lock, stayed in the parent
            self._start()
        return self._lock

    @torch.compiler.disable
    def run(self, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        with self._turn():
            while True:
                request = Request.of(self.module, args, kwargs)
                entry = self._captures.find(request)
                for dropped in self._captures.trim():
                    self._engines.drop(dropped)
                undo = undoing_changes(entry.captured, request) if hooks_of(request.modules) else lambda: None
                settings = self.options.settings(request.device)
                use_engine = functools.partial(self._use_engine, entry.captured, settings, request.device)
                result, sightings = run_pass(entry.captured, request, use_engine)
                culprit = _call_hooks(entry, request, sightings)
                if culprit is None:
                    return result
                undo()
                self._captures.capture_hook(culprit)

    def _use_engine(
        self, captured: Captured, settings: Settings, device: torch.device, work: Callable[[Engine], T]
    ) -> T:
        with self._turn():
            return self._engines.run(captured, settings, device, work)


def _call_hooks(entry: Entry, request: Request, sightings: Sequence[Sighting]) -> int | None:
    """Stops at a hook that turns out to change the computation, and returns its key."""
    for sighting in sightings:
        _, table, key, _ = sighting
        if call_hook(request.modules, sighting):
            return key
        if table == internals.FORWARD_PRE_HOOKS and entry.guards.first_change(request.modules):
            return key
    return None


def smallest_budget(module: nn.Module, args: tuple[object, ...], kwargs: dict[str, object]) -> int:
    """What a wrapped module would need on the CPU for this call. Runs nothing, so the tensors may be meta ones."""
    request = Request.of(module, args, kwargs)
    captured = Captures(module).find(request).captured
    _, tensors, wanted = operands_of(captured, request)
    engine = NativeEngine(captured, Options(parse_budget("min")).settings(torch.device("cpu")))
    try:
        return engine.promise(Call.of(captured, tensors, wanted, seed=0))
    finally:
        engine.close()
