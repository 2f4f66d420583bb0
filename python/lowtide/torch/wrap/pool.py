"""Keeps the engines of one wrapped module, one for each capture, inside a single budget."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import torch

from lowtide.errors import BudgetError
from lowtide.torch.capture.captured import Captured
from lowtide.torch.engine import Engine, Settings
from lowtide.torch.replay import ReplayEngine

from .native_engine import NativeEngine

T = TypeVar("T")

# For their graphs and plans, idle engines may together hold 1/32 of the budget, and at most 16 MiB.
_IDLE_SHARE, _IDLE_BYTES = 32, 16 * 2**20


def open_engine(captured: Captured, settings: Settings, device: torch.device) -> Engine:
    return NativeEngine(captured, settings) if device.type == "cpu" else ReplayEngine(captured, settings, device)


@dataclass
class _Entry:
    captured: Captured  # held so that no other capture gets its id, which is the pool's key
    engine: Engine
    asked: tuple[Settings, torch.device]
    reserved: int  # the bytes that are left to the idle engines while this one runs
    idle_bytes: int | None = None  # what the engine holds while idle; None while it has an arena


class EnginePool:
    """Only the running engine has an arena. The idle ones stay open as far as they fit the bytes that it reserves."""

    def __init__(self) -> None:
        self._entries: OrderedDict[int, _Entry] = OrderedDict()  # the most recently used last

    def run(self, captured: Captured, settings: Settings, device: torch.device, work: Callable[[Engine], T]) -> T:
        share = _IDLE_BYTES if settings.budget == 0 else max(settings.budget, 0) // _IDLE_SHARE
        entry = self._activate(captured, settings, device, min(share, _IDLE_BYTES))
        try:
            return work(entry.engine)
        except BudgetError:
            if not entry.reserved:
                raise
        # Keeping idle engines only saves time, so it must not raise the smallest budget. Try again without them.
        self.drop(captured)
        return work(self._activate(captured, settings, device, 0).engine)

    def drop(self, captured: Captured) -> None:
        if entry := self._entries.pop(id(captured), None):
            entry.engine.close()

    def _activate(self, captured: Captured, settings: Settings, device: torch.device, reserved: int) -> _Entry:
        entry = self._entries.get(id(captured))
        if entry and entry.asked != (settings, device):
            self.drop(captured)
            entry = None
        self._shrink_others(entry, entry.reserved if entry else reserved)
        if not entry:
            engine = open_engine(captured, replace(settings, reserved=reserved), device)
            entry = self._entries[id(captured)] = _Entry(captured, engine, (settings, device), reserved)
        self._entries.move_to_end(id(captured))
        entry.idle_bytes = None
        return entry

    def _shrink_others(self, entry: _Entry | None, room: int) -> None:
        for other in reversed(list(self._entries.values())):
            if other is entry:
                continue
            if other.idle_bytes is None:
                other.idle_bytes = other.engine.free_arena()
            if other.idle_bytes <= room:
                room -= other.idle_bytes
            else:
                self.drop(other.captured)
