"""Takes a wrapped module's calls: finds the capture, runs it on an engine, and calls the inner layers' hooks."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import nn

from lowtide.torch import internals
from lowtide.torch.capture.captured import Captured
from lowtide.torch.engine import Engine, Operands, Settings
from lowtide.torch.runner import Options
from lowtide.torch.standing_in import STAND_IN

from .autograd import operands_of, run_pass
from .cache import CaptureCache, Entry, Invocation
from .changes import undoing_changes
from .hooks import HookCall, call_hook, hooks_of
from .native_engine import NativeEngine
from .pool import EnginePool

T = TypeVar("T")


class Driver:
    """Holds the captures and the engines of one wrapped module. Threads take turns."""

    def __init__(self, module: nn.Module, options: Options) -> None:
        self.module, self.options = module, options
        self._captures = CaptureCache(module)
        self._start()

    def _start(self) -> None:
        self._process, self._lock, self._engines = os.getpid(), threading.RLock(), EnginePool()

    def _process_lock(self) -> threading.RLock:
        if self._process != os.getpid():  # a forked child has neither the engines' threads nor the lock's owner
            self._start()
        return self._lock

    @torch.compiler.disable
    def run(self, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        if stand_in := STAND_IN.get():
            return stand_in(self.module, self.options, args, kwargs)
        with self._process_lock():
            while True:
                invocation = Invocation.of(self.module, args, kwargs)
                entry = self._captures.find(invocation)
                for dropped in self._captures.trim():
                    self._engines.drop(dropped)
                undo = undoing_changes(entry.captured, invocation) if hooks_of(invocation.modules) else lambda: None
                settings = self.options.settings(invocation.device)
                use_engine = functools.partial(self._use_engine, entry.captured, settings, invocation.device)
                result, hook_calls = run_pass(entry.captured, invocation, use_engine)
                modifying_hook = _call_hooks(entry, invocation, hook_calls)
                if modifying_hook is None:
                    return result
                undo()
                self._captures.capture_hook(modifying_hook)

    def _use_engine(
        self, captured: Captured, settings: Settings, device: torch.device, work: Callable[[Engine], T]
    ) -> T:
        with self._process_lock():
            return self._engines.run(captured, settings, device, work)


def _call_hooks(entry: Entry, invocation: Invocation, hook_calls: Sequence[HookCall]) -> int | None:
    """Calls the hooks in order. Stops at the first that turns out to change the computation, and returns its key."""
    for hook_call in hook_calls:
        _, table, key, _ = hook_call
        if call_hook(invocation.modules, hook_call):
            return key
        if table == internals.FORWARD_PRE_HOOKS and entry.guards.first_change(invocation.modules):
            return key
    return None


def planned_bytes(module: nn.Module, args: tuple[object, ...], kwargs: dict[str, object], options: Options) -> int:
    """What this call of the wrapped module would take on the CPU. Runs nothing, so meta tensors will do."""
    invocation = Invocation.of(module, args, kwargs)
    captured = CaptureCache(module).find(invocation).captured
    _, tensors, wanted = operands_of(captured, invocation)
    engine = NativeEngine(captured, options.settings(torch.device("cpu")))
    try:
        return engine.planned_bytes(Operands.of(captured, tensors, wanted, seed=0))
    finally:
        engine.close()
